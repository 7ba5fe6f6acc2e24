//! Deploying to the rig's cluster. Manifests are written as JSON, which is YAML too.

mod access;
mod applying;
mod configs;
mod data;
mod finalizers;
mod forwards;
mod generated;
mod hooks;
mod operators;
pub mod outages;
mod ownership;
mod pods;
mod readiness;
mod replacing;
mod routes;
mod secrets;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::project::Project;

/// A project that deploys these objects, and then goes on with `more` of a Tiltfile.
pub fn deploying(objects: &[Value], more: &str) -> Project {
    let project =
        Project::on_rig(&format!("allow_k8s_contexts('rig')\nk8s_yaml('k8s.yaml')\n{more}\n"));
    declare(&project, objects);
    project
}

pub fn declare(project: &Project, objects: &[Value]) {
    project.write("k8s.yaml", objects.iter().join("\n---\n"));
}

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    fields["metadata"]["name"] = name.into();
    fields
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "localhost:5001/base", "command": ["sh", "-c", script]})
}

fn template(name: &str, script: &str) -> Value {
    let spec = json!({"containers": [container(name, script)], "terminationGracePeriodSeconds": 1});
    json!({"metadata": {"labels": {"app": name}}, "spec": spec})
}

pub fn deployment(name: &str, script: &str) -> Value {
    let spec =
        json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, script)});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

pub fn job(name: &str, script: &str) -> Value {
    let spec = json!({"backoffLimit": 0, "template": template(name, script)});
    let mut job = object("batch/v1", "Job", name, json!({"spec": spec}));
    pod_spec(&mut job)["restartPolicy"] = "Never".into();
    job
}

/// A CRD in a group of its own, and one of its objects, whose `spec.colour` cannot be changed.
pub fn custom_kind() -> [Value; 2] {
    let group = format!("g{}.example.com", fastrand::u32(..));
    let fixed = json!([{"rule": "self == oldSelf", "message": "Value is immutable"}]);
    let colour = json!({"type": "string", "x-kubernetes-validations": fixed});
    let fields = json!({"spec": {"type": "object", "properties": {"colour": colour}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Mouse", "plural": "mice"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let (api_version, name) = ("apiextensions.k8s.io/v1", format!("mice.{group}"));
    [
        object(api_version, "CustomResourceDefinition", &name, json!({"spec": spec})),
        object(&format!("{group}/v1"), "Mouse", "jerry", json!({"spec": {"colour": "brown"}})),
    ]
}

pub fn pod_spec(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

/// A script that serves this text on port 8000.
pub fn serving(text: &str) -> String {
    format!("mkdir -p /www; printf {text} >/www/index.html; exec httpd -f -p 8000 -h /www")
}

/// A field of a live object, such as `job/seed`. Empty if either is missing.
pub fn live(project: &Project, object: &str, path: &str) -> String {
    project.kubectl(&format!("get {object} --ignore-not-found -o 'jsonpath={{{path}}}'"))
}

pub fn uid(project: &Project, object: &str) -> String {
    live(project, object, ".metadata.uid")
}

/// Whether it is there, and not on its way out.
pub fn stands(project: &Project, object: &str) -> bool {
    !uid(project, object).is_empty()
        && live(project, object, ".metadata.deletionTimestamp").is_empty()
}
