//! A build context as an image with one layer, which is how Shipwright fetches source code.

use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use ring::digest::{Context as Sha, SHA256};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::registry::{MANIFEST, Repository};
use crate::{
    image::{
        context::{self, Archive, Context},
        progress,
    },
    logs::Log,
};

/// Returns the bundle's digest. It is tagged by content, so one that the registry has is neither
/// packed nor sent again.
pub async fn push(
    context: &Context,
    dockerfile: &str,
    repository: &Repository,
    log: &Log,
) -> Result<String> {
    let listed = context.clone();
    let listing = spawn_blocking(move || listed.list(&[])).await??;
    for path in listing.iter().map(|entry| &entry.path) {
        ensure!(
            !path.rsplit('/').next().unwrap_or_default().starts_with(".wh."),
            "Shipwright would drop {path}, as a name that starts with .wh. Rename it, or ignore it."
        );
    }
    let content = blake3::hash(format!("1 {} {dockerfile}", context::digest(&listing)).as_bytes());
    let tag = format!("kilter-source-{:.32}", content.to_hex());
    if let Some(digest) = repository.digest_of(&tag).await? {
        log.info("The registry already has this context");
        return Ok(digest);
    }

    let (packed, dockerfile) = (context.clone(), dockerfile.to_owned());
    let pack = move || {
        let file = Hashing::new(BufWriter::new(NamedTempFile::new()?));
        let tar = Hashing::new(GzEncoder::new(file, Compression::fast()));
        let tar = packed.archive(&dockerfile, Archive::Bundle, tar)?;
        let file = tar.inner.finish()?;
        anyhow::Ok((name(tar.sha), name(file.sha), file.size, file.inner.into_inner()?))
    };
    let (tar_digest, layer_digest, size, layer) = spawn_blocking(pack).await??;
    log.info(format!("Pushing the context ({})", progress::size(size)));

    let rootfs = json!({"type": "layers", "diff_ids": [tar_digest]});
    let config = json!({"architecture": "amd64", "os": "linux", "config": {}, "rootfs": rootfs});
    let config = config.to_string();
    let config_digest = digest(&config);
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": {
            "mediaType": "application/vnd.oci.image.config.v1+json",
            "digest": config_digest,
            "size": config.len(),
        },
        "layers": [{
            "mediaType": "application/vnd.oci.image.layer.v1.tar+gzip",
            "digest": layer_digest,
            "size": size,
        }],
    });
    tokio::try_join!(
        repository.push_blob(&config_digest, config.len() as u64, || Ok(config.clone().into())),
        repository.push_blob(&layer_digest, size, || stream(layer.reopen()?)),
    )?;
    // What was packed while a file changed must not be found under the content that was listed.
    let tag = if context.is_tainted() { "kilter-source" } else { &tag };
    let manifest = manifest.to_string();
    repository.push_manifest(tag, &manifest).await?;
    Ok(digest(&manifest))
}

fn stream(file: std::fs::File) -> Result<reqwest::Body> {
    let chunks =
        tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20);
    let frames = futures::TryStreamExt::map_ok(chunks, hyper::body::Frame::data);
    Ok(reqwest::Body::wrap(http_body_util::StreamBody::new(frames)))
}

fn digest(text: &str) -> String {
    let mut sha = Sha::new(&SHA256);
    sha.update(text.as_bytes());
    name(sha)
}

fn name(sha: Sha) -> String {
    sha.finish().as_ref().iter().fold("sha256:".into(), |name, byte| format!("{name}{byte:02x}"))
}

struct Hashing<W> {
    inner: W,
    sha: Sha,
    size: u64,
}

impl<W> Hashing<W> {
    fn new(inner: W) -> Self {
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
