//! Shipwright's part of the cluster's API, with errors that say what to do.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};

use super::parameters::Declared;
use crate::{logs::Log, model::*};

pub const GROUP: &str = "shipwright.io";
pub const VERSION: &str = "v1beta1";

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    context: String,
}

impl Cluster {
    pub fn new(client: Client, info: &ClusterInfo) -> Self {
        let KubeContext { name, namespace, .. } = &info.context;
        let namespace = if namespace.is_empty() { "default" } else { namespace }.to_owned();
        Self { client, namespace, context: name.clone() }
    }

    pub fn buildruns(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &resource("BuildRun"))
    }

    /// `None` if this user may not read the strategy, as with rights in one namespace only.
    pub async fn strategy_parameters(&self, settings: &Shipwright) -> Result<Option<Declared>> {
        let (client, kind) = (self.client.clone(), strategy_kind(settings));
        let strategies: Api<DynamicObject> = match settings.namespaced_strategy {
            true => Api::namespaced_with(client, &self.namespace, &resource(kind)),
            false => Api::all_with(client, &resource(kind)),
        };
        match strategies.get(&settings.strategy).await {
            Ok(strategy) => {
                let declared = strategy.data["spec"]["parameters"].as_array().into_iter().flatten();
                let declared = declared
                    .filter_map(|p| Some((p["name"].as_str()?.into(), p["type"] == "array")));
                Ok(Some(declared.collect()))
            }
            Err(error) if code(&error) == Some(403) => Ok(None),
            Err(error) if code(&error) == Some(404) => {
                let all = strategies.list(&Default::default()).await;
                let all = all.into_iter().flatten().map(|strategy| strategy.name_any()).join(", ");
                bail!(
                    "Build strategy {} not found as a {kind}. Available: {}. \
                     Shipwright's samples are installed separately.",
                    settings.strategy,
                    if all.is_empty() { "none" } else { &all }
                )
            }
            Err(error) => Err(self.explain(error)),
        }
    }

    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        let kube::Error::Api(status) = &error else {
            return anyhow!(error).context("cannot reach the cluster");
        };
        match status.code {
            404 if !status.message.starts_with("namespaces") => anyhow!(
                "Shipwright ({GROUP}/{VERSION}) is not installed in context {}. \
                 Install it and Tekton, or remove `builder: shipwright`.",
                self.context
            ),
            403 => anyhow!(
                "{}. Ask for that right in namespace {}; `kilter doctor` lists all that are missing.",
                status.message,
                self.namespace
            ),
            _ => anyhow!("{}", status.message),
        }
    }
}

pub fn strategy_kind(settings: &Shipwright) -> &'static str {
    if settings.namespaced_strategy { "BuildStrategy" } else { "ClusterBuildStrategy" }
}

fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind))
}

/// The HTTP status, if the server answered.
pub fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Repeats a call for as long as its failure may pass. The caller sets the time limit.
pub async fn retry<T, F: Future<Output = kube::Result<T>>>(
    what: &str,
    log: &Log,
    call: impl Fn() -> F,
) -> kube::Result<T> {
    let mut failures = 0;
    loop {
        match call().await {
            Err(error) if code(&error).is_none_or(|code| code == 429 || code >= 500) => {
                let wait = backoff(failures);
                log.warn(format!("Cannot {what}: {error}. Trying again in {wait:?}."));
                tokio::time::sleep(wait).await;
                failures += 1;
            }
            result => return result,
        }
    }
}
