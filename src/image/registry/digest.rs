//! The digests by which a registry names content.

use std::io::{self, Write};

use ring::digest::{Context, SHA256};

/// Passes bytes on to another writer, and works out their digest and size.
pub struct DigestWriter<W> {
    inner: W,
    sha: Context,
    size: u64,
}

/// What a manifest says about a blob.
pub struct BlobId {
    pub digest: String,
    pub size: u64,
}

impl BlobId {
    pub fn of(bytes: &[u8]) -> Self {
        let mut writer = DigestWriter::new(io::sink());
        writer.count(bytes);
        writer.finish().0
    }
}

impl<W> DigestWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, sha: Context::new(&SHA256), size: 0 }
    }

    pub fn finish(self) -> (BlobId, W) {
        let hex: String = self.sha.finish().as_ref().iter().map(|it| format!("{it:02x}")).collect();
        (BlobId { digest: format!("sha256:{hex}"), size: self.size }, self.inner)
    }

    fn count(&mut self, bytes: &[u8]) {
        self.sha.update(bytes);
        self.size += bytes.len() as u64;
    }
}

impl<W: Write> Write for DigestWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.count(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
