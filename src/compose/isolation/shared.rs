//! A service that an isolated checkout shares with the others. It is made if it is missing and started
//! if it has stopped, but never changed or removed.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::models::{
    ContainerSummary, ContainerSummaryStateEnum as Phase, EndpointSettings, NetworkConnectRequest,
    NetworkCreateRequest,
};
use serde_json::Value;

use super::{
    CHECKOUT_LABEL, OWN_PROJECT, name,
    overlay::{is_external, own_name, parts},
};
use crate::{
    compose::{
        Compose,
        config::{items, text},
        containers::{self, PROJECT_LABEL},
    },
    model::{BuiltImage, ComposeService, Isolation},
    process::Scope,
};

const NETWORK_LABEL: &str = "com.docker.compose.network";

impl Compose {
    /// Its containers also join the checkout's networks, where the other services look for them.
    pub async fn join(
        &self,
        service: &ComposeService,
        built: &[BuiltImage],
        isolation: &Isolation,
        scope: &Scope,
    ) -> Result<()> {
        let list = || containers::list(self.api(), &service.project.name, Some(&service.service));
        if scope.unless_canceled(list()).await?.is_empty() {
            self.provide_image(service, built, scope).await?;
            self.batches.up(service, false, scope).await?;
        }
        let connect = async {
            for container in list().await? {
                let name = name(&container);
                scope.log.info(format!("Using container {name} as it is, since it is shared"));
                if container.state != Some(Phase::RUNNING) {
                    let started = self.api().start_container(name, None).await;
                    started.with_context(|| format!("cannot start {name}"))?;
                }
                for (key, network) in parts(service, "networks").filter(|it| !is_external(it.1)) {
                    let joined = self.connect(service, &container, (key, network), isolation).await;
                    joined
                        .with_context(|| format!("cannot connect {name} to the network {key}"))?;
                }
            }
            Ok(())
        };
        scope.unless_canceled(connect).await
    }

    async fn connect(
        &self,
        service: &ComposeService,
        container: &ContainerSummary,
        (key, network): (&str, &Value),
        isolation: &Isolation,
    ) -> Result<()> {
        let own = own_name(network, isolation);
        let joined = container.network_settings.as_ref().and_then(|it| it.networks.as_ref());
        if joined.is_some_and(|all| all.contains_key(&own)) {
            return Ok(());
        }
        // Its dependents have not started yet, so Compose may not have made the network.
        let project = service.config[OWN_PROJECT].as_str().unwrap_or_default();
        let _turn = self.batches.turn(project).await;
        let id = format!("{CHECKOUT_LABEL}={}", isolation.id);
        if !self.networks(vec![id]).await?.contains(&own) {
            let labels =
                [(PROJECT_LABEL, project), (NETWORK_LABEL, key), (CHECKOUT_LABEL, &isolation.id)];
            let request = NetworkCreateRequest {
                name: own.clone(),
                driver: text(&network["driver"]),
                internal: network["internal"].as_bool(),
                labels: Some(HashMap::from(labels.map(|(key, value)| (key.into(), value.into())))),
                ..Default::default()
            };
            self.api().create_network(request).await?;
        }
        let aliases = items(&service.config["networks"][key]["aliases"]).filter_map(text);
        let aliases = Some(aliases.chain([service.service.clone()]).collect());
        let request = NetworkConnectRequest {
            container: name(container).into(),
            endpoint_config: Some(EndpointSettings { aliases, ..Default::default() }),
        };
        Ok(self.api().connect_network(&own, request).await?)
    }
}
