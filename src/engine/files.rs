//! What each row watches, and what a change does to it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;

use super::{
    Effect, Line, State,
    entry::{Entry, Mode, Verdict},
    pending::shown,
};
use crate::{
    children::{Change, diff},
    model::{
        Build, ChangedPaths, Deploy, FileRead, FileSet, Health, Kind, Name, Notice, OnChange,
        Outcome, Seen, Touches, WatchKey, WatchSpec, backoff,
    },
};

/// A row is slowed after this many runs in a row that each changed its own files. Fewer can be a
/// build that needs a few passes to settle, or a person who saves often.
const FREE_ECHOES: u32 = 4;
/// The wait stays short, since the writer may well be a person who saves during every run.
const MAX_ECHO_WAIT: Duration = Duration::from_secs(4);

impl State {
    /// Brings the row's watches in line with what it declares.
    pub(super) fn rewatch(&mut self, name: &Name) {
        let entry = &self.entries[name];
        for change in diff(&*entry.watches, self.wanted_watches(entry)) {
            let entry = self.entry(name);
            let (key, spec) = match change {
                Change::Create(key, spec) | Change::Update(key, spec) => {
                    Arc::make_mut(&mut entry.watches).insert(key.clone(), spec.clone());
                    (key, Some(spec))
                }
                Change::Delete(key) => {
                    Arc::make_mut(&mut entry.watches).remove(&key);
                    entry.life.changing.remove(&key);
                    entry.life.watch_trouble.remove(&key);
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
        let entry = self.entry(name);
        let compared = reads.iter().filter(|read| !matches!(read.seen, Seen::Since(_)));
        let compared: HashSet<_> = compared.map(|read| &*read.path).collect();
        let life = &mut entry.life;
        life.pending.files.retain(|file| !compared.contains(&**file));
        life.pending.add_files([], instance.project());
        life.echo.file.take_if(|_| life.pending.files.is_empty());
        entry.declared.reads = reads;
        // Even the same reads must be compared again.
        Arc::make_mut(&mut entry.watches)
            .values_mut()
            .for_each(|spec| *spec = WatchSpec::default());
        self.rewatch(name);
    }

    /// For a load that was cut short, and so may not have come to all that the one before it read.
    pub(super) fn watch_reads_too(&mut self, name: &Name, reads: Vec<FileRead>) {
        let earlier = self.entries[name].declared.reads.iter();
        let earlier = earlier
            .map(|read| FileRead { path: read.path.clone(), seen: Seen::Since(self.now.wall) });
        let all = reads.into_iter().chain(earlier).unique_by(|read| read.path.clone());
        self.watch_reads(name, all.collect());
    }

    fn wanted_watches(&self, entry: &Entry) -> BTreeMap<WatchKey, WatchSpec> {
        if self.launch.instance.ci || !entry.is_enabled() {
            return BTreeMap::new();
        }
        let resource = &entry.resource;
        let tiltfile = match &entry.owner {
            Some(owner) if !entry.is_tiltfile() => &self.entries[owner],
            _ => entry,
        };
        let read = entry.declared.reads.iter().map(|read| read.path.clone());
        let read = FileSet { paths: read.collect(), ignores: Vec::new() };
        let (own, touches) = match &resource.kind {
            Kind::Tiltfile(_) => (Some(&read), Touches::Always),
            Kind::Local(local) => (Some(&local.deps), Touches::Always),
            Kind::Kubernetes(kubernetes) => match &kubernetes.deploy {
                Deploy::Custom(custom) => (Some(&custom.deps), Touches::Always),
                Deploy::Objects(_) => (None, Touches::Never),
            },
            Kind::Compose(service) => (service.build_watch.as_ref(), Touches::Never),
        };
        let images = resource.images.iter().map(|image| {
            let updates = resource.live_updates_for(&image.name);
            let touches = match (&image.build, updates.filter(|_| !self.launch.no_live_update)) {
                (Build::Docker(_), Some(updates)) => Touches::IfSyncedBy(updates),
                (Build::Docker(_), None) => Touches::Never,
                _ => Touches::Always,
            };
            (Some(image.name.clone()), &image.watch, touches)
        });
        let sets = own.map(|files| (None, files, touches)).into_iter().chain(images);
        sets.filter(|(_, files, _)| !files.paths.is_empty())
            .map(|(image, files, touches)| {
                let mut files = files.clone();
                files.ignores.extend(tiltfile.declared.ignores.iter().cloned());
                let debounce = self.settings_of(entry).debounce;
                let reads = entry.declared.reads.clone();
                let key = WatchKey { row: resource.name.clone(), image };
                (key, WatchSpec { files, touches, debounce, reads })
            })
            .collect()
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        let (Notice::Changing(key) | Notice::Settled(key, _) | Notice::Trouble(key, _)) = &notice;
        let name = key.row.clone();
        let Some(entry) = self.entries.get_mut(&name).filter(|it| it.watches.contains_key(key))
        else {
            return;
        };
        match notice {
            Notice::Changing(key) => {
                entry.life.echo.suspect = could_be_writing(entry);
                entry.life.changing.insert(key);
            }
            Notice::Settled(key, files) => {
                entry.life.changing.remove(&key);
                // A `FileWatch` object runs nothing itself.
                let runs = entry.object.as_ref().is_none_or(|object| object.kind != "FileWatch");
                if !files.is_empty() {
                    self.record_file_event(&key, &files);
                    if runs {
                        self.files_changed(key, files);
                    }
                }
                self.finish_load_if_quiet(&name);
            }
            Notice::Trouble(key, None) => drop(entry.life.watch_trouble.remove(&key)),
            Notice::Trouble(key, Some(trouble)) => {
                if entry.life.watch_trouble.insert(key, trouble.clone()).as_ref() != Some(&trouble)
                {
                    self.log(&name, Line::Warning(trouble));
                }
            }
        }
        self.reconsider(&name);
    }

    fn files_changed(&mut self, key: WatchKey, files: ChangedPaths) {
        let (name, tick, now) = (&key.row, self.tick(), self.now.uptime);
        let (instance, no_live_update) = (self.launch.instance.clone(), self.launch.no_live_update);
        let entry = self.entry(name);
        let unsyncable = match &key.image {
            Some(image) if !no_live_update => entry.resource.unsyncable(image, &files),
            _ => Some(String::new()),
        };
        let image =
            entry.resource.images.iter().position(|it| Some(&it.name) == key.image.as_ref());
        let life = &mut entry.life;
        life.last_change = now;
        life.image_changed.extend(key.image.clone().map(|image| (image, tick)));
        // A change made while nothing of the row could have written it proves an outside hand.
        life.echo.file = life.echo.suspect.then(|| shown(&files[0], instance.project()));
        life.pending.add_files(files.iter().cloned(), instance.project());
        let needs_build = unsyncable.is_some();
        life.pending.unsyncable = life.pending.unsyncable.take().or(unsyncable);
        self.note_new_reason(name);
        self.slow_if_echoing(name);
        if needs_build {
            self.supersede(name, image);
        }
    }

    /// Cancels the row's run, if a change to that image (or to the row itself) makes it pointless.
    pub(super) fn supersede(&mut self, name: &Name, image: Option<usize>) {
        let entry = &self.entries[name];
        let Some(active) = entry.active.as_ref().filter(|_| entry.is_automatic()) else { return };
        let cancel = match self.settings_of(entry).on_change {
            _ if active.mode == Mode::Live => false,
            Some(on_change) => on_change == OnChange::Cancel,
            // Never twice in a row, or autosave would starve the build.
            None => active.building.is_some_and(|building| {
                matches!(active.job.resource.images[building].build, Build::Docker(_))
                    && image.is_none_or(|changed| changed <= building)
                    && !entry.life.superseded
            }),
        };
        if cancel {
            let verdict = Verdict::new(Outcome::Canceled, "superseded by a newer change");
            self.interrupt(name, verdict.and_repeat());
        }
    }

    /// File events do not say who wrote, so a row that seems to trigger itself still runs, later.
    pub(super) fn slow_if_echoing(&mut self, name: &Name) {
        let entry = &self.entries[name];
        let (echo, pending) = (&entry.life.echo, &entry.life.pending);
        let (Some(file), Some(echoes)) = (&echo.file, echo.streak.checked_sub(FREE_ECHOES)) else {
            return;
        };
        if entry.active.is_some() || pending.trigger || !entry.is_automatic() {
            return;
        }
        let warning = format!(
            "{file} changes on every run, so runs are slowed. If a run writes it, ignore it."
        );
        let until = self.wake_at(name, entry.life.last_ended + backoff(echoes).min(MAX_ECHO_WAIT));
        self.entry(name).life.pending.not_before = Some(until);
        if echoes == 0 {
            self.log(name, Line::Warning(warning));
        }
    }
}

/// A command of this row runs on this machine now, or its server is still starting up.
fn could_be_writing(entry: &Entry) -> bool {
    let running = entry.active.as_ref().is_some_and(|active| active.mode == Mode::Full);
    let starting = entry.resource.server().is_some()
        && matches!(entry.life.workload.health, Health::Pending | Health::Starting);
    starting || running && entry.resource.runs_commands()
}
