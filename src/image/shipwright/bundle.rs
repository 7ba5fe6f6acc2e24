//! Source code as an image with one layer, which is how Shipwright fetches it. It is in the
//! registry only for as long as its build runs.

use std::{
    io::{BufWriter, Cursor, Seek},
    time::Duration,
};

use anyhow::{Result, anyhow};
use flate2::{Compression, GzBuilder};
use futures::future::join_all;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    image::{
        context::{Archive, Context, ContextPart},
        progress,
        registry::{BlobId, DigestWriter, Repository},
    },
    logs::Log,
};

/// How long the end of a build waits for a slow registry.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Bundle<'a> {
    repository: &'a Repository,
    /// Each build of one image by one user has the same tag, so it finds what a crash has left.
    /// It is also written into each blob, so that removing one cannot break anyone else's bundle.
    tag: String,
    /// The digests of the blobs whose upload has begun. If the push is cut short, no manifest
    /// names them.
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

    /// Deletes the bundle, and warns if the registry keeps it.
    pub async fn remove(&self, log: &Log) {
        let late = |_| Err(anyhow!("the registry did not answer"));
        if let Err(error) = timeout(PATIENCE, self.delete()).await.unwrap_or_else(late) {
            log.warn(format!("Cannot remove the bundle, which is tagged {}: {error:#}", self.tag));
        }
    }

    pub async fn delete(&self) -> Result<()> {
        let (mut blobs, mut deleted) = (self.blobs.lock().clone(), Ok(()));
        if let Some((manifest, digest)) = self.repository.manifest(&self.tag).await? {
            let manifest: Value = serde_json::from_slice(&manifest)?;
            let named = [&manifest["config"], &manifest["layers"][0]];
            blobs = named.iter().filter_map(|blob| Some(blob["digest"].as_str()?.into())).collect();
            deleted = self.repository.delete_manifest(&digest).await;
            // Some registries delete only tags, or only what has none.
            if deleted.is_err() && self.repository.delete_manifest(&self.tag).await.is_ok() {
                deleted = self.repository.delete_manifest(&digest).await.or(Ok(()));
            }
        }
        // Most registries refuse this, and collect unused blobs by themselves.
        join_all(blobs.iter().map(|blob| self.repository.delete_blob(blob))).await;
        deleted
    }

    /// Replaces any earlier bundle, and returns the new one's digest.
    pub async fn push(
        &self,
        context: &Context,
        part: ContextPart,
        dockerfile: &str,
        log: &Log,
    ) -> Result<String> {
        let Self { repository, tag, .. } = self;
        let (context, dockerfile) = (context.clone(), dockerfile.to_owned());
        let gzip = GzBuilder::new().comment(tag.as_str());
        let pack = move || {
            let file = DigestWriter::new(BufWriter::new(tempfile::tempfile()?));
            let tar = DigestWriter::new(gzip.write(file, Compression::fast()));
            let (tar_id, gzip) =
                context.archive(&dockerfile, Archive::Bundle(&part), tar)?.finish();
            let (layer_id, file) = gzip.finish()?.finish();
            let mut layer = file.into_inner()?;
            layer.rewind()?;
            anyhow::Ok((tar_id, layer_id, layer))
        };
        let (packed, _) = tokio::join!(spawn_blocking(pack), self.delete());
        let (tar_id, layer_id, layer) = packed??;
        log.info(format!("Pushing the context ({})", progress::size(layer_id.size)));

        let rootfs = json!({"type": "layers", "diff_ids": [tar_id.digest]});
        let config = json!({"architecture": "amd64", "os": "linux", "author": tag, "config": {}, "rootfs": rootfs});
        let config = config.to_string();
        let config_id = BlobId::of(config.as_bytes());
        *self.blobs.lock() = vec![config_id.digest.clone(), layer_id.digest.clone()];
        tokio::try_join!(
            repository.push_blob(&config_id, Cursor::new(config)),
            repository.push_blob(&layer_id, tokio::fs::File::from_std(layer)),
        )?;
        let describe =
            |kind, id: BlobId| json!({"mediaType": kind, "digest": id.digest, "size": id.size});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": describe(IMAGE_CONFIG_MEDIA_TYPE, config_id),
            "layers": [describe(IMAGE_LAYER_GZIP_MEDIA_TYPE, layer_id)],
        });
        let manifest = manifest.to_string();
        let digest = BlobId::of(manifest.as_bytes()).digest;
        repository.push_manifest(tag, manifest.into()).await?;
        Ok(digest)
    }
}
