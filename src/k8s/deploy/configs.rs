//! The ConfigMaps and Secrets that a pod reads only when it starts: as environment, or by `subPath`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::prepare::encode_string_data;
use crate::{
    k8s::manifest::{self, items, set},
    model::{Deploy, Kubernetes, Object},
};

/// The ConfigMaps and Secrets among `configs` that this resource's pods read only when they start,
/// cut down to the values that they read. When that list changes, the resource is deployed again.
pub fn configs_read_at_start(spec: &Kubernetes, configs: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let Deploy::Objects(objects) = &spec.deploy else { return Vec::new() };
    objects.iter().flat_map(|workload| read_by(workload, configs)).map(Arc::new).collect()
}

/// Of all that a workload reads at its start. `None` if that is nothing.
pub fn hash(workload: &Object, configs: &[Arc<Object>]) -> Option<String> {
    let values: Vec<_> = read_by(workload, configs).into_iter().map(|read| read.body).collect();
    (!values.is_empty()).then(|| manifest::digest(values.into()))
}

fn read_by(workload: &Object, configs: &[Arc<Object>]) -> Vec<Object> {
    let Some(template) = manifest::template(&workload.id, &workload.body) else {
        return Vec::new();
    };
    // Jobs are never run again for this, and no other kind may have such a policy.
    if matches!(template["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure")) {
        return Vec::new();
    }
    let found = reads(template).into_iter().filter_map(|((kind, name), keys)| {
        let named = || configs.iter().filter(|it| it.id.kind == kind && it.id.name == name);
        // One that names no namespace may be in the same one.
        let config =
            named().find(|config| config.id.namespace == workload.id.namespace).or_else(|| {
                named()
                    .find(|config| config.id.namespace.is_none() || workload.id.namespace.is_none())
            })?;
        Some(Object { id: config.id.clone(), body: values(config, &keys), ..Object::default() })
    });
    found.collect()
}

/// The keys that are read, by kind and name. `None` stands for all keys.
type Reads<'a> = BTreeMap<(&'static str, &'a str), BTreeSet<Option<&'a str>>>;

fn reads(template: &Value) -> Reads<'_> {
    let mut found = Vec::new();
    for container in manifest::containers(template) {
        for source in items(&container["envFrom"]) {
            found.push(("ConfigMap", &source["configMapRef"]["name"], None));
            found.push(("Secret", &source["secretRef"]["name"], None));
        }
        for source in items(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
            for (kind, field) in [("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")] {
                found.push((kind, &source[field]["name"], source[field]["key"].as_str()));
            }
        }
        for mount in items(&container["volumeMounts"]) {
            let file = mount["subPath"].as_str().filter(|path| !path.is_empty());
            if file.is_none() && mount["subPathExpr"].is_null() {
                continue;
            }
            let volumes = items(&template["spec"]["volumes"]).iter();
            let sources = volumes
                .filter(|volume| volume["name"] == mount["name"])
                .flat_map(|volume| items(&volume["projected"]["sources"]).iter().chain([volume]));
            for source in sources {
                for (kind, from) in
                    [("ConfigMap", &source["configMap"]), ("Secret", &source["secret"])]
                {
                    // A file is named after its key, unless `items` renames it.
                    let key = file.filter(|_| from["items"].is_null());
                    found.push((kind, from.get("secretName").unwrap_or(&from["name"]), key));
                }
            }
        }
    }
    let mut reads = Reads::new();
    for (kind, name, key) in found {
        if let Some(name) = name.as_str() {
            reads.entry((kind, name)).or_default().insert(key);
        }
    }
    reads
}

fn values(config: &Object, keys: &BTreeSet<Option<&str>>) -> Value {
    let mut body = config.body.clone();
    encode_string_data(&mut body);
    let mut values = json!({});
    let all = ["data", "binaryData"].into_iter().filter_map(|field| body[field].as_object());
    for (key, value) in all.flatten() {
        let read = keys.contains(&None) || keys.contains(&Some(key));
        if read && !config.generated_keys.contains(key) {
            set(&mut values, &[key], value.clone());
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(body: Value) -> Object {
        Object { id: manifest::id_of(&body), body, ..Object::default() }
    }

    /// The keys of a Secret that a pod with this spec is restarted for.
    fn restarts_for(spec: Value) -> Vec<String> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"},
            "data": {"a": "MQ=="}, "stringData": {"b": "2", "random": "3"}});
        let secret = Arc::new(Object { generated_keys: vec!["random".into()], ..object(secret) });
        let pod = object(json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}));
        let read = read_by(&pod, &[secret]);
        read.iter().flat_map(|read| read.body.as_object().unwrap().keys().cloned()).collect()
    }

    #[test]
    fn only_what_is_read_once_counts() {
        let all = json!([{"envFrom": [{"secretRef": {"name": "s"}}]}]);
        assert_eq!(restarts_for(json!({"containers": all})), ["a", "b"]);
        assert!(restarts_for(json!({"containers": all, "restartPolicy": "Never"})).is_empty());

        let one = json!([{"env": [{"valueFrom": {"secretKeyRef": {"name": "s", "key": "b"}}}]}]);
        assert_eq!(restarts_for(json!({"initContainers": one})), ["b"]);

        let mounting = |mount| {
            let volumes = json!([{"name": "v", "secret": {"secretName": "s"}}]);
            restarts_for(json!({"containers": [{"volumeMounts": [mount]}], "volumes": volumes}))
        };
        assert_eq!(mounting(json!({"name": "v", "subPath": "a"})), ["a"]);
        assert!(mounting(json!({"name": "v"})).is_empty());
    }
}
