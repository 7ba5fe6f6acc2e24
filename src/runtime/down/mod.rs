//! Deletes what the Tiltfile deploys: for `kilter down`, which needs no running instance, and for an
//! instance that quits with `--down-on-exit`.
//!
//! `targets` says what is to go, and `order` in which steps. This file carries them out. What an
//! `isolated` checkout has left after that goes last.

mod isolated;
mod order;
mod targets;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Error, Result, anyhow, ensure};
use itertools::Itertools;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub(super) use self::targets::{GoodLoad, History};
use self::{order::Step, targets::Targets};
use super::{Workspace, remove::run_delete_cmd, shared::Shared, systems::Systems};
use crate::{
    k8s::{self, Deletion, Doomed, Guard},
    logs::Source,
    model::{ComposeService, Kind, Name, Object, ObjectRef, Resource, Snapshot, Tiltfile, Update},
    process::{Canceled, Scope},
    tiltfile::Loader,
};

#[derive(Clone, Copy, Debug)]
pub struct DownOptions {
    pub namespaces: bool,
    pub volumes: bool,
    /// Of each wait for finalizers. Zero for none.
    pub timeout: Duration,
}

impl Default for DownOptions {
    fn default() -> Self {
        Self { namespaces: false, volumes: false, timeout: Duration::from_mins(1) }
    }
}

pub async fn down(
    workspace: Arc<Workspace>,
    options: DownOptions,
    cancel: CancellationToken,
) -> Result<()> {
    let (systems, main) = (Systems::new(workspace.clone()), workspace.project.main());
    let down = Down { workspace: &workspace, systems: &systems, options, cancel };
    down.run(&workspace.loader, main, &History::default()).await
}

/// For an instance whose processes have all ended. `last` is its last snapshot.
pub(super) async fn on_exit(
    shared: &Shared,
    last: &Snapshot,
    cancel: CancellationToken,
) -> Result<()> {
    let Shared { workspace, systems, good_loads, .. } = shared;
    let enabled = last.resources.iter().filter(|resource| resource.update != Update::Disabled);
    let history = History {
        good_loads: good_loads.lock().clone(),
        enabled: enabled.map(|resource| resource.name.clone()).collect(),
    };
    let main = Tiltfile { args: last.args.clone(), ..workspace.project.main() };
    let down = Down { workspace, systems, options: DownOptions::default(), cancel };
    down.scope(&Name::tiltfile()).log.info("Taking everything down");
    let kubeconfig = workspace.kubeconfig().ok();
    let loader = Loader::for_checkout("down", &workspace.checkout, kubeconfig, workspace.is_ci);
    down.run(&loader, main, &history).await
}

struct Down<'a> {
    workspace: &'a Workspace,
    systems: &'a Systems,
    options: DownOptions,
    cancel: CancellationToken,
}

/// How far a `down` has got. Each number is a place in [`Targets::resources`].
struct Left {
    resources: BTreeSet<usize>,
    objects: Vec<(usize, Doomed)>,
    errors: Vec<Error>,
}

impl Left {
    /// These resources have had their turn, unless that was cancelled.
    fn note(&mut self, resources: &[usize], result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.is::<Canceled>() => return Err(error),
            result => self.errors.extend(result.err()),
        }
        resources.iter().for_each(|index| _ = self.resources.remove(index));
        Ok(())
    }
}

impl Down<'_> {
    fn scope(&self, name: &Name) -> Scope {
        Scope { cancel: self.cancel.clone(), ..self.workspace.scope(name, Source::Build) }
    }

    fn deletion(&self) -> Deletion {
        Deletion::Down { namespaces: self.options.namespaces }
    }

    async fn run(&self, loader: &Loader, main: Tiltfile, history: &History) -> Result<()> {
        let scope = |name: &Name| self.scope(name);
        let isolation = self.workspace.checkout.isolation.as_ref();
        let selects = !main.args.is_empty() || self.workspace.project.selects_groups();
        let loaded = Targets::load(self.workspace, loader, main, history, &scope).await;
        let (main, mut errors) = (scope(&Name::tiltfile()), Vec::new());
        let mut targets = match loaded {
            Err(error) if isolation.is_some() && !selects && !self.cancel.is_cancelled() => {
                main.log.warn(format!("{error:#}\nGoing on without the Tiltfile's teardowns"));
                Targets::default()
            }
            loaded => loaded?,
        };
        targets.leaves_some &= selects;
        let objects = main.unless_canceled(self.survey(&targets, &mut errors, &main)).await;
        let objects = objects.map_err(|error| errors.push(error)).unwrap_or_default();
        let guarded = objects.iter().map(|(owner, object)| (*owner, object.guard)).collect_vec();

        let mut left = Left { resources: (0..targets.resources.len()).collect(), objects, errors };
        let mut is_through = true;
        for step in order::steps(&targets.resources, &targets.settings, &guarded) {
            if let Err(error) = self.take(step, &targets, &mut left, &main).await {
                left.errors.push(error);
                left.errors.retain(|error| !error.is::<Canceled>());
                left.errors.push(self.stopped_before(&targets, &left.resources));
                is_through = false;
                break;
            }
        }
        match isolation.filter(|_| is_through) {
            Some(_) if targets.leaves_some => main
                .log
                .info("The namespace and the volumes stay, since only some resources were chosen"),
            Some(isolation) => left
                .errors
                .extend(main.unless_canceled(self.remove_the_rest(isolation, &main)).await.err()),
            None => {}
        }
        let errors = left.errors.iter().map(|error| format!("{error:#}")).join("\n");
        ensure!(errors.is_empty(), errors);
        Ok(())
    }

    /// A part that fails is noted, and does not keep the rest from being deleted. The step itself
    /// fails only if the rest must stay: on a cancel, or if an object may still need its operator.
    async fn take(
        &self,
        step: Step,
        targets: &Targets,
        left: &mut Left,
        scope: &Scope,
    ) -> Result<()> {
        ensure!(!self.cancel.is_cancelled(), Canceled);
        let (owners, guard) = match step {
            Step::Release(guard, owners) => (owners, Some(guard)),
            Step::Delete(owners) => (owners, None),
            Step::Run(index) => {
                let began = Instant::now();
                let result = self.run_command(targets, index, &left.resources).await;
                let resource = &targets.resources[index];
                left.note(&[index], result)?;
                let mut rest = left.resources.iter().map(|&index| &*targets.resources[index]);
                // A command that failed may have deleted a part, or have done so in an earlier `down`.
                if resource.custom_deploy().is_some() && rest.any(order::may_be_operator) {
                    let finalized = self.await_command(&resource.name, began, targets, scope);
                    scope.unless_canceled(finalized).await?;
                }
                return Ok(());
            }
        };
        let chosen = left.objects.extract_if(.., |(owner, object)| {
            owners.binary_search(owner).is_ok() && guard.is_none_or(|it| it == object.guard)
        });
        let chosen = chosen.map(|(_, object)| object).collect_vec();
        let result = scope.unless_canceled(self.delete(&chosen, targets, scope)).await;
        match chosen.iter().any(|object| object.guard != Guard::None) && result.is_err() {
            true => result,
            false => left.note(if guard.is_none() { &owners } else { &[] }, result),
        }
    }

    fn stopped_before(&self, targets: &Targets, left: &BTreeSet<usize>) -> Error {
        let left = left.iter().map(|&index| &targets.resources[index]).filter(|resource| {
            !matches!(resource.kind, Kind::Local(_))
                || targets.settings.teardown(resource).is_some()
        });
        let names = left.map(|resource| &resource.name).join(", ");
        let why = match self.cancel.is_cancelled() {
            true => "canceled",
            false => "The rest was left in place, since it may include the operator",
        };
        anyhow!("{why}. Not taken down: {names}. Run `kilter down` to go on")
    }

    /// The objects that are there and may be deleted, each with the place of its resource.
    async fn survey(
        &self,
        targets: &Targets,
        errors: &mut Vec<Error>,
        scope: &Scope,
    ) -> Result<Vec<(usize, Doomed)>> {
        let (mut owners, mut listed) = (Vec::new(), Vec::new());
        let isolation = self.workspace.checkout.isolation.as_ref().filter(|_| !targets.leaves_some);
        // These go with the isolated namespace, so the log must not say that they are kept.
        let goes_last = |Object { id, body, .. }: &Object| {
            isolation.is_some_and(|it| match k8s::manifest::is_a(id, "Namespace") {
                true => it.owns(id),
                false => it.pin(id).is_none() && k8s::asks_to_be_kept(body).is_some(),
            })
        };
        for (owner, resource) in targets.resources.iter().enumerate() {
            for object in resource.objects().iter().filter(|it| !goes_last(it)) {
                // The cluster may not have been given the annotation yet.
                if let Some(reason) = k8s::asks_to_be_kept(&object.body) {
                    scope.log.info(format!("Keeping {}: {reason}", object.id));
                } else {
                    owners.push(owner);
                    listed.push(ObjectRef { id: object.id.clone(), ..ObjectRef::default() });
                }
            }
        }
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let (cluster, limit) = (self.systems.cluster().await?, targets.options.upsert_timeout);
        cluster.own_namespace().await?;
        let found = cluster.condemn(&listed, self.deletion(), limit, &scope.log).await?;
        let mut objects = Vec::new();
        for (owner, found) in owners.into_iter().zip(found) {
            match found {
                Ok(doomed) => objects.extend(doomed.map(|doomed| (owner, doomed))),
                Err(error) => errors.push(error),
            }
        }
        if objects.is_empty() && errors.is_empty() {
            let context = &cluster.info().context;
            let (name, namespace) = (&context.name, context.default_namespace());
            scope.log.info(format!("No object to delete in context {name}, namespace {namespace}"));
        }
        cluster
            .find_guards(&mut objects.iter_mut().map(|it| &mut it.1).collect_vec(), limit)
            .await?;
        Ok(objects)
    }

    async fn delete(&self, objects: &[Doomed], targets: &Targets, scope: &Scope) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let (cluster, limit) = (self.systems.cluster().await?, targets.options.upsert_timeout);
        cluster.delete_doomed(objects, self.deletion(), limit, &scope.log).await?;
        cluster.await_finalizers(objects, self.options.timeout, limit, scope).await
    }

    /// A `delete_cmd` such as `helm uninstall` returns before the finalizers have run.
    async fn await_command(
        &self,
        resource: &Name,
        began: Instant,
        targets: &Targets,
        scope: &Scope,
    ) -> Result<()> {
        let limit = targets.options.upsert_timeout;
        let look = async {
            let cluster = self.systems.cluster().await?;
            anyhow::Ok((cluster, timeout(limit, cluster.being_finalized(resource, began)).await??))
        };
        match look.await {
            Ok((cluster, found)) => {
                cluster.await_finalizers(&found, self.options.timeout, limit, scope).await
            }
            Err(error) => {
                scope.log.warn(format!("Cannot look for finalizers to wait for: {error:#}"));
                Ok(())
            }
        }
    }

    /// `left` has the resources that are still up, this one among them.
    async fn run_command(
        &self,
        targets: &Targets,
        index: usize,
        left: &BTreeSet<usize>,
    ) -> Result<()> {
        let resource = &targets.resources[index];
        if let Kind::Compose(service) = &resource.kind {
            let others = left.iter().filter(|&&it| it != index).map(|&it| &*targets.resources[it]);
            return self.take_down_service(targets, resource, service, others.collect()).await;
        }
        let own = targets.settings.of(resource);
        let scope = Scope { stop: own.stop.clone(), ..self.scope(&resource.name) };
        if let Some(custom) = resource.custom_deploy() {
            let why_not = self
                .workspace
                .kubeconfig()
                .ok()
                .and_then(|it| it.tenant.why_not_delete_cmd(resource));
            let Some(why) = why_not else { return run_delete_cmd(&custom.delete, &scope).await };
            scope.log.info(format!("Not running delete_cmd, since {why}: {}", custom.delete));
            return Ok(());
        }
        let Some(cmd) = &targets.settings.teardown(resource) else { return Ok(()) };
        let checkout = &self.workspace.checkout;
        if checkout.shares(&resource.name) || checkout.check_reach(&resource.name, cmd).is_err() {
            scope.log.info(format!("Not running the teardown, since others may use that: {cmd}"));
            return Ok(());
        }
        let cmd = &checkout.with_own_ports(cmd);
        let run = |scope| async move { run_delete_cmd(cmd, &scope).await };
        let result = match own.timeout {
            Some(limit) => scope.within(limit, "it", run).await,
            None => run(scope).await,
        };
        result.map_err(|error| error.context(format!("the teardown of {} failed", resource.name)))
    }

    /// A project goes down whole, with its last service. An earlier one is stopped only if it depends
    /// on something outside the project, since each call of Compose is slow.
    async fn take_down_service(
        &self,
        targets: &Targets,
        resource: &Resource,
        service: &ComposeService,
        others: Vec<&Resource>,
    ) -> Result<()> {
        let (siblings, outsiders): (Vec<_>, Vec<_>) = others.into_iter().partition(|other| {
            matches!(&other.kind, Kind::Compose(it) if it.project.name == service.project.name)
        });
        let is_last = siblings.is_empty();
        if !is_last && !outsiders.iter().any(|it| resource.resource_deps.contains(&it.name)) {
            return Ok(());
        }
        let (checkout, project) = (&self.workspace.checkout, &*service.project.name);
        let work = |scope: Scope| async move {
            let compose = self.systems.compose().await?;
            let other = compose.other_user(project, checkout).map(|it| it.display().to_string());
            let kept = match other {
                _ if service.shared => format!("{}: it is shared", service.service),
                Some(other) => {
                    format!("the project {project}: the kilter that runs {other} uses it")
                }
                None if !is_last => return compose.stop(service, &scope).await,
                None => {
                    let Some(isolation) = &checkout.isolation else {
                        return compose.down(&service.project, self.options.volumes, &scope).await;
                    };
                    let volumes = self.options.volumes || !targets.leaves_some;
                    let remove =
                        compose.remove_isolated(isolation, Some(project), volumes, &scope.log);
                    return scope.unless_canceled(remove).await;
                }
            };
            scope.log.info(format!("Keeping {kept}"));
            Ok(())
        };
        self.systems.docker().await?.unless_silent(&self.scope(&Name::tiltfile()), work).await
    }
}
