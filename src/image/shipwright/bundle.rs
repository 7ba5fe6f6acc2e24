//! Source code as an image with one layer, which is how Shipwright fetches it. It is in the
//! registry only for as long as its build runs.

use std::{io::BufWriter, time::Duration};

use anyhow::{Result, anyhow};
use flate2::{Compression, GzBuilder};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    hashing::{Hashing, digest, name},
    registry::{MANIFEST, Repository},
};
use crate::{
    image::{
        context::{Archive, Context, Part},
        progress,
    },
    logs::Log,
};

/// How long the end of a build waits for a slow registry.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Bundle<'a> {
    repository: &'a Repository,
    /// The same for each build of one user's one image, so the next finds what a crash has left.
    /// It is also written into each blob, so that removing one cannot break anyone else's bundle.
    tag: String,
    /// Those whose upload has begun. No manifest names them if it was cut short.
    blobs: Mutex<Vec<String>>,
}

impl<'a> Bundle<'a> {
    pub fn new(repository: &'a Repository, owner: &str, image: &str) -> Self {
        let tag = format!("kilter-source-{owner}-{image}");
        Self { repository, tag, blobs: Mutex::default() }
    }

    pub fn was_sent(&self) -> bool {
        !self.blobs.lock().is_empty()
    }

    /// Says so if the registry keeps it.
    pub async fn remove(&self, log: &Log) {
        let late = |_| Err(anyhow!("the registry did not answer"));
        if let Err(error) = timeout(PATIENCE, self.delete()).await.unwrap_or_else(late) {
            log.warn(format!("Cannot remove the bundle, which is tagged {}: {error:#}", self.tag));
        }
    }

    pub async fn delete(&self) -> Result<()> {
        let (mut blobs, mut deleted) = (self.blobs.lock().clone(), Ok(()));
        if let Some((digest, manifest)) = self.repository.manifest(&self.tag).await? {
            let named = [&manifest["config"], &manifest["layers"][0]];
            blobs = named.iter().filter_map(|blob| Some(blob["digest"].as_str()?.into())).collect();
            let by = async |version| self.repository.delete(&format!("manifests/{version}")).await;
            deleted = by(&digest).await;
            // Some registries delete only tags, or only what has none.
            if deleted.is_err() && by(&self.tag).await.is_ok() {
                deleted = by(&digest).await.or(Ok(()));
            }
        }
        // Most registries refuse this, and collect unused blobs by themselves.
        let paths: Vec<_> = blobs.iter().map(|blob| format!("blobs/{blob}")).collect();
        join_all(paths.iter().map(|path| self.repository.delete(path))).await;
        deleted
    }

    /// Replaces an earlier one, and returns the digest.
    pub async fn push(
        &self,
        context: &Context,
        part: Part,
        dockerfile: &str,
        log: &Log,
    ) -> Result<String> {
        let Self { repository, tag, .. } = self;
        let (context, dockerfile) = (context.clone(), dockerfile.to_owned());
        let gzip = GzBuilder::new().comment(tag.as_str());
        let pack = move || {
            let file = Hashing::new(BufWriter::new(NamedTempFile::new()?));
            let tar = Hashing::new(gzip.write(file, Compression::fast()));
            let tar = context.archive(&dockerfile, Archive::Bundle(&part), tar)?;
            let file = tar.inner.finish()?;
            anyhow::Ok((name(tar.sha), name(file.sha), file.size, file.inner.into_inner()?))
        };
        let (packed, _) = tokio::join!(spawn_blocking(pack), self.delete());
        let (tar_digest, layer_digest, size, layer) = packed??;
        log.info(format!("Pushing the context ({})", progress::size(size)));

        let rootfs = json!({"type": "layers", "diff_ids": [tar_digest]});
        let config = json!({"architecture": "amd64", "os": "linux", "author": tag, "config": {}, "rootfs": rootfs});
        let config = config.to_string();
        let config_digest = digest(config.as_bytes());
        *self.blobs.lock() = vec![config_digest.clone(), layer_digest.clone()];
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
        let manifest = manifest.to_string();
        repository.push_manifest(tag, &manifest).await?;
        Ok(digest(manifest.as_bytes()))
    }
}

fn stream(file: std::fs::File) -> Result<reqwest::Body> {
    let chunks =
        tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20);
    let frames = futures::TryStreamExt::map_ok(chunks, hyper::body::Frame::data);
    Ok(reqwest::Body::wrap(http_body_util::StreamBody::new(frames)))
}
