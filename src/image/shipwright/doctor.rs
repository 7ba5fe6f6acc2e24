//! Checking, without building anything, that a cluster can build an image.

use anyhow::{Result, ensure};
use http::Method;
use itertools::Itertools;
use serde_json::json;

use super::{
    api::{API_VERSION, GROUP, buildruns_path, explain, not_installed, strategy_parameters},
    pod_registry::{PodRegistry, name_in_pod},
};
use crate::{formats::reference::Reference, image::registry::Repository, k8s::Cluster, model::*};

/// Group, resource, subresource and verbs.
type Rights = (&'static str, &'static str, &'static str, &'static [&'static str]);

const RIGHTS: [Rights; 3] = [
    (GROUP, "buildruns", "", &["create", "get", "list", "watch", "patch", "delete"]),
    ("", "pods", "", &["list", "watch"]),
    ("", "pods", "log", &["get"]),
];
const SECRET_RIGHTS: Rights = ("", "secrets", "", &["create", "patch", "delete"]);
const ALIAS_RIGHTS: Rights = ("", "services", "", &["create"]);

/// Returns the name of each check, with its result.
pub async fn check(
    cluster: &Cluster,
    image: &Image,
    settings: &Shipwright,
    default_registry: Option<&Registry>,
) -> Vec<(String, Result<String>)> {
    let info = cluster.info();
    let installed = async {
        let list = cluster.api.get(&format!("{}?limit=1", buildruns_path(cluster))).await;
        list.map_err(|error| explain(cluster, error))?.ok_or_else(|| not_installed(cluster))?;
        Ok(API_VERSION.to_owned())
    };
    let strategy = async {
        let name = &settings.strategy;
        Ok(match strategy_parameters(cluster, settings).await? {
            Some(_) => name.clone(),
            None => format!("{name} (not checked: you may not read it)"),
        })
    };
    let mut needed = RIGHTS.to_vec();
    if matches!(&image.build, Build::Docker(build) if !build.secrets.is_empty()) {
        needed.push(SECRET_RIGHTS);
    }
    let registry = async {
        let names = super::names(&image.name, info.registry.as_ref().or(default_registry))?;
        let is_plain = Repository::new(names.local.clone(), None).is_plain_http().await?;
        let in_pod = Reference::parse(&name_in_pod(&names.tagged("any")?, info, default_registry))?;
        let in_pod =
            PodRegistry::find(&cluster.api, settings, &in_pod.domain, is_plain, "any").await;
        needed.extend(in_pod.alias.map(|_| ALIAS_RIGHTS));
        let warning = in_pod.warning.map(|text| format!(". {text}"));
        let scheme = if is_plain { " (plain HTTP)" } else { "" };
        Ok(format!("{}{scheme}{}", names.local.domain, warning.unwrap_or_default()))
    };
    let (installed, strategy, registry) = tokio::join!(installed, strategy, registry);
    let results = [installed, strategy, rights(cluster, needed).await, registry];
    let subjects = ["Shipwright", "Build strategy", "Build rights", "Build registry"];
    subjects.map(String::from).into_iter().zip(results).collect()
}

async fn rights(cluster: &Cluster, needed: Vec<Rights>) -> Result<String> {
    let namespace = cluster.api.namespace();
    let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let mut missing = Vec::new();
    for (group, resource, subresource, verbs) in needed {
        for verb in verbs {
            let review = json!({"spec": {"resourceAttributes": {
                "namespace": namespace,
                "group": group,
                "resource": resource,
                "subresource": subresource,
                "verb": verb,
            }}});
            let answer = cluster.api.write(Method::POST, reviews, "json", &review).await?;
            if answer.object["status"]["allowed"] != true {
                missing.push(format!("{verb} {resource}/{subresource}"));
            }
        }
    }
    let missing = missing.iter().map(|right| right.trim_end_matches('/')).join(", ");
    ensure!(missing.is_empty(), "Ask for these rights in namespace {namespace}: {missing}.");
    Ok(format!("enough in namespace {namespace}"))
}
