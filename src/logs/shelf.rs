//! Where a store's segments are kept: in its folder or, while the disk refuses them, in memory.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};

use super::Entry;

pub struct Shelf {
    pub dir: PathBuf,
    in_memory: Mutex<BTreeMap<u32, Arc<Segment>>>,
    /// Keeps the folder for as long as it is used: a lock against sweeping, or a temporary folder.
    _keeper: Box<dyn Send + Sync>,
}

impl Shelf {
    pub fn new(dir: PathBuf, keeper: impl Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { dir, in_memory: Mutex::default(), _keeper: Box::new(keeper) })
    }

    /// The numbers of the segments, oldest first.
    pub fn list(&self) -> Vec<u32> {
        // Held throughout, or a segment could be listed without the one before it.
        let in_memory = self.in_memory.lock();
        let mut numbers: Vec<u32> = in_memory.keys().copied().collect();
        let files = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        numbers.extend(files.filter_map(|file| {
            file.file_name().to_str()?.strip_suffix(".index")?.parse::<u32>().ok()
        }));
        numbers.sort_unstable();
        numbers
    }

    pub fn open(&self, number: u32) -> io::Result<Arc<Segment>> {
        let in_memory = self.in_memory.lock().get(&number).cloned();
        in_memory.map_or_else(|| self.files(number, File::options().read(true).write(true)), Ok)
    }

    pub fn create(&self, number: u32) -> io::Result<Arc<Segment>> {
        self.files(number, File::options().read(true).write(true).create_new(true).mode(0o600))
    }

    pub fn create_in_memory(&self, number: u32) -> Arc<Segment> {
        let blob = || Blob::Memory(RwLock::default());
        let segment = Arc::new(Segment { text: blob(), index: blob() });
        self.in_memory.lock().insert(number, segment.clone());
        segment
    }

    pub fn remove(&self, number: u32) {
        self.in_memory.lock().remove(&number);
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
    pub fn entries(&self) -> u32 {
        (self.index.len() / Entry::SIZE) as u32
    }
}

pub enum Blob {
    File(File),
    Memory(RwLock<Vec<u8>>),
}

impl Blob {
    pub fn len(&self) -> usize {
        match self {
            Self::File(file) => file.metadata().map_or(0, |found| found.len() as usize),
            Self::Memory(memory) => memory.read().len(),
        }
    }

    pub fn read(&self, range: std::ops::Range<usize>) -> Option<Vec<u8>> {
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
