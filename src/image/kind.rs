//! Getting an image into the nodes of a kind cluster, which are containers of the engine.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use bollard::{
    exec::StartExecResults, models::ExecConfig, query_parameters::ListContainersOptions,
};
use futures::{TryStreamExt, future::try_join_all};
use tokio::io::AsyncWriteExt;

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
    let name = image.in_full();
    let list = ["ctr", "--namespace=k8s.io", "images", "list", "--quiet", &format!("name=={name}")];
    Ok(on_every_node(docker, cluster, &list, &[]).await?.iter().all(|listed| listed.trim() == name))
}

/// Gives every node an archive of this image that lacks the layers which the nodes have.
pub async fn import(
    docker: &Docker,
    cluster: &ClusterInfo,
    image: &Reference,
    archive: &[u8],
) -> Result<()> {
    // Not every way to Docker can close one half of a connection, so `head` ends the input. A failed
    // import leaves the name behind, by which `has` would be fooled.
    let script = r#"
        export CONTAINERD_NAMESPACE=k8s.io
        if head -c "$1" | ctr images import --all-platforms - >/dev/null
        then echo imported
        else ctr images remove "$2" >/dev/null 2>&1
        fi"#;
    let command = ["sh", "-c", script, "sh", &archive.len().to_string(), &image.in_full()];
    for said in on_every_node(docker, cluster, &command, archive).await? {
        ensure!(said.lines().any(|line| line == "imported"), "{}", said.trim());
    }
    Ok(())
}

/// Returns what the command printed on each.
async fn on_every_node(
    docker: &Docker,
    cluster: &ClusterInfo,
    command: &[&str],
    input: &[u8],
) -> Result<Vec<String>> {
    let label = format!("{CLUSTER_LABEL}={}", name(cluster));
    let filters = Some(HashMap::from([("label".to_owned(), vec![label])]));
    let options = ListContainersOptions { filters, ..Default::default() };
    let containers = docker.api().list_containers(Some(options)).await?;
    let nodes = containers.iter().filter_map(|container| {
        let role = container.labels.as_ref()?.get(ROLE_LABEL)?;
        container.id.as_deref().filter(|_| role == "control-plane" || role == "worker")
    });
    let answers = try_join_all(nodes.map(|node| on_node(docker, node, command, input))).await?;
    ensure!(!answers.is_empty(), "Docker runs no node of the cluster");
    Ok(answers)
}

async fn on_node(docker: &Docker, node: &str, command: &[&str], bytes: &[u8]) -> Result<String> {
    let config = ExecConfig {
        cmd: Some(command.iter().map(|word| word.to_string()).collect()),
        attach_stdin: Some(!bytes.is_empty()),
        attach_stdout: Some(true),
        attach_stderr: Some(!bytes.is_empty()),
        ..Default::default()
    };
    let id = docker.api().create_exec(node, config).await?.id;
    let StartExecResults::Attached { output, mut input } =
        docker.api().start_exec(&id, None).await?
    else {
        bail!("Docker did not attach to the command");
    };
    let feed = async {
        input.write_all(bytes).await?;
        input.flush().await
    };
    // A command that stops reading says why.
    let (_, said) =
        tokio::join!(feed, output.map_ok(|chunk| chunk.to_string()).try_collect::<String>());
    Ok(said?)
}
