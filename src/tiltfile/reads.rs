//! Reads files, and tells kilter what it saw: a change to any of it reloads the Tiltfile.

use std::{
    io::{ErrorKind, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    paths,
    worker::{Link, Message},
};
use crate::model::{FileRead, Seen};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub struct Reads(pub Link);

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

    fn note(&self, path: &Path, seen: Seen) {
        self.0.tell(Message::Read(FileRead { path: paths::clean(path), seen }));
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}
