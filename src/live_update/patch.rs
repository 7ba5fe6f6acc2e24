//! What makes some paths in a container the same as they are here.
//!
//! Files are unpacked into a staging folder beside their destination, and so on its file system.
//! Only when all have arrived are they renamed into place: the app never sees part of a file.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File, Metadata},
    io::{self, BufWriter, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use itertools::Itertools;
use tar::{EntryType, Header};
use tempfile::SpooledTempFile;

use super::{
    shell::{Code, ShellCommand, ShellRequest},
    target::{ImageSync, destination},
};

/// Keeps a command line of long paths within the kernel's limit.
const PATHS_PER_COMMAND: usize = 250;
/// Replacing a file waits for the disk, so many are replaced side by side.
const COMMANDS_AT_ONCE: usize = 16;
/// A larger archive goes to a temporary file.
const IN_MEMORY: usize = 16 << 20;
/// How often a file is read while it keeps changing. The change that follows sends it again.
const READS: usize = 3;
/// How many changes the log lists.
const LISTED: usize = 10;

pub struct Patch {
    /// The name of its staging folders.
    stage: String,
    /// Where the container has volumes and bind mounts.
    mounts: Vec<PathBuf>,
    /// By destination.
    changes: BTreeMap<PathBuf, (PathBuf, Change)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    File,
    Link,
    Folder {
        mode: u32,
        /// It changed itself, and so may have been a link. A folder that a walk only came across
        /// leaves a link of the image's in place, as `COPY` does.
        is_new: bool,
    },
    Delete,
    /// The source of a `sync` is gone. If that was a folder, its destination may hold other things,
    /// so only the files that were in it are deleted.
    DeleteFile,
    /// It is in a mount or holds one, where data lasts. So a folder goes only if nothing is left in it.
    Prune,
}

impl Patch {
    /// Looks at each path. It blocks.
    pub fn new(target: &ImageSync, paths: &BTreeSet<PathBuf>, volumes: &[PathBuf]) -> Result<Self> {
        let stage = format!(".kilter-{:08x}", fastrand::u32(..));
        let mounts = volumes.iter().chain(target.mount_points()).cloned().collect();
        let mut patch = Self { stage, mounts, changes: BTreeMap::new() };
        let mut folders = HashMap::new();
        let mut walked: Option<&Path> = None;
        for changed in paths {
            let Some(sync) = target.steps.sync_of(changed) else { continue };
            let path = reachable(changed, &sync.local, &mut folders);
            let found = if path == sync.local { path.metadata() } else { path.symlink_metadata() };
            let found = unless_gone(found).with_context(|| cannot_read(path))?;
            patch.add(target, path, found.as_ref(), true);
            if found.is_none() && patch.meets_mount(&destination(sync, path)) {
                for inner in changed.ancestors().take_while(|it| *it != path) {
                    patch.add(target, inner, None, true);
                }
            }

            let is_walked = walked.is_some_and(|folder| path.starts_with(folder));
            if found.is_some_and(|it| it.is_dir()) && !is_walked {
                let entries = unless_gone(target.walk(path)).with_context(|| cannot_read(path))?;
                for (inner, found) in entries.iter().flatten().filter(|(inner, _)| inner != path) {
                    patch.add(target, inner, Some(found), false);
                }
                walked = Some(path);
            }
        }
        Ok(patch)
    }

    fn add(&mut self, target: &ImageSync, path: &Path, found: Option<&Metadata>, is_new: bool) {
        let Some(sync) = target.steps.sync_of(path) else { return };
        let remote = destination(sync, path);
        let change = match (found, path == sync.local) {
            (None, true) => Change::DeleteFile,
            (None, false) if self.meets_mount(&remote) => Change::Prune,
            (None, false) => Change::Delete,
            (Some(it), false) if it.is_dir() => {
                Change::Folder { mode: it.mode() & 0o7777 | 0o700, is_new }
            }
            (Some(it), _) if it.is_file() => Change::File,
            (Some(it), _) if it.is_symlink() => Change::Link,
            // A source folder's destination stays as it is. Sockets and devices do not travel.
            (Some(_), _) => return,
        };
        if target.is_mounted(path, &remote) {
            return;
        }
        // Two syncs can share a destination. What one has lost must not erase what the other has.
        if found.is_some() || !self.changes.contains_key(&remote) {
            self.changes.insert(remote, (path.to_owned(), change));
        }
    }

    fn meets_mount(&self, remote: &Path) -> bool {
        self.mounts.iter().any(|mount| remote.starts_with(mount) || mount.starts_with(remote))
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The files and links on this machine that it copies.
    pub fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        let copies =
            self.changes.values().filter(|(_, it)| matches!(it, Change::File | Change::Link));
        copies.map(|(local, _)| local)
    }

    /// The first changes, for the log.
    pub fn summary(&self) -> String {
        let lines = self.changes.iter().map(|(remote, (_, change))| match change {
            Change::File | Change::Link => format!("  copy {remote:?}"),
            Change::Folder { .. } => format!("  create {remote:?}"),
            Change::Delete | Change::DeleteFile | Change::Prune => format!("  delete {remote:?}"),
        });
        let rest = self.changes.len().saturating_sub(LISTED);
        lines.take(LISTED).chain((rest > 0).then(|| format!("  and {rest} more"))).join("\n")
    }

    /// A tool's complaint, as if the files had been written in place.
    pub fn explain(&self, output: &str) -> String {
        let first = output.lines().next().unwrap_or("no reason was given");
        first.replace(&format!("/{}", self.stage), "")
    }

    /// Reads the files. It blocks.
    pub fn pack(&mut self) -> Result<ShellRequest> {
        let mut archive = tar::Builder::new(BufWriter::new(SpooledTempFile::new(IN_MEMORY)));
        for (remote, (local, change)) in &mut self.changes {
            let append = match change {
                Change::File => append_file,
                Change::Link => append_link,
                _ => continue,
            };
            let name = remote.file_name().context("a file cannot replace the root folder")?;
            let staged = remote.with_file_name(&self.stage).join(name);
            let added = append(&mut archive, local, staged.strip_prefix("/")?);
            if unless_gone(added).with_context(|| cannot_read(local))?.is_none() {
                *change = Change::DeleteFile;
            }
        }
        let input = archive.into_inner()?.into_inner()?;
        let command = ShellCommand { code: self.code(), ..ShellCommand::default() };
        Ok(ShellRequest {
            commands: Vec::from_iter((!self.is_empty()).then_some(command)),
            input: self.copied().next().map(|_| input),
        })
    }

    fn with(&self, wanted: Change) -> impl Iterator<Item = &Path> {
        self.changes.iter().filter(move |(_, (_, it))| *it == wanted).map(|(remote, _)| &**remote)
    }

    fn copied(&self) -> impl Iterator<Item = &Path> {
        self.with(Change::File).chain(self.with(Change::Link))
    }

    fn code(&self) -> Code {
        let staged = self.copied().filter_map(|it| it.parent().zip(it.file_name()));
        let staged = staged.map(|(folder, name)| (folder.join(&self.stage), name)).into_group_map();
        let mut code = Code::default();
        code.raw("k_failed=");

        let deleted = self.with(Change::Delete).map(bytes).collect_vec();
        for paths in deleted.chunks(PATHS_PER_COMMAND) {
            code.raw("; k_then rm -rf").words(paths);
        }
        let pruned = self.with(Change::Prune).map(bytes).collect_vec();
        for paths in pruned.chunks(PATHS_PER_COMMAND) {
            code.raw("; k_then k_unlink_all").words(paths);
        }
        for paths in pruned.rchunks(PATHS_PER_COMMAND) {
            code.raw("; rmdir 2>/dev/null").words(paths.iter().rev());
        }
        for path in self.with(Change::DeleteFile) {
            code.raw("; k_then k_unlink").words([bytes(path)]);
        }
        for (path, (_, change)) in &self.changes {
            if let Change::Folder { is_new: true, .. } = change {
                code.raw("; k_then k_drop_link").words([bytes(path)]);
            }
        }
        // In order, so that each folder's parent has been made before it.
        let folders = self.changes.iter().filter_map(|(remote, (_, change))| match change {
            Change::Folder { mode, .. } => Some((*mode, bytes(remote))),
            _ => None,
        });
        for (mode, alike) in &folders.chunk_by(|(mode, _)| *mode) {
            for paths in &alike.map(|(_, path)| path).chunks(PATHS_PER_COMMAND) {
                code.raw(&format!("; k_then k_folders {mode:o}")).words(paths);
            }
        }
        // A file takes the place of a folder with all that is in it, unless that may be an app's data.
        let guarded = self.copied().filter(|it| self.meets_mount(it)).map(bytes).collect_vec();
        for paths in guarded.chunks(PATHS_PER_COMMAND) {
            code.raw("; k_then k_vacate").words(paths);
        }
        if !staged.is_empty() {
            code.raw("; k_then k_unpack");
        }
        let puts = staged.iter().flat_map(|(stage, names)| {
            names.chunks(PATHS_PER_COMMAND).map(move |names| (stage, names))
        });
        for together in &puts.chunks(COMMANDS_AT_ONCE) {
            for (stage, names) in together {
                code.raw("; k_fork k_put")
                    .words([bytes(stage)])
                    .words(names.iter().map(|it| it.as_bytes()));
            }
            code.raw("; k_join");
        }
        for stages in &staged.keys().chunks(PATHS_PER_COMMAND) {
            code.raw("; rm -rf").words(stages.map(|it| bytes(it)));
        }
        code.raw("; [ ! $k_failed ]");
        code
    }
}

/// The path, or the first folder on the way to it from `root` that is no longer one. That is the
/// real change: a link now in its place must not be followed, here or in the container.
fn reachable<'a>(path: &'a Path, root: &Path, folders: &mut HashMap<&'a Path, bool>) -> &'a Path {
    let between = path.ancestors().skip(1).take_while(|it| it.starts_with(root) && *it != root);
    let mut is_folder = |it: &'a Path| {
        *folders.entry(it).or_insert_with(|| it.symlink_metadata().is_ok_and(|it| it.is_dir()))
    };
    between.filter(|it| !is_folder(it)).last().unwrap_or(path)
}

type Archive = tar::Builder<BufWriter<SpooledTempFile>>;

/// Owned by root, as in an image. `tar` gives the files to the container's user if that is another.
fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & 0o7777);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}

fn append_link(archive: &mut Archive, local: &Path, name: &Path) -> io::Result<()> {
    archive.append_link(&mut header(EntryType::Symlink, 0o777), name, fs::read_link(local)?)
}

/// A file that changed while it was read is added again, and the later entry wins.
fn append_file(archive: &mut Archive, local: &Path, name: &Path) -> io::Result<()> {
    let version = |it: Metadata| (it.len(), it.ctime(), it.ctime_nsec());
    for _ in 0..READS {
        let mut file = File::open(local)?;
        let before = file.metadata()?;
        let mut header = header(EntryType::Regular, before.mode());
        let mut entry = archive.append_writer(&mut header, name)?;
        io::copy(&mut file, &mut entry)?;
        entry.finish()?;
        if version(before) == version(file.metadata()?) {
            break;
        }
    }
    Ok(())
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
