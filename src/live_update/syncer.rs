//! Keeping every container of a resource up to date.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow};
use futures::{FutureExt, future::join_all};
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{NeedsRebuild, journal::Journals, replica::Replica, target::Target};
use crate::{
    model::*,
    process::{Scope, Transport},
};

/// Keeps the containers of one deploy of one resource up to date.
pub struct Syncer {
    transport: Arc<dyn Transport>,
    journals: Result<Journals>,
    groups: Mutex<Vec<Group>>,
}

/// The containers that run one image.
struct Group {
    target: Arc<Target>,
    /// Every path that has changed since the deploy. A new container gets them all.
    changed: BTreeSet<PathBuf>,
    /// By container id.
    replicas: IndexMap<String, (Arc<Replica>, ContainerState)>,
    /// There are containers, and each has exited or keeps crashing.
    all_ended: bool,
}

impl Syncer {
    pub fn new(
        resource: Arc<Resource>,
        built: Vec<BuiltImage>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self::with_journals(&resource, &built, transport, Journals::in_state_folder())
    }

    pub(super) fn with_journals(
        resource: &Resource,
        built: &[BuiltImage],
        transport: Arc<dyn Transport>,
        journals: Result<Journals>,
    ) -> Self {
        let group = |target| Group {
            target: Arc::new(target),
            changed: BTreeSet::new(),
            replicas: IndexMap::new(),
            all_ended: false,
        };
        let groups = Target::all(resource, built).into_iter().map(group).collect();
        Self { transport, journals, groups: Mutex::new(groups) }
    }

    /// Notes the current containers and opens streams to them in the background. True if one has
    /// begun to run and lacks changes: it is new, has restarted, or an earlier syncer changed it.
    pub fn track(&self, containers: &[Container]) -> bool {
        let mut is_behind = false;
        for group in self.groups.lock().iter_mut() {
            let own: Vec<_> = containers.iter().filter(|it| group.target.is_for(it)).collect();
            group.all_ended =
                !own.is_empty() && own.iter().all(|it| it.state == ContainerState::Ended);
            let mut known = std::mem::take(&mut group.replicas);
            for container in own.into_iter().filter(|it| !it.id.is_empty()) {
                let (replica, was) = known
                    .swap_remove(&container.id)
                    .unwrap_or_else(|| (self.adopt(container, group), ContainerState::Waiting));
                if container.state == ContainerState::Running && was != ContainerState::Running {
                    replica.shell.warm();
                    is_behind |= replica.is_behind();
                }
                group.replicas.insert(container.id.clone(), (replica, container.state));
            }
        }
        is_behind
    }

    fn adopt(&self, container: &Container, group: &Group) -> Arc<Replica> {
        let journals = self.journals.as_ref().map_err(|error| anyhow!("{error:#}"));
        let key = format!("{} {}", container.id, group.target.image);
        let journal = journals.map(|it| it.open(&key, group.target.roots()));
        let replica =
            Replica::new(container.clone(), group.target.clone(), self.transport.clone(), journal);
        replica.lack(&group.changed);
        Arc::new(replica)
    }

    /// Brings every running container up to date with `changed` and with all earlier changes.
    pub async fn sync(&self, changed: &[PathBuf], scope: &Scope) -> Result<()> {
        self.note(changed, scope)?;
        let mut behind = self.running();
        behind.retain(|replica| replica.is_behind());
        let all = join_all(behind.iter().map(|it| it.catch_up(&scope.log, behind.len() > 1)));
        let results = scope.unless_canceled(all.map(Ok)).await?;

        // A container that was replaced meanwhile no longer matters: its successor will catch up.
        let is_current = |replica: &Arc<Replica>| {
            self.groups
                .lock()
                .iter()
                .any(|group| group.replicas.contains_key(&replica.container.id))
        };
        let current = behind.iter().zip(results).filter(|(replica, _)| is_current(replica));
        let errors = current.filter_map(|(_, result)| result.err());
        match errors.min_by_key(|error| !error.is::<NeedsRebuild>()) {
            None => Ok(()),
            // With nothing changed since the deploy, a rebuild would only lead here again.
            Some(error) if self.groups.lock().iter().all(|group| group.changed.is_empty()) => {
                Err(anyhow!("{error:#}"))
            }
            Some(error) => Err(error),
        }
    }

    fn note(&self, changed: &[PathBuf], scope: &Scope) -> Result<(), NeedsRebuild> {
        for group in self.groups.lock().iter_mut() {
            let own: Vec<_> = changed.iter().filter(|path| group.target.syncs(path)).collect();
            if own.is_empty() {
                continue;
            }
            let image = &group.target.image;
            if group.all_ended {
                return Err(NeedsRebuild(format!("the container of {image} has exited")));
            }
            if group.running().next().is_none() {
                scope.log.info(format!(
                    "No container of {image} runs yet: it will be synced when it does"
                ));
            }
            group.replicas.values().for_each(|(replica, _)| replica.lack(own.iter().copied()));
            group.changed.extend(own.into_iter().cloned());
        }
        Ok(())
    }

    fn running(&self) -> Vec<Arc<Replica>> {
        self.groups.lock().iter().flat_map(Group::running).cloned().collect()
    }
}

impl Group {
    fn running(&self) -> impl Iterator<Item = &Arc<Replica>> {
        let running = self.replicas.values().filter(|(_, state)| *state == ContainerState::Running);
        running.map(|(replica, _)| replica)
    }
}
