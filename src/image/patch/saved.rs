//! Reading an image out of Docker: its configuration, and the list of files in each layer.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use bollard::query_parameters::ExportImageOptions;
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use futures::TryStreamExt;
use prost::Message;
use serde_json::Value;
use tar::{Archive, EntryType};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::tree::{Kind, Node, Tree};
use crate::{
    formats::patterns::clean,
    image::{Docker, store},
};

const MAX_JSON: u64 = 8 << 20;
/// The list of a smaller layer is made again as quickly as it is loaded.
const WORTH_KEEPING: u64 = 5_000_000;
const GZIP: &[u8] = &[0x1f, 0x8b];

/// What a manifest is made from.
#[derive(Message)]
pub struct Outline {
    #[prost(bytes = "vec", tag = 1)]
    pub config: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    pub layers: Vec<Blob>,
}

#[derive(Clone, Message)]
pub struct Blob {
    #[prost(string, tag = 1)]
    pub digest: String,
    #[prost(uint64, tag = 2)]
    pub size: u64,
    #[prost(bool, tag = 3)]
    pub is_gzip: bool,
}

pub struct SavedImage {
    pub outline: Outline,
    pub layers: Vec<Tree>,
}

#[derive(Message)]
struct LayerList {
    #[prost(btree_map = "string, message", tag = 1)]
    files: Tree,
}

/// The members of an archive, by name.
#[derive(Default)]
struct Members {
    texts: HashMap<String, Vec<u8>>,
    layers: HashMap<String, (Blob, Tree)>,
}

/// The outer error may pass. The inner one says that this image can never be understood.
pub async fn read(docker: &Docker, id: &str) -> Result<Result<SavedImage>> {
    let (sender, chunks) = mpsc::channel(16);
    let reading = spawn_blocking(move || members(Pipe { chunks, rest: Bytes::new() }));
    let mut export = std::pin::pin!(docker.api().export_image(id, None::<ExportImageOptions>));
    while let Some(chunk) = export.try_next().await?
        && sender.send(chunk).await.is_ok()
    {}
    drop(sender);
    Ok(reading.await??.into_image().context("its layers are in a format that kilter cannot read"))
}

impl SavedImage {
    /// Records the lists of the lowest layers, which the next build will have too.
    pub fn keep_lists(&self, count: usize) {
        // These lists are large, and pruning, which expires records too, may never run.
        static EXPIRED: std::sync::Once = std::sync::Once::new();
        EXPIRED.call_once(store::expire);
        for (blob, files) in self.outline.layers.iter().zip(&self.layers).take(count) {
            if blob.size >= WORTH_KEEPING {
                store::save(&record(&blob.digest), &LayerList { files: files.clone() });
            }
        }
    }
}

fn record(digest: &str) -> String {
    format!("{}.layer", crate::support::dirs::key(digest.as_ref()))
}

fn members(archive: impl Read) -> Result<Members> {
    let mut members = Members::default();
    for entry in Archive::new(archive).entries()? {
        let entry = entry?;
        let (name, size) = (entry.path()?.to_string_lossy().into_owned(), entry.size());
        let mut start = Vec::new();
        let mut entry = BufReader::with_capacity(1 << 18, entry);
        entry.by_ref().take(if size <= MAX_JSON { size } else { 2 }).read_to_end(&mut start)?;
        if serde_json::from_slice::<serde::de::IgnoredAny>(&start).is_ok() && size <= MAX_JSON {
            members.texts.insert(name, start);
            continue;
        }
        // Before Docker 25, a layer's name does not tell its digest.
        let digest = name.strip_prefix("blobs/sha256/").map(|hex| format!("sha256:{hex}"));
        let kept = digest.as_ref().and_then(|digest| store::find::<LayerList>(&record(digest)));
        let blob =
            Blob { digest: digest.unwrap_or_default(), size, is_gzip: start.starts_with(GZIP) };
        let files =
            kept.map(|kept| kept.files).or_else(|| unpack(start.chain(entry), blob.is_gzip).ok());
        // What is no layer is missed only if the manifest names it.
        members.layers.extend(files.filter(|_| size > 0).map(|files| (name, (blob, files))));
    }
    Ok(members)
}

fn unpack(mut blob: impl BufRead, is_gzip: bool) -> Result<Tree> {
    if is_gzip { list(&mut MultiGzDecoder::new(blob)) } else { list(&mut blob) }
}

fn list(layer: &mut dyn Read) -> Result<Tree> {
    let mut files = Tree::new();
    for entry in Archive::new(layer).entries()? {
        let mut entry = entry?;
        let is_attribute =
            |key: &[u8]| key.starts_with(b"SCHILY.") || key.starts_with(b"LIBARCHIVE.");
        let extensions = entry.pax_extensions()?.into_iter().flatten();
        let has_attributes = extensions.flatten().any(|it| is_attribute(it.key_bytes()));
        let mut hash = Vec::new();
        if entry.header().entry_type() == EntryType::Regular {
            hash.extend(blake3::Hasher::new().update_reader(&mut entry)?.finalize().as_bytes());
        }
        let (header, target) = (entry.header(), entry.link_name_bytes().unwrap_or_default());
        let (kind, size, target) = match header.entry_type() {
            EntryType::Regular | EntryType::Link => (Kind::File, entry.size(), &[][..]),
            EntryType::Directory => (Kind::Folder, 0, &[][..]),
            EntryType::Symlink => (Kind::Link, 0, &*target),
            EntryType::XGlobalHeader => continue,
            _ => (Kind::Other, 0, &[][..]),
        };
        let node = Node {
            kind: kind.into(),
            mode: if kind == Kind::Link { 0o777 } else { header.mode()? & 0o7777 },
            uid: header.uid()?,
            gid: header.gid()?,
            mtime: header.mtime().unwrap_or_default(),
            size,
            hash,
            target: String::from_utf8_lossy(target).into(),
            is_odd: has_attributes || str::from_utf8(target).is_err(),
            ..Node::default()
        };
        let path = clean(&Path::new("/").join(entry.path()?));
        files.insert(path.to_string_lossy()[1..].to_owned(), node);
    }
    files.remove("");
    Ok(files)
}

impl Members {
    fn into_image(mut self) -> Option<SavedImage> {
        let manifests: Value = serde_json::from_slice(self.texts.get("manifest.json")?).ok()?;
        let [manifest] = &manifests.as_array()?[..] else { return None };
        let config = self.texts.remove(manifest["Config"].as_str()?)?;
        let parsed: Value = serde_json::from_slice(&config).ok()?;
        let (names, diff_ids) =
            (manifest["Layers"].as_array()?, parsed["rootfs"]["diff_ids"].as_array()?);
        let layer = |(name, diff_id): (&Value, &Value)| {
            let (mut blob, files) = self.layers.get(name.as_str()?)?.clone();
            if blob.digest.is_empty() {
                blob.digest = diff_id.as_str()?.into();
            }
            Some((blob, files))
        };
        let (blobs, layers) = names.iter().zip(diff_ids).map(layer).collect::<Option<(_, _)>>()?;
        (names.len() == diff_ids.len())
            .then_some(SavedImage { outline: Outline { config, layers: blobs }, layers })
    }
}

/// Lets a thread read what a task receives.
struct Pipe {
    chunks: mpsc::Receiver<Bytes>,
    rest: Bytes,
}

impl Read for Pipe {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            self.rest = self.chunks.blocking_recv().ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        let length = out.len().min(self.rest.len());
        out[..length].copy_from_slice(&self.rest.split_to(length));
        Ok(length)
    }
}
