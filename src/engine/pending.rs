//! The reasons that a row has gathered for its next run.

use std::{path::Path, sync::Arc};

use indexmap::IndexSet;
use jiff::Timestamp;

use crate::model::{ChangedFiles, Name, Reason, Uptime};

#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// When the oldest reason came, by the logical clock and the real one.
    pub since: Option<(u64, Timestamp)>,
    pub first: bool,
    pub trigger: bool,
    /// The run asked for skips nothing. A manual resource's trigger only releases its changes.
    pub force: bool,
    pub config: bool,
    pub args: bool,
    pub dependency: Option<Name>,
    pub new_container: bool,
    /// A container holds files of a live update, and must be replaced.
    pub stale_container: bool,
    pub retry: u32,
    /// A retry, or a row that triggers itself, waits until then.
    pub not_before: Option<Uptime>,
    pub files: IndexSet<Arc<Path>>,
    /// `files`, as users read them.
    pub shown: ChangedFiles,
    /// Why `files` cannot be live-updated. Empty if that goes without saying.
    pub unsyncable: Option<String>,
    /// Its images have been built for these reasons.
    pub built_ahead: bool,
}

impl Pending {
    /// There is a reason that even a manual resource runs for.
    pub fn is_demanded(&self) -> bool {
        self.first || self.trigger || self.stale_container || self.retry > 0
    }

    pub fn has_changes(&self) -> bool {
        self.config || self.args || self.dependency.is_some() || !self.files.is_empty()
    }

    pub fn can_sync(&self) -> bool {
        let more = self.first || self.force || self.config || self.dependency.is_some();
        !more && self.unsyncable.is_none()
    }

    pub fn add_files(&mut self, files: impl IntoIterator<Item = Arc<Path>>, project: &Path) {
        self.files.extend(files);
        self.shown = ChangedFiles::new(self.files.iter().map(|file| shown(file, project)));
    }

    /// Takes back the reasons of a run that did not get its work done.
    pub fn restore(&mut self, earlier: Self, project: &Path) {
        self.since = earlier.since.or(self.since);
        self.first |= earlier.first;
        self.trigger |= earlier.trigger;
        self.force |= earlier.force;
        self.config |= earlier.config;
        self.args |= earlier.args;
        self.new_container |= earlier.new_container;
        self.stale_container |= earlier.stale_container;
        self.retry = self.retry.max(earlier.retry);
        self.dependency = self.dependency.take().or(earlier.dependency);
        self.unsyncable = self.unsyncable.take().or(earlier.unsyncable);
        self.add_files(earlier.files, project);
    }

    /// The most telling first.
    pub fn reasons(&self) -> Vec<Reason> {
        let fallback = self.unsyncable.clone().filter(|why| !why.is_empty());
        let reasons = [
            (self.retry > 0).then_some(Reason::Retry(self.retry)),
            (self.first && !self.built_ahead).then_some(Reason::FirstRun),
            self.force.then_some(Reason::Trigger),
            self.args.then_some(Reason::Args),
            (!self.files.is_empty()).then(|| Reason::Files(self.shown.clone())),
            (self.trigger && !self.force).then_some(Reason::Trigger),
            self.config.then_some(Reason::Config),
            self.dependency.clone().map(Reason::Dependency),
            (self.new_container || self.stale_container).then_some(Reason::NewContainer),
            fallback.map(Reason::Fallback),
            (self.first && self.built_ahead).then_some(Reason::FirstRun),
        ];
        reasons.into_iter().flatten().collect()
    }
}

pub fn shown(file: &Path, project: &Path) -> String {
    let inside = file.strip_prefix(project).ok().filter(|rest| !rest.as_os_str().is_empty());
    inside.unwrap_or(file).to_string_lossy().into_owned()
}
