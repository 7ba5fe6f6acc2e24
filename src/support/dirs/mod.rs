//! Where kilter keeps its files: in the user's XDG folders, never in the project.

pub mod sweep;

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use etcetera::{BaseStrategy, base_strategy::Xdg};

use super::checkout::git::Repository;

fn xdg() -> Result<Xdg> {
    Xdg::new().context("cannot find the home folder: set HOME")
}

/// Personal settings and themes. It may not exist.
pub fn config() -> Result<PathBuf> {
    Ok(xdg()?.config_dir().join("kilter"))
}

/// A folder for what can be made again.
pub fn cache(name: &str) -> Result<PathBuf> {
    private(xdg()?.cache_dir().join("kilter").join(name))
}

/// A folder for logs and for what must be remembered between starts.
pub fn state(name: &str) -> Result<PathBuf> {
    let xdg = xdg()?;
    private(xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("kilter").join(name))
}

/// A folder that a logout or a cleaner of /tmp may remove. Its path is short enough for a socket.
pub fn runtime() -> Result<PathBuf> {
    // After `su` the variable still names the first user's folder.
    let is_usable = |dir: &PathBuf| {
        dir.as_os_str().len() <= 64 && dir.metadata().is_ok_and(|found| found.uid() == user())
    };
    let dir = match xdg()?.runtime_dir().filter(is_usable) {
        Some(dir) => dir.join("kilter"),
        None => format!("/tmp/kilter-{}", user()).into(),
    };
    private(dir).and_then(only_ours)
}

/// A folder that outlasts a logout, but whose disk may be full or read-only. Each machine and user
/// that share a home folder have their own.
fn lasting() -> Result<PathBuf> {
    state(&format!("run-{:.8}", owner())).and_then(only_ours)
}

/// Stands for this user on this machine.
pub fn owner() -> String {
    let machine = fs::read_to_string("/etc/machine-id").unwrap_or_default();
    key(format!("{machine}{}", user()).as_ref())
}

/// Keeps other processes that lock this folder waiting, for as long as the result is open. The wait is
/// limited to a second, since the process that has the folder may be suspended.
pub fn lock(dir: &Path) -> Option<File> {
    let folder = File::open(dir).ok()?;
    let is_refused = || matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    (0..1000).take_while(|_| is_refused()).for_each(|_| thread::sleep(Duration::from_millis(1)));
    Some(folder)
}

/// The folders for what a running kilter needs, the better one first. Either may fail alone.
pub fn run_folders() -> impl Iterator<Item = Result<PathBuf>> {
    [lasting, runtime].into_iter().map(|folder| folder())
}

/// Makes something in the first of the [`run_folders`] that takes it.
pub fn in_run_folder<T>(make: impl Fn(PathBuf) -> Result<T>) -> Result<T> {
    lasting().and_then(&make).or_else(|_| make(runtime()?))
}

fn user() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Anyone can make a folder of kilter's name in /tmp first.
fn only_ours(dir: PathBuf) -> Result<PathBuf> {
    let found = dir.symlink_metadata()?;
    let ours = found.is_dir() && found.uid() == user() && found.mode() & 0o077 == 0;
    ensure!(ours, "{} must be a folder that only you can enter", dir.display());
    Ok(dir)
}

/// Makes a folder, and its parents, that only this user can enter.
pub fn private(dir: PathBuf) -> Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
    made.with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}

/// A short file name that stands for a path of any length.
pub fn key(path: &Path) -> String {
    blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..16].to_owned()
}

/// How well a start of this Tiltfile fits a command given in `here`: the deeper its folder, the better.
pub fn nearness(tiltfile: &Path, started_in: &Path, here: &Path) -> Option<usize> {
    // Coding agents make their worktrees inside the main checkout, whose instance runs other code.
    let is_same_checkout = |project: &&Path| {
        Repository::around(here).is_none_or(|it| it.main.is_none() || project.starts_with(it.root))
    };
    let project = tiltfile.parent().filter(|it| here.starts_with(it)).filter(is_same_checkout);
    Some(project.or((started_in == here).then_some(here))?.components().count())
}
