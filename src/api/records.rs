//! The files by which an instance is found: a socket and, beside it, a record.
//!
//! An instance has a pair in each of the run folders, so it is still found when one of those is removed or
//! has another name in the user's next shell. It keeps its records locked for as long as it lives.
//! The kernel drops a lock however the process ends, so whoever finds one free removes that pair.

use std::{
    fs::{self, File, FileTimes, TryLockError},
    io::{self, Write},
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{how_to_reach, socket};
use crate::support::{checkout::resolved, dirs};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstanceRecord {
    /// This path and `started_in` have their symlinks resolved.
    pub tiltfile: PathBuf,
    pub(super) started_in: PathBuf,
    pub port: u16,
    /// The name under which it is isolated, if it is.
    pub isolation: Option<String>,
    #[serde(skip)]
    pub socket: PathBuf,
}

impl InstanceRecord {
    pub(super) fn at(socket: PathBuf) -> Option<Self> {
        let record = serde_json::from_slice(&fs::read(record_of(&socket)).ok()?).ok()?;
        is_held(&socket).ok()?.then_some(Self { socket, ..record })
    }

    pub fn of(tiltfile: &Path, port: u16) -> Option<Self> {
        running().into_iter().find(|it| it.tiltfile == resolved(tiltfile) && it.port == port)
    }

    /// The future is ready once the instance's process has ended. Call this while it still runs.
    pub fn end(&self) -> Result<impl Future<Output = Result<()>> + use<>> {
        let record = File::open(record_of(&self.socket)).context("kilter has stopped")?;
        Ok(async { Ok(tokio::task::spawn_blocking(move || record.lock_shared()).await??) })
    }
}

pub fn running() -> Vec<InstanceRecord> {
    let found = dirs::run_folders().flatten().flat_map(|dir| {
        let _lock = dirs::lock(&dir);
        clear_stale(&dir).into_iter().filter_map(InstanceRecord::at).collect_vec()
    });
    found.unique_by(|it| (it.tiltfile.clone(), it.port)).collect()
}

/// The right to be the one instance of a Tiltfile under one name. Dropping it removes its files.
pub struct Claim {
    /// There is at least one, and the one in the most lasting folder comes first.
    sockets: Vec<PathBuf>,
    pub(super) listeners: Vec<UnixListener>,
}

impl Claim {
    pub fn take(tiltfile: &Path, port: u16, isolation: Option<String>) -> Result<Self> {
        let tiltfile = resolved(tiltfile);
        let name = format!("{}-{port}.sock", dirs::key(&tiltfile));
        let here = std::env::current_dir().ok().filter(|dir| dir.to_str().is_some());
        let found = InstanceRecord {
            tiltfile,
            started_in: here.unwrap_or_default(),
            port,
            isolation,
            socket: "".into(),
        };
        let (mut claim, mut outcome) =
            (Self { sockets: Vec::new(), listeners: Vec::new() }, Ok(()));
        for dir in dirs::run_folders() {
            // No other process may remove a new record as stale before it is locked.
            let _lock = dir.as_deref().map(dirs::lock);
            ensure!(
                !dir.as_ref().is_ok_and(|dir| clear_stale(dir).contains(&dir.join(&name))),
                "kilter is already running {}.\n{}",
                found.tiltfile.display(),
                how_to_reach(port)
            );
            outcome = dir.and_then(|dir| claim.add(dir.join(&name), &found));
        }
        if claim.sockets.is_empty() {
            outcome?;
        }
        Ok(claim)
    }

    pub fn socket(&self) -> &Path {
        &self.sockets[0]
    }

    fn add(&mut self, socket: PathBuf, found: &InstanceRecord) -> Result<()> {
        let path = record_of(&socket);
        let cannot_write = || format!("cannot write {}", path.display());
        let mut record = File::create(&path).with_context(cannot_write)?;
        record.try_lock().with_context(cannot_write)?;
        record.write_all(&serde_json::to_vec(found)?).with_context(cannot_write)?;
        self.listeners.push(socket::listen(&socket)?);
        self.sockets.push(socket);
        // The lock must last until the process is gone, since `stop` waits for it.
        tokio::spawn(keep_fresh(Box::leak(Box::new(record))));
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| remove(socket));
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

/// Returns the sockets of the instances that are left.
fn clear_stale(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let records = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
    let mut sockets = records.map(|record| record.with_extension("sock")).sorted().collect_vec();
    sockets.retain(|socket| match is_held(socket) {
        Ok(false) => {
            remove(socket);
            false
        }
        held => held.is_ok(),
    });
    sockets
}

fn is_held(socket: &Path) -> io::Result<bool> {
    let lock = File::open(record_of(socket))?.try_lock_shared();
    Ok(matches!(lock, Err(TryLockError::WouldBlock)))
}

fn remove(socket: &Path) {
    let _ = (fs::remove_file(socket), fs::remove_file(record_of(socket)));
}

fn record_of(socket: &Path) -> PathBuf {
    socket.with_extension("json")
}
