//! Reads files, and tells kilter what it saw: a change to any of it reloads the Tiltfile.

use std::{
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{connection::Connection, paths, wire::WorkerMessage};
use crate::{
    formats::{patterns, text},
    model::{FileRead, Seen},
};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub struct Reads {
    pub kilter: Connection,
    /// Empty until the Tiltfile has been found.
    pub main_dir: PathBuf,
}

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
        self.find(path)?.map(|bytes| Ok(text::decode(&bytes, &self.show(path))?.into())).transpose()
    }

    pub fn text(&self, path: &Path) -> Result<String> {
        Ok(text::decode(&self.bytes(path)?, &self.show(path))?.into())
    }

    /// Reads Starlark source, in which a comment may hold any bytes.
    pub fn source(&self, path: &Path) -> Result<String> {
        text::decode_any(&self.bytes(path)?, &self.show(path))
    }

    /// The patterns of an ignore file, or `None` if there is no such file.
    pub fn find_patterns(&self, path: &Path) -> Result<Option<Vec<String>>> {
        let text = self.find(path)?.map(|bytes| patterns::decode(&bytes, &self.show(path)));
        Ok(text.transpose()?.as_deref().map(patterns::parse))
    }

    /// A path as messages give it.
    pub fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.main_dir).unwrap_or(path).display().to_string()
    }

    /// Makes a change to this file or folder reload the Tiltfile. Call it before a tool reads it.
    pub fn watch(&self, path: &Path) {
        if path.is_dir() || self.find(path).is_err() {
            self.note(path, Seen::Since(jiff::Timestamp::now()));
        }
    }

    fn note(&self, path: &Path, seen: Seen) {
        self.kilter.tell(WorkerMessage::Read(FileRead { path: paths::clean(path), seen }));
    }
}
