//! Where Podman's copy of Docker's API differs from Docker's.

use bollard::BollardRequest;
use http::{HeaderValue, Uri, header::CONTENT_TYPE};
use itertools::Itertools;
use serde_json::{Value, json};

use super::transport::{PendingResponse, Transport};
use crate::{formats::reference::Reference, model::DockerBuild};

/// The `/build` parameters that Podman refuses or ignores in Docker's form.
pub fn build_query(build: &DockerBuild, hosts: Vec<String>) -> Vec<(&'static str, String)> {
    // It finds cached layers in a repository by tags of its own.
    let repository = |image: &String| Reference::parse(image).map_or(image.clone(), |it| it.name());
    let caches: Vec<_> = build.cache_from.iter().map(repository).unique().collect();
    let mut query =
        vec![("cachefrom", json!(caches).to_string()), ("extrahosts", json!(hosts).to_string())];
    let (policy, host, network) = match build.network.as_deref() {
        None | Some("default") => return query,
        Some("bridge") => ("NetworkEnabled", false, ""),
        Some("none") => ("NetworkDisabled", false, ""),
        Some("host") => ("NetworkEnabled", true, ""),
        Some(name) => ("NetworkEnabled", false, name),
    };
    // The first is its default, which naming any namespace would drop.
    let namespaces =
        json!([{"Name": "user", "Host": true}, {"Name": "network", "Host": host, "Path": network}]);
    query.extend([("networkmode", policy.into()), ("nsoptions", namespaces.to_string())]);
    query
}

/// The cause in the body of a refused push, which is a line of the push's progress.
pub fn push_refusal(body: &str) -> Option<String> {
    let update: Value = serde_json::from_str(body).ok()?;
    update["errorDetail"]["message"].as_str().map(str::to_owned)
}

/// Gives an inspected container only such health as Docker knows. Podman's `reset` and `stopped`
/// both mean that no check has a verdict yet.
pub fn translate_health(container: &mut Value) {
    if let Some(health) = container.pointer_mut("/State/Health/Status")
        && (*health == "reset" || *health == "stopped")
    {
        *health = "starting".into();
    }
}

/// Sends one of bollard's requests. One for a container's log goes to Podman's own API, as only that
/// marks where a terminal's messages end, and Podman ends them anywhere.
pub(super) fn send(transport: &Transport, mut request: BollardRequest) -> PendingResponse {
    let own_api = |uri: &Uri| {
        let (_, rest) = uri.path_and_query()?.as_str().split_once("/containers/")?;
        format!("{}/v4.0.0/libpod/containers/{rest}", transport.origin()).parse().ok()
    };
    match Some(request.uri()).filter(|uri| uri.path().ends_with("/logs")).and_then(own_api) {
        Some(uri) => *request.uri_mut() = uri,
        None => return transport.send(request),
    }
    let reply = transport.send(request);
    Box::pin(async {
        let mut reply = reply.await?;
        let framed = HeaderValue::from_static("application/vnd.docker.multiplexed-stream");
        reply.headers_mut().insert(CONTENT_TYPE, framed);
        Ok(reply)
    })
}
