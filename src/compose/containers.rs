//! Finding a project's containers by the labels that Compose gives them.

use std::collections::HashMap;

use anyhow::Result;
use bollard::{
    Docker,
    errors::Error,
    models::{ContainerInspectResponse, MountPoint},
    query_parameters::ListContainersOptions,
};
use futures::future::try_join_all;

pub const PROJECT_LABEL: &str = "com.docker.compose.project";
pub const SERVICE_LABEL: &str = "com.docker.compose.service";
/// Leaves out what `compose run` started.
const NOT_ONE_OFF: &str = "com.docker.compose.oneoff=False";

/// The containers of one service or of all, running or not, by name.
pub async fn inspect(
    docker: &Docker,
    project: &str,
    service: Option<&str>,
) -> Result<Vec<ContainerInspectResponse>> {
    let mut labels = vec![format!("{PROJECT_LABEL}={project}"), NOT_ONE_OFF.to_owned()];
    labels.extend(service.map(|service| format!("{SERVICE_LABEL}={service}")));
    let filters = Some(HashMap::from([("label".to_owned(), labels)]));
    let options = ListContainersOptions { all: true, filters, ..Default::default() };
    let listed = docker.list_containers(Some(options)).await?;
    let ids = listed.iter().filter_map(|container| container.id.as_deref());
    let found =
        try_join_all(ids.map(async |id| unless_gone(docker.inspect_container(id, None).await)))
            .await?;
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

/// Whether a stopped container of the project may be kept for its anonymous volumes.
pub async fn any_is_kept(docker: &Docker, project: &str) -> Result<bool> {
    let filters = [("label", format!("{PROJECT_LABEL}={project}")), ("status", "exited".into())];
    let filters = Some(filters.map(|(key, value)| (key.to_owned(), vec![value])).into());
    let options = ListContainersOptions { all: true, filters, ..Default::default() };
    let stopped = docker.list_containers(Some(options)).await?;
    Ok(stopped.iter().any(|it| anonymous_volumes(&it.mounts).next().is_some()))
}

/// Docker names an anonymous volume with 64 random hex digits.
pub fn anonymous_volumes(mounts: &Option<Vec<MountPoint>>) -> impl Iterator<Item = &str> {
    let names = mounts.iter().flatten().filter_map(|mount| mount.name.as_deref());
    names.filter(|name| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
