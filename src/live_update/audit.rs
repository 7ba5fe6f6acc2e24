//! Judging a container that was there before this deploy, and may have been synced into.
//!
//! Its journal says what was synced, but can be lost, damaged, out of date or on another machine. So
//! the container carries a digest of the journal and the `sync` steps: its mark. While the two agree,
//! syncing the journal's paths again makes it match the disk. Otherwise only a new container will.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    journal::{Journal, Journals},
    lasting,
    target::ImageSync,
};
use crate::model::*;

pub struct Audit {
    pub journals: Journals,
    /// The names of the images that the resource runs, with or without a live update.
    images: Vec<String>,
    targets: Vec<Arc<ImageSync>>,
    /// By lasting id. A container is judged only once, so that two instances which sync into it do not
    /// keep replacing it.
    findings: Mutex<HashMap<String, Finding>>,
    /// Shared by all the deploys of the resource.
    replaced: Arc<Mutex<Replaced>>,
}

#[derive(Clone, PartialEq)]
pub enum Finding {
    /// Its journal, if it has one, tells all that was synced. Its marks had these digests.
    Accounted(Vec<String>),
    /// It must be replaced.
    Stale,
    /// It would be stale, but it is not kilter's to replace, so it is sent every source whole.
    Borrowed,
}

#[derive(Default)]
struct Replaced {
    /// Lasting ids. A pod lingers for a while after its replacement has been asked for.
    ids: HashSet<String>,
    /// What they were sent that lies in a volume, where their successors find it.
    in_volumes: BTreeSet<PathBuf>,
}

impl Audit {
    pub(super) fn new(
        resource: &Resource,
        targets: Vec<Arc<ImageSync>>,
        journals: Journals,
        earlier: Option<&Self>,
    ) -> Self {
        let images = resource.running_images().map(|image| image.name.clone()).collect();
        let replaced = earlier.map(|it| it.replaced.clone()).unwrap_or_default();
        Self { journals, images, targets, findings: Mutex::default(), replaced }
    }

    pub fn is_stale(&self, container: &Container) -> bool {
        self.verdict(container) == Finding::Stale
    }

    /// Judges each container. True if one is stale, and its replacement has not yet been asked for.
    pub(super) fn finds_stale(&self, containers: &[Container]) -> bool {
        let is_news = |container: &&Container| {
            let id = container.lasting_id();
            !self.findings.lock().contains_key(&id) && !self.replaced.lock().ids.contains(&id)
        };
        containers.iter().filter(is_news).filter(|it| self.is_stale(it)).count() > 0
    }

    pub(super) fn verdict(&self, container: &Container) -> Finding {
        let mut findings = self.findings.lock();
        findings.entry(container.lasting_id()).or_insert_with(|| self.judge(container)).clone()
    }

    fn judge(&self, container: &Container) -> Finding {
        let journals = self.journals_of(container);
        let is_accounted = is_accounted(container, &journals);
        // One that has ended cannot be synced, and may well have ended because of what it holds.
        let is_past_syncing = container.state == ContainerState::Ended && !journals.is_empty();
        match container.is_borrowed() {
            false if is_past_syncing || !is_accounted => Finding::Stale,
            true if !is_accounted => Finding::Borrowed,
            _ => Finding::Accounted(container.marks.iter().map(|it| it.0.clone()).collect()),
        }
    }

    /// The container's journals that exist, each with the live update that now serves the container.
    fn journals_of(&self, container: &Container) -> Vec<(Journal, Option<&ImageSync>)> {
        let journals = self.images.iter().map(|image| {
            let target = self.targets_of(container).find(|target| target.image == *image);
            (self.journals.open(container, image), target)
        });
        journals.filter(|(journal, _)| journal.is_damaged || !journal.paths().is_empty()).collect()
    }

    fn targets_of(&self, container: &Container) -> impl Iterator<Item = &ImageSync> {
        self.targets.iter().map(|target| &**target).filter(|target| target.is_for(container))
    }

    /// A stale container is giving way to a new one.
    pub fn note_replaced(&self, container: &Container) {
        let journals = self.journals_of(container);
        let mut sent: Vec<_> = journals.iter().flat_map(|(it, _)| it.paths()).cloned().collect();
        if !is_accounted(container, &journals) {
            for target in self.targets_of(container) {
                sent.extend(target.roots().chain(lasting::sources(container, target)));
            }
        }
        sent.retain(|path| {
            self.targets_of(container).any(|target| target.lands_in(&container.volumes, path))
        });
        let mut replaced = self.replaced.lock();
        replaced.ids.insert(container.lasting_id());
        replaced.in_volumes.extend(sent);
    }

    /// The paths that the successors of replaced containers must be sent.
    pub(super) fn take_paths_in_volumes(&self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.replaced.lock().in_volumes)
    }
}

/// A journal with no mark is believed: kilter was killed before it marked, or could not mark.
fn is_accounted(container: &Container, journals: &[(Journal, Option<&ImageSync>)]) -> bool {
    let expected = journals.iter().map(|(journal, target)| {
        let target = target.filter(|it| journal.paths().iter().all(|path| it.covers(path)))?;
        (!journal.is_damaged).then(|| journal.mark(&target.steps.syncs).digest)
    });
    let expected: Option<Vec<_>> = expected.collect();
    expected
        .is_some_and(|expected| container.marks.iter().all(|(digest, _)| expected.contains(digest)))
}
