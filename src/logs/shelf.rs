//! Where a store's segments are kept: in its folder or, while the disk refuses them, in memory.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};

use super::{Entry, Kind};
use crate::dirs::{self, sweep};

pub struct Shelf {
    pub dir: PathBuf,
    held: Mutex<Held>,
    /// Keeps the folder for as long as it is used: a lock against sweeping, or a temporary folder.
    _keeper: Box<dyn Send + Sync>,
}

#[derive(Default)]
struct Held {
    /// How many segments there have been.
    count: u32,
    /// Those in memory, and the one being written, which is still read if its files are deleted.
    segments: BTreeMap<u32, Arc<Segment>>,
    /// On the folder, if it had to be made again.
    _claim: Option<File>,
}

impl Shelf {
    pub fn new(dir: PathBuf, keeper: impl Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { dir, held: Mutex::default(), _keeper: Box::new(keeper) })
    }

    /// Of all segments so far, oldest first. Some may be gone.
    pub fn numbers(&self) -> Range<u32> {
        0..self.held.lock().count
    }

    /// How many segments there have been, and those of them that are in no file.
    pub fn unfiled(&self) -> (u32, BTreeMap<u32, Arc<Segment>>) {
        let held = self.held.lock();
        let (count, mut segments) = (held.count, held.segments.clone());
        drop(held);
        segments.retain(|_, segment| !(segment.text.is_filed() && segment.index.is_filed()));
        (count, segments)
    }

    pub fn open(&self, number: u32) -> io::Result<Arc<Segment>> {
        let held = self.held.lock().segments.get(&number).cloned();
        held.map_or_else(|| self.files(number, File::options().read(true).write(true)), Ok)
    }

    pub fn create(&self, number: u32) -> io::Result<Arc<Segment>> {
        // It was deleted, or the disk had no room for it at the start.
        if !self.dir.is_dir() {
            dirs::private(self.dir.clone())
                .map_err(|error| io::Error::other(error.root_cause().to_string()))?;
            self.held.lock()._claim = Some(sweep::claim(&self.dir)?);
        }
        let mut options = File::options();
        let segment =
            self.files(number, options.read(true).write(true).create_new(true).mode(0o600));
        Ok(self.begin(number, segment.inspect_err(|_| self.remove(number))?))
    }

    pub fn create_in_memory(&self, number: u32) -> Arc<Segment> {
        self.begin(number, Segment::in_memory())
    }

    fn begin(&self, number: u32, segment: Arc<Segment>) -> Arc<Segment> {
        let mut held = self.held.lock();
        held.segments.retain(|_, earlier| matches!(earlier.text, Blob::Memory(_)));
        held.segments.insert(number, segment.clone());
        held.count = number + 1;
        segment
    }

    /// For a mirror: its copy of a segment, of which it keeps the latest `most`.
    pub fn copy_of(&self, number: u32, most: usize) -> Arc<Segment> {
        let segments = &mut self.held.lock().segments;
        let copy = segments.entry(number).or_insert_with(Segment::in_memory).clone();
        if segments.len() > most {
            segments.pop_first();
        }
        copy
    }

    /// For a mirror: there have been this many segments.
    pub fn reach(&self, count: u32) {
        self.held.lock().count = count;
    }

    pub fn remove(&self, number: u32) {
        self.held.lock().segments.remove(&number);
        for extension in ["index", "text"] {
            let _ = fs::remove_file(self.path(number, extension));
        }
    }

    fn files(&self, number: u32, options: &OpenOptions) -> io::Result<Arc<Segment>> {
        let open = |extension| options.open(self.path(number, extension)).map(Blob::File);
        Ok(Arc::new(Segment { text: open("text")?, index: open("index")? }))
    }

    fn path(&self, number: u32, extension: &str) -> PathBuf {
        self.dir.join(format!("{number:06}.{extension}"))
    }
}

/// A stretch of the log: its text, and an [`Entry`] for each write.
pub struct Segment {
    pub text: Blob,
    pub index: Blob,
}

impl Segment {
    fn in_memory() -> Arc<Self> {
        let blob = || Blob::Memory(RwLock::default());
        Arc::new(Self { text: blob(), index: blob() })
    }

    /// Hides a draft. If that fails, the start of a line shows twice.
    pub fn replace(&self, draft: u32) {
        let _ = self.index.write(draft as usize * Entry::SIZE, &[Kind::Replaced as u8]);
    }

    pub fn entries(&self) -> u32 {
        (self.index.len() / Entry::SIZE) as u32
    }
}

pub enum Blob {
    File(File),
    Memory(RwLock<Vec<u8>>),
}

impl Blob {
    fn is_filed(&self) -> bool {
        matches!(self, Self::File(file) if file.metadata().is_ok_and(|found| found.nlink() > 0))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::File(file) => file.metadata().map_or(0, |found| found.len() as usize),
            Self::Memory(memory) => memory.read().len(),
        }
    }

    pub fn read(&self, range: Range<usize>) -> Option<Vec<u8>> {
        match self {
            Self::File(file) => {
                let mut bytes = vec![0; range.len()];
                file.read_exact_at(&mut bytes, range.start as u64).ok().map(|()| bytes)
            }
            Self::Memory(memory) => memory.read().get(range).map(<[u8]>::to_vec),
        }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.write_all_at(bytes, offset as u64),
            Self::Memory(memory) => {
                let mut memory = memory.write();
                let replaced = offset..memory.len().min(offset + bytes.len());
                memory.splice(replaced, bytes.iter().copied());
                Ok(())
            }
        }
    }
}
