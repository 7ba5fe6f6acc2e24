use std::{env::consts, sync::Arc};

use anyhow::{Result, anyhow};
use clap::Args;
use itertools::Itertools;

use super::{Exit, flags::ProjectFlags, instance::with_workspace, print, version};
use crate::{
    compose,
    image::{Docker, shipwright},
    k8s::Cluster,
    logs::{Source, plain},
    model::{ClusterInfo, ImageBuilder, Name},
    process::Scope,
    runtime::Workspace,
    settings,
    support::diagnostics::crash,
};

/// Show the Docker engine, Compose, cluster and registry that kilter finds.
///
/// If kilter.yaml asks for builds in the cluster, it evaluates the Tiltfile and checks those too.
/// It exits 1 only if they cannot work, or kilter.yaml is wrong: a project may need none of the rest.
#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    project: ProjectFlags,
}

/// What was checked, and its verdict.
type Finding = (String, Result<String>);

impl Doctor {
    pub async fn run(self) -> Result<()> {
        with_workspace(&self.project, "doctor", std::io::sink(), async |workspace, cancel| {
            let scope = Scope { cancel, ..workspace.scope(&Name::tiltfile(), Source::Build) };
            // An exit code or a closed pipe must reach `main` as it is, not as scrubbed text.
            Ok(scope.unless_canceled(examine(workspace, &scope)).await)
        })
        .await?
    }
}

async fn examine(workspace: Arc<Workspace>, scope: &Scope) -> Result<()> {
    show("Version", &Ok(format!("{} on {}/{}", version(), consts::OS, consts::ARCH)))?;
    if let Some((written, path)) = crash::latest_report() {
        show("Last crash", &Err(anyhow!("{written:.0}: {}", path.display())))?;
    }
    let context = workspace.kubeconfig().map(|kubeconfig| kubeconfig.context());
    let connect = async { Cluster::connect(workspace.kubeconfig()?).await };
    let (cluster, compose) = tokio::join!(connect, compose::version(scope));
    let info = cluster.as_ref().ok().map(Cluster::info);
    match Docker::connect(&scope.host, info).await {
        Ok(docker) => show(docker.product(), &docker.describe().await)?,
        Err(error) => show("Docker", &Err(error))?,
    }
    show("Compose", &compose)?;
    let context = context.map(|it| {
        let namespace = it.default_namespace();
        format!("{}, namespace {namespace}, product {:?}", it.name, it.product)
    });
    show("Context", &context)?;
    match &cluster {
        Ok(cluster) => {
            show("Cluster", &describe(cluster).await)?;
            show("Registry", &Ok(registry(cluster.info())))?;
        }
        Err(error) if context.is_ok() => show("Cluster", &Err(anyhow!("{error:#}")))?,
        Err(_) => {}
    }

    let findings = cluster_builds(&workspace, cluster.ok(), scope).await;
    let findings = findings.unwrap_or_else(|error| vec![("Project".into(), Err(error))]);
    let said = |(subject, verdict): &&Finding| {
        format!("{subject} {:?}", verdict.as_ref().map_err(|e| e.to_string()))
    };
    findings.iter().unique_by(said).try_for_each(|(subject, verdict)| show(subject, verdict))?;
    match findings.iter().all(|(_, verdict)| verdict.is_ok()) {
        true => Ok(()),
        false => Err(Exit(1).into()),
    }
}

async fn describe(cluster: &Cluster) -> Result<String> {
    let version = cluster.api.client.apiserver_version().await?.git_version;
    let ClusterInfo { architecture, docker_runtime, .. } = cluster.info();
    let nodes = architecture.as_ref().map(|architecture| format!("{architecture} nodes"));
    let runtime = docker_runtime.then(|| "Docker runtime".to_owned());
    Ok([Some(format!("Kubernetes {version}")), nodes, runtime].into_iter().flatten().join(", "))
}

fn registry(info: &ClusterInfo) -> String {
    let Some(registry) = &info.registry else { return "the cluster announces none".into() };
    let inside =
        registry.host_from_cluster.as_ref().map(|host| format!(", {host} from the cluster"));
    format!("{}{}", registry.host, inside.unwrap_or_default())
}

/// A Tiltfile runs commands, so it is evaluated only if there is something to learn from it.
async fn cluster_builds(
    workspace: &Workspace,
    cluster: Option<Cluster>,
    scope: &Scope,
) -> Result<Vec<Finding>> {
    let written =
        settings::read(workspace.project.dir(), None).0.map_err(|error| anyhow!(error))?;
    if written
        .images
        .values()
        .chain([&written.image_defaults])
        .all(|it| !it.builder.is_in_cluster())
    {
        return Ok(Vec::new());
    }
    let cluster = cluster.ok_or_else(|| anyhow!("`builder: shipwright` needs the cluster"))?;
    let loaded = workspace.load(&workspace.project.main(), scope).await;
    let plan = loaded.load.plan.map_err(|error| anyhow!(workspace.store.scrub(&error)))?;
    let (settings, registry) =
        (loaded.settings.unwrap_or_default(), plan.options.default_registry.as_ref());
    let images = plan.resources.iter().flat_map(|it| &it.images).unique_by(|image| &image.name);
    let checks = images.filter_map(|image| {
        let ImageBuilder::Shipwright(settings) = settings.builder(image) else { return None };
        Some(shipwright::check(&cluster, image, settings, registry))
    });
    Ok(futures::future::join_all(checks).await.into_iter().flatten().collect())
}

fn show(subject: &str, verdict: &Result<String>) -> Result<()> {
    let (mark, text) = match verdict {
        Ok(text) => ('✓', text.clone()),
        Err(error) => ('✗', format!("{error:#}")),
    };
    print(format!("{mark} {subject:<15} {}", text.lines().map(plain).join("\n    ")))
}
