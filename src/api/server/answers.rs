//! The answers that cost as much as the plan is large. Each is worked out once, however many clients ask.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
};

use anyhow::Result;
use tokio::sync::{Mutex, watch};

use crate::{
    api::{
        objects::Page,
        wire::{ServerMessage, SnapshotDelta, line},
    },
    model::{Details, Snapshot, v1alpha1::ObjectKind},
};

/// Clients that keep up are never more than a few snapshots apart.
const DELTAS_KEPT: usize = 8;

pub struct Answers {
    pub details: watch::Receiver<Arc<Details>>,
    pages: Mutex<HashMap<ObjectKind, LatestPage>>,
    deltas: Mutex<VecDeque<Delta>>,
}

/// A page lasts only while some client holds it.
#[derive(Default)]
struct LatestPage {
    of: Weak<Details>,
    page: Weak<Page>,
}

struct Delta {
    between: [Weak<Snapshot>; 2],
    line: Arc<[u8]>,
}

impl Answers {
    pub fn new(details: watch::Receiver<Arc<Details>>) -> Self {
        Self { details, pages: Mutex::default(), deltas: Mutex::default() }
    }

    /// A copy, since the engine cannot publish while the channel's value is borrowed.
    pub fn details(&self) -> Arc<Details> {
        self.details.borrow().clone()
    }

    /// It is never older than the call.
    pub async fn page(&self, kind: ObjectKind) -> Arc<Page> {
        let asked_of = self.details();
        let mut pages = self.pages.lock().await;
        let (latest, LatestPage { of, page }) = (self.details(), pages.entry(kind).or_default());
        let is_current = is(of, &asked_of) || is(of, &latest);
        page.upgrade().filter(|_| is_current).unwrap_or_else(|| {
            let new = Arc::new(Page::of(&latest, kind));
            (*of, *page) = (Arc::downgrade(&latest), Arc::downgrade(&new));
            new
        })
    }

    /// The line that takes a follower from one snapshot to another.
    pub async fn delta(&self, old: &Arc<Snapshot>, new: &Arc<Snapshot>) -> Result<Arc<[u8]>> {
        let mut deltas = self.deltas.lock().await;
        let known = deltas.iter().find(|it| is(&it.between[0], old) && is(&it.between[1], new));
        if let Some(known) = known {
            return Ok(known.line.clone());
        }
        let line = Arc::from(line(&ServerMessage::Snapshot(SnapshotDelta::between(old, new)))?);
        deltas.truncate(DELTAS_KEPT - 1);
        deltas
            .push_front(Delta { between: [old, new].map(Arc::downgrade), line: Arc::clone(&line) });
        Ok(line)
    }
}

/// A `Weak` keeps its address from being used again.
fn is<T>(known: &Weak<T>, value: &Arc<T>) -> bool {
    known.as_ptr() == Arc::as_ptr(value)
}
