//! Getting an image into the nodes of a kind cluster, which are containers of the engine.

use std::collections::HashMap;

use anyhow::{Result, bail};
use bollard::{
    exec::StartExecResults, models::ExecConfig, query_parameters::ListContainersOptions,
};
use futures::{TryStreamExt, future::try_join_all};

use super::Docker;
use crate::{formats::reference::Reference, model::*, process::Scope};

const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";
const ROLE_LABEL: &str = "io.x-k8s.kind.role";

fn name(cluster: &ClusterInfo) -> &str {
    cluster.context.cluster.strip_prefix("kind-").unwrap_or("kind")
}

pub async fn load(
    docker: &Docker,
    cluster: &ClusterInfo,
    image: &str,
    scope: &Scope,
) -> Result<()> {
    scope.log.info(format!("Loading {image} into kind"));
    let mut load = Cmd::new(["kind", "load", "docker-image", image, "--name", name(cluster)]);
    load.env.extend(docker.env());
    scope.command(&load).run().await.map(drop)
}

/// Whether every node has an image of this name, whose tag must stand for its content.
///
/// kind's own check compares IDs, which never match with containerd's image store: Docker's is the
/// digest of the manifest, and the node's is that of the config.
pub async fn has(docker: &Docker, cluster: &ClusterInfo, image: &Reference) -> Result<bool> {
    let label = format!("{CLUSTER_LABEL}={}", name(cluster));
    let filters = Some(HashMap::from([("label".to_owned(), vec![label])]));
    let options = ListContainersOptions { filters, ..Default::default() };
    let containers = docker.api().list_containers(Some(options)).await?;
    let nodes = containers.iter().filter_map(|container| {
        let role = container.labels.as_ref()?.get(ROLE_LABEL)?;
        container.id.as_deref().filter(|_| role == "control-plane" || role == "worker")
    });
    let answers = try_join_all(nodes.map(|node| node_has(docker, node, image))).await?;
    Ok(!answers.is_empty() && !answers.contains(&false))
}

async fn node_has(docker: &Docker, node: &str, image: &Reference) -> Result<bool> {
    let Reference { domain, path, tag, .. } = image;
    let name = format!("{domain}/{path}:{}", tag.as_deref().unwrap_or_default());
    let list = ["ctr", "--namespace=k8s.io", "images", "list", "--quiet", &format!("name=={name}")];
    let cmd = Some(list.map(str::to_owned).into());
    let config = ExecConfig { cmd, attach_stdout: Some(true), ..Default::default() };
    let id = docker.api().create_exec(node, config).await?.id;
    let StartExecResults::Attached { output, .. } = docker.api().start_exec(&id, None).await?
    else {
        bail!("Docker did not attach to the command");
    };
    let listed: String = output.map_ok(|chunk| chunk.to_string()).try_collect().await?;
    Ok(listed.trim() == name)
}
