//! A context as a tar archive, for builders that cannot ask for single files.

use std::io::{self, Seek, Write};

use anyhow::Result;
use tar::{Builder, EntryType, Header};

use super::{Context, ContextPart, PathKind};
use crate::formats::text::to_bytes;

/// Larger files wait on disk for their size to be known.
const MAX_IN_MEMORY: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Archive<'a> {
    /// For Docker's classic builder.
    Classic,
    /// For Shipwright.
    Bundle(&'a ContextPart),
}

impl Context {
    /// The Dockerfile's name inside an archive.
    pub const DOCKERFILE: &str = ".kilter.Dockerfile";

    /// Files keep their times, which tools like make and cargo go by. It blocks.
    pub fn archive<W: Write>(&self, dockerfile: &str, kind: Archive, out: W) -> Result<W> {
        let listing;
        let (mut entries, ignore_file): (Vec<_>, String) = match kind {
            Archive::Classic => {
                listing = self.list(&[])?;
                (listing.iter().map(|e| (&e.path, e)).collect(), ".dockerignore".into())
            }
            Archive::Bundle(part) => {
                let entries = part.entries.iter().map(|(path, entry)| (path, entry));
                (entries.collect(), format!("{}.dockerignore", Self::DOCKERFILE))
            }
        };
        // The context is already filtered. These rules only keep kilter's two files out of the image.
        let rules = format!("{}\n{ignore_file}\n", Self::DOCKERFILE);
        let own = [(Self::DOCKERFILE, dockerfile), (&ignore_file, &rules)];
        entries.retain(|(path, _)| own.iter().all(|(name, _)| name != *path));
        let mut archive = Builder::new(out);
        for (name, text) in own {
            let bytes = to_bytes(text);
            let mut header = header(EntryType::Regular, 0o644, 0, bytes.len() as u64);
            archive.append_data(&mut header, name, &*bytes)?;
        }
        for (path, entry) in entries {
            let header = |kind, size| header(kind, entry.mode, entry.mtime, size);
            match &entry.kind {
                PathKind::Folder => {
                    archive.append_data(&mut header(EntryType::Directory, 0), path, io::empty())?
                }
                PathKind::Link(target) => {
                    archive.append_link(&mut header(EntryType::Symlink, 0), path, target)?
                }
                PathKind::File { .. } => {
                    let mut content = tempfile::spooled_tempfile(MAX_IN_MEMORY);
                    self.copy(entry, &mut content)?;
                    let size = content.stream_position()?;
                    content.rewind()?;
                    archive.append_data(&mut header(EntryType::Regular, size), path, content)?
                }
            }
        }
        Ok(archive.into_inner()?)
    }
}

fn header(kind: EntryType, mode: u32, mtime: i64, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(mtime.max(0) as u64 / 1_000_000_000);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
