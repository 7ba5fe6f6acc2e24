//! Hashing files before anybody writes them, so that even a first write of the same bytes starts
//! nothing. Any other file is first hashed when it changes.

use std::{collections::VecDeque, path::PathBuf, time::Instant};

use super::{
    file::{File, Version},
    index::OnDisk,
    look::{SLICE, rewritten},
    routes::{Interest, RouteId},
    service::Service,
};

/// Allowances count files, and one more for each `UNIT` bytes.
const UNIT: u64 = 32 << 10;
/// The allowance that each watch spends before it is live, and so before its first run.
const AT_ONCE: u64 = 32;
/// The allowance that all watches together spend later, in spare time.
const LATER: u64 = 10_000;

/// Files and folders to visit, the shallowest first: lockfiles lie at the top.
#[derive(Default)]
pub struct Baseline {
    queue: VecDeque<PathBuf>,
    allowance: u64,
}

impl Baseline {
    pub fn is_done(&self) -> bool {
        self.queue.is_empty() || self.allowance == 0
    }
}

impl Service {
    pub(super) fn start_baseline(&mut self, routes: &[RouteId]) {
        let roots = || routes.iter().map(|id| self.routes[*id].resolution.end.clone());
        let mut first = Baseline { queue: roots().collect(), allowance: AT_ONCE };
        self.baseline.queue.extend(roots());
        self.baseline.allowance = LATER;
        while !first.is_done() {
            self.hash_some(&mut first);
        }
    }

    pub(super) fn extend_baseline(&mut self) {
        let mut baseline = std::mem::take(&mut self.baseline);
        self.hash_some(&mut baseline);
        if !baseline.is_done() {
            self.baseline = baseline;
        }
    }

    fn hash_some(&mut self, Baseline { queue, allowance }: &mut Baseline) {
        let began = Instant::now();
        let mut hashed = Vec::new();
        while *allowance > 0
            && let Some(path) = queue.pop_front()
        {
            *allowance -= 1;
            if let Some(folder) = self.index.folder(&path).filter(|it| it.listed.is_some()) {
                let room = (*allowance as usize).saturating_sub(queue.len());
                queue.extend(folder.names().take(room).map(|name| path.join(name)));
            } else if let Version::File { hash: None, .. } = self.index.version(&path)
                && self.routes.want(&path, Interest::File)
                && let Ok(metadata) = path.symlink_metadata()
                && let Some(left) = allowance.checked_sub(metadata.len() / UNIT)
            {
                *allowance = left;
                hashed.push((File::hashed(&path, &metadata), path));
            }
            if began.elapsed() > SLICE {
                break;
            }
        }
        // Only the hash of a file that nobody has written says what earlier runs saw.
        let events = self.source.take();
        let rewritten = rewritten(&events);
        for (file, path) in hashed {
            let written = rewritten.contains(&*path) || self.backlog.has(&path);
            if !written && self.index.knows(&path, &file.stamp) {
                self.index.put(&path, OnDisk::File(file));
            }
        }
        self.hear(events);
    }
}
