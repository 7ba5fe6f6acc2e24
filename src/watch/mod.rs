//! The shared file watcher. One thread serves every watch:
//!
//! ```text
//! source ──events──▶ backlog ──one look at the disk──▶ index ──changes──▶ bursts ──▶ notices
//! ```
//!
//! An event only says where to look. What changed is the difference between the disk and the
//! `index`, so lost events, polling and a replaced folder are all the same job: look again.
//! `routes` knows which watches care about a path.
//!
//! `service` holds the thread's state and loop. Its work is split by cause: `look` follows up
//! events, `scan` does without them, `cover` starts and ends watches, and `baseline` hashes ahead.

mod backlog;
mod baseline;
mod burst;
mod changes;
mod cover;
mod dep;
mod file;
mod fingerprint;
mod gitignore;
mod index;
mod look;
mod os;
mod routes;
mod scan;
mod service;
mod source;
mod watches;

use std::{
    sync::{Arc, mpsc},
    thread,
};

pub use fingerprint::fingerprint;
use service::{Instruction, Service};
use tokio::sync::oneshot;

use crate::{
    model::{Name, Notice, WatchKey, WatchSettings, WatchSpec},
    support::diagnostics::crash,
};

/// Cheap to clone. No method blocks; they take effect in the order called.
#[derive(Clone)]
pub struct Watcher(Arc<Instructions>);

struct Instructions(mpsc::Sender<Instruction>);

impl Drop for Instructions {
    fn drop(&mut self) {
        let _ = self.0.send(Instruction::Quit);
    }
}

impl Watcher {
    /// Watches that one burst touches are reported in one call of `notify`.
    pub fn new(notify: impl Fn(Vec<Notice>) + Send + 'static) -> Self {
        Self::with_source(os::native_source, notify)
    }

    fn with_source(open: source::Open, notify: impl Fn(Vec<Notice>) + Send + 'static) -> Self {
        let (orders, received) = mpsc::channel();
        let wake = orders.clone();
        let wake = Arc::new(move || drop(wake.send(Instruction::Wake)));
        let notify = move |notices| {
            crash::test_point("watcher");
            notify(notices);
        };
        thread::spawn(crash::vital_thread(move || Service::new(open, wake).run(&received, notify)));
        Self(Arc::new(Instructions(orders)))
    }

    pub fn configure(&self, settings: WatchSettings) {
        self.order(Instruction::Configure(settings));
    }

    /// Adds, replaces or removes a watch. Nothing is missed while one replaces another.
    pub fn set(&self, key: WatchKey, spec: Option<WatchSpec>) {
        self.order(Instruction::Set(key, spec));
    }

    /// Settles the resource's bursts now, for a run that will not wait for quiet.
    pub fn end_bursts(&self, resource: &Name) {
        self.order(Instruction::EndBursts(resource.clone()));
    }

    /// A run of this resource is about to read its files: later writes are compared with what is there now.
    pub fn run_begins(&self, resource: &Name) {
        self.order(Instruction::RunBegins(resource.clone()));
    }

    /// Returns once every earlier `set` is live, and every earlier write has been reported, at
    /// least as `Changing`. It never waits for a burst to end.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.order(Instruction::Flush(done));
        let _ = flushed.await;
    }

    fn order(&self, order: Instruction) {
        // The thread outlives every handle, unless it has panicked, which ends kilter.
        let _ = self.0.0.send(order);
    }
}

#[cfg(test)]
mod tests;
