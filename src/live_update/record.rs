//! Keeping a container's journal and its mark in step with what it is sent.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;

use super::{journal::Journal, lasting, target::ImageSync};
use crate::{
    logs::Log,
    model::Container,
    process::{Mark, Transport},
};

pub struct SyncRecord {
    container: Container,
    target: Arc<ImageSync>,
    transport: Arc<dyn Transport>,
    journal: Mutex<Journal>,
    /// How many paths the container's mark stands for. It is locked while a mark is written.
    marked: Arc<tokio::sync::Mutex<usize>>,
}

impl SyncRecord {
    /// `marks` are those that the container carries.
    pub fn new(
        container: Container,
        target: Arc<ImageSync>,
        transport: Arc<dyn Transport>,
        journal: Journal,
        marks: &[String],
    ) -> Self {
        let is_marked = marks.iter().any(|it| *it == journal.mark(&target.steps.syncs).digest);
        let marked = Arc::new(if is_marked { journal.paths().len() } else { 0 }.into());
        Self { container, target, transport, journal: Mutex::new(journal), marked }
    }

    /// Call it before the paths are sent. The first mark is written while they are. A later one can
    /// wait, since a mark that lags behind its journal only gets the container replaced.
    pub fn add<'a>(self: &Arc<Self>, paths: impl IntoIterator<Item = &'a PathBuf>, log: &Log) {
        if let Err(error) = self.journal.lock().record(paths) {
            log.warn(format!("Cannot record this sync, so a later start must undo it: {error:#}"));
        }
        if self.marked.try_lock().is_ok_and(|count| *count == 0) {
            self.update_mark(log);
        }
    }

    /// In the background: Docker takes longer over a mark than over a sync.
    pub fn update_mark(self: &Arc<Self>, log: &Log) {
        let (record, log) = (self.clone(), log.clone());
        // Where it can, it takes the lock at once, so that `until_marked` cannot overtake it.
        let free = self.marked.clone().try_lock_owned();
        tokio::spawn(async move {
            let mut marked = match free {
                Ok(marked) => marked,
                Err(_) => record.marked.clone().lock_owned().await,
            };
            let mark = {
                let journal = record.journal.lock();
                let count = journal.paths().len();
                if std::mem::replace(&mut *marked, count) == count {
                    return;
                }
                let lasting_paths =
                    lasting::pack(journal.paths(), &record.target, &record.container);
                Mark { lasting_paths, ..journal.mark(&record.target.steps.syncs) }
            };
            if let Err(error) = record.transport.mark(&record.container, &mark).await {
                let name = record.container.full_name();
                log.warn(format!("Cannot mark {name} as synced: {error:#}"));
            }
        });
    }

    pub async fn until_marked(&self) {
        drop(self.marked.lock().await);
    }
}
