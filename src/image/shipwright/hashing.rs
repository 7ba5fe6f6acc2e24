//! The digests by which a registry names content.

use std::io::Write;

use ring::digest::{Context as Sha, SHA256};

pub fn digest(bytes: &[u8]) -> String {
    let mut sha = Sha::new(&SHA256);
    sha.update(bytes);
    name(sha)
}

pub fn name(sha: Sha) -> String {
    sha.finish().as_ref().iter().fold("sha256:".into(), |name, byte| format!("{name}{byte:02x}"))
}

pub struct Hashing<W> {
    pub inner: W,
    pub sha: Sha,
    pub size: u64,
}

impl<W> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, sha: Sha::new(&SHA256), size: 0 }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.sha.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.inner.flush()
    }
}
