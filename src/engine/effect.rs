//! What the engine asks the runtime to do.

use std::{path::PathBuf, sync::Arc};

use crate::model::{
    ApiObject, Deployed, Footprint, Name, Options, Resource, ResourceSettings, Run, RunId,
    Settings, System, WatchKey, WatchSettings, WatchSpec,
};

#[derive(Debug)]
pub enum Effect {
    /// Answered by [`super::Event::Run`].
    Run(Job, Work),
    /// Tell the resource's run to stop.
    Cancel(Name),
    /// Replace what the resource keeps running: start its server, or follow its pods or containers.
    /// Answered by [`super::Event::Workload`].
    Supervise(Job, Deployed),
    /// Answered by [`super::Event::Removed`].
    Remove(Removal),
    /// Add, replace or remove a watch.
    Watch(WatchKey, Option<WatchSpec>),
    /// Have the watcher report the resource's changes now, without waiting for quiet.
    EndBursts(Name),
    ConfigureWatcher(WatchSettings),
    /// Try until it is reached, and report each attempt.
    Connect(System),
    Log(Name, LogLine),
    /// kilter is quitting: give up on whatever waits for the cluster or Docker to come back.
    Abandon,
    /// Skip every grace period, and cancel every removal.
    Hurry,
}

/// A resource as it was declared and set up when its run began.
#[derive(Clone, Debug)]
pub struct Job {
    pub run: RunId,
    pub resource: Arc<Resource>,
    pub settings: Arc<Settings>,
    pub options: Arc<Options>,
    /// The API object that this hidden resource carries out. `None` for a resource that is shown.
    pub object: Option<Arc<ApiObject>>,
}

impl Job {
    pub fn name(&self) -> Name {
        self.resource.name.clone()
    }

    /// The resource whose log gets the output.
    pub fn log(&self) -> Name {
        match &self.object {
            Some(object) => object.log().unwrap_or_else(Name::tiltfile),
            None => self.name(),
        }
    }

    pub fn own_settings(&self) -> &ResourceSettings {
        self.settings.of(&self.resource)
    }
}

#[derive(Debug)]
pub enum Work {
    /// Load the Tiltfile, run the command, or build and deploy.
    Update(Recipe),
    /// Only build the images, ahead of an update that waits for its dependencies.
    Build(Recipe),
    /// Live-update these files, and whatever else a container lacks.
    Sync(Vec<PathBuf>),
    /// Replace the pods or containers of this deploy. With `is_synced`, live updates have followed
    /// it, so its images are behind. A server is replaced by the [`Effect::Supervise`] that follows.
    Restart { deployed: Arc<Deployed>, is_synced: bool },
}

/// What an update may skip.
#[derive(Debug)]
pub struct Recipe {
    /// It was triggered, and skips nothing.
    pub force: bool,
    /// A trigger let the changes of a manual resource through. It skips what they leave unchanged.
    pub released: bool,
    /// It is the first run and has no other reason, so a cached command may be skipped.
    pub first: bool,
    /// For each image, the first run whose build of it would still be good.
    pub good_since: Vec<RunId>,
}

#[derive(Debug)]
pub struct Removal {
    pub job: Job,
    /// Stop what the resource keeps running.
    pub stop: bool,
    /// What to delete.
    pub footprint: Footprint,
}

#[derive(Debug)]
pub enum LogLine {
    RunStarted(Run),
    RunEnded(Run),
    Info(String),
    Warning(String),
    Error(String),
}
