//! A build context, and what is remembered of it from one build to the next.
//!
//! The builder asks for the paths that the Dockerfile reads. A build is remembered with those
//! requests and a digest of each answer, so a file that no step reads is never hashed or sent.

mod archive;
mod index;
mod links;
mod part;
mod select;

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    io::{self, BufRead, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;
use prost::Message;
use tokio::task::spawn_blocking;

pub use self::{archive::Archive, part::ContextPart};
use super::store;
use crate::{formats::patterns::Ignores, model::DockerBuild};

const CHUNK: usize = 128 * 1024;

#[derive(Clone)]
pub struct ListedPath {
    /// Relative to the context.
    pub path: String,
    /// Permission bits.
    pub mode: u32,
    /// In nanoseconds. Each version of a file's content has a different one.
    pub mtime: i64,
    pub kind: PathKind,
}

#[derive(Clone)]
pub enum PathKind {
    Folder,
    Link(String),
    /// The hash is empty if the file could not be read.
    File {
        size: u64,
        hash: Vec<u8>,
    },
}

/// A listing is in depth-first order, with the names of each folder sorted.
pub type Listing = Arc<[ListedPath]>;

/// A context as one build sees it. It is cheap to clone.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    root: PathBuf,
    ignores: Ignores,
    key: String,
    state: Mutex<State>,
    /// A file was sent whose content does not match its listing.
    changed_while_read: AtomicBool,
}

struct State {
    record: BuildRecord,
    /// The key is the list of paths that was asked for.
    listings: BTreeMap<Vec<String>, Listing>,
    /// The requests of this build, as opposed to those made to check the last one.
    asked: HashSet<Vec<String>>,
}

#[derive(Message)]
struct BuildRecord {
    #[prost(btree_map = "string, message", tag = 1)]
    files: index::FileVersions,
    /// The last good build: a digest of all but its context, its reads, and what it made.
    #[prost(string, tag = 2)]
    recipe: String,
    #[prost(message, repeated, tag = 3)]
    reads: Vec<RecordedRead>,
    #[prost(string, tag = 4)]
    image: String,
}

#[derive(Clone, Message)]
struct RecordedRead {
    #[prost(string, repeated, tag = 1)]
    paths: Vec<String>,
    #[prost(string, tag = 2)]
    digest: String,
}

impl Context {
    pub async fn open(image: &str, build: &DockerBuild) -> Result<Self> {
        let root = build.context.clone();
        ensure!(root.is_dir(), "the build context {} is not a folder", root.display());
        let ignores = Ignores::new(&build.context_ignores)?;
        let key = crate::support::dirs::key(&root.join(image));
        let open = move || {
            let state =
                State { record: store::load(&key), listings: [].into(), asked: [].into() }.into();
            Self(Arc::new(Shared { root, ignores, key, state, changed_while_read: false.into() }))
        };
        Ok(spawn_blocking(open).await?)
    }

    /// The key is the same for every build of this image from this folder.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    /// The image that the last build made, if it had this recipe and nothing that it read has
    /// changed.
    pub async fn recall(&self, recipe: &str) -> Option<String> {
        let (shared, recipe) = (self.0.clone(), recipe.to_owned());
        let recall = move || {
            let mut state = shared.state.lock();
            let reads = (state.record.recipe == recipe).then(|| state.record.reads.clone())?;
            let unchanged = |read: &RecordedRead| {
                shared.list(&mut state, &read.paths).is_ok_and(|now| digest(&now) == read.digest)
            };
            reads.iter().all(unchanged).then(|| state.record.image.clone())
        };
        spawn_blocking(recall).await.ok()?
    }

    pub async fn remember(&self, recipe: String, image: String) {
        let shared = self.0.clone();
        let remember = move || {
            let State { record, listings, asked } = &mut *shared.state.lock();
            listings.retain(|paths, _| asked.contains(paths));
            let listed: HashSet<_> =
                listings.values().flat_map(|l| &**l).map(|e| &e.path).collect();
            record.files.retain(|path, _| listed.contains(path));
            let read = |(paths, listing): (&Vec<_>, &Listing)| RecordedRead {
                paths: paths.clone(),
                digest: digest(listing),
            };
            record.reads = listings.iter().map(read).collect();
            (record.recipe, record.image) = (recipe, image);
            store::save(&shared.key, record);
        };
        if !self.changed_while_read() {
            let _ = spawn_blocking(remember).await;
        }
    }

    /// A file changed between being listed and being read, so the listing does not describe what
    /// was built.
    pub fn changed_while_read(&self) -> bool {
        self.0.changed_while_read.load(Ordering::Relaxed)
    }

    /// Lists all that these `COPY` sources can match, or everything if there are none. It blocks.
    pub fn list(&self, paths: &[String]) -> Result<Listing> {
        let mut state = self.0.state.lock();
        state.asked.insert(paths.to_vec());
        self.0.list(&mut state, paths)
    }

    /// Writes out a listed file as it is now. It blocks. One that has gone is empty, as it is for
    /// `docker build`: an editor's swap file must not fail a build.
    pub fn copy(&self, entry: &ListedPath, out: &mut dyn Write) -> Result<()> {
        let mut hasher = blake3::Hasher::new();
        let copied = match File::open(self.0.root.join(&entry.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            file => file.and_then(|file| {
                let mut file = io::BufReader::with_capacity(CHUNK, file);
                while let chunk @ [_, ..] = file.fill_buf()? {
                    hasher.update(chunk);
                    out.write_all(chunk)?;
                    let length = chunk.len();
                    file.consume(length);
                }
                Ok(())
            }),
        };
        if !matches!(&entry.kind, PathKind::File { hash, .. } if hash == hasher.finalize().as_bytes())
        {
            self.0.changed_while_read.store(true, Ordering::Relaxed);
        }
        copied.with_context(|| format!("cannot read {} in the build context", entry.path))
    }
}

impl Shared {
    fn list(&self, state: &mut State, paths: &[String]) -> Result<Listing> {
        if let Some(listing) = state.listings.get(paths) {
            return Ok(listing.clone());
        }
        let scan = index::Scan::begin();
        let found = select::entries(&self.root, &self.ignores, paths);
        let found = found.with_context(|| format!("cannot read {}", self.root.display()))?;
        if scan.refresh(&mut state.record.files, &self.root, &found) {
            store::save(&self.key, &state.record);
        }
        let listing = index::describe(&state.record.files, &self.root, found);
        state.listings.insert(paths.to_vec(), listing.clone());
        Ok(listing)
    }
}

/// The digest covers names, modes and content, but not times: images go by content.
fn digest(listing: &[ListedPath]) -> String {
    let mut hasher = blake3::Hasher::new();
    for ListedPath { path, mode, kind, .. } in listing {
        let (kind, content) = match kind {
            PathKind::Folder => (b'd', &[][..]),
            PathKind::Link(target) => (b'l', target.as_bytes()),
            PathKind::File { hash, .. } => (b'f', &hash[..]),
        };
        hasher.update(path.as_bytes()).update(&[0, kind]).update(&mode.to_le_bytes());
        hasher.update(&content.len().to_le_bytes()).update(content);
    }
    hasher.finalize().to_string()
}
