//! Running beside other checkouts: whether this one is isolated, and the checks before each update.

use anyhow::{Result, bail, ensure};

use super::{Project, Workspace, endpoints::probed_port, shared::Shared};
use crate::{
    compose,
    engine::{Job, Loaded},
    k8s::{self, manifest::template_pointer},
    model::{Kind, Local, Name, Settings},
    process::Scope,
    settings,
    support::checkout::{Checkout, Want, calls_cluster, git::Repository, resolved},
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
            Kind::Local(local) => {
                let refusal = check_commands(&self.checkout, &resource.name, local).err();
                Vec::from_iter(refusal.map(|why| why.to_string()))
            }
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
            Kind::Local(local) => {
                // `kilter.yaml` cannot name a button's command.
                let owner = if job.object.is_some() { Name::tiltfile() } else { job.name() };
                check_commands(checkout, &owner, local)?;
                hold_port(checkout, &resource.name, local)?;
                // A command that does need a cluster that is out of reach will say so.
                if checkout.isolation.is_some()
                    && may_use_cluster(shared, job)
                    && let Ok(cluster) = systems.cluster().await
                {
                    cluster.enter_namespace().await?;
                }
                Ok(())
            }
            Kind::Tiltfile(_) => Ok(()),
        }
    };
    scope.unless_canceled(admit).await
}

fn check_commands(checkout: &Checkout, owner: &str, local: &Local) -> Result<()> {
    local.cmd.iter().chain(&local.serve_cmd).try_for_each(|cmd| checkout.check_reach(owner, cmd))
}

/// A probe that another checkout's server answers would call this one ready.
fn hold_port(checkout: &Checkout, name: &Name, local: &Local) -> Result<()> {
    let port = local.readiness_probe.as_ref().and_then(probed_port);
    let Some(port) = port.filter(|_| !checkout.shares(name)) else { return Ok(()) };
    let (key, is_isolated) =
        (|isolated: bool| format!("port {port} {isolated}"), checkout.isolation.is_some());
    // Two that are not isolated may be different projects, which probe one server on purpose.
    let mut rivals = [true].into_iter().chain(is_isolated.then_some(false));
    if let Some(holder) = rivals.find_map(|isolated| checkout.holdings.holder(&key(isolated))) {
        bail!(
            "port {port} is that of a server of the kilter that runs {}. To run both, add \
             KILTER_PORT_OFFSET to this server's port and to its probe's",
            holder.display()
        );
    }
    Ok(checkout.holdings.take(name, &[Want { key: key(is_isolated), exclusive: None }])?)
}

fn may_use_cluster(shared: &Shared, job: &Job) -> bool {
    job.resource.cmd().into_iter().chain(job.resource.server()).any(calls_cluster)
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
