//! Where a store's segments are kept: in its folder or, while the disk refuses them, in memory.
//!
//! All resources share one sequence of numbered segments, so a store has one order, and needs two
//! open files however many resources there are. For each write, `000000.text` holds the resource's
//! name and then whole lines of UTF-8, and `000000.index` holds an [`IndexRecord`] of 48 bytes.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::PathBuf,
    sync::Arc,
};

use aho_corasick::AhoCorasick;
use parking_lot::{Mutex, RwLock};

use super::{IndexRecord, Kind, record::ResourceKey};
use crate::support::dirs::{self, sweep};

pub struct Segments {
    pub dir: PathBuf,
    open: Mutex<Open>,
    /// Keeps the folder for as long as it is used: a lock against sweeping, or a temporary folder.
    _guard: Box<dyn Send + Sync>,
}

#[derive(Default)]
struct Open {
    /// How many segments there have been.
    count: u32,
    /// The segments in memory, and the one being written, which can still be read if its files
    /// are deleted.
    segments: BTreeMap<u32, Arc<Segment>>,
    /// The lock against sweeping, if the folder had to be made again.
    _claim: Option<File>,
}

impl Segments {
    pub fn new(dir: PathBuf, guard: impl Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { dir, open: Mutex::default(), _guard: Box::new(guard) })
    }

    /// The numbers of all segments so far, oldest first. Some of the segments may be gone.
    pub fn numbers(&self) -> Range<u32> {
        0..self.open.lock().count
    }

    /// How many segments there have been, and those of them that are in no file.
    pub fn unfiled(&self) -> (u32, BTreeMap<u32, Arc<Segment>>) {
        let open = self.open.lock();
        let (count, mut segments) = (open.count, open.segments.clone());
        drop(open);
        segments.retain(|_, segment| !(segment.text.is_filed() && segment.index.is_filed()));
        (count, segments)
    }

    /// The size of each segment in the folder.
    pub fn on_disk(&self) -> BTreeMap<u32, u64> {
        let mut sizes = BTreeMap::new();
        for file in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let number = file.path().file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            if let Some(number) = number {
                *sizes.entry(number).or_default() += file.metadata().map_or(0, |it| it.len());
            }
        }
        sizes
    }

    pub fn open(&self, number: u32) -> io::Result<Arc<Segment>> {
        let open = self.open.lock().segments.get(&number).cloned();
        open.map_or_else(|| self.files(number, File::options().read(true).write(true)), Ok)
    }

    pub fn create(&self, number: u32) -> io::Result<Arc<Segment>> {
        // The folder was deleted, or the disk had no room for it at the start.
        if !self.dir.is_dir() {
            dirs::private(self.dir.clone())
                .map_err(|error| io::Error::other(error.root_cause().to_string()))?;
            self.open.lock()._claim = Some(sweep::claim(&self.dir)?);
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
        let mut open = self.open.lock();
        open.segments.retain(|_, earlier| matches!(earlier.text, Blob::Memory(_)));
        open.segments.insert(number, segment.clone());
        open.count = number + 1;
        segment
    }

    /// For a mirror: its copy of a segment, of which it keeps the latest `most`.
    pub fn copy_of(&self, number: u32, most: usize) -> Arc<Segment> {
        let segments = &mut self.open.lock().segments;
        let copy = segments.entry(number).or_insert_with(Segment::in_memory).clone();
        if segments.len() > most {
            segments.pop_first();
        }
        copy
    }

    /// For a mirror: there have been this many segments.
    pub fn reach(&self, count: u32) {
        self.open.lock().count = count;
    }

    pub fn remove(&self, number: u32) {
        self.open.lock().segments.remove(&number);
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

/// A stretch of the log: its text, and an [`IndexRecord`] for each write.
pub struct Segment {
    pub text: Blob,
    pub index: Blob,
}

impl Segment {
    fn in_memory() -> Arc<Self> {
        let blob = || Blob::Memory(RwLock::default());
        Arc::new(Self { text: blob(), index: blob() })
    }

    /// If this fails, the start of a line shows twice.
    pub fn hide_draft(&self, draft: u32) {
        let _ = self.index.write(draft as usize * IndexRecord::SIZE, &[Kind::Replaced as u8]);
    }

    /// Puts stars over what `finder` finds in a resource's lines, from this record on. Their length
    /// stays, so every reader's position does.
    pub fn erase(&self, first: u32, resource: ResourceKey, finder: &AhoCorasick) {
        let index = self.index.read(first as usize * IndexRecord::SIZE..self.index.len());
        let records = index.iter().flat_map(|it| it.as_chunks().0).filter_map(IndexRecord::decode);
        for record in records.filter(|record| record.resource == resource) {
            let start = record.extent().start + record.name_len as usize;
            let text = self.text.read(start..record.extent().end).unwrap_or_default();
            for found in finder.find_iter(&text) {
                let _ = self.text.write(start + found.start(), &vec![b'*'; found.len()]);
            }
        }
    }

    pub fn records(&self) -> u32 {
        (self.index.len() / IndexRecord::SIZE) as u32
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
