//! Whether an object would be admitted once the one that it replaces has gone.
//!
//! A dry run tells most of it, since the server looks for a name that is taken last of all. The rest
//! is what the old object gives back, and what a dry run does not check.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::quota;
use crate::k8s::{
    api::{Api, Error, ObjectPaths, Result},
    follow::Owners,
    manifest::{self, is_a, items, set, text},
};

/// An error says why it would be refused, or why there is no telling.
pub async fn rehearse(api: &Api, place: &ObjectPaths, old: &Value, new: &Value) -> Result<()> {
    let (itself, pod) =
        tokio::join!(rehearse_object(api, place, old, new), rehearse_pod(api, place, old, new));
    itself.and(pod)
}

async fn rehearse_object(api: &Api, place: &ObjectPaths, old: &Value, new: &Value) -> Result<()> {
    match dry_run(api, &place.collection, &without_node_ports_of(old, new)).await {
        Err(refusal) if quota::is_exceeded(&refusal) => {
            quota::check(api, place, std::slice::from_ref(old), new, refusal).await?
        }
        result => result?,
    }
    if is_a(&place.id, "Service") {
        check_cluster_ips(api, old, new).await?;
    }
    Ok(())
}

/// A workload is admitted even if none of its pods would be.
async fn rehearse_pod(api: &Api, place: &ObjectPaths, old: &Value, new: &Value) -> Result<()> {
    let Some(pod) = first_pod(place, old, new) else { return Ok(()) };
    let Some(place) = api.locate(&manifest::id_of(&pod)).await? else { return Ok(()) };
    let admitted = match dry_run(api, &place.collection, &pod).await {
        // The workload's controller creates them, so the user need not be allowed to.
        Err(error) if error.message.contains(r#"cannot create resource "pods""#) => Ok(()),
        Err(refusal) if quota::is_exceeded(&refusal) => {
            let leaving = pods_of(api, &place, old).await?;
            quota::check(api, &place, &leaving, &pod, refusal).await
        }
        result => result,
    };
    admitted.map_err(|error| Error { message: format!("its pod: {error}"), ..error })
}

/// Of a creation. That the name is taken is no error.
pub async fn dry_run(api: &Api, collection: &str, object: &Value) -> Result<()> {
    match api.write(Method::POST, &format!("{collection}?dryRun=All"), "json", object).await {
        // A webhook may refuse with the same code.
        Err(error) if error.is(409) && !error.is_denial() => Ok(()),
        result => result.map(drop),
    }
}

/// The pod that a workload's controller would create at once, if there is one.
fn first_pod(place: &ObjectPaths, old: &Value, workload: &Value) -> Option<Value> {
    let (id, spec) = (&place.id, &workload["spec"]);
    let idle = spec["replicas"] == 0 || spec["parallelism"] == 0 || spec["suspend"] == true;
    let has_template = manifest::template_pointer(id) == Some("/spec/template");
    let template = manifest::template(id, workload).filter(|_| has_template && !idle)?;
    let owner = json!({"apiVersion": id.api_version, "kind": id.kind, "name": id.name,
        "uid": old["metadata"]["uid"], "controller": true});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
        "name": format!("{}-0", id.name),
        "namespace": id.namespace,
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [owner],
    }});
    let claims = items(&spec["volumeClaimTemplates"]).iter().map(|it| text(it, "/metadata/name"));
    let mut volumes = items(&template["spec"]["volumes"]).to_vec();
    for name in claims {
        let claim = json!({"claimName": format!("{name}-{}-0", id.name)});
        volumes.retain(|volume| volume["name"] != name);
        volumes.push(json!({"name": name, "persistentVolumeClaim": claim}));
    }
    set(&mut pod, &["spec", "volumes"], volumes);
    Some(pod)
}

async fn pods_of(api: &Api, pods: &ObjectPaths, workload: &Value) -> Result<Vec<Value>> {
    let (owners, mut own) = (Owners::default(), Vec::new());
    for pod in api.list(&pods.collection).await? {
        let direct = Vec::deserialize(&pod["metadata"]["ownerReferences"]).unwrap_or_default();
        let above = owners.trace(api, pods.id.namespace.as_deref(), direct).await;
        if above.uids.iter().any(|uid| uid == text(workload, "/metadata/uid")) {
            own.push(pod);
        }
    }
    Ok(own)
}

/// The successor of a Service, without the node ports that it will inherit. The server would refuse
/// the first of them as taken, and then check nothing else.
fn without_node_ports_of(old: &Value, new: &Value) -> Value {
    let mut new = new.clone();
    if is_a(&manifest::id_of(old), "Service") {
        let ports = items(&old["spec"]["ports"]).iter().map(|port| &port["nodePort"]);
        let held: Vec<_> = ports.chain([&old["spec"]["healthCheckNodePort"]]).collect();
        let ports = (0..items(&new["spec"]["ports"]).len())
            .map(|index| format!("/spec/ports/{index}/nodePort"));
        for pointer in ports.chain(["/spec/healthCheckNodePort".into()]) {
            new.pointer_mut(&pointer).filter(|port| held.contains(&&**port)).map(Value::take);
        }
    }
    new
}

/// A dry run accepts a cluster IP that another Service holds.
async fn check_cluster_ips(api: &Api, old: &Value, new: &Value) -> Result<()> {
    if cluster_ips(new).all(|ip| cluster_ips(old).any(|held| held == ip)) {
        return Ok(());
    }
    let services = api.list("/api/v1/services").await.map_err(|error| Error {
        message: format!("there is no telling whether its cluster IP is free: {error}"),
        ..error
    })?;
    for other in services.iter().filter(|it| it["metadata"]["uid"] != old["metadata"]["uid"]) {
        if let Some(ip) = cluster_ips(other).find(|held| cluster_ips(new).any(|ip| ip == *held)) {
            let (id, namespace) = (manifest::id_of(other), text(other, "/metadata/namespace"));
            return Err(Error::invalid(format!(
                "{id} in the namespace {namespace} holds the cluster IP {ip}"
            )));
        }
    }
    Ok(())
}

fn cluster_ips(service: &Value) -> impl Iterator<Item = &str> {
    let all = items(&service["spec"]["clusterIPs"]).iter().chain([&service["spec"]["clusterIP"]]);
    all.filter_map(Value::as_str).filter(|ip| !matches!(*ip, "" | "None"))
}
