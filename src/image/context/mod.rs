//! A build context, and what is remembered of it from one build to the next.
//!
//! The builder asks for the paths that the Dockerfile reads. A build is remembered with those
//! requests and a digest of each answer, so a file that no step reads is never hashed or sent.

mod archive;
mod history;
mod index;
mod links;
mod part;
mod select;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::File,
    io::{self, BufRead, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;
use parking_lot::Mutex;
use prost::Message;
use tokio::task::spawn_blocking;

use self::history::{RecordedBuild, RecordedRead};
pub use self::{archive::Archive, history::Made, part::ContextPart, select::may_match};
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

#[derive(Default)]
struct Shared {
    image: String,
    root: PathBuf,
    ignores: Ignores,
    key: String,
    history: Vec<RecordedBuild>,
    state: Mutex<State>,
    /// A file was sent whose content does not match its listing.
    changed_while_read: AtomicBool,
}

#[derive(Default)]
struct State {
    record: FileRecord,
    /// The key is the list of paths that was asked for.
    listings: BTreeMap<Vec<String>, Listing>,
    /// The requests of this build, as opposed to those made to check the last one.
    asked: HashSet<Vec<String>>,
}

#[derive(Message)]
struct FileRecord {
    #[prost(btree_map = "string, message", tag = 1)]
    files: index::FileVersions,
}

impl Context {
    pub async fn open(image: &str, build: &DockerBuild) -> Result<Self> {
        let (image, root) = (image.to_owned(), build.context.clone());
        ensure!(root.is_dir(), "the build context {} is not a folder", root.display());
        let ignores = Ignores::new(&build.context_ignores)?;
        let key = crate::support::dirs::key(&root.join(&image));
        let open = move || {
            let state = State { record: store::load(&key), ..State::default() }.into();
            let (history, changed_while_read) = (history::load(&image, &key), false.into());
            Self(Arc::new(Shared { image, root, ignores, key, history, state, changed_while_read }))
        };
        Ok(spawn_blocking(open).await?)
    }

    /// The key is the same for every build of this image from this folder.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    /// Lists what the last build read, so that the listing is ready once the recipe is known.
    pub async fn list_ahead(&self) {
        let shared = self.0.clone();
        let list = move || {
            for read in shared.history.first().into_iter().flat_map(|build| &build.reads) {
                _ = shared.list(&mut shared.state.lock(), &read.paths);
            }
        };
        _ = spawn_blocking(list).await;
    }

    /// The image that is likely to be of use: the last build's, or else the one to patch.
    pub async fn likely_image(&self) -> Option<String> {
        let shared = self.0.clone();
        let look = move || {
            let RecordedBuild { reads, made, .. } = shared.history.first()?;
            let is_unchanged = reads.iter().all(|read| {
                let now = shared.list(&mut shared.state.lock(), &read.paths);
                now.is_ok_and(|now| digest(&now) == read.digest)
            });
            Some(if is_unchanged { made.image.clone() } else { made.full.clone() })
        };
        spawn_blocking(look).await.ok()?
    }

    pub fn last(&self) -> Option<&Made> {
        self.0.history.first().map(|build| &build.made)
    }

    /// What the last build with this recipe made, whatever it read.
    pub fn last_made(&self, recipe: &str) -> Option<&Made> {
        self.0.history.iter().find(|build| build.recipe == recipe).map(|build| &build.made)
    }

    pub fn was_built(&self) -> bool {
        self.0.history.first().is_some_and(|build| build.folder == self.0.key)
    }

    /// What a recent build made that had this recipe, and read the files as they are now.
    pub async fn recall(
        &self,
        recipe: &str,
        will_do: impl Fn(&Made) -> bool + Send + 'static,
    ) -> Option<Made> {
        let (shared, recipe) = (self.0.clone(), recipe.to_owned());
        let recall = move || {
            let (mut state, mut digests) = (shared.state.lock(), HashMap::new());
            let mut unchanged = |read: &RecordedRead| {
                let now = || shared.list(&mut state, &read.paths).ok().map(|now| digest(&now));
                digests.entry(read.paths.clone()).or_insert_with(now).as_ref() == Some(&read.digest)
            };
            let mut builds =
                shared.history.iter().filter(|it| it.recipe == recipe && will_do(&it.made));
            let found = builds.find(|build| build.reads.iter().all(&mut unchanged))?;
            state.asked.extend(found.reads.iter().map(|read| read.paths.clone()));
            Some(found.made.clone())
        };
        spawn_blocking(recall).await.ok()?
    }

    pub async fn remember(&self, recipe: String, made: Made) {
        let shared = self.0.clone();
        let remember = move || {
            let State { record, listings, asked } = &mut *shared.state.lock();
            listings.retain(|paths, _| asked.contains(paths));
            let read = |(paths, listing): (&Vec<_>, &Listing)| RecordedRead {
                paths: paths.clone(),
                digest: digest(listing),
            };
            let reads = listings.iter().map(read).collect();
            let build = RecordedBuild { folder: shared.key.clone(), recipe, reads, made };
            if shared.history.first() == Some(&build) {
                return;
            }
            if !build.made.is_patch() {
                let listed: HashSet<_> =
                    listings.values().flat_map(|l| &**l).map(|e| &e.path).collect();
                record.files.retain(|path, _| listed.contains(path));
                store::save(&shared.key, record);
            }
            history::add(&shared.image, build);
        };
        if !self.changed_while_read() {
            let _ = spawn_blocking(remember).await;
        }
    }

    /// The sources that BuildKit asked for, which it does in one request. `None` if it did not.
    pub fn sources_asked(&self) -> Option<Vec<String>> {
        let state = self.0.state.lock();
        state.asked.iter().filter(|paths| **paths != [".dockerignore"]).exactly_one().ok().cloned()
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
