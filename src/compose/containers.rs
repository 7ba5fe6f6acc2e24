//! Finding a project's containers by the labels that Compose gives them.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Instant};

use anyhow::Result;
use bollard::{
    Docker,
    errors::Error,
    models::{ContainerInspectResponse, ContainerSummary, MountPoint},
    query_parameters::ListContainersOptions,
};
use futures::future::try_join_all;
use parking_lot::Mutex;

use crate::image;

pub const PROJECT_LABEL: &str = "com.docker.compose.project";
pub const SERVICE_LABEL: &str = "com.docker.compose.service";
/// Leaves out what `compose run` started.
pub const NOT_ONE_OFF: &str = "com.docker.compose.oneoff=False";

/// The containers of one service or of all, running or not.
pub async fn list(
    docker: &Docker,
    project: &str,
    service: Option<&str>,
) -> Result<Vec<ContainerSummary>> {
    let mut labels = vec![format!("{PROJECT_LABEL}={project}"), NOT_ONE_OFF.to_owned()];
    labels.extend(service.map(|service| format!("{SERVICE_LABEL}={service}")));
    let filters = Some(HashMap::from([("label".to_owned(), labels)]));
    let options = ListContainersOptions { all: true, filters, ..Default::default() };
    Ok(docker.list_containers(Some(options)).await?)
}

/// By project: the latest list of its containers, and when Docker was asked for it.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Listing>>>>>);

type Listing = (Instant, Arc<[ContainerSummary]>);

impl Listings {
    /// As [`list`] of a whole project. The callers that come while Docker is being asked share the
    /// next answer, so none gets a list from before its call.
    pub async fn of(&self, docker: &Docker, project: &str) -> Result<Arc<[ContainerSummary]>> {
        let called = Instant::now();
        let latest = self.0.lock().entry(project.into()).or_default().clone();
        let mut latest = latest.lock().await;
        if let Some((_, all)) = latest.as_ref().filter(|(asked, _)| *asked > called) {
            return Ok(all.clone());
        }
        Ok(latest.insert((Instant::now(), list(docker, project, None).await?.into())).1.clone())
    }
}

pub fn listed_name(container: &ContainerSummary) -> &str {
    container.names.iter().flatten().next().map_or("", |name| name.trim_start_matches('/'))
}

pub fn label<'a>(container: &'a ContainerSummary, key: &str) -> Option<&'a str> {
    container.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn is_of(container: &ContainerSummary, service: &str) -> bool {
    label(container, SERVICE_LABEL) == Some(service)
}

/// As [`list`], in full and by name.
pub async fn inspect(
    engine: &image::Docker,
    project: &str,
    service: Option<&str>,
) -> Result<Vec<ContainerInspectResponse>> {
    let listed = list(engine.api(), project, service).await?;
    let ids = listed.iter().filter_map(|container| container.id.as_deref());
    let found = try_join_all(ids.map(|id| engine.container(id))).await?;
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

pub fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        result => result.map(Some),
    }
}

pub fn id(container: &ContainerInspectResponse) -> &str {
    container.id.as_deref().unwrap_or_default()
}

pub fn name(container: &ContainerInspectResponse) -> &str {
    container.name.as_deref().unwrap_or_default().trim_start_matches('/')
}

/// Where it can write to a volume. Only a volume's mount has a name.
pub fn volume_paths(mounts: &Option<Vec<MountPoint>>) -> Vec<PathBuf> {
    let is_volume = |it: &&MountPoint| it.name.as_ref().is_some_and(|name| !name.is_empty());
    let writable = mounts.iter().flatten().filter(is_volume).filter(|it| it.rw == Some(true));
    writable.filter_map(|mount| Some(mount.destination.as_ref()?.into())).collect()
}

/// Docker names an anonymous volume with 64 random hex digits.
pub fn anonymous_volumes(mounts: &Option<Vec<MountPoint>>) -> impl Iterator<Item = &str> {
    let names = mounts.iter().flatten().filter_map(|mount| mount.name.as_deref());
    names.filter(|name| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
