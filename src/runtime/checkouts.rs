//! Running beside other checkouts: whether this one is isolated, and the checks before each update.

use anyhow::{Result, bail, ensure};

use super::{Project, Workspace, shared::Shared};
use crate::{
    compose,
    engine::{Job, Loaded},
    k8s::{self, manifest::template_pointer},
    model::{Kind, Settings},
    process::Scope,
    settings,
    support::checkout::{Checkout, git::Repository, resolved},
};

/// What `--isolate` says.
#[derive(Clone, Debug, PartialEq)]
pub enum Isolate {
    Off,
    On,
    As(String),
}

impl Project {
    pub fn checkout(&self, runs: bool) -> Result<Checkout> {
        let by_default = || {
            self.is_linked_worktree()
                && settings::read(self.dir(), None).0.is_ok_and(|it| it.isolate_worktrees)
        };
        let name = match &self.isolate {
            Some(Isolate::As(name)) => Some(&**name),
            Some(Isolate::On) => None,
            None if by_default() => None,
            Some(Isolate::Off) | None => return Ok(Checkout::plain(&self.tiltfile, runs)),
        };
        if self.namespace.is_some() {
            bail!(
                "an isolated checkout has its own namespace. To use --namespace, add --isolate=false"
            );
        }
        Checkout::isolated(&self.tiltfile, name, runs)
    }

    fn is_linked_worktree(&self) -> bool {
        Repository::around(&resolved(&self.tiltfile)).is_some_and(|it| it.main.is_some())
    }

    /// `kilter.yaml` may have been broken at the start, or have said otherwise.
    pub(super) fn check_isolation(&self, checkout: &Checkout, settings: &Settings) -> Result<()> {
        let should_be =
            self.isolate.is_none() && settings.isolate_worktrees && self.is_linked_worktree();
        ensure!(
            !should_be || checkout.isolation.is_some(),
            "kilter.yaml now isolates this worktree. Start kilter again to run it isolated"
        );
        Ok(())
    }
}

impl Workspace {
    /// What keeps the enabled resources of a load from being isolated, if the checkout is.
    pub fn pins(&self, Loaded { load, settings }: &Loaded) -> Vec<String> {
        let (Some(isolation), Ok(plan), Some(settings)) =
            (&self.checkout.isolation, &load.plan, settings)
        else {
            return Vec::new();
        };
        let enabled = plan.resources.iter().filter(|it| !plan.disabled.contains(&it.name));
        let pins = enabled.flat_map(|resource| match &resource.kind {
            Kind::Compose(service) => Vec::from_iter(compose::pin(resource, service, isolation)),
            _ => k8s::pins(resource, &settings.shared, isolation),
        });
        pins.collect()
    }
}

/// Fails before anything is built if the resource would touch what is another checkout's.
pub async fn admit(shared: &Shared, job: &Job, scope: &Scope) -> Result<()> {
    let (Shared { systems, workspace, .. }, resource) = (shared, &*job.resource);
    let (checkout, list) = (&workspace.checkout, &job.settings.shared);
    let admit = async {
        match &resource.kind {
            Kind::Kubernetes(_) => systems.cluster().await?.admit(resource, list, &scope.log).await,
            Kind::Compose(service) => {
                systems.compose().await?.admit(resource, service, checkout).await
            }
            Kind::Local(_) if checkout.isolation.is_some() && may_use_cluster(shared, job) => {
                match systems.cluster().await {
                    Ok(cluster) => cluster.enter_namespace().await,
                    // A command that does need the cluster will say so.
                    Err(_) => Ok(()),
                }
            }
            Kind::Local(_) | Kind::Tiltfile(_) => Ok(()),
        }
    };
    scope.unless_canceled(admit).await
}

fn may_use_cluster(shared: &Shared, job: &Job) -> bool {
    job.resource.cmd().into_iter().chain(job.resource.server()).any(k8s::calls_cluster)
        || shared.good_loads.lock().values().any(|load| load.deploys_to_cluster())
}

/// Whether its containers serve other checkouts too, so that no file may be synced into them.
pub fn has_shared_containers(shared: &Shared, job: &Job) -> bool {
    let Some(isolation) = &shared.workspace.checkout.isolation else { return false };
    let resource = &job.resource;
    match &resource.kind {
        Kind::Compose(service) => service.shared,
        _ if resource.custom_deploy().is_some() => job.settings.shared.has(resource),
        _ => resource.objects().iter().any(|object| {
            let runs_pods =
                template_pointer(&object.id).is_some() || !object.image_slots.is_empty();
            runs_pods && isolation.pin(&object.id).is_some()
        }),
    }
}
