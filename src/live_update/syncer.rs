//! Keeping every container of a resource up to date.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Instant};

use anyhow::{Result, anyhow};
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use indexmap::IndexMap;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{
    NeedsRebuild, audit::Audit, inventory::Inventory, journal::Journals, replica::Replica,
    target::ImageSync,
};
use crate::{
    logs::Log,
    model::*,
    process::{Scope, Transport},
};

/// Keeps the containers of one deploy of one resource up to date.
pub struct Syncer {
    resource: Name,
    transport: Arc<dyn Transport>,
    pub audit: Audit,
    groups: Mutex<Vec<ReplicaGroup>>,
    stale: Mutex<Vec<Container>>,
}

/// What a resource's containers have newly come to need.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// One has begun to run and lacks changes: it is new, has restarted, or was synced into before.
    Sync,
    /// One is among [`Syncer::stale`].
    Replacement,
}

/// The containers that run one image.
struct ReplicaGroup {
    target: Arc<ImageSync>,
    /// Every path that has changed since the deploy. A new container gets them all.
    changed: BTreeSet<PathBuf>,
    /// What was synced into a volume before the deploy. A new container gets these too.
    in_volumes: Vec<PathBuf>,
    inventories: Vec<Inventory>,
    /// By container id.
    replicas: IndexMap<String, (Arc<Replica>, ContainerState)>,
    /// There are containers, and each has exited or keeps crashing.
    all_ended: bool,
}

impl Syncer {
    /// Without `may_sync` it only finds stale containers. `earlier` is of the deploy before.
    pub fn new(
        resource: &Resource,
        built: &[BuiltImage],
        may_sync: bool,
        transport: Arc<dyn Transport>,
        earlier: Option<&Self>,
    ) -> Self {
        let targets = if may_sync { ImageSync::all(resource, built) } else { Vec::new() };
        Self::with_journals(resource, targets, transport, Journals::in_state_folder(), earlier)
    }

    pub(super) fn with_journals(
        resource: &Resource,
        targets: Vec<ImageSync>,
        transport: Arc<dyn Transport>,
        journals: Journals,
        earlier: Option<&Self>,
    ) -> Self {
        let targets: Vec<_> = targets.into_iter().map(Arc::new).collect();
        let group = |target| ReplicaGroup {
            target,
            changed: BTreeSet::new(),
            in_volumes: Vec::new(),
            inventories: Vec::new(),
            replicas: IndexMap::new(),
            all_ended: false,
        };
        let groups = Mutex::new(targets.iter().cloned().map(group).collect());
        let audit = Audit::new(resource, targets, journals, earlier.map(|it| &it.audit));
        Self { resource: resource.name.clone(), transport, audit, groups, stale: Mutex::default() }
    }

    /// The deploy is over. A volume still holds what was synced into the containers that it replaced,
    /// so their successors are sent those paths again.
    pub fn deployed(&self) {
        let paths = self.audit.take_paths_in_volumes();
        for ReplicaGroup { target, in_volumes, .. } in self.groups.lock().iter_mut() {
            in_volumes.extend(paths.iter().filter(|path| target.covers(path)).cloned());
        }
    }

    /// Notes the current containers and opens streams to them in the background.
    pub fn track(&self, containers: &[Container]) -> Need {
        let finds_stale = self.audit.finds_stale(containers);
        let (stale, sound): (Vec<_>, Vec<_>) =
            containers.iter().partition(|it| self.audit.is_stale(it));
        *self.stale.lock() = stale.into_iter().cloned().collect();
        let mut is_behind = false;
        for group in self.groups.lock().iter_mut() {
            let own: Vec<_> = sound.iter().filter(|it| group.target.is_for(it)).collect();
            group.all_ended =
                !own.is_empty() && own.iter().all(|it| it.state == ContainerState::Ended);
            let mut known = std::mem::take(&mut group.replicas);
            for container in own.into_iter().filter(|it| !it.id.is_empty()) {
                let (replica, was) = known
                    .swap_remove(&container.id)
                    .unwrap_or_else(|| (self.adopt(container, group), ContainerState::Waiting));
                if container.state == ContainerState::Running && was != ContainerState::Running {
                    replica.shell.warm();
                    is_behind |= replica.lacks_changes();
                }
                group.replicas.insert(container.id.clone(), (replica, container.state));
            }
        }
        match (finds_stale, is_behind) {
            (true, _) => Need::Replacement,
            (_, true) => Need::Sync,
            _ => Need::Nothing,
        }
    }

    /// The current containers that hold files of a live update which no sync can put right.
    pub fn stale(&self) -> Vec<Container> {
        self.stale.lock().clone()
    }

    /// Returns once the marks of all syncs so far have been written.
    pub async fn until_marked(&self) {
        let records = |group: &ReplicaGroup| {
            group.replicas.values().map(|(it, _)| it.record.clone()).collect_vec()
        };
        let records = self.groups.lock().iter().flat_map(records).collect_vec();
        join_all(records.iter().map(|record| record.until_marked())).await;
    }

    fn adopt(&self, container: &Container, group: &mut ReplicaGroup) -> Arc<Replica> {
        let replica = Replica::new(
            container.clone(),
            group.target.clone(),
            self.transport.clone(),
            &self.audit,
        );
        replica.lack(group.changed.iter().chain(&group.in_volumes));
        let ReplicaGroup { target, inventories, .. } = group;
        if let Some(name) =
            Inventory::name(self.transport.context_name(), &self.resource, target, container)
        {
            let known = inventories.iter().position(|it| it.name == name).unwrap_or_else(|| {
                let journals = self.audit.journals.clone();
                inventories.push(Inventory::take(journals, name, target, &container.volumes));
                inventories.len() - 1
            });
            replica.lack(&inventories[known].changed);
        }
        Arc::new(replica)
    }

    /// Brings every running container up to date with `changed` and with all earlier changes.
    pub async fn sync(&self, changed: &[PathBuf], scope: &Scope) -> Result<()> {
        self.note(changed, scope)?;
        let mut behind = self.running();
        behind.retain(|replica| replica.is_behind());
        let all = join_all(behind.iter().map(|it| it.catch_up(&scope.log, behind.len() > 1)));
        let results = scope.unless_canceled(all.map(Ok)).await;
        behind.iter().for_each(|replica| replica.record.update_mark(&scope.log));
        self.groups.lock().iter_mut().for_each(ReplicaGroup::settle_inventories);

        // A container that was replaced meanwhile no longer matters: its successor will catch up.
        let is_current = |replica: &Arc<Replica>| {
            self.groups
                .lock()
                .iter()
                .any(|group| group.replicas.contains_key(&replica.container.id))
        };
        let current = behind.iter().zip(results?).filter(|(replica, _)| is_current(replica));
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

    /// The ids of the containers whose process has been restarted `since` then, each with a future that
    /// ends once the new process answers. That gives false if the container has gone first.
    pub fn restarts(&self, since: Instant, log: &Log) -> Vec<(String, BoxFuture<'static, bool>)> {
        let restart = |(id, (replica, _)): (&String, &(Arc<Replica>, ContainerState))| {
            let restart = replica.restart.lock().filter(|restart| restart.began >= since)?;
            Some((id.clone(), restart.until_over(Arc::downgrade(replica), log.clone()).boxed()))
        };
        self.groups.lock().iter().flat_map(|group| &group.replicas).filter_map(restart).collect()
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
            group.inventories.iter_mut().for_each(|inventory| inventory.note(&own));
            group.changed.extend(own.into_iter().cloned());
        }
        Ok(())
    }

    fn running(&self) -> Vec<Arc<Replica>> {
        self.groups.lock().iter().flat_map(ReplicaGroup::running).cloned().collect()
    }
}

impl ReplicaGroup {
    fn settle_inventories(&mut self) {
        let mut replicas = self.replicas.values();
        if !self.replicas.is_empty() && replicas.all(|(replica, _)| !replica.lacks_changes()) {
            self.inventories.iter_mut().for_each(Inventory::settle);
        }
    }

    fn running(&self) -> impl Iterator<Item = &Arc<Replica>> {
        let running = self.replicas.values().filter(|(_, state)| *state == ContainerState::Running);
        running.map(|(replica, _)| replica)
    }
}
