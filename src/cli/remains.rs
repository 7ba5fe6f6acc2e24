//! What an instance leaves when it ends: its logs in the project's history, and the snapshot file
//! that was asked for.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use tokio::task::spawn_blocking;

use crate::{
    handle::Handle,
    logs::{
        Source, Store,
        archive::{self, Capture},
        history::{Fate, OwnStart, Owner, Start},
    },
    model::{Name, Snapshot},
};

pub struct Remains {
    /// `None` if the disk refuses it, which the log says already.
    start: Option<OwnStart>,
    snapshot_file: Option<PathBuf>,
    /// Quitting cancels runs and stops servers, which is not how things stood.
    before_quitting: OnceLock<Capture>,
    /// Why `ci` has failed.
    pub failure: OnceLock<String>,
}

impl Remains {
    pub fn begin(store: &Store, owner: &Owner, snapshot_file: Option<PathBuf>) -> Arc<Self> {
        let logs = store.reader();
        let start = OwnStart::begin(&logs, owner).ok();
        if let Some(last) = Start::before(&logs).filter(|last| last.fate() == Fate::CutOff) {
            store.log(&Name::tiltfile(), Source::Build).warn(format!(
                "The last start ({}) did not end cleanly. `kilter logs --previous` prints its log",
                date(last.at)
            ));
        }
        let (before_quitting, failure) = Default::default();
        Arc::new(Self { start, snapshot_file, before_quitting, failure })
    }

    /// Saves them after each load, so that `logs -l` also works on a start that is killed.
    pub async fn keep_labels(self: Arc<Self>, mut handle: Handle) {
        let last_load = |it: &Snapshot| it.resources.first().map(|tiltfile| tiltfile.last_ended);
        let mut saved = None;
        loop {
            let is_new = |it: &Arc<Snapshot>| last_load(it) != saved && !it.is_loading();
            let loaded = handle.snapshots.wait_for(is_new).await.map(|it| it.clone()).ok();
            let Some(loaded) = loaded.filter(|_| self.before_quitting.get().is_none()) else {
                return;
            };
            saved = last_load(&loaded);
            let remains = self.clone();
            let save = move || remains.start.iter().for_each(|it| it.save_labels(&loaded));
            let _ = spawn_blocking(save).await;
        }
    }

    /// Call it before each request to quit. The first one counts.
    pub fn capture(&self, state: Arc<Snapshot>) -> &Capture {
        self.before_quitting.get_or_init(|| Capture::now(state))
    }

    /// For an end that takes long: a CI service that cancels a job soon kills it.
    pub async fn save_early(self: &Arc<Self>, handle: &Handle) {
        if self.snapshot_file.as_ref().is_some_and(|file| !archive::is_special(file)) {
            let (remains, handle) = (self.clone(), handle.clone());
            // A failure comes again at the end.
            let _ = spawn_blocking(move || remains.save_snapshot(&handle)).await;
        }
    }

    /// Call it once the instance has ended.
    pub async fn finish(self: Arc<Self>, handle: Handle) -> Result<()> {
        let mut grown = handle.logs.grown();
        while grown.changed().await.is_ok() {}
        let finish = move || {
            if let Some(start) = &self.start {
                start.save_labels(&self.capture(handle.snapshot()).state);
                if handle.snapshot().crash.is_none() {
                    start.end();
                }
            }
            self.save_snapshot(&handle)
        };
        spawn_blocking(finish).await?
    }

    fn save_snapshot(&self, handle: &Handle) -> Result<()> {
        let Some(file) = &self.snapshot_file else { return Ok(()) };
        let failure = self.failure.get().map(String::as_str);
        archive::save(file, self.capture(handle.snapshot()), &handle.logs, failure)
    }
}

pub fn date(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
