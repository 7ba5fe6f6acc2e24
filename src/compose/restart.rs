//! Restarting a service's containers in place, so that they keep their files.

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::{Compose, containers};
use crate::{model::ComposeService, process::Scope};

impl Compose {
    /// Each container gets its `stop_grace_period`. One that has ended is started again.
    pub async fn restart_service(&self, service: &ComposeService, scope: &Scope) -> Result<()> {
        let (project, service) = (&service.project.name, &service.service);
        let found = containers::inspect(&self.engine, project, Some(service));
        let found = scope.unless_canceled(found).await?;
        if found.is_empty() {
            scope.log.warn("It has no container to restart. Trigger it to make one");
        }
        let _replacing = self.events.replacing(project, service);
        let restarts = found.iter().map(|container| async move {
            let name = containers::name(container);
            scope.log.info(format!("Restarting container {name}"));
            let restarted = self.api().restart_container(containers::id(container), None).await;
            restarted.with_context(|| format!("cannot restart container {name}"))
        });
        scope.unless_canceled(try_join_all(restarts)).await.map(drop)
    }
}
