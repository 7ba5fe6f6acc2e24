//! Putting a built image where the cluster can run it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bollard::{errors::Error as ApiError, query_parameters::PushImageOptions};
use futures::TryStreamExt;
use tokio::time::sleep;

use super::{
    BuildRequest, Docker, credentials,
    docker::{Endpoint, podman},
    kind,
    progress::Transfers,
};
use crate::{formats::reference::Reference, model::*, process::Scope};

/// What a registry says if it reads a layer's record while another push of that layer rewrites it.
const COLLISIONS: [&str; 4] =
    ["500 Internal Server Error", "digest invalid", "blob unknown", "unknown blob"];
const PUSH_ATTEMPTS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    New,
    /// The image was built earlier, and so has probably been delivered already.
    Reused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// The cluster runs its containers on the engine that built the image.
    SameEngine,
    KindLoad,
    Push,
}

pub async fn deliver(
    docker: &Docker,
    built: &BuiltImage,
    age: Age,
    request: BuildRequest<'_>,
    scope: &Scope,
) -> Result<()> {
    let Some(cluster) = request.cluster.filter(|_| request.image.deployed) else { return Ok(()) };
    let (name, image) = (&built.local, Reference::parse(&built.local)?);
    match route(cluster, &docker.endpoint, built) {
        Route::SameEngine => scope.log.info(format!("The cluster shares Docker's copy of {name}")),
        Route::KindLoad => {
            if age == Age::New || !kind::has(docker, cluster, &image).await.unwrap_or(false) {
                kind::load(docker, cluster, name, scope).await?;
            }
        }
        Route::Push => {
            if age == Age::New || docker.remote_digest(&image, scope).await.is_none() {
                if cluster.context.product == Product::Microk8s && request.registry().is_none() {
                    scope
                        .log
                        .warn("MicroK8s has its registry off. Try `microk8s enable registry`.");
                }
                scope.log.info(format!("Pushing {name}"));
                let advice = advice(&image, request);
                let pushed = push_despite_collisions(docker, &image, scope).await;
                pushed.map_err(|error| anyhow!("cannot push {name}: {error:#}\n{advice}"))?;
            }
        }
    }
    Ok(())
}

async fn push_despite_collisions(docker: &Docker, image: &Reference, scope: &Scope) -> Result<()> {
    for _ in 1..PUSH_ATTEMPTS {
        match push(docker, image, scope).await {
            Err(error) if COLLISIONS.iter().any(|it| format!("{error:#}").contains(it)) => {
                scope.log.info("The registry failed to store it. Trying again");
                // Each for another time, or those that collided would do so again.
                sleep(Duration::from_millis(fastrand::u64(..300))).await;
            }
            pushed => return pushed,
        }
    }
    push(docker, image, scope).await
}

/// False if the image has been pruned from Docker, or from the registry that it was pushed to.
pub async fn is_still_there(
    docker: &Docker,
    built: &BuiltImage,
    request: BuildRequest<'_>,
    scope: &Scope,
) -> Result<bool> {
    let pushed = route_of(docker, built, request) == Some(Route::Push);
    Ok(docker.image(&built.local).await?.is_some()
        && (!pushed
            || docker.remote_digest(&Reference::parse(&built.local)?, scope).await.is_some()))
}

/// `None` if the image only has to be in Docker.
pub fn route_of(docker: &Docker, built: &BuiltImage, request: BuildRequest<'_>) -> Option<Route> {
    let cluster = request.cluster.filter(|_| request.image.deployed)?;
    Some(route(cluster, &docker.endpoint, built))
}

pub fn route(cluster: &ClusterInfo, engine: &Endpoint, built: &BuiltImage) -> Route {
    let at_any = |ends: &[&str]| ends.iter().any(|end| engine.address.ends_with(end));
    let at_default = at_any(&[
        "unix:///var/run/docker.sock",
        "/.docker/run/docker.sock",
        "/.docker/desktop/docker.sock",
        "/.rd/docker.sock",
        "tcp://localhost:2375",
        "tcp://localhost:2376",
        "tcp://127.0.0.1:2375",
        "tcp://127.0.0.1:2376",
    ]);
    let shared = match cluster.context.product {
        Product::Kind if cluster.registry.is_none() && built.local == built.in_cluster => {
            return Route::KindLoad;
        }
        Product::DockerDesktop => at_default,
        _ if !cluster.docker_runtime => false,
        Product::Minikube => !engine.minikube_env.is_empty(),
        Product::RancherDesktop => at_default,
        Product::Orbstack => at_any(&["/.orbstack/run/docker.sock"]),
        Product::Colima => {
            let context = &cluster.context.name;
            let profile = context.strip_prefix("colima-").unwrap_or("default");
            at_any(&[&format!("colima/{profile}/docker.sock"), &format!("/.{context}/docker.sock")])
        }
        _ => false,
    };
    if shared { Route::SameEngine } else { Route::Push }
}

async fn push(docker: &Docker, image: &Reference, scope: &Scope) -> Result<()> {
    let login = credentials::login(&image.domain, scope).await;
    let options = PushImageOptions { tag: image.tag.clone(), ..Default::default() };
    let mut updates = docker.api().push_image(&image.name(), Some(options), login);
    let mut transfers = Transfers::new(scope.log.clone());
    loop {
        match updates.try_next().await {
            Ok(Some(update)) => {
                if let Some((done, total)) =
                    update.progress_detail.and_then(|p| p.current.zip(p.total))
                {
                    transfers.update("a layer", done, total);
                }
            }
            Ok(None) => return Ok(()),
            Err(ApiError::DockerStreamError { error }) => return Err(anyhow!(error)),
            Err(ApiError::DockerResponseServerError { message, .. }) => {
                return Err(anyhow!(podman::push_refusal(&message).unwrap_or(message)));
            }
            Err(error) => return Err(error).context("Docker stopped answering"),
        }
    }
}

fn advice(image: &Reference, request: BuildRequest<'_>) -> String {
    if request.registry().is_none() && image.is_on_hub() {
        return "The cluster has no registry: call default_registry(), or try `docker login`."
            .into();
    }
    format!("Check that the registry is up, and try `docker login {}`.", image.domain)
}

#[cfg(test)]
mod tests {
    use super::{Product::*, Route::*, *};

    #[test]
    fn each_kind_of_cluster_gets_its_route() {
        for (product, context, docker_runtime, socket, expected) in [
            (Kind, "kind-a", false, "/var/run/docker.sock", KindLoad),
            (K3d, "k3d-a", false, "/var/run/docker.sock", Push),
            (DockerDesktop, "docker-desktop", true, "/u/.docker/run/docker.sock", SameEngine),
            (DockerDesktop, "docker-desktop", true, "/elsewhere.sock", Push),
            (RancherDesktop, "rancher-desktop", true, "/u/.rd/docker.sock", SameEngine),
            (RancherDesktop, "rancher-desktop", false, "/u/.rd/docker.sock", Push),
            (Colima, "colima", true, "/u/.colima/default/docker.sock", SameEngine),
            (Colima, "colima-b", true, "/u/.config/colima/b/docker.sock", SameEngine),
            (Colima, "colima-b", true, "/u/.colima/default/docker.sock", Push),
            (Orbstack, "orbstack", true, "/u/.orbstack/run/docker.sock", SameEngine),
            (Minikube, "minikube", true, "/var/run/docker.sock", Push),
            (Other, "prod", true, "/var/run/docker.sock", Push),
        ] {
            let context = KubeContext { name: context.into(), product, ..Default::default() };
            let cluster = ClusterInfo { context, docker_runtime, ..Default::default() };
            let engine = Endpoint { address: format!("unix://{socket}"), ..Default::default() };
            assert_eq!(route(&cluster, &engine, &BuiltImage::default()), expected, "{cluster:?}");
        }
    }

    #[test]
    fn kind_with_a_registry_is_pushed_to() {
        let context = KubeContext { product: Kind, ..Default::default() };
        let cluster =
            ClusterInfo { context, registry: Some(Registry::default()), ..Default::default() };
        assert_eq!(route(&cluster, &Endpoint::default(), &BuiltImage::default()), Push);
    }
}
