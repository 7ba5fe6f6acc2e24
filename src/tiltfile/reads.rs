//! Reads files, and remembers what it saw: a change to any of it reloads the Tiltfile.

use std::{
    cell::RefCell,
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::paths;
use crate::model::{FileRead, Seen};

const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Reads(RefCell<IndexMap<PathBuf, Seen>>);

impl Reads {
    /// `None` if there is no such file.
    pub fn find(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let (started, mut bytes) = (jiff::Timestamp::now(), Vec::new());
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        match read {
            Ok(size) => {
                self.note(path, Seen::Content(blake3::hash(&bytes).into()));
                ensure!(
                    size as u64 <= MAX_FILE_BYTES,
                    "{} is larger than the limit of 1 GiB",
                    path.display()
                );
                Ok(Some(bytes))
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                self.note(path, Seen::Missing);
                Ok(None)
            }
            Err(error) => {
                if error.kind() != ErrorKind::IsADirectory {
                    self.note(path, Seen::Since(started));
                }
                bail!("cannot read {}: {error}", path.display())
            }
        }
    }

    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>> {
        self.find(path)?
            .with_context(|| format!("cannot read {}: no such file or directory", path.display()))
    }

    pub fn find_text(&self, path: &Path) -> Result<Option<String>> {
        Ok(self.find(path)?.map(text))
    }

    pub fn text(&self, path: &Path) -> Result<String> {
        self.bytes(path).map(text)
    }

    /// Starlark or a Dockerfile, in which any bytes may stand.
    pub fn source(&self, path: &Path) -> Result<String> {
        Ok(crate::text::from_bytes(&self.bytes(path)?).trim_start_matches('\u{feff}').into())
    }

    /// A file or a whole folder that something else is about to read.
    pub fn watch(&self, path: &Path) {
        if path.is_dir() || self.find(path).is_err() {
            self.note(path, Seen::Since(jiff::Timestamp::now()));
        }
    }

    /// What was seen first counts, so that an edit between two reads reloads. But a file that the
    /// load itself makes and then reads is no reason to.
    fn note(&self, path: &Path, seen: Seen) {
        let mut reads = self.0.borrow_mut();
        let known = reads.entry(paths::clean(path)).or_insert(seen);
        if *known == Seen::Missing {
            *known = seen;
        }
    }

    pub fn take(&self) -> Vec<FileRead> {
        self.0.take().into_iter().map(|(path, seen)| FileRead { path, seen }).collect()
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}
