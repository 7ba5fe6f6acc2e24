//! Small records that outlive kilter. A missing, damaged or older one reads as empty.

use std::{fs, io::Write, path::PathBuf, time::Duration};

use anyhow::Result;
use prost::Message;

use crate::support::dirs;

/// Seeds the checksum that opens each file, so a file of another version fails it.
const FORMAT: &str = "kilter image record, version 1";
const UNUSED_FOR: Duration = Duration::from_hours(30 * 24);

fn dir() -> Result<PathBuf> {
    dirs::cache("images")
}

pub fn load<T: Message + Default>(name: &str) -> T {
    find(name).unwrap_or_default()
}

pub fn find<T: Message + Default>(name: &str) -> Option<T> {
    let bytes = fs::read(dir().ok()?.join(name)).ok()?;
    let (checksum, record) = bytes.split_first_chunk()?;
    (*checksum == blake3::derive_key(FORMAT, record)).then(|| T::decode(record).ok())?
}

/// A failure only costs a rebuild, so it is not reported.
pub fn save(name: &str, record: &impl Message) {
    let write = || -> Result<()> {
        let (dir, record) = (dir()?, record.encode_to_vec());
        let mut file = tempfile::NamedTempFile::new_in(&dir)?;
        file.write_all(&blake3::derive_key(FORMAT, &record))?;
        file.write_all(&record)?;
        file.persist(dir.join(name))?;
        Ok(())
    };
    let _ = write();
}

pub fn remove(name: &str) {
    let _ = dir().map(|dir| fs::remove_file(dir.join(name)));
}

/// Deletes the records of images that have not been built for a month.
pub fn expire() {
    let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    for entry in dir().iter().flat_map(fs::read_dir).flatten().flatten() {
        if age(&entry) > Some(UNUSED_FOR) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
