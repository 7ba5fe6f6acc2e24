//! `kilter down`: deletes what the Tiltfile deploys. It needs no running instance.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, anyhow, bail};
use indexmap::{IndexMap, IndexSet};
use tokio_util::sync::CancellationToken;

use super::{Workspace, remove::run_delete_cmd, systems::Systems};
use crate::{
    k8s::{self, Deletion},
    logs::Source,
    model::{Kind, Name, ObjectRef, Options, Resource},
    process::Scope,
};

#[derive(Clone, Copy, Debug)]
pub struct DownOptions {
    pub namespaces: bool,
    pub volumes: bool,
}

/// A part that fails does not keep the rest from being deleted.
pub async fn down(
    workspace: Arc<Workspace>,
    options: DownOptions,
    cancel: CancellationToken,
) -> Result<()> {
    let scope =
        |name: &Name| Scope { cancel: cancel.clone(), ..workspace.scope(name, Source::Build) };
    let (resources, plan_options) = enabled_resources(&workspace, &scope).await?;
    let resources = dependents_first(&resources);
    let (systems, main) = (Systems::new(workspace.clone()), scope(&Name::tiltfile()));
    let mut results = Vec::new();

    // Deletion goes through the list backwards.
    let objects = resources.iter().rev().flat_map(|resource| resource.objects());
    // The cluster may not have been given the annotation yet.
    let doomed = objects.filter_map(|object| match k8s::asks_to_be_kept(&object.body) {
        Some(reason) => {
            main.log.info(format!("Keeping {}: {reason}", object.id));
            None
        }
        None => Some(ObjectRef { id: object.id.clone(), uid: None }),
    });
    let objects: Vec<_> = doomed.collect();
    if !objects.is_empty() {
        let deletion = Deletion::Down { namespaces: options.namespaces };
        let timeout = plan_options.upsert_timeout;
        let deleting =
            async { systems.cluster().await?.delete(&objects, deletion, timeout, &main).await };
        results.push(main.unless_canceled(deleting).await);
    }
    let mut projects = IndexMap::new();
    for resource in &resources {
        if let Some(custom) = resource.custom_deploy() {
            results.push(run_delete_cmd(&custom.delete, &scope(&resource.name)).await);
        }
        if let Kind::Compose(service) = &resource.kind {
            projects.insert(&service.project.name, &service.project);
        }
    }
    for project in projects.values() {
        let systems = &systems;
        let down = |scope| async move {
            systems.compose().await?.down(project, options.volumes, &scope).await
        };
        results.push(async { systems.docker().await?.unless_silent(&main, down).await }.await);
    }
    let errors: Vec<_> =
        results.into_iter().filter_map(Result::err).map(|it| format!("{it:#}")).collect();
    if !errors.is_empty() {
        bail!(errors.join("\n"));
    }
    Ok(())
}

/// Those of the main Tiltfile and of every extension that runs as its own.
async fn enabled_resources(
    workspace: &Workspace,
    scope: &impl Fn(&Name) -> Scope,
) -> Result<(Vec<Arc<Resource>>, Options)> {
    let mut tiltfiles = vec![(Name::tiltfile(), workspace.project.main())];
    let (mut seen, mut resources, mut options) = (IndexSet::new(), Vec::new(), None);
    while let Some((name, tiltfile)) = tiltfiles.pop() {
        let plan = workspace
            .load(&tiltfile, &scope(&name))
            .await
            .load
            .plan
            .map_err(|error| anyhow!(error))?;
        options.get_or_insert_with(|| plan.options.clone());
        resources.extend(plan.objects.iter().filter_map(|object| object.resource.clone()));
        for resource in plan.resources.iter().filter(|resource| seen.insert(resource.name.clone()))
        {
            match &resource.kind {
                Kind::Tiltfile(extension) => {
                    tiltfiles.push((resource.name.clone(), (**extension).clone()))
                }
                _ if plan.disabled.contains(&resource.name) => {}
                _ => resources.push(resource.clone()),
            }
        }
    }
    Ok((resources, options.unwrap_or_default()))
}

/// Each before all that it depends on, and otherwise in reverse order.
fn dependents_first(resources: &[Arc<Resource>]) -> Vec<&Resource> {
    let mut left: HashMap<_, _> =
        resources.iter().map(|resource| (&resource.name, &**resource)).collect();
    let mut ordered = Vec::new();
    for resource in resources {
        let mut path = Vec::from_iter(left.remove(&resource.name));
        while let Some(top) = path.last() {
            match top.resource_deps.iter().find_map(|dep| left.remove(dep)) {
                Some(dep) => path.push(dep),
                None => ordered.extend(path.pop()),
            }
        }
    }
    ordered.reverse();
    ordered
}
