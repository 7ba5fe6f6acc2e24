//! Taking services down, and keeping their data unless told otherwise.

use anyhow::Result;
use bollard::{models::ContainerInspectResponse, query_parameters::RemoveVolumeOptions};
use futures::future::try_join_all;

use super::{
    Compose,
    config::{fields, resolve},
    containers::{self, anonymous_volumes, unless_gone},
    orphans::{Strangers, is_of_another_project},
    tool,
};
use crate::{logs::Log, model::*, process::Scope};

impl Compose {
    /// For a disable or a removal. No volume is deleted.
    pub async fn remove(&self, made: &ComposeFootprint, scope: &Scope) -> Result<()> {
        let work = async {
            let found =
                containers::inspect(&self.engine, &made.project, Some(&made.service)).await?;
            let (ours, others): (Vec<_>, Vec<_>) =
                found.iter().partition(|it| made.containers.contains(containers::id(it)));
            for name in others.into_iter().map(containers::name) {
                scope.log.info(format!("Keeping container {name}: kilter did not start it"));
            }
            try_join_all(ours.into_iter().map(|it| self.remove_one(it, &scope.log))).await
        };
        scope.unless_canceled(work).await.map(drop)
    }

    /// Only its container ties an anonymous volume to a service, so one that has any is kept.
    pub(super) async fn remove_one(
        &self,
        container: &ContainerInspectResponse,
        log: &Log,
    ) -> Result<()> {
        let (id, name) = (containers::id(container), containers::name(container));
        if anonymous_volumes(&container.mounts).next().is_none() {
            return self.stop_and_remove(id, name, log).await;
        }
        unless_gone(self.api().stop_container(id, None).await)?;
        log.info(format!("Stopped container {name}. It is kept for its anonymous volumes"));
        Ok(())
    }

    async fn stop_and_remove(&self, id: &str, name: &str, log: &Log) -> Result<()> {
        unless_gone(self.api().stop_container(id, None).await)?;
        unless_gone(self.api().remove_container(id, None).await)?;
        log.info(format!("Removed container {name}"));
        Ok(())
    }

    pub async fn stop(&self, service: &ComposeService, scope: &Scope) -> Result<()> {
        let listed = containers::list(self.api(), &service.project.name, Some(&service.service));
        if listed.await?.iter().any(|it| is_of_another_project(it, &service.project)) {
            return Ok(());
        }
        let args = ["stop", "--", &service.service];
        tool::run(&service.project, &args, scope, |launch| launch).await.map(drop)
    }

    pub async fn down(
        &self,
        project: &ComposeProject,
        delete_volumes: bool,
        scope: &Scope,
    ) -> Result<()> {
        let before = containers::inspect(&self.engine, &project.name, None).await?;
        match self.spare_strangers(project, scope).await? {
            // Compose goes by names alone, and would take what the others use.
            Strangers::Project { own } => {
                let removals = own.iter().map(|it| {
                    let id = it.id.as_deref().unwrap_or_default();
                    self.stop_and_remove(id, containers::listed_name(it), &scope.log)
                });
                scope.unless_canceled(try_join_all(removals)).await?;
                scope.log.info("Keeping the project's networks and named volumes, which it shares");
            }
            strangers => {
                let mut args = vec!["down"];
                args.extend(matches!(strangers, Strangers::None).then_some("--remove-orphans"));
                args.extend(delete_volumes.then_some("--volumes"));
                tool::run(project, &args, scope, |launch| launch).await?;
            }
        }
        let left = containers::list(self.api(), &project.name, None).await?;
        let mut gone = before;
        gone.retain(|it| left.iter().all(|other| other.id != it.id));
        let anonymous = undeclared_volumes(&gone, project, scope).await?;
        for (volume, container) in anonymous {
            if !delete_volumes {
                // Nothing else says any longer whose it was.
                scope.log.info(format!("Keeping the anonymous volume {volume} of {container}"));
                continue;
            }
            // Compose misses those that a recreated container took over from an earlier one.
            if let Err(error) =
                unless_gone(self.api().remove_volume(volume, None::<RemoveVolumeOptions>).await)
            {
                scope.log.warn(format!("Volume {volume} is kept: {error}"));
            }
        }
        Ok(())
    }
}

/// Each anonymous volume with its container's name, less any that the project declares as external.
async fn undeclared_volumes<'a>(
    found: &'a [ContainerInspectResponse],
    project: &ComposeProject,
    scope: &Scope,
) -> Result<Vec<(&'a str, &'a str)>> {
    let mut volumes = Vec::new();
    for container in found {
        let name = containers::name(container);
        volumes.extend(anonymous_volumes(&container.mounts).map(|volume| (volume, name)));
    }
    if !volumes.is_empty() {
        let (model, _) = resolve(project, &[], scope).await?;
        volumes.retain(|(name, _)| fields(&model["volumes"]).all(|(_, it)| it["name"] != *name));
    }
    Ok(volumes)
}
