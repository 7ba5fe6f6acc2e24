//! Getting a service's image, starting the service, and waiting for it if the Tiltfile says so.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bollard::{
    models::ContainerSummary,
    query_parameters::{InspectImageOptions, TagImageOptions},
};
use futures::{FutureExt, future::join_all};
use tokio::time::timeout;

use super::{
    Compose,
    containers::{self, unless_gone},
    events::Connection,
    follow::after,
    orphans::is_of_another_project,
    published,
    replaced::Origin,
    status::{self, ContainerStatus},
    tool,
};
use crate::{
    formats::reference::Reference,
    model::*,
    process::{Canceled, Scope},
};

const LISTING: Duration = Duration::from_secs(20);

impl Compose {
    /// Builds if Compose does that, then starts the service. `built` is what the Tiltfile built for
    /// it. `force` recreates the container, with its volumes, and so does one that `must_go`.
    /// `footprint` gets the containers that it made or took over, even if it then fails.
    pub async fn up(
        &self,
        service: &ComposeService,
        built: &[BuiltImage],
        force: bool,
        must_go: impl Fn(&Container) -> bool,
        footprint: &mut Footprint,
        scope: &Scope,
    ) -> Result<()> {
        // Connecting now, while Compose works, saves the first `follow` the wait.
        self.events.connection();
        self.provide_image(service, built, scope).await?;
        let before =
            scope.unless_canceled(self.listings.of(self.api(), &service.project.name)).await?;
        if let Err(error) =
            scope.unless_canceled(self.sweep(&before, &service.project, scope)).await
        {
            ensure!(!scope.cancel.is_cancelled(), Canceled);
            scope.log.warn(format!("Cannot remove the containers of earlier services: {error:#}"));
        }
        let own = before.iter().filter(|it| containers::is_of(it, &service.service));
        // Only a new container bears this folder's label, by which `down` knows it.
        let force = force || own.clone().any(|it| is_of_another_project(it, &service.project));
        let own =
            scope.unless_canceled(join_all(own.map(|it| self.with_marks(it))).map(Ok)).await?;
        let force = own.iter().fold(force, |force, container| must_go(container) | force)
            || scope.unless_canceled(self.is_cut_off(service)).await?;
        self.started.set(service, Vec::new());
        let replacing = self.events.replacing(&service.project.name, &service.service);
        let started = self.batches.up(service, force, scope).await;
        drop(replacing);
        let untouched = if started.is_ok() { &[] } else { &before[..] };
        let made = self.footprint(service, untouched).await;
        footprint.compose = made.as_ref().ok().cloned();
        if let Err(error) = started {
            return Err(published::explain(&service.config, error).await);
        }
        made?;
        if service.project.wait {
            scope.unless_canceled(self.wait_until_ready(service, scope)).await?;
        }
        Ok(())
    }

    async fn footprint(
        &self,
        service: &ComposeService,
        untouched: &[ContainerSummary],
    ) -> Result<ComposeFootprint> {
        let project = service.project.name.clone();
        // This runs after a cancel too, so it must not wait long.
        let found = self.listings.of(self.api(), &project);
        let found = timeout(LISTING, found).await.context("Docker does not answer")??;
        let is_new = |it: &ContainerSummary| untouched.iter().all(|old| old.id != it.id);
        let made = found.iter().filter(|it| containers::is_of(it, &service.service) && is_new(it));
        self.started.set(service, made.clone().map(|it| Origin::of(it.labels.as_ref())).collect());
        let containers = made.filter_map(|it| it.id.clone()).collect();
        Ok(ComposeFootprint { project, service: service.service.clone(), containers })
    }

    /// A missing image is pulled here, where it holds up no other service of a batch.
    pub(super) async fn provide_image(
        &self,
        service: &ComposeService,
        built: &[BuiltImage],
        scope: &Scope,
    ) -> Result<()> {
        for (name, reference) in &service.bases {
            if let Some(base) = built.iter().find(|it| it.name == *name) {
                scope.unless_canceled(self.retag(base, reference)).await?;
            }
        }
        let verb = match built.last().filter(|_| service.bases.is_empty()) {
            Some(built) => return scope.unless_canceled(self.retag(built, &service.image)).await,
            None if service.config.get("build").is_some() => "build",
            None if scope.unless_canceled(self.has_image(&service.image)).await? => return Ok(()),
            None => "pull",
        };
        tool::run(&service.project, &[verb, "--", &service.service], scope, |launch| launch)
            .await
            .map(drop)
    }

    async fn has_image(&self, image: &str) -> Result<bool> {
        Ok(unless_gone(self.api().inspect_image(image, None::<InspectImageOptions>).await)?
            .is_some())
    }

    async fn retag(&self, built: &BuiltImage, image: &str) -> Result<()> {
        let wanted = Reference::parse(image)?;
        let options = TagImageOptions {
            repo: Some(wanted.name()),
            tag: wanted.tag.or(Some("latest".into())),
        };
        let tagged = self.api().tag_image(&built.local, Some(options)).await;
        tagged.with_context(|| format!("cannot tag {} as {image}", built.local))
    }

    /// Compose's own `--wait` would make a whole batch wait for its slowest service.
    async fn wait_until_ready(&self, service: &ComposeService, scope: &Scope) -> Result<()> {
        scope.log.info(format!("Waiting for {} to be healthy", service.service));
        let mut connection = self.events.connection();
        let mut changes = self.events.subscribe(&service.project.name, &service.service);
        loop {
            let mut recheck_in = None;
            let state = connection.borrow_and_update().clone();
            if let Connection::Open(clock) = state {
                let statuses =
                    self.statuses(&service.project.name, &service.service, clock.now()).await?;
                let workload = status::workload(service, &statuses);
                match workload.health {
                    Health::Ready | Health::Completed => return Ok(()),
                    Health::Failing | Health::Crashed => {
                        // Nothing follows a service whose first update has failed.
                        for ContainerStatus { container, .. } in &statuses {
                            self.tail(&container.id, clock, scope.log.clone()).run(false).await;
                        }
                        bail!("{}", workload.message)
                    }
                    _ if statuses.is_empty() => bail!("its container was removed"),
                    _ => recheck_in = statuses.iter().filter_map(|status| status.recheck_in).min(),
                }
            }
            tokio::select! {
                _ = changes.changed() => {}
                _ = connection.changed() => {}
                Some(()) = after(recheck_in) => {}
            }
        }
    }
}
