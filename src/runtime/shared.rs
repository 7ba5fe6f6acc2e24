//! What the tasks of one instance share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{
    Options, Workspace, down::GoodLoad, images::Builds, keyboards::Keyboards, systems::Systems,
};
use crate::{
    engine::{Event, Job, RunReport},
    live_update::Syncer,
    logs::Source,
    model::{Name, RunId},
    process::Scope,
    watch::Watcher,
};

pub struct Shared {
    pub workspace: Arc<Workspace>,
    pub options: Options,
    /// `None` in `ci`.
    pub watcher: Option<Watcher>,
    pub systems: Systems,
    pub builds: Builds,
    pub keyboards: Keyboards,
    /// The syncer of each resource's latest deploy.
    pub syncers: Mutex<HashMap<Name, (RunId, Arc<Syncer>)>>,
    /// The latest of each Tiltfile, for a `down` at a time when it is broken.
    pub good_loads: Mutex<HashMap<Name, GoodLoad>>,
    reports: mpsc::UnboundedSender<Event>,
}

impl Shared {
    pub fn new(
        workspace: Workspace,
        options: Options,
        reports: mpsc::UnboundedSender<Event>,
    ) -> Self {
        let workspace = Arc::new(workspace);
        let (notices, prepare) = (reports.clone(), workspace.clone().reload_preparer());
        let notify = move |seen: Vec<_>| {
            prepare(&seen);
            drop(notices.send(Event::FilesNoticed(seen)));
        };
        Self {
            watcher: (!options.ci).then(|| Watcher::new(notify)),
            systems: Systems::new(workspace.clone()),
            builds: Builds::default(),
            keyboards: Keyboards::default(),
            syncers: Mutex::default(),
            good_loads: Mutex::default(),
            workspace,
            options,
            reports,
        }
    }

    /// Messages go into snapshots and reports, so they are scrubbed as the log is.
    pub fn report(&self, mut event: Event) {
        if let Some(message) = event.message_mut() {
            *message = self.workspace.store.scrub(message);
        }
        // It fails only once the engine is over, when nothing matters any more.
        let _ = self.reports.send(event);
    }

    pub fn report_run(&self, job: &Job, report: RunReport) {
        self.report(Event::Run { resource: job.name(), run: job.run, report });
    }

    pub fn step(&self, job: &Job, name: String, image: Option<usize>) {
        self.report_run(job, RunReport::StepStarted { name, image });
    }

    pub fn scope(&self, job: &Job, source: Source) -> Scope {
        Scope { stop: job.own_settings().stop.clone(), ..self.workspace.scope(&job.log(), source) }
    }

    /// Returns once every write made so far has been reported.
    pub async fn flush(&self) {
        if let Some(watcher) = &self.watcher {
            watcher.flush().await;
        }
    }
}
