//! Taking services down, and keeping their data unless told otherwise.

use anyhow::Result;
use bollard::{models::ContainerInspectResponse, query_parameters::RemoveVolumeOptions};
use futures::future::try_join_all;

use super::{
    Compose,
    config::{fields, resolve},
    containers::{self, anonymous_volumes, unless_gone},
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
    async fn remove_one(&self, container: &ContainerInspectResponse, log: &Log) -> Result<()> {
        let (id, name) = (containers::id(container), containers::name(container));
        unless_gone(self.api().stop_container(id, None).await)?;
        if anonymous_volumes(&container.mounts).next().is_some() {
            log.info(format!("Stopped container {name}. It is kept for its anonymous volumes"));
        } else {
            unless_gone(self.api().remove_container(id, None).await)?;
            log.info(format!("Removed container {name}"));
        }
        Ok(())
    }

    pub async fn stop(&self, service: &ComposeService, scope: &Scope) -> Result<()> {
        let args = ["stop", "--", &service.service];
        tool::run(&service.project, &args, scope, |launch| launch).await.map(drop)
    }

    pub async fn down(
        &self,
        project: &ComposeProject,
        delete_volumes: bool,
        scope: &Scope,
    ) -> Result<()> {
        let mut args = vec!["down", "--remove-orphans"];
        let mut anonymous = Vec::new();
        if delete_volumes {
            args.push("--volumes");
            anonymous = self.anonymous_volumes(project, scope).await?;
        }
        tool::run(project, &args, scope, |launch| launch).await?;
        // Compose misses those that a recreated container took over from an earlier one.
        for volume in anonymous {
            if let Err(error) =
                unless_gone(self.api().remove_volume(&volume, None::<RemoveVolumeOptions>).await)
            {
                scope.log.warn(format!("Volume {volume} is kept: {error}"));
            }
        }
        Ok(())
    }

    /// The containers' anonymous volumes, less any that the project declares as external.
    async fn anonymous_volumes(
        &self,
        project: &ComposeProject,
        scope: &Scope,
    ) -> Result<Vec<String>> {
        let found = containers::inspect(&self.engine, &project.name, None).await?;
        let (model, _) = resolve(project, &[], scope).await?;
        let is_declared =
            |name: &str| fields(&model["volumes"]).any(|(_, volume)| volume["name"] == name);
        let volumes = found
            .iter()
            .flat_map(|it| anonymous_volumes(&it.mounts))
            .filter(|name| !is_declared(name));
        Ok(volumes.map(str::to_owned).collect())
    }
}
