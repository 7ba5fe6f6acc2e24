//! Clears away the stores of instances that have ended.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

/// Keeps a store from being swept for as long as the result is open.
pub fn claim(store: &Path) -> io::Result<File> {
    let folder = File::open(store)?;
    folder.lock_shared()?;
    Ok(folder)
}

/// Removes every store in `root` that nobody has claimed.
pub fn sweep(root: &Path) {
    for store in fs::read_dir(root).into_iter().flatten().flatten() {
        // What cannot be removed now is tried again at the next start.
        let _ = remove_if_abandoned(&store.path());
    }
}

fn remove_if_abandoned(store: &Path) -> io::Result<()> {
    let folder = File::open(store)?;
    let age = folder.metadata()?.modified()?.elapsed().unwrap_or_default();
    let about_to_be_claimed = age < Duration::from_mins(1) && fs::read_dir(store)?.next().is_none();
    if !about_to_be_claimed && folder.try_lock().is_ok() {
        fs::remove_dir_all(store)?;
    }
    Ok(())
}
