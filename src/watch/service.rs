//! The watcher's thread: its state, its orders and its timers.

use std::{
    collections::HashMap,
    iter, mem,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::{
    backlog::Backlog,
    baseline::Baseline,
    index::Index,
    routes::{Interest, Routes},
    source::{self, PathEvent, Source, Wake},
    watches::Watches,
};
use crate::model::{Name, Notice, WatchKey, WatchSettings, WatchSpec};

/// The least time between two polls. A big tree gets `POLL_REST` times what a poll takes.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const POLL_REST: u32 = 9;

pub enum Instruction {
    Configure(WatchSettings),
    Set(WatchKey, Option<WatchSpec>),
    EndBursts(Name),
    RunBegins(Name),
    Flush(oneshot::Sender<()>),
    Wake,
    Quit,
}

pub struct Service {
    native: (source::Open, Wake),
    pub(super) source: Box<dyn Source>,
    pub(super) backlog: Backlog,
    pub(super) index: Index,
    pub(super) baseline: Baseline,
    pub(super) routes: Routes,
    pub(super) watches: Watches,
    /// `None` unless it polls.
    pub(super) next_poll: Option<Instant>,
    /// Some subscriptions may no longer be needed.
    pub(super) needs_tidying: bool,
}

impl Service {
    pub fn new(open: source::Open, wake: Wake) -> Self {
        Self {
            source: open(wake.clone()),
            native: (open, wake),
            backlog: Backlog::default(),
            index: Index::default(),
            baseline: Baseline::default(),
            routes: Routes::default(),
            watches: Watches::default(),
            next_poll: None,
            needs_tidying: false,
        }
    }

    /// Long jobs are done a slice at a time, so that a flush never waits long.
    pub fn run(mut self, orders: &Receiver<Instruction>, notify: impl Fn(Vec<Notice>)) {
        let tell = |service: &mut Self| {
            service.report_refused_gitignores();
            let notices = mem::take(&mut service.watches.notices);
            if !notices.is_empty() {
                notify(notices);
            }
        };
        loop {
            let first = orders.recv_timeout(self.time_to_spare()).unwrap_or(Instruction::Wake);
            let Some(flushes) = self.obey(iter::once(first).chain(orders.try_iter()).collect())
            else {
                return;
            };
            tell(&mut self);
            flushes.into_iter().for_each(|done| _ = done.send(()));
            self.keep_time();
            tell(&mut self);
            if self.backlog.ready() > 0 {
                self.look_at_some();
            } else if !self.baseline.is_done() {
                self.extend_baseline();
            } else if mem::take(&mut self.needs_tidying) {
                self.tidy();
            }
            tell(&mut self);
        }
    }

    fn time_to_spare(&self) -> Duration {
        if self.backlog.ready() > 0 || !self.baseline.is_done() || self.needs_tidying {
            return Duration::ZERO;
        }
        let next = self.watches.next_timer().into_iter().chain(self.next_poll).min();
        next.map_or(Duration::MAX, |next| next - Instant::now())
    }

    /// Returns the flushes that are now complete, or `None` to quit.
    fn obey(&mut self, orders: Vec<Instruction>) -> Option<Vec<oneshot::Sender<()>>> {
        if orders.iter().any(|order| matches!(order, Instruction::Flush(_) | Instruction::Set(..)))
        {
            self.source.sync();
            self.poll();
        }
        self.listen();
        let (mut flushes, mut impatient) = (Vec::new(), Vec::new());
        for order in orders {
            match order {
                Instruction::Configure(settings) => self.configure(settings),
                Instruction::Set(key, spec) => self.set(key, spec),
                Instruction::EndBursts(resource) => impatient.push(resource),
                Instruction::RunBegins(resource) => self.run_begins(&resource),
                Instruction::Flush(done) => flushes.push(done),
                Instruction::Wake => {}
                Instruction::Quit => return None,
            }
        }
        self.source.apply();
        // Last, so that no new burst is reported with these, and holds their runs again.
        if !impatient.is_empty() {
            self.catch_up();
            impatient.iter().for_each(|resource| self.watches.settle_resource(resource));
        }
        Some(flushes)
    }

    fn configure(&mut self, settings: WatchSettings) {
        self.watches.debounce = settings.debounce;
        if settings.gitignore != self.routes.gitignores.is_some() {
            self.read_gitignores(settings.gitignore);
        }
        if settings.poll != self.next_poll.is_some() {
            self.next_poll = settings.poll.then(Instant::now);
            let (open, wake) = &self.native;
            self.source =
                if settings.poll { Box::new(source::NoEvents) } else { open(wake.clone()) };
            self.rescan(PathEvent::Changed);
        }
    }

    /// The run may read a file half written, so finishing it is a change whatever its bytes.
    fn run_begins(&mut self, resource: &Name) {
        if self.watches.is_changing(resource) {
            self.look_at_all();
        }
        for path in self.backlog.open() {
            for (route, name) in self.routes.wanting(&path, Interest::File) {
                if route.key.resource == *resource {
                    self.watches.report(&route.key, name.into_owned());
                }
            }
        }
        self.watches.pin(resource);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.watches.retry_is_due(now) {
            self.rescan(PathEvent::ChangedUnheard);
        }
        // Without events, only another poll can show that a burst is over.
        if self.next_poll.is_some_and(|next| next <= now || !self.watches.due(now).is_empty()) {
            self.poll();
        }
        self.end_bursts(now);
    }

    fn poll(&mut self) {
        if self.next_poll.is_none() {
            return;
        }
        let began = Instant::now();
        self.rescan(PathEvent::Changed);
        self.next_poll = Some(Instant::now() + POLL_INTERVAL.max(began.elapsed() * POLL_REST));
        self.catch_up();
    }

    fn end_bursts(&mut self, now: Instant) {
        let due: HashMap<WatchKey, bool> = self.watches.due(now);
        if due.is_empty() {
            return;
        }
        self.look_at_all();
        let mut held = HashMap::new();
        for path in self.backlog.open() {
            let wanting = self.routes.wanting(&path, Interest::File);
            let waiting: Vec<_> = wanting.filter_map(|it| due.get_key_value(&it.0.key)).collect();
            let patient = waiting.iter().all(|(_, overdue)| !**overdue);
            if !waiting.is_empty() && !self.backlog.release(&path, patient, &mut *self.source) {
                held.extend(waiting.into_iter().map(|(key, _)| (key, path.clone())));
            }
        }
        self.look_at_all();
        // Looking may have stirred some of them again.
        for (key, overdue) in self.watches.due(now) {
            match held.get(&key).filter(|_| !overdue) {
                Some(open) => self.watches.wait_for_writer(&key, now, open),
                None => self.watches.settle(key),
            }
        }
    }
}
