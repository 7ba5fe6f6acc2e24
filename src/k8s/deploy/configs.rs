//! The ConfigMaps and Secrets that a pod reads when it starts: as environment, or as mounted files.
//!
//! Kubernetes does refresh a whole volume, but up to a minute late and with no sign of when. And few
//! programs read their files again.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Deployment, apply::last_applied, prepare::encode_string_data};
use crate::{
    k8s::{
        Cluster,
        manifest::{self, set},
    },
    model::{Deploy, Kubernetes, Object, ObjectId},
};

/// The ConfigMaps and Secrets among `configs` that this resource's pods read when they start,
/// cut down to the values that they read. When that list changes, the resource is deployed again.
pub fn configs_read_at_start(spec: &Kubernetes, configs: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let Deploy::Objects(objects) = &spec.deploy else { return Vec::new() };
    cut_down(objects.iter().flat_map(|workload| read_by(workload, configs))).map(Arc::new).collect()
}

/// The ConfigMaps and Secrets that this kilter has applied, each as it was declared then.
pub type AppliedConfigs = Mutex<HashMap<ObjectId, Arc<Object>>>;

/// What a resource's pods would read if they started now.
#[derive(Default)]
pub struct InEffect {
    pub configs: Vec<Arc<Object>>,
    /// Those that are not yet as they are declared, since the resource that has them has not run.
    pub late: Vec<ObjectId>,
}

impl Cluster {
    pub(super) fn note_applied(&self, object: &Arc<Object>) {
        if object.id.is_config() {
            self.configs.lock().insert(object.id.clone(), object.clone());
        }
    }

    /// The hash on a pod template must be of these. With that of an edit that is still to be applied,
    /// the pods would restart too early, and never again.
    pub(super) async fn configs_in_effect(&self, deployment: &Deployment<'_>) -> Result<InEffect> {
        let Deploy::Objects(own) = &deployment.spec.deploy else { return Ok(InEffect::default()) };
        let declared = if deployment.restart_on_config { deployment.configs } else { &[] };
        let current = try_join_all(declared.iter().map(|it| self.in_effect(it, own))).await?;
        let configs = current.into_iter().flatten().collect_vec();
        let read = configs_read_at_start(deployment.spec, &configs);
        let is_late = |config: &&Arc<Object>| {
            !configs.iter().any(|it| Arc::ptr_eq(it, config))
                && !read.iter().any(|it| (&it.id, &it.body) == (&config.id, &config.body))
        };
        let late = declared.iter().filter(is_late).map(|config| config.id.clone()).collect();
        Ok(InEffect { configs, late })
    }

    async fn in_effect(
        &self,
        declared: &Arc<Object>,
        own: &[Arc<Object>],
    ) -> Result<Option<Arc<Object>>> {
        let id = &declared.id;
        if declared.only_when_triggered || own.iter().any(|object| object.id == *id) {
            return Ok(Some(declared.clone()));
        }
        if let Some(applied) = self.configs.lock().get(id) {
            return Ok(Some(applied.clone()));
        }
        let found = self.api.read(id).await.with_context(|| format!("cannot read {id}"))?;
        let Some((place, Some(live))) = found else { return Ok(None) };
        // Keys that others have added must not change the hash.
        let body = last_applied(&place.id, &live).unwrap_or(live);
        let generated = declared.generated.clone().filter(|chart| chart.could_give(id, &body));
        Ok(Some(Arc::new(Object { id: id.clone(), body, generated, ..Object::default() })))
    }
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
    let references = template.into_iter().flat_map(manifest::config_references);
    references.filter_map(move |(kind, name, key)| {
        let named = || configs.iter().filter(|it| it.id.kind == kind && it.id.name == name);
        let here = &workload.id.namespace;
        // One that names no namespace may be in the same one.
        let config = (named().find(|config| config.id.namespace == *here))
            .or_else(|| named().find(|config| config.id.namespace.is_none() || here.is_none()))?;
        Some((&**config, key))
    })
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
        let Object { id, generated, only_when_triggered, .. } = config;
        let (id, generated) = (id.clone(), generated.clone());
        Object { id, body, generated, only_when_triggered: *only_when_triggered, ..<_>::default() }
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
