use std::{fs, path::PathBuf};

use super::world::World;
use crate::{
    dirs,
    engine::Job,
    model::{Cmd, Local},
    watch,
};

/// The record, for `cache: true`, that a command last succeeded on these very inputs.
pub struct Receipt {
    path: PathBuf,
    digest: String,
    pub was_kept: bool,
}

impl Receipt {
    const VERSION: u32 = 1;

    /// Takes any record off the disk, since a run that fails may spoil what an earlier one made.
    pub async fn take(world: &World, job: &Job, local: &Local, cmd: &Cmd) -> Option<Self> {
        let row = world.workspace.project.tiltfile.join(&*job.resource.name);
        let path = dirs::cache("commands").ok()?.join(dirs::key(&row));
        let kept = fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok());
        let digest = Self::digest(world, local, cmd).await?;
        Some(Self { was_kept: kept.as_ref() == Some(&digest), path, digest })
    }

    /// Deps that changed while it ran may have been read in either state.
    pub async fn is_current(&self, world: &World, local: &Local, cmd: &Cmd) -> bool {
        Self::digest(world, local, cmd).await.as_ref() == Some(&self.digest)
    }

    async fn digest(world: &World, local: &Local, cmd: &Cmd) -> Option<String> {
        let (deps, put) = (local.deps.clone(), world.workspace.host.put_vars());
        let files =
            tokio::task::spawn_blocking(move || watch::fingerprint(&deps)).await.ok()?.ok()?;
        Some(format!(
            "{} {}",
            Self::VERSION,
            blake3::hash(format!("{cmd:?} {put:?} {files}").as_bytes())
        ))
    }

    /// If it cannot be written, the command merely runs again next time.
    pub fn keep(&self) {
        let _ = fs::write(&self.path, &self.digest);
    }
}
