use std::{path::PathBuf, sync::Arc};

use crate::model::{
    ApiObject, Deployed, Footprint, Name, Object, Options, Resource, ResourceSettings, Run, RunId,
    Settings, System, WatchKey, WatchSettings, WatchSpec,
};

#[derive(Debug)]
pub enum Effect {
    /// Answered by [`super::Event::RunEnded`].
    Run(Job, Work),
    Cancel {
        row: Name,
    },
    /// Replace what the row keeps running: start its server, or follow its pods or container.
    Keep(Job, Deployed),
    /// Answered by [`super::Event::Removed`].
    Remove(Removal),
    Watch(WatchKey, Option<WatchSpec>),
    /// Have the watcher report the row's changes now, without waiting for quiet.
    EndBursts {
        row: Name,
    },
    ConfigureWatcher(WatchSettings),
    /// Try until it is reached, and report each attempt.
    Connect(System),
    Log(Name, Line),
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
    /// What it runs for, if its row is not shown.
    pub object: Option<Arc<ApiObject>>,
}

impl Job {
    pub fn row(&self) -> Name {
        self.resource.name.clone()
    }

    /// The row whose log gets its output.
    pub fn log(&self) -> Name {
        match &self.object {
            Some(object) => object.log().unwrap_or_else(Name::tiltfile),
            None => self.row(),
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
}

/// How to go about one update.
#[derive(Debug)]
pub struct Recipe {
    /// A trigger: skip nothing.
    pub force: bool,
    /// It is the first, and has no other reason.
    pub first: bool,
    /// For each image, the first run whose build of it would still be good.
    pub good_since: Vec<RunId>,
    pub configs: Vec<Arc<Object>>,
}

#[derive(Debug)]
pub struct Removal {
    pub job: Job,
    /// Stop what the row keeps running.
    pub stop: bool,
    /// What to delete.
    pub footprint: Footprint,
}

#[derive(Debug)]
pub enum Line {
    RunStarted(Run),
    RunEnded(Run),
    Info(String),
    Warning(String),
    Error(String),
}
