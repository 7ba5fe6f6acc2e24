//! Taking down what bears an isolated checkout's label. It needs no Compose file, so it works when the
//! checkout's folder has gone.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::{
    models::{ContainerSummary, NetworkDisconnectRequest},
    query_parameters::{
        ListContainersOptions, ListNetworksOptions, ListVolumesOptions, RemoveImageOptions,
        RemoveVolumeOptions,
    },
};
use futures::future::try_join_all;
use itertools::Itertools;

use super::{CHECKOUT_LABEL, EXTERNAL_LABEL, label, name};
use crate::{
    compose::{
        Compose,
        containers::{PROJECT_LABEL, anonymous_volumes, unless_gone},
    },
    logs::Log,
    model::Isolation,
};

fn filter(key: &str, values: Vec<String>) -> Option<HashMap<String, Vec<String>>> {
    Some(HashMap::from([(key.to_owned(), values)]))
}

impl Compose {
    /// The containers and networks of one of its projects, or of all, and the volumes if asked to.
    pub async fn remove_isolated(
        &self,
        isolation: &Isolation,
        project: Option<&str>,
        delete_volumes: bool,
        log: &Log,
    ) -> Result<()> {
        let mut labels = vec![format!("{CHECKOUT_LABEL}={}", isolation.id)];
        labels.extend(project.map(|name| format!("{PROJECT_LABEL}={name}")));
        let containers = self.labelled(labels.clone()).await?;
        try_join_all(containers.iter().map(|it| self.remove_container(it, log))).await?;

        for network in self.networks(labels.clone()).await? {
            let removed = self.remove_network(&network).await;
            removed.with_context(|| format!("cannot remove the network {network}"))?;
            log.info(format!("Removed network {network}"));
        }
        if !delete_volumes {
            return Ok(());
        }
        let options = ListVolumesOptions { filters: filter("label", labels) };
        let named = self.api().list_volumes(Some(options)).await?.volumes.unwrap_or_default();
        let anonymous = containers.iter().flat_map(|container| {
            let external = label(container, EXTERNAL_LABEL).unwrap_or_default();
            anonymous_volumes(&container.mounts).filter(move |it| !external.contains(it))
        });
        for volume in named.iter().map(|it| &*it.name).chain(anonymous).unique().collect_vec() {
            // Docker refuses to remove one that another container uses.
            match unless_gone(self.api().remove_volume(volume, None::<RemoveVolumeOptions>).await) {
                Ok(_) => log.info(format!("Removed volume {volume}")),
                Err(error) => log.warn(format!("Volume {volume} is kept: {error}")),
            }
        }
        Ok(())
    }

    /// An image that has another tag stays, and so does one that a container uses.
    pub async fn untag(&self, images: &[&str]) {
        for image in images {
            let _ = self.api().remove_image(image, None::<RemoveImageOptions>, None).await;
        }
    }

    /// The names of those that have all these labels.
    pub(super) async fn networks(&self, labels: Vec<String>) -> Result<Vec<String>> {
        let options = ListNetworksOptions { filters: filter("label", labels) };
        Ok(self
            .api()
            .list_networks(Some(options))
            .await?
            .into_iter()
            .filter_map(|it| it.name)
            .collect())
    }

    async fn remove_container(&self, container: &ContainerSummary, log: &Log) -> Result<()> {
        let (id, name) = (container.id.as_deref().unwrap_or_default(), name(container));
        let remove = async {
            unless_gone(self.api().stop_container(id, None).await)?;
            unless_gone(self.api().remove_container(id, None).await)
        };
        remove.await.with_context(|| format!("cannot remove the container {name}"))?;
        log.info(format!("Removed container {name}"));
        Ok(())
    }

    /// Shared containers leave it first. One that has stopped could not start again otherwise.
    async fn remove_network(&self, network: &str) -> Result<()> {
        let filters = filter("network", vec![network.into()]);
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        for guest in self.api().list_containers(Some(options)).await? {
            let request =
                NetworkDisconnectRequest { container: name(&guest).into(), force: Some(true) };
            unless_gone(self.api().disconnect_network(network, request).await)?;
        }
        Ok(unless_gone(self.api().remove_network(network).await).map(drop)?)
    }
}
