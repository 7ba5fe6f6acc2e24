//! What one burst has seen: looks go in, and the paths that really changed come out.
//!
//! Hundreds of watches may cover one large tree. So they share what each look found, and a burst
//! only lists those findings until it ends.

use std::{collections::VecDeque, path::Path, rc::Rc, sync::Arc};

use itertools::Itertools;

use super::file::Version;
use crate::model::{ChangedPaths, Touches};

/// A burst with fewer findings is never searched for files that are written over and over.
const LONG_LIST: usize = 1 << 14;
/// A finding of its own costs a burst about as much as this many shared ones.
const MANY_FINDINGS: usize = 16;
/// How many different lists of findings are remembered with their outcome.
const REMEMBERED: usize = 8;

/// What one look found at a path, or several looks in a row.
#[derive(Clone, Copy)]
pub struct Change {
    pub before: Version,
    pub now: Version,
    /// In between it had other bytes, or may have had.
    pub differed_meanwhile: bool,
    pub wrote: bool,
    /// Its time was set.
    pub touched: bool,
}

impl Change {
    pub const fn from_to(before: Version, now: Version) -> Self {
        Self { before, now, differed_meanwhile: false, wrote: false, touched: false }
    }

    fn then(mut self, next: Self) -> Self {
        // A file that is briefly missing is being replaced.
        let differed_meanwhile =
            self.now != Version::Missing && !self.now.has_bytes_of(self.before);
        self.differed_meanwhile |= differed_meanwhile || next.differed_meanwhile;
        self.wrote |= next.wrote;
        self.touched |= next.touched;
        Self { now: next.now, ..self }
    }

    fn counts(&self, path: &Path, touches: &Touches) -> bool {
        // What came and went was a temporary file.
        !self.now.is_same_as(self.before)
            || (self.differed_meanwhile && self.before != Version::Missing)
            || (self.touched && !self.wrote && touches.count_at(path))
    }
}

pub struct Finding {
    pub path: Arc<Path>,
    pub change: Change,
}

impl Finding {
    /// Of several findings at one path, the oldest first.
    fn of_all(findings: &[Rc<Self>]) -> Self {
        let change = findings[1..].iter().fold(findings[0].change, |all, it| all.then(it.change));
        Self { path: findings[0].path.clone(), change }
    }
}

#[derive(Default)]
pub struct Changes {
    /// Those of one path are in the order of their looks.
    findings: Vec<Rc<Finding>>,
    /// These have changed, whatever else happens to them.
    certain: Vec<Arc<Path>>,
}

impl Changes {
    pub fn add(&mut self, finding: Rc<Finding>) {
        let count = self.findings.len();
        let is_frequent = || {
            let earlier = self.findings.iter().map(|it| it.path.as_os_str());
            earlier.filter(|path| *path == finding.path.as_os_str()).count() > MANY_FINDINGS
        };
        if count >= LONG_LIST && count == self.findings.capacity() && is_frequent() {
            let shortened = |all: &[Rc<Finding>]| match all.len() > MANY_FINDINGS {
                true => vec![Finding::of_all(all).into()],
                false => all.to_vec(),
            };
            self.findings = by_path(&self.sorted()).flat_map(shortened).collect();
            self.findings.reserve(self.findings.len());
        }
        self.findings.push(finding);
    }

    pub fn add_certain(&mut self, path: Arc<Path>) {
        self.certain.push(path);
    }

    /// Its reader has seen the path as it is now.
    pub fn forget(&mut self, path: &Path) {
        self.findings.retain(|it| *it.path != *path);
        self.certain.retain(|it| **it != *path);
    }

    /// A run reads the files now: whatever differs stays a change, even if it is undone.
    pub fn pin(&mut self) {
        let sorted = self.sorted();
        let all = by_path(&sorted).map(Finding::of_all);
        let differing = all.filter(|it| !it.change.now.is_same_as(it.change.before));
        self.certain.extend(differing.map(|it| it.path));
    }

    /// Two deps of one watch can overlap, and so add the same finding twice.
    fn sorted(&self) -> Vec<Rc<Finding>> {
        let sorted = self.findings.iter().cloned().sorted_by(|a, b| a.path.cmp(&b.path));
        sorted.dedup_by(Rc::ptr_eq).collect()
    }

    /// The paths that changed, sorted. A new folder is listed only if nothing in it is.
    fn paths(&self, touches: &Touches) -> ChangedPaths {
        let sorted = self.sorted();
        let found = by_path(&sorted).map(Finding::of_all);
        let found = found.filter(|it| it.change.counts(&it.path, touches)).map(|it| {
            (it.path, (it.change.before, it.change.now) == (Version::Missing, Version::Folder))
        });
        let certain = self.certain.iter().map(|path| (path.clone(), false)).sorted();
        let mut all = certain.merge(found).dedup_by(|a, b| a.0 == b.0).peekable();
        let mut paths = Vec::new();
        while let Some((path, is_new_folder)) = all.next() {
            if !(is_new_folder && all.peek().is_some_and(|(next, _)| next.starts_with(&path))) {
                paths.push(path);
            }
        }
        paths.into()
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.findings.len() == other.findings.len()
            && self.findings.iter().zip(&other.findings).all(|(a, b)| Rc::ptr_eq(a, b))
            && self.certain == other.certain
    }
}

fn by_path(sorted: &[Rc<Finding>]) -> impl Iterator<Item = &[Rc<Finding>]> {
    sorted.chunk_by(|a, b| a.path.as_os_str() == b.path.as_os_str())
}

/// The latest bursts to have ended. One that saw the same as another gets the same list, for no work.
#[derive(Default)]
pub struct Outcomes(VecDeque<(Changes, Touches, ChangedPaths)>);

impl Outcomes {
    pub fn of(&mut self, changes: Changes, touches: &Touches) -> ChangedPaths {
        let known = self.0.iter().find(|it| it.0.is_same_as(&changes) && it.1 == *touches);
        if let Some((.., paths)) = known {
            return paths.clone();
        }
        let paths = changes.paths(touches);
        let equal = self.0.iter().map(|(.., known)| known).find(|known| **known == paths);
        let paths = equal.cloned().unwrap_or(paths);
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front((changes, touches.clone(), paths.clone()));
        paths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(path: &str, before: Version, now: Version) -> Rc<Finding> {
        Rc::new(Finding { path: Path::new(path).into(), change: Change::from_to(before, now) })
    }

    #[test]
    fn files_that_come_and_go_all_the_time_take_little_room_and_hide_nothing() {
        let mut changes = Changes::default();
        changes.add(finding("/once", Version::Missing, Version::UNKNOWN));
        for _ in 0..LONG_LIST * 2 {
            changes.add(finding("/temporary", Version::Missing, Version::UNKNOWN));
            changes.add(finding("/temporary", Version::UNKNOWN, Version::Missing));
        }
        assert!(changes.findings.len() < LONG_LIST * 2);
        assert_eq!(changes.paths(&Touches::Always)[..], [Path::new("/once").into()]);
    }

    #[test]
    fn bursts_share_a_list_only_if_they_saw_the_same() {
        let [a, b] = ["/a", "/b"].map(|path| finding(path, Version::Missing, Version::UNKNOWN));
        let mut outcomes = Outcomes::default();
        let mut end = |findings: &[&Rc<Finding>], certain: &[&str]| {
            let findings = findings.iter().copied().cloned().collect();
            let certain = certain.iter().map(|path| Path::new(path).into()).collect();
            outcomes.of(Changes { findings, certain }, &Touches::Always)
        };
        let first = end(&[&a], &[]);
        assert_eq!(end(&[&b], &[])[..], [Path::new("/b").into()]);
        assert_eq!(end(&[&a], &["/c", "/a"]).len(), 2);
        assert!(Arc::ptr_eq(&first, &end(&[&a], &[])) && Arc::ptr_eq(&first, &end(&[&a, &a], &[])));
    }
}
