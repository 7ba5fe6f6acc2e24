//! `cache: true`: a command whose inputs are those of its last success is skipped at the start.

use std::{fs, path::PathBuf};

use super::shared::Shared;
use crate::{
    engine::Job,
    model::{Cmd, Local},
    support::dirs,
    watch,
};

/// The record that a command last succeeded on these very inputs.
pub struct CacheEntry {
    path: PathBuf,
    digest: String,
    /// The record on disk was for these inputs.
    pub is_hit: bool,
}

impl CacheEntry {
    const VERSION: u32 = 1;

    /// Takes any record off the disk, since a run that fails may spoil what an earlier one made.
    pub async fn take(shared: &Shared, job: &Job, local: &Local, cmd: &Cmd) -> Option<Self> {
        let mut key = shared.workspace.project.tiltfile.join(&*job.resource.name);
        key.extend(shared.workspace.checkout.isolation.as_ref().map(|it| &it.name));
        let path = dirs::cache("commands").ok()?.join(dirs::key(&key));
        let stored = fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok());
        let digest = Self::digest(shared, local, cmd).await?;
        Some(Self { is_hit: stored.as_ref() == Some(&digest), path, digest })
    }

    /// Deps that changed while it ran may have been read in either state.
    pub async fn is_current(&self, shared: &Shared, local: &Local, cmd: &Cmd) -> bool {
        Self::digest(shared, local, cmd).await.as_ref() == Some(&self.digest)
    }

    async fn digest(shared: &Shared, local: &Local, cmd: &Cmd) -> Option<String> {
        let (deps, put) = (local.deps.clone(), shared.workspace.host.put_vars());
        let files =
            tokio::task::spawn_blocking(move || watch::fingerprint(&deps)).await.ok()?.ok()?;
        Some(format!(
            "{} {}",
            Self::VERSION,
            blake3::hash(format!("{cmd:?} {put:?} {files}").as_bytes())
        ))
    }

    /// If it cannot be written, the command merely runs again next time.
    pub fn store(&self) {
        let _ = fs::write(&self.path, &self.digest);
    }
}
