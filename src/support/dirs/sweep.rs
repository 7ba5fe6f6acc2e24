//! Clears away the folders of processes that have ended.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

/// Keeps a folder from being swept for as long as the result is open.
pub fn claim(dir: &Path) -> io::Result<File> {
    let folder = File::open(dir)?;
    folder.lock_shared()?;
    Ok(folder)
}

/// Removes every folder in `root` that nobody has claimed.
pub fn sweep(root: &Path) {
    for dir in fs::read_dir(root).into_iter().flatten().flatten() {
        // What cannot be removed now is tried again at the next start.
        let _ = remove_if_abandoned(&dir.path());
    }
}

pub fn remove_if_abandoned(dir: &Path) -> io::Result<()> {
    let folder = File::open(dir)?;
    let age = folder.metadata()?.modified()?.elapsed().unwrap_or_default();
    let about_to_be_claimed = age < Duration::from_mins(1) && fs::read_dir(dir)?.next().is_none();
    if !about_to_be_claimed && folder.try_lock().is_ok() {
        fs::remove_dir_all(dir)?;
    }
    Ok(())
}
