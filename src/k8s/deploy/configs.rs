//! The ConfigMaps and Secrets that a pod reads when it starts: as environment, or as mounted files.
//!
//! Kubernetes does refresh a whole volume, but up to a minute late and with no sign of when. And few
//! programs read their files again.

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

/// The ConfigMaps and Secrets among `configs` that this resource's pods read when they start,
/// cut down to the values that they read. When that list changes, the resource is deployed again.
pub fn configs_read_at_start(spec: &Kubernetes, configs: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let Deploy::Objects(objects) = &spec.deploy else { return Vec::new() };
    cut_down(objects.iter().flat_map(|workload| read_by(workload, configs))).map(Arc::new).collect()
}

/// Of all that a workload reads at its start. `None` if that is nothing.
pub fn hash(workload: &Object, configs: &[Arc<Object>]) -> Option<String> {
    let values: Vec<_> = cut_down(read_by(workload, configs)).map(|read| read.body).collect();
    (!values.is_empty()).then(|| manifest::digest(values.into()))
}

/// A key that is read from a config. `None` stands for all of its keys.
type Read<'a> = (&'a Object, Option<&'a str>);

fn read_by<'a>(workload: &'a Object, configs: &'a [Arc<Object>]) -> impl Iterator<Item = Read<'a>> {
    // Jobs are never run again for this, and only they and bare Pods may have such a policy.
    let runs_once = |template: &&Value| {
        matches!(template["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure"))
    };
    let template = manifest::template(&workload.id, &workload.body).filter(|it| !runs_once(it));
    template.into_iter().flat_map(references).filter_map(move |(kind, name, key)| {
        let name = name.as_str()?;
        let named = || configs.iter().filter(|it| it.id.kind == kind && it.id.name == name);
        let here = &workload.id.namespace;
        // One that names no namespace may be in the same one.
        let config = (named().find(|config| config.id.namespace == *here))
            .or_else(|| named().find(|config| config.id.namespace.is_none() || here.is_none()))?;
        Some((&**config, key))
    })
}

/// The kind, name and key of each reference. The name is null where there is none.
fn references(template: &Value) -> Vec<(&'static str, &Value, Option<&str>)> {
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
            let volumes = items(&template["spec"]["volumes"]).iter();
            let sources = volumes
                .filter(|volume| volume["name"] == mount["name"])
                .flat_map(|volume| items(&volume["projected"]["sources"]).iter().chain([volume]));
            for source in sources {
                for (kind, from) in
                    [("ConfigMap", &source["configMap"]), ("Secret", &source["secret"])]
                {
                    let name = from.get("secretName").unwrap_or(&from["name"]);
                    match items(&from["items"]) {
                        // Each file is named after its key.
                        [] => found.push((kind, name, file)),
                        some => {
                            found.extend(some.iter().map(|it| (kind, name, it["key"].as_str())))
                        }
                    }
                }
            }
        }
    }
    found
}

/// Each config once, with nothing but the values that are read.
fn cut_down<'a>(reads: impl Iterator<Item = Read<'a>>) -> impl Iterator<Item = Object> {
    let mut by_config = BTreeMap::new();
    for (config, key) in reads {
        by_config.entry(&config.id).or_insert((config, BTreeSet::new())).1.insert(key);
    }
    by_config.into_values().map(|(config, keys)| {
        let mut whole = config.body.clone();
        if let Some(generated) = &config.generated {
            // So a reload changes nothing. A deploy fills in the live values.
            generated.blank(&config.id, &mut whole);
        }
        encode_string_data(&mut whole);
        let mut body = json!({});
        let all = ["data", "binaryData"].into_iter().filter_map(|field| whole[field].as_object());
        for (key, value) in all.flatten() {
            if keys.contains(&None) || keys.contains(&Some(key)) {
                set(&mut body, &["data", key], value.clone());
            }
        }
        let generated = config.generated.clone();
        Object { id: config.id.clone(), body, generated, ..Object::default() }
    })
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
            "data": {"a": "MQ=="}, "stringData": {"b": "2"}});
        let secret = Arc::new(object(secret));
        let pod = object(json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}));
        let (pod, configs) = (Arc::new(pod), [secret]);
        let spec = Kubernetes { deploy: Deploy::Objects(vec![pod.clone()]), ..<_>::default() };
        let read = configs_read_at_start(&spec, &configs);
        assert_eq!(hash(&pod, &read), hash(&pod, &configs));
        read.iter()
            .flat_map(|read| read.body["data"].as_object().unwrap().keys().cloned())
            .collect()
    }

    #[test]
    fn only_the_keys_that_a_pod_reads_count() {
        let all = json!([{"envFrom": [{"secretRef": {"name": "s"}}]}]);
        assert_eq!(restarts_for(json!({"containers": all})), ["a", "b"]);
        assert!(restarts_for(json!({"containers": all, "restartPolicy": "Never"})).is_empty());

        let one = json!([{"env": [{"valueFrom": {"secretKeyRef": {"name": "s", "key": "b"}}}]}]);
        assert_eq!(restarts_for(json!({"initContainers": one})), ["b"]);

        let mounting = |mount, items: Value| {
            let volumes = json!([{"name": "v", "secret": {"secretName": "s", "items": items}}]);
            restarts_for(json!({"containers": [{"volumeMounts": [mount]}], "volumes": volumes}))
        };
        assert_eq!(mounting(json!({"name": "v", "subPath": "a"}), Value::Null), ["a"]);
        assert_eq!(mounting(json!({"name": "v"}), Value::Null), ["a", "b"]);
        assert_eq!(mounting(json!({"name": "v"}), json!([{"key": "b", "path": "c"}])), ["b"]);
        assert!(mounting(json!({"name": "other"}), Value::Null).is_empty());
    }
}
