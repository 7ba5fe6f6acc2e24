//! Checking, without building anything, that a cluster can build an image.

use anyhow::{Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{Api, api::ListParams};
use serde_json::json;

use super::{
    cluster::{Cluster, GROUP, VERSION},
    pod_view::PodView,
    registry::Repository,
};
use crate::model::*;

/// Group, resource, subresource and verbs.
const RIGHTS: [(&str, &str, &str, &[&str]); 3] = [
    (GROUP, "buildruns", "", &["create", "get", "list", "watch", "patch", "delete"]),
    ("", "pods", "", &["list", "watch"]),
    ("", "pods", "log", &["get"]),
];
const SECRET_RIGHTS: (&str, &str, &str, &[&str]) =
    ("", "secrets", "", &["create", "patch", "delete"]);

/// What was checked, each with its verdict.
pub async fn check(
    client: kube::Client,
    info: &ClusterInfo,
    image: &Image,
    settings: &Shipwright,
    default_registry: Option<&Registry>,
) -> Vec<(String, Result<String>)> {
    let cluster = Cluster::new(client, info);
    let installed = async {
        let listed = cluster.buildruns().list(&ListParams::default().limit(1)).await;
        listed.map(|_| format!("{GROUP}/{VERSION}")).map_err(|error| cluster.explain(error))
    };
    let strategy = async {
        let name = &settings.strategy;
        Ok(match cluster.strategy_parameters(settings).await? {
            Some(_) => name.clone(),
            None => format!("{name} (not checked: you may not read it)"),
        })
    };
    let registry = async {
        let names = super::names(&image.name, info.registry.as_ref().or(default_registry))?;
        let is_plain = Repository::new(names.local.clone(), None).is_plain_http().await?;
        let pods = PodView::find(&cluster.client, info, default_registry).await;
        let warning = pods.warning(&names.tagged("any")?).map(|text| format!(". {text}"));
        let scheme = if is_plain { " (plain HTTP)" } else { "" };
        Ok(format!("{}{scheme}{}", names.local.domain, warning.unwrap_or_default()))
    };
    let verdicts = tokio::join!(installed, strategy, rights(&cluster, image), registry);
    let subjects = ["Shipwright", "Build strategy", "Build rights", "Build registry"];
    subjects.map(String::from).into_iter().zip(<[_; 4]>::from(verdicts)).collect()
}

async fn rights(cluster: &Cluster, image: &Image) -> Result<String> {
    let namespace = &cluster.namespace;
    let reviews = Api::<SelfSubjectAccessReview>::all(cluster.client.clone());
    let uses_secrets = matches!(&image.build, Build::Docker(build) if !build.secrets.is_empty());
    let mut missing = Vec::new();
    for (group, resource, subresource, verbs) in
        RIGHTS.into_iter().chain(uses_secrets.then_some(SECRET_RIGHTS))
    {
        for verb in verbs {
            let review = serde_json::from_value(json!({"spec": {"resourceAttributes": {
                "namespace": namespace,
                "group": group,
                "resource": resource,
                "subresource": subresource,
                "verb": verb,
            }}}))?;
            let answer = reviews.create(&Default::default(), &review).await?;
            if !answer.status.is_some_and(|status| status.allowed) {
                missing.push(format!("{verb} {resource}/{subresource}"));
            }
        }
    }
    let missing = missing.iter().map(|right| right.trim_end_matches('/')).join(", ");
    ensure!(missing.is_empty(), "Ask for these rights in namespace {namespace}: {missing}.");
    Ok(format!("enough in namespace {namespace}"))
}
