//! A patched image as bytes: its one new layer, its configuration and its manifest.

use std::io;

use anyhow::{Context as _, Result, ensure};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, IMAGE_LAYER_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::{
    saved::{Blob, Outline},
    tree::{self, Kind, Node, Tree},
};
use crate::{
    formats::reference::Reference,
    image::{
        context::{Context, ListedPath, PathKind},
        progress,
        registry::{BlobId, DigestWriter},
    },
};

/// Every later patch carries this one's changes again, so a larger one gives way to a build.
const MAX_SIZE: u64 = 10_000_000;
/// What an entry takes in an archive besides its content.
const ENTRY_SIZE: u64 = 512;

pub struct PatchedImage {
    /// The ID that it will have in Docker.
    pub id: String,
    /// What the layer holds, for the log.
    pub summary: String,
    pub layer: Part,
    pub config: Part,
    /// The digest of the full build's configuration, and its layers as Docker has them.
    pub full_config: String,
    pub lower: Vec<Blob>,
}

pub struct Part {
    pub id: BlobId,
    pub bytes: Bytes,
}

impl Part {
    fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { id: BlobId::of(&bytes), bytes }
    }

    fn describe(&self, media_type: &str) -> Value {
        json!({"mediaType": media_type, "digest": self.id.digest, "size": self.id.size})
    }
}

impl PatchedImage {
    /// The same files on the same full build give the same image. It blocks.
    pub fn new(full: Outline, full_id: &str, files: &Tree, context: &Context) -> Result<Self> {
        let size: u64 = files.values().map(|node| node.size).sum();
        ensure!(
            size + ENTRY_SIZE * files.len() as u64 <= MAX_SIZE,
            "a patch would have grown past {}",
            progress::size(MAX_SIZE)
        );
        let (diff_id, layer) = pack(files, context)?;
        let newest = files.values().map(|node| node.mtime).max().unwrap_or_default();
        let config = configure(&full.config, &diff_id.digest, newest)
            .context("the image has an odd configuration")?;
        let mut image = Self {
            id: String::new(),
            summary: format!("{}, {}", name_changes(files), progress::size(size)),
            layer: Part::new(layer),
            config: Part::new(config),
            full_config: BlobId::of(&full.config).digest,
            lower: full.layers,
        };
        // The classic store knows an image by its configuration, and containerd's by its manifest.
        image.id = match image.full_config == full_id {
            true => image.config.id.digest.clone(),
            false => image.manifest(&image.lower).id.digest,
        };
        Ok(image)
    }

    /// `lower` are the full build's layers, as the one who gets the manifest has them.
    pub fn manifest(&self, lower: &[Blob]) -> Part {
        let describe = |Blob { digest, size, is_gzip }: &Blob| {
            let media_type =
                if *is_gzip { IMAGE_LAYER_GZIP_MEDIA_TYPE } else { IMAGE_LAYER_MEDIA_TYPE };
            json!({"mediaType": media_type, "digest": digest, "size": size})
        };
        let layers =
            lower.iter().map(describe).chain([self.layer.describe(IMAGE_LAYER_GZIP_MEDIA_TYPE)]);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": self.config.describe(IMAGE_CONFIG_MEDIA_TYPE),
            "layers": layers.collect::<Value>(),
        });
        Part::new(manifest.to_string())
    }

    /// An archive for Docker's two stores and for containerd. All three look for a layer in the
    /// archive only if they lack it, so the full build's are left out.
    pub fn archive(&self, name: &Reference) -> Result<Bytes> {
        let path = |digest: &str| format!("blobs/{}", digest.replace(':', "/"));
        let manifest = self.manifest(&self.lower);
        let mut named = manifest.describe(OCI_IMAGE_MEDIA_TYPE);
        named["annotations"] = json!({"io.containerd.image.name": name.in_full()});
        let layers = self.lower.iter().map(|blob| &blob.digest).chain([&self.layer.id.digest]);
        let layers: Value = layers.map(|digest| path(digest)).collect();
        let config = path(&self.config.id.digest);
        let texts = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [named]})),
            (
                "manifest.json",
                json!([{"Config": config, "RepoTags": [name.to_string()], "Layers": layers}]),
            ),
        ];
        let texts = texts.map(|(path, text)| (path.to_owned(), Bytes::from(text.to_string())));
        let blobs = [&self.layer, &self.config, &manifest]
            .map(|it| (path(&it.id.digest), it.bytes.clone()));
        let mut archive = Builder::new(Vec::new());
        for (path, bytes) in blobs.into_iter().chain(texts) {
            let node = Node { mode: 0o644, size: bytes.len() as u64, ..Node::default() };
            archive.append_data(&mut header(EntryType::Regular, &node), path, &*bytes)?;
        }
        Ok(archive.into_inner()?.into())
    }
}

/// Returns the digest of the layer as a tar, and the layer compressed.
fn pack(files: &Tree, context: &Context) -> Result<(BlobId, Vec<u8>)> {
    let mut layer =
        Builder::new(DigestWriter::new(GzEncoder::new(Vec::new(), Compression::fast())));
    for (path, node) in files {
        match node.kind() {
            Kind::Folder => {
                layer.append_data(&mut header(EntryType::Directory, node), path, io::empty())?
            }
            Kind::Link => append_link(&mut layer, path, node)?,
            Kind::File | Kind::Other => {
                let mut content = Vec::new();
                // Only a whiteout has no source.
                if !node.source.is_empty() {
                    let kind = PathKind::File { size: node.size, hash: node.hash.clone() };
                    context.copy(
                        &ListedPath { path: node.source.clone(), mode: 0, mtime: 0, kind },
                        &mut content,
                    )?;
                }
                ensure!(
                    content.len() as u64 == node.size,
                    "{} changed while it was read",
                    node.source
                );
                layer.append_data(&mut header(EntryType::Regular, node), path, &*content)?
            }
        }
    }
    let (diff_id, gzip) = layer.into_inner()?.finish();
    Ok((diff_id, gzip.finish()?))
}

/// `Builder::append_link` would tidy the target, which must stay as it is.
fn append_link(layer: &mut Builder<impl io::Write>, path: &str, node: &Node) -> io::Result<()> {
    let mut header = header(EntryType::Symlink, node);
    if header.set_link_name_literal(&node.target).is_err() {
        layer.append_pax_extensions([("linkpath", node.target.as_bytes())])?;
    }
    layer.append_data(&mut header, path, io::empty())
}

fn header(kind: EntryType, node: &Node) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(node.mode);
    header.set_mtime(node.mtime);
    header.set_size(node.size);
    header.set_uid(node.uid);
    header.set_gid(node.gid);
    header
}

/// The full build's configuration with one more layer. It is dated by its newest file.
fn configure(full: &[u8], diff_id: &str, newest: u64) -> Option<String> {
    let mut config: Value = serde_json::from_slice(full).ok()?;
    let built: Option<jiff::Timestamp> =
        config["created"].as_str().and_then(|time| time.parse().ok());
    let edited =
        jiff::Timestamp::from_second(newest as i64).ok().filter(|it| *it <= jiff::Timestamp::now());
    let created = built.max(edited).unwrap_or_default().to_string();
    config.pointer_mut("/rootfs/diff_ids")?.as_array_mut()?.push(diff_id.into());
    let entry = json!({"created": created, "created_by": "kilter: the files that have changed since the build"});
    config.get_mut("history")?.as_array_mut()?.push(entry);
    config["created"] = created.into();
    Some(config.to_string())
}

fn name_changes(files: &Tree) -> String {
    // A folder is named only if it is not there for the sake of its contents.
    let mut changed = files.keys().filter(|path| tree::inside(files, path).next().is_none());
    let (folder, name) = tree::split(changed.next().map_or("", |path| path));
    let first = match name.strip_prefix(tree::WHITEOUT) {
        Some(name) => format!("the deletion of /{}", tree::join(folder, name)),
        None => format!("/{}", tree::join(folder, name)),
    };
    match changed.count() {
        0 => first,
        others => format!("{first} and {others} more"),
    }
}
