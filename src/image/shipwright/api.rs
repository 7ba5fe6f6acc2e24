//! Where Shipwright's objects are in the cluster's API, and what the API's refusals mean.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;

use super::parameters::Declared;
use crate::{
    k8s::{Cluster, api},
    model::{Shipwright, StrategyKind},
};

pub const GROUP: &str = "shipwright.io";
pub const API_VERSION: &str = "shipwright.io/v1beta1";

/// The path of the BuildRuns in the context's namespace.
pub fn buildruns_path(cluster: &Cluster) -> String {
    cluster.api.collection(API_VERSION, "buildruns")
}

/// `None` if this user may not read the strategy, as with rights in one namespace only.
pub async fn strategy_parameters(
    cluster: &Cluster,
    settings: &Shipwright,
) -> Result<Option<Declared>> {
    let (api, name, kind) = (&cluster.api, &settings.strategy, settings.strategy_kind);
    let strategies = match kind {
        StrategyKind::BuildStrategy => api.collection(API_VERSION, "buildstrategies"),
        StrategyKind::ClusterBuildStrategy => format!("/apis/{API_VERSION}/clusterbuildstrategies"),
    };
    match api.get(&format!("{strategies}/{}", api::escape(name))).await {
        Ok(Some(strategy)) => {
            let declared = strategy["spec"]["parameters"].as_array().into_iter().flatten();
            let declared = declared
                .filter_map(|it| Some((it["name"].as_str()?.into(), it["type"] == "array")));
            Ok(Some(declared.collect()))
        }
        Ok(None) => {
            let all = api.list(&strategies).await.unwrap_or_default();
            let all = all.iter().filter_map(|it| it["metadata"]["name"].as_str()).join(", ");
            bail!(
                "Build strategy {name} not found as a {kind:?}. Available: {}. \
                 Shipwright's samples are installed separately.",
                if all.is_empty() { "none" } else { &all }
            )
        }
        Err(error) if error.is(403) => Ok(None),
        Err(error) => Err(explain(cluster, error)),
    }
}

pub fn explain(cluster: &Cluster, error: api::Error) -> anyhow::Error {
    match error.code {
        None => anyhow!(error).context("cannot reach the cluster"),
        Some(404) if !error.message.starts_with("namespaces") => not_installed(cluster),
        Some(403) => anyhow!(
            "{error}. Ask for that right in namespace {}; `kilter doctor` lists all that are missing.",
            cluster.api.namespace()
        ),
        Some(_) => error.into(),
    }
}

pub fn not_installed(cluster: &Cluster) -> anyhow::Error {
    anyhow!(
        "Shipwright ({API_VERSION}) is not installed in context {}. \
         Install it and Tekton, or remove `builder: shipwright`.",
        cluster.info().context.name
    )
}
