//! Which instances run, and which one a command means.
//!
//! Each has a socket and, beside it, a record that it keeps locked for as long as it lives. The
//! kernel drops that lock however the process ends, so a stale socket is never mistaken for a live one.

use std::{
    fs::{self, File, FileTimes, Permissions, TryLockError},
    io::Write,
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;

use crate::dirs;

/// Tilt's. No port is opened: the number only names an instance.
pub const DEFAULT_PORT: u16 = 10350;
/// Set for every child, so that a `tilt` which it calls reaches its own instance.
pub const SOCKET_VARIABLE: &str = "KILTER_SOCKET";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    /// With symlinks resolved, as is `started_in`.
    pub tiltfile: PathBuf,
    started_in: PathBuf,
    pub port: u16,
    #[serde(skip)]
    pub socket: PathBuf,
}

/// The right to be the one instance of a Tiltfile under one name.
pub struct Claim {
    pub socket: PathBuf,
    pub listener: UnixListener,
}

impl Claim {
    pub fn take(tiltfile: &Path, port: u16) -> Result<Self> {
        let tiltfile = resolved(tiltfile);
        let socket = dirs::runtime()?.join(format!("{}-{port}.sock", dirs::key(&tiltfile)));
        let path = record_of(&socket);
        let cannot_write = || format!("cannot write {}", path.display());
        let mut record =
            File::options().create(true).append(true).open(&path).with_context(cannot_write)?;
        if let Err(TryLockError::WouldBlock) = record.try_lock() {
            bail!("kilter is already running {}.\n{}", tiltfile.display(), how_to_reach(port));
        }
        let here = std::env::current_dir().ok().filter(|dir| dir.to_str().is_some());
        let found = Found { tiltfile, started_in: here.unwrap_or_default(), port, socket };
        record.set_len(0)?;
        record.write_all(&serde_json::to_vec(&found)?).with_context(cannot_write)?;
        let Found { socket, .. } = found;
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
        // The lock must last until the process is gone, since `stop` waits for it.
        tokio::spawn(keep_fresh(Box::leak(Box::new(record))));
        Ok(Self { socket, listener })
    }
}

/// macOS deletes a file in /tmp that has not been touched for three days, even a locked one.
async fn keep_fresh(record: &File) {
    loop {
        tokio::time::sleep(Duration::from_hours(1)).await;
        let now = SystemTime::now();
        let _ = record.set_times(FileTimes::new().set_accessed(now).set_modified(now));
    }
}

pub fn how_to_reach(port: u16) -> String {
    let flag = if port == DEFAULT_PORT { String::new() } else { format!(" --port {port}") };
    format!("See it with `kilter attach{flag}`, or end it with `kilter stop{flag}`.")
}

fn record_of(socket: &Path) -> PathBuf {
    socket.with_extension("json")
}

/// The Tiltfile may not exist yet, but its folder does.
fn resolved(tiltfile: &Path) -> PathBuf {
    let dir = tiltfile.parent().and_then(|dir| dir.canonicalize().ok());
    dir.zip(tiltfile.file_name()).map_or_else(|| tiltfile.to_owned(), |(dir, name)| dir.join(name))
}

impl Found {
    fn at(socket: PathBuf) -> Option<Self> {
        let record = serde_json::from_slice(&fs::read(record_of(&socket)).ok()?).ok()?;
        UnixStream::connect(&socket).is_ok().then_some(Self { socket, ..record })
    }

    pub fn of(tiltfile: &Path, port: u16) -> Result<Option<Self>> {
        Ok(running()?.into_iter().find(|it| it.tiltfile == resolved(tiltfile) && it.port == port))
    }

    /// Blocks until its process has ended.
    pub fn await_end(&self) -> Result<()> {
        Ok(File::open(record_of(&self.socket))?.lock_shared()?)
    }

    /// How well it fits a command given in `here`: the deeper its folder, the better.
    fn fit(&self, here: &Path) -> Option<(usize, bool)> {
        let project = self.tiltfile.parent().filter(|project| here.starts_with(project));
        let folder = project.or((self.started_in == here).then_some(here))?;
        Some((folder.components().count(), self.port == DEFAULT_PORT))
    }
}

fn running() -> Result<Vec<Found>> {
    let paths = fs::read_dir(dirs::runtime()?)?.flatten().map(|entry| entry.path());
    let sockets =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "sock"));
    Ok(sockets.sorted().filter_map(Found::at).collect())
}

/// The instance that started this process, or else that of the project around the current folder.
/// A `port` that only one instance has finds it from anywhere.
pub fn find(port: Option<u16>) -> Result<Found> {
    let named = |found: &Found| port.is_none_or(|port| port == found.port);
    let parent = std::env::var_os(SOCKET_VARIABLE).and_then(|socket| Found::at(socket.into()));
    if let Some(parent) = parent.filter(named) {
        return Ok(parent);
    }
    let here = std::env::current_dir().context("cannot read the current folder")?;
    let all = running()?;
    let near = all.iter().filter(|found| named(found) && found.fit(&here).is_some());
    let mut best = near.max_set_by_key(|found| found.fit(&here));
    if best.is_empty() && port.is_some() {
        best = all.iter().filter(|found| named(found)).collect();
    }
    let list = |instances: &mut dyn Iterator<Item = &Found>| {
        instances.map(|it| format!("\n  {} (--port {})", it.tiltfile.display(), it.port)).join("")
    };
    match best[..] {
        [one] => Ok(one.clone()),
        [] if all.is_empty() => bail!("kilter is not running. Start it with `kilter up`."),
        [] => bail!("kilter is not running here. It is running:{}", list(&mut all.iter())),
        _ => bail!(
            "several instances could be meant. Start each with a --port of its own, and name it:{}",
            list(&mut best.into_iter())
        ),
    }
}
