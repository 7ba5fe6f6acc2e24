//! What each resource watches, and what a change does to it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;

use super::{
    Effect, LogLine, State,
    rebuild::{Rebuild, live_updates_for, rebuild_for},
    reload::Loads,
    resource::{Ending, Mode, Progress, ResourceState, Stage, shown},
};
use crate::{
    model::{
        Build, ChangedPaths, Deploy, FileEvent, FileRead, FileSet, Health, Kind, Name, Notice,
        OnChange, Outcome, Seen, Touches, WatchKey, WatchSpec, backoff, v1alpha1::ObjectKind,
    },
    support::children::{Change, diff},
};

/// A resource is slowed after this many runs in a row that each changed its own files. Fewer can be
/// a build that needs a few passes to settle, or a person who saves often.
const FREE_SELF_TRIGGERS: u32 = 4;
/// The wait stays short, since the writer may well be a person who saves during every run.
const MAX_SLOWING: Duration = Duration::from_secs(4);

impl State {
    /// Brings the resource's watches in line with what it declares.
    pub(super) fn rewatch(&mut self, name: &Name) {
        let resource = &self.resources[name];
        for change in diff(&*resource.watches, self.wanted_watches(resource)) {
            let resource = self.resource(name);
            let (key, spec) = match change {
                Change::Create(key, spec) | Change::Update(key, spec) => {
                    Arc::make_mut(&mut resource.watches).insert(key.clone(), spec.clone());
                    (key, Some(spec))
                }
                Change::Delete(key) => {
                    Arc::make_mut(&mut resource.watches).remove(&key);
                    if let Some(Progress { files, .. }) = resource.progress_mut() {
                        files.changing.remove(&key);
                        files.trouble.remove(&key);
                    }
                    (key, None)
                }
            };
            self.effects.push(Effect::Watch(key, spec));
        }
    }

    /// Watches what a load has read. The watcher compares each file with what the load saw, which
    /// beats knowing that it was written meanwhile: the Tiltfile itself may have done that.
    pub(super) fn watch_reads(&mut self, name: &Name, reads: Vec<FileRead>) {
        let instance = self.launch.instance.clone();
        let tiltfile = Some(self.resource(name)).filter(|resource| resource.is_tiltfile());
        let Some(progress) = tiltfile.and_then(ResourceState::progress_mut) else { return };
        let others = not_compared(&progress.pending.files, &reads);
        progress.pending.set_files(others, instance.project());
        progress.self_triggering.file.take_if(|_| progress.pending.files.is_empty());
        let loads = self.loads.entry(name.clone()).or_default();
        (loads.reads, loads.number) = (reads, loads.number + 1);
        self.rewatch(name);
    }

    /// For a load that was cut short, and so may not have come to all that the one before it read.
    pub(super) fn watch_reads_too(&mut self, name: &Name, reads: Vec<FileRead>) {
        let seen = Seen::Since(self.now.wall);
        let earlier = self.loads_of(name).reads.iter();
        let earlier = earlier.map(|read| FileRead { path: read.path.clone(), seen });
        let all = reads.into_iter().chain(earlier).unique_by(|read| read.path.clone());
        self.watch_reads(name, all.collect());
    }

    fn wanted_watches(&self, resource: &ResourceState) -> BTreeMap<WatchKey, WatchSpec> {
        if self.launch.instance.ci || !resource.is_enabled() {
            return BTreeMap::new();
        }
        let spec = &resource.spec;
        let tiltfile = resource.owner.as_ref().filter(|_| !resource.is_tiltfile());
        let ignores = &self.loads_of(tiltfile.unwrap_or(&spec.name)).ignores;
        let Loads { reads, number, .. } = self.loads_of(&spec.name);
        let paths = reads.iter().map(|read| read.path.clone()).collect();
        let read = FileSet { paths, ignores: Vec::new() };
        let own = match &spec.kind {
            Kind::Tiltfile(_) => Some((None, &read, Touches::Always)),
            Kind::Local(local) => Some((None, &local.deps, Touches::Always)),
            Kind::Kubernetes(kubernetes) => match &kubernetes.deploy {
                Deploy::Custom(custom) => Some((None, &custom.deps, Touches::Always)),
                Deploy::Objects(_) => None,
            },
            Kind::Compose(it) => it.build_watch.as_ref().map(|files| (None, files, Touches::Never)),
        };
        let images = spec.images.iter().map(|image| {
            let updates = live_updates_for(spec, &image.name);
            let touches = match (&image.build, updates.filter(|_| !self.launch.no_live_update)) {
                (Build::Docker(_), Some(updates)) => Touches::IfSyncedBy(updates),
                (Build::Docker(_), None) => Touches::Never,
                _ => Touches::Always,
            };
            (Some(image.name.clone()), &image.watch, touches)
        });
        let sets = own.into_iter().chain(images).filter(|(_, files, _)| !files.paths.is_empty());
        sets.map(|(image, files, touches)| {
            let mut files = files.clone();
            files.ignores.extend(ignores.iter().cloned());
            let debounce = self.settings_of(resource).debounce;
            let key = WatchKey { resource: spec.name.clone(), image };
            (key, WatchSpec { files, touches, debounce, reads: reads.clone(), load: *number })
        })
        .collect()
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        let (Notice::Changing(key) | Notice::Settled(key, ..) | Notice::Trouble(key, _)) = &notice;
        let name = key.resource.clone();
        let resource = self.resources.get_mut(&name).filter(|it| it.watches.contains_key(key));
        let could_be_writing = resource.as_deref().is_some_and(could_be_writing);
        let Some(progress) = resource.and_then(ResourceState::progress_mut) else { return };
        match notice {
            Notice::Changing(key) => {
                progress.self_triggering.suspect = could_be_writing;
                progress.files.changing.insert(key);
            }
            Notice::Settled(key, mut files, load) => {
                progress.files.changing.remove(&key);
                let last = self.loads_of(&name);
                // The notice has crossed the last load's reads, which the watcher is yet to compare.
                if load != last.number {
                    files = not_compared(&files, &last.reads);
                }
                if !files.is_empty() {
                    self.files_changed(key, files);
                }
                self.finish_load_if_quiet(&name);
            }
            Notice::Trouble(key, None) => drop(progress.files.trouble.remove(&key)),
            Notice::Trouble(key, Some(trouble)) => {
                if progress.files.trouble.insert(key, trouble.clone()).as_ref() != Some(&trouble) {
                    self.log(&name, LogLine::Warning(trouble));
                }
            }
        }
        self.reconsider(&name);
    }

    fn files_changed(&mut self, key: WatchKey, files: ChangedPaths) {
        let (name, tick, now) = (&key.resource, self.tick(), self.now);
        let (instance, resource) = (self.launch.instance.clone(), &self.resources[name]);
        let spec = resource.spec.clone();
        // A `FileWatch` object runs nothing itself.
        let runs =
            resource.object.as_ref().is_none_or(|object| object.kind() != ObjectKind::FileWatch);
        // Whatever cannot be synced gets a full update, as a local resource always does.
        let rebuild = match &key.image {
            Some(image) if !self.launch.no_live_update => rebuild_for(&spec, image, &files),
            _ => Some(Rebuild::NoLiveUpdate),
        };
        let watch = key.object_name(&spec);
        self.restart_listeners(&watch);
        let Some(progress) = self.progress(name) else { return };
        progress.files.record(FileEvent { watch, at: now.wall, files: files.clone() });
        if !runs {
            return;
        }
        progress.files.last_change = now.uptime;
        progress.files.image_changed.extend(key.image.clone().map(|image| (image, tick)));
        // Blame the resource only if the burst began while it ran, or while its server was starting.
        let evidence = &mut progress.self_triggering;
        evidence.file = evidence.suspect.then(|| shown(&files[0], instance.project()));
        self.resource(name).add_reason(|pending| {
            pending.add_files(files.clone(), instance.project());
            pending.rebuild = pending.rebuild.take().or(rebuild.clone());
        });
        self.slow_if_self_triggering(name);
        if rebuild.is_some() {
            let image = spec.images.iter().position(|it| Some(&it.name) == key.image.as_ref());
            self.supersede(name, image);
        }
    }

    /// Cancels the resource's run, if a change to that image (or to the resource itself) makes it
    /// pointless.
    pub(super) fn supersede(&mut self, name: &Name, changed: Option<usize>) {
        let resource = &self.resources[name];
        let Some(run) = resource.phase.run().filter(|_| resource.is_automatic()) else { return };
        let cancel = match (self.settings_of(resource).on_change, &run.stage) {
            _ if matches!(run.mode, Mode::Live | Mode::Restart) => false,
            (Some(on_change), _) => on_change == OnChange::Cancel,
            // Never twice in a row, or autosave would starve the build.
            (None, Stage::Working { image: Some(building) }) => {
                matches!(run.job.resource.images[*building].build, Build::Docker(_))
                    && changed.is_none_or(|changed| changed <= *building)
                    && resource.progress().last_run.is_none_or(|last| !last.superseded)
            }
            (None, _) => false,
        };
        if cancel {
            let ending = Ending::new(Outcome::Canceled, "superseded by a newer change");
            self.interrupt(name, ending.and_repeat());
        }
    }

    /// File events do not say who wrote, so a resource that seems to trigger itself still runs, later.
    pub(super) fn slow_if_self_triggering(&mut self, name: &Name) {
        let resource = &self.resources[name];
        let Progress { self_triggering: evidence, pending, last_run, .. } = resource.progress();
        if let (Some(file), Some(last)) = (&evidence.file, last_run)
            && let Some(excess) = evidence.streak.checked_sub(FREE_SELF_TRIGGERS)
            && resource.phase.run().is_none()
            && pending.trigger.is_none()
            && resource.is_automatic()
        {
            let warning = format!(
                "{file} changes on every run, so runs are slowed. If a run writes it, ignore it."
            );
            let until = self.wake_at(name, last.ended + backoff(excess).min(MAX_SLOWING));
            self.progress(name).into_iter().for_each(|it| it.pending.not_before = Some(until));
            if excess == 0 {
                self.log(name, LogLine::Warning(warning));
            }
        }
    }
}

/// Those of the files of which only an event can tell whether they changed after a load read them.
fn not_compared(files: &ChangedPaths, reads: &[FileRead]) -> ChangedPaths {
    let compared = reads.iter().filter(|read| !matches!(read.seen, Seen::Since(_)));
    let compared: HashSet<_> = compared.map(|read| &*read.path).collect();
    files.iter().filter(|file| !compared.contains(&***file)).cloned().collect()
}

/// A command of this resource runs on this machine now, or its server is still starting up.
fn could_be_writing(resource: &ResourceState) -> bool {
    let running = resource.phase.run().is_some_and(|run| run.mode == Mode::Full);
    let health = resource.progress().readiness.workload.health;
    let starting = matches!(health, Health::Pending | Health::Starting | Health::Failing);
    starting && resource.spec.server().is_some() || running && resource.spec.runs_commands()
}
