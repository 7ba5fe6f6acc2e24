//! Where kilter keeps its files: in the user's XDG folders, never in the project.

use std::{
    fs::DirBuilder,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use etcetera::{BaseStrategy, base_strategy::Xdg};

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

/// The folder of sockets. Its path is short, since a socket's cannot pass about 100 bytes.
pub fn runtime() -> Result<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let dir = private(match xdg()?.runtime_dir().filter(|dir| dir.as_os_str().len() <= 64) {
        Some(dir) => dir.join("kilter"),
        None => format!("/tmp/kilter-{user}").into(),
    })?;
    // Anyone can make a folder of that name in /tmp first.
    let found = dir.symlink_metadata()?;
    let ours = found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0;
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
