//! The reasons that a resource has gathered for its next run.

use std::{collections::HashSet, path::Path};

use jiff::Timestamp;

use crate::{
    engine::rebuild::Rebuild,
    model::{ChangedFiles, ChangedPaths, Name, Reason, Uptime},
};

#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// When the oldest reason came, by the logical clock and the wall's.
    pub since: Option<(u64, Timestamp)>,
    pub first: bool,
    pub trigger: Option<Trigger>,
    /// It has a run of its own, after any full update.
    pub restart: bool,
    pub config: bool,
    pub args: bool,
    pub dependency: Option<Name>,
    pub new_container: bool,
    /// A container must be replaced, as when it holds files of a live update.
    pub stale_container: bool,
    /// The number of the next attempt, or 0.
    pub retry: u32,
    /// A retry, or a resource that triggers itself, waits until then.
    pub not_before: Option<Uptime>,
    /// In the order in which they first changed.
    pub files: ChangedPaths,
    /// `files`, as users read them.
    pub shown: ChangedFiles,
    /// `None` as long as a live update can carry all of `files`.
    pub rebuild: Option<Rebuild>,
    /// Its images have been built for these reasons.
    pub built_ahead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    /// Run as an automatic resource would, for the changes that have gathered.
    Release,
    /// Run, and skip nothing.
    Force,
}

impl Pending {
    /// There is a reason that even a manual resource runs for.
    pub fn is_demanded(&self) -> bool {
        self.first || self.trigger.is_some() || self.stale_container || self.retry > 0
    }

    pub fn has_changes(&self) -> bool {
        self.config || self.args || self.dependency.is_some() || !self.files.is_empty()
    }

    pub fn is_forced(&self) -> bool {
        self.trigger == Some(Trigger::Force)
    }

    pub fn is_released(&self) -> bool {
        self.trigger == Some(Trigger::Release)
    }

    pub fn is_only_first(&self) -> bool {
        self.first && self.trigger.is_none() && !self.has_changes() && self.retry == 0
    }

    pub fn can_sync(&self) -> bool {
        let more = self.first || self.is_forced() || self.config || self.dependency.is_some();
        !more && self.rebuild.is_none()
    }

    pub fn add_trigger(&mut self, trigger: Trigger) {
        self.trigger = self.trigger.max(Some(trigger));
    }

    pub fn add_files(&mut self, files: ChangedPaths, project: &Path) {
        if self.files.is_empty() {
            return self.set_files(files, project);
        }
        let mut new: HashSet<_> = files.iter().map(|file| file.as_os_str()).collect();
        self.files.iter().for_each(|known| _ = new.remove(known.as_os_str()));
        if !new.is_empty() {
            let new = files.iter().filter(|file| new.contains(file.as_os_str()));
            self.set_files(self.files.iter().chain(new).cloned().collect(), project);
        }
    }

    /// The list stays shared with the other resources that the same files are a reason for.
    pub fn set_files(&mut self, files: ChangedPaths, project: &Path) {
        self.files = files;
        self.shown = ChangedFiles::new(self.files.iter().map(|file| shown(file, project)));
    }

    /// Takes back the reasons of a run that did not get its work done.
    pub fn restore(&mut self, earlier: Self, project: &Path) {
        self.since = earlier.since.or(self.since);
        self.first |= earlier.first;
        self.trigger = self.trigger.max(earlier.trigger);
        self.restart |= earlier.restart;
        self.config |= earlier.config;
        self.args |= earlier.args;
        self.new_container |= earlier.new_container;
        self.stale_container |= earlier.stale_container;
        self.retry = self.retry.max(earlier.retry);
        self.dependency = self.dependency.take().or(earlier.dependency);
        self.rebuild = self.rebuild.take().or(earlier.rebuild);
        self.add_files(earlier.files, project);
    }

    /// Why a live update gave way to a rebuild, if one did.
    pub fn fallback(&self) -> Option<&String> {
        let Some(Rebuild::Fallback(why)) = &self.rebuild else { return None };
        Some(why)
    }

    /// The most telling first.
    pub fn reasons(&self) -> Vec<Reason> {
        let reasons = [
            (self.retry > 0).then_some(Reason::Retry(self.retry)),
            (self.first && !self.built_ahead).then_some(Reason::FirstRun),
            self.is_forced().then_some(Reason::Trigger),
            self.args.then_some(Reason::Args),
            (!self.files.is_empty()).then(|| Reason::Files(self.shown.clone())),
            (self.trigger == Some(Trigger::Release)).then_some(Reason::Trigger),
            self.config.then_some(Reason::Config),
            self.dependency.clone().map(Reason::Dependency),
            (self.new_container || self.stale_container).then_some(Reason::NewContainer),
            self.fallback().cloned().map(Reason::Fallback),
            (self.first && self.built_ahead).then_some(Reason::FirstRun),
            self.restart.then_some(Reason::Restart),
        ];
        reasons.into_iter().flatten().collect()
    }
}

/// Relative to the project, if it lies inside it.
pub fn shown(file: &Path, project: &Path) -> String {
    let inside = file.strip_prefix(project).ok().filter(|rest| !rest.as_os_str().is_empty());
    inside.unwrap_or(file).to_string_lossy().into_owned()
}
