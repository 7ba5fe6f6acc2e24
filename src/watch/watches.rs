//! The watches by key: their bursts, their troubles, and the notices that these make.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    burst::Burst,
    changes::{Finding, Outcomes},
    routes::RouteId,
};
use crate::model::{Name, Notice, Touches, WatchKey, WatchSettings, backoff};

/// A longer debounce is cut to this.
const MAX_DEBOUNCE: Duration = Duration::from_hours(24);
/// Events that follow each other within this time need not each prolong a burst.
const MOMENT: Duration = Duration::from_millis(1);

pub struct Watch {
    pub routes: Vec<RouteId>,
    pub touches: Touches,
    pub debounce: Option<Duration>,
    pub load: u32,
}

pub struct Watches {
    pub debounce: Duration,
    pub notices: Vec<Notice>,
    watches: HashMap<WatchKey, Watch>,
    bursts: HashMap<WatchKey, Burst>,
    outcomes: Outcomes,
    /// When a burst last ended or began to wait for a writer.
    last_upset: Instant,
    troubles: Troubles,
    /// When to try the troubled ones again, and how often that has been done.
    retry: Option<(Instant, u32)>,
}

#[derive(Default)]
struct Troubles {
    told: HashSet<WatchKey>,
    current: HashSet<WatchKey>,
}

impl Default for Watches {
    fn default() -> Self {
        Self {
            debounce: WatchSettings::default().debounce,
            notices: Vec::new(),
            watches: HashMap::new(),
            bursts: HashMap::new(),
            outcomes: Outcomes::default(),
            last_upset: Instant::now(),
            troubles: Troubles::default(),
            retry: None,
        }
    }
}

impl Watches {
    /// A burst carries over to the watch that replaces another. Returns the old one's routes.
    pub fn set(&mut self, key: &WatchKey, watch: Option<Watch>) -> Vec<RouteId> {
        self.troubles.current.remove(key);
        let old = match watch {
            Some(watch) => self.watches.insert(key.clone(), watch),
            None => {
                self.bursts.remove(key);
                self.last_upset = Instant::now();
                self.troubles.told.remove(key);
                self.watches.remove(key)
            }
        };
        old.map(|watch| watch.routes).unwrap_or_default()
    }

    pub fn routes_of(&mut self, key: &WatchKey) -> Option<&mut Vec<RouteId>> {
        self.watches.get_mut(key).map(|watch| &mut watch.routes)
    }

    fn burst(&mut self, key: &WatchKey) -> &mut Burst {
        self.bursts.entry(key.clone()).or_insert_with(|| {
            self.notices.push(Notice::Changing(key.clone()));
            let own = self.watches.get(key).and_then(|watch| watch.debounce);
            Burst::new(own.unwrap_or(self.debounce).min(MAX_DEBOUNCE), Instant::now())
        })
    }

    /// Opens a burst, or starts its quiet period anew.
    pub fn stir(&mut self, key: &WatchKey, now: Instant) {
        self.burst(key).stir(now);
    }

    /// Whether a watch that was stirred `then` has no need of another stir.
    pub fn is_still_stirred(&self, then: Instant, now: Instant) -> bool {
        then > self.last_upset && now - then < MOMENT
    }

    /// A long wait is explained, since it would look like a lost change.
    pub fn wait_for_writer(&mut self, key: &WatchKey, now: Instant, open: &Path) {
        self.last_upset = Instant::now();
        if self.burst(key).wait_for_writer(now) && !self.troubles.told.contains(key) {
            let why = format!("waiting for {} to be closed", open.display());
            self.notices.push(Notice::Trouble(key.clone(), Some(why)));
        }
    }

    pub fn record(&mut self, key: &WatchKey, finding: Rc<Finding>) {
        self.burst(key).changes.add(finding);
    }

    /// Counts `path` as changed, whatever else happens to it.
    pub fn report(&mut self, key: &WatchKey, path: PathBuf) {
        self.burst(key).changes.add_certain(path.into());
    }

    pub fn forget(&mut self, key: &WatchKey, path: &Path) {
        self.bursts.get_mut(key).into_iter().for_each(|burst| burst.changes.forget(path));
    }

    pub fn is_changing(&self, resource: &Name) -> bool {
        self.bursts.keys().any(|key| key.resource == *resource)
    }

    pub fn pin(&mut self, resource: &Name) {
        self.bursts
            .iter_mut()
            .filter(|(key, _)| key.resource == *resource)
            .for_each(|(_, it)| it.changes.pin());
    }

    /// The bursts that could end now, and for each whether it must.
    pub fn due(&self, now: Instant) -> HashMap<WatchKey, bool> {
        let due = self.bursts.iter().filter(|(_, burst)| burst.due() <= now);
        due.map(|(key, burst)| (key.clone(), burst.limit() <= now)).collect()
    }

    pub fn settle(&mut self, key: WatchKey) {
        if let Some((burst, watch)) = self.bursts.remove(&key).zip(self.watches.get(&key)) {
            if burst.was_held_long && !self.troubles.told.contains(&key) {
                self.notices.push(Notice::Trouble(key.clone(), None));
            }
            let paths = self.outcomes.of(burst.changes, &watch.touches);
            self.notices.push(Notice::Settled(key, paths, watch.load));
        }
        self.last_upset = Instant::now();
        if self.bursts.is_empty() {
            self.outcomes = Outcomes::default();
        }
    }

    pub fn settle_resource(&mut self, resource: &Name) {
        let keys: Vec<_> =
            self.bursts.keys().filter(|key| key.resource == *resource).cloned().collect();
        keys.into_iter().for_each(|key| self.settle(key));
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.bursts.values().map(Burst::due).chain(self.retry.map(|(at, _)| at)).min()
    }

    /// Only a watch's first trouble is told, until it has recovered.
    pub fn trouble(&mut self, key: &WatchKey, message: impl FnOnce() -> String) {
        self.troubles.current.insert(key.clone());
        if self.troubles.told.insert(key.clone()) {
            self.notices.push(Notice::Trouble(key.clone(), Some(message())));
        }
        self.retry.get_or_insert_with(|| (Instant::now() + backoff(0), 0));
    }

    pub fn retry_is_due(&mut self, now: Instant) -> bool {
        let due = self.retry.filter(|(at, _)| *at <= now);
        due.inspect(|(_, tries)| self.retry = Some((now + backoff(tries + 1), tries + 1))).is_some()
    }

    /// Call before everything is subscribed to afresh, and `recover` afterwards.
    pub fn forget_troubles(&mut self) {
        self.troubles.current.clear();
    }

    pub fn recover(&mut self) {
        let Troubles { told, current } = &mut self.troubles;
        let recovered = told.extract_if(|key| !current.contains(key));
        self.notices.extend(recovered.map(|key| Notice::Trouble(key, None)));
        self.retry = self.retry.filter(|_| !current.is_empty());
    }
}
