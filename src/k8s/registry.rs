//! Finding out how images reach a cluster: its local registry, and what its nodes run.

use serde_json::Value;

use super::api::{self, Api};
use crate::{
    formats::yaml,
    model::{ClusterInfo, KubeContext, Product, Registry},
};

pub async fn describe(api: &Api, context: KubeContext) -> api::Result<ClusterInfo> {
    let (hosting, nodes) = tokio::try_join!(
        get_if_visible(api, "/api/v1/namespaces/kube-public/configmaps/local-registry-hosting"),
        get_if_visible(api, "/api/v1/nodes?limit=1"),
    )?;
    let node = &nodes["items"][0];
    let system = &node["status"]["nodeInfo"];
    let docker_runtime =
        system["containerRuntimeVersion"].as_str().is_some_and(|name| name.starts_with("docker:"));
    let hosting = parse_hosting(&hosting).unwrap_or_default();
    let mut registry = registry(&hosting["host"], &hosting["hostFromContainerRuntime"]);
    if registry.is_none() && context.product == Product::Microk8s && !docker_runtime {
        let path = "/api/v1/namespaces/container-registry/services/registry";
        let port = get_if_visible(api, path).await?["spec"]["ports"][0]["nodePort"].as_u64();
        registry =
            port.map(|port| Registry { host: format!("localhost:{port}"), ..<_>::default() });
    }
    Ok(ClusterInfo {
        context,
        registry: registry.or_else(|| annotated(node)),
        registry_host_in_pods: text(&hosting["hostFromClusterNetwork"]),
        architecture: text(&system["architecture"]),
        docker_runtime,
        ..ClusterInfo::default()
    })
}

/// Returns null for an object that is absent, or hidden from a user with rights in a single
/// namespace.
async fn get_if_visible(api: &Api, path: &str) -> api::Result<Value> {
    match api.get(path).await {
        Err(error) if error.is(403) => Ok(Value::Null),
        found => Ok(found?.unwrap_or_default()),
    }
}

fn parse_hosting(config_map: &Value) -> Option<Value> {
    let text = config_map["data"]["localRegistryHosting.v1"].as_str()?;
    yaml::decode_stream(text).ok()?.into_iter().next()
}

fn annotated(node: &Value) -> Option<Registry> {
    let notes = &node["metadata"]["annotations"];
    registry(&notes["tilt.dev/registry"], &notes["tilt.dev/registry-from-cluster"])
        .or_else(|| registry(&notes["kind.x-k8s.io/registry"], &Value::Null))
}

fn registry(host: &Value, from_cluster: &Value) -> Option<Registry> {
    Some(Registry { host: text(host)?, host_from_cluster: text(from_cluster), single_name: None })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::{Request, Response};
    use kube::client::Body;
    use serde_json::json;

    use super::*;

    /// Describes a cluster that has these objects, each under a word of its path, and hides the rest.
    async fn info_of(product: Product, objects: Value) -> ClusterInfo {
        let server = tower::service_fn(move |request: Request<Body>| {
            let word = ["configmaps", "nodes", "services"];
            let word = word.into_iter().find(|word| request.uri().path().contains(word)).unwrap();
            let status = if objects[word].is_null() { 403 } else { 200 };
            let body = Body::from(objects[word].to_string().into_bytes());
            async move { Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap()) }
        });
        let api = Api::over(kube::Client::new(server, "default"));
        describe(&api, KubeContext { product, ..<_>::default() }).await.unwrap()
    }

    async fn registry_of(product: Product, objects: Value) -> Option<(String, Option<String>)> {
        info_of(product, objects).await.registry.map(|it| (it.host, it.host_from_cluster))
    }

    #[tokio::test]
    async fn pods_may_have_their_own_name_for_the_registry() {
        let hosting = "host: localhost:1\nhostFromClusterNetwork: pods:1";
        let objects = json!({"configmaps": {"data": {"localRegistryHosting.v1": hosting}}});
        assert_eq!(info_of(Product::Kind, objects).await.registry_host_in_pods.unwrap(), "pods:1");
    }

    #[tokio::test]
    async fn the_first_source_that_names_a_registry_wins() {
        let hosting = "host: localhost:1\nhostFromContainerRuntime: inside:1";
        let notes = json!({"kind.x-k8s.io/registry": "localhost:3"});
        let mut objects = json!({
            "configmaps": {"data": {"localRegistryHosting.v1": hosting}},
            "services": {"spec": {"ports": [{"nodePort": 2}]}},
            "nodes": {"items": [{"metadata": {"annotations": notes}}]},
        });
        let found = registry_of(Product::Microk8s, objects.clone()).await;
        assert_eq!(found, Some(("localhost:1".into(), Some("inside:1".into()))));
        objects["configmaps"] = json!({"data": {"localRegistryHosting.v1": "help: ask around"}});
        let found = registry_of(Product::Microk8s, objects.clone()).await;
        assert_eq!(found, Some(("localhost:2".into(), None)));
        assert_eq!(registry_of(Product::Kind, objects).await, Some(("localhost:3".into(), None)));
        assert_eq!(registry_of(Product::Kind, json!({})).await, None);
    }
}
