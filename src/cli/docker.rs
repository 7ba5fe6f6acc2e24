use std::{ffi::OsString, os::unix::process::CommandExt, sync::Arc};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use itertools::Itertools;

use super::{flags::ProjectFlags, instance::with_workspace, print};
use crate::{
    image,
    k8s::{Cluster, Kubeconfig},
    logs::Source,
    model::{Build, Kind, Name, Plan, Product, Resource},
    process::{Host, Scope},
    runtime::Workspace,
};

/// Run `docker` against the engine that kilter builds in. On minikube that is the cluster's own.
#[derive(Args)]
pub struct Docker {
    /// For example: kilter docker -- images
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

impl Docker {
    pub async fn run(self) -> Result<()> {
        let kubeconfig = Kubeconfig::load(None, None).ok().flatten();
        let cluster = match kubeconfig.filter(|it| it.context().product == Product::Minikube) {
            Some(kubeconfig) => Some(Cluster::connect(&kubeconfig).await?),
            None => None,
        };
        let docker =
            image::Docker::connect(&Host::from_env(), cluster.as_ref().map(Cluster::info)).await?;
        let error = std::process::Command::new("docker").args(self.args).envs(docker.env()).exec();
        Err(error).context("cannot run docker")
    }
}

/// Remove kilter's own old builds of the Tiltfile's images.
#[derive(Args)]
pub struct DockerPrune {
    #[command(flatten)]
    project: ProjectFlags,
}

impl DockerPrune {
    pub async fn run(self) -> Result<()> {
        let work = async |workspace: Arc<Workspace>, cancel| {
            let scope = Scope { cancel, ..workspace.scope(&Name::tiltfile(), Source::Build) };
            let loaded = workspace.load(&workspace.project.main(), &scope).await;
            let plan = loaded.load.plan.map_err(|error| anyhow!(error))?;
            scope.unless_canceled(prune(&workspace, &plan)).await
        };
        let removed =
            with_workspace(&self.project, "docker-prune", std::io::stdout(), work).await?;
        print(format!("Old images pruned: {removed}"))
    }
}

async fn prune(workspace: &Workspace, plan: &Plan) -> Result<usize> {
    let mut removed = 0;
    let is_deployed = |resource: &&Arc<Resource>| matches!(resource.kind, Kind::Kubernetes(_));
    for (for_cluster, resources) in
        plan.resources.iter().filter(|it| !it.images.is_empty()).into_group_map_by(is_deployed)
    {
        let cluster = match for_cluster {
            true => Some(Cluster::connect(workspace.kubeconfig()?).await?),
            false => None,
        };
        let info = cluster.as_ref().map(Cluster::info);
        let default = plan.options.default_registry.as_ref();
        let registry = info.and_then(|info| info.registry.as_ref().or(default));
        let images = resources.iter().flat_map(|resource| &resource.images);
        let names = images.filter(|it| matches!(it.build, Build::Docker(_))).map(|it| &*it.name);
        let docker = image::Docker::connect(&workspace.host, info).await?;
        removed += docker.prune_by_name(names, registry, plan.options.prune).await?;
    }
    Ok(removed)
}
