//! Which resources one resource may need in order to get its work done, going by its manifests.
//!
//! It errs towards "may need": that costs a wait which Tilt does not have either, while a need that
//! is missed keeps a hook from finishing.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use itertools::Itertools;
use serde_json::Value;

use crate::{
    k8s::manifest::{containers, is_a, items, template, template_pointer, text},
    model::{Object, Resource},
    support::graph::closure,
    tiltfile::manifest::{decode_base64, text_entries},
};

/// A place in [`Needs::resources`] or in [`Needs::objects`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Resource(usize),
    Object(usize),
}

pub struct Needs<'a> {
    resources: &'a [Resource],
    /// Each with the place of its resource.
    objects: Vec<(usize, &'a Object)>,
    by_name: HashMap<&'a str, Vec<usize>>,
    /// The role bindings of each subject.
    bindings: HashMap<&'a str, Vec<usize>>,
    /// For each object, those that it names. Every member of a chart may ask for them.
    named: Vec<OnceCell<Vec<usize>>>,
    /// For each resource: its workloads, and the resources that it waits for.
    parts: Vec<Vec<Node>>,
}

impl<'a> Needs<'a> {
    pub fn among(resources: &'a [Resource]) -> Self {
        let places: HashMap<_, _> = resources.iter().map(|it| &it.name).zip(0..).collect();
        let (mut objects, mut parts) = (Vec::new(), Vec::new());
        for (owner, resource) in resources.iter().enumerate() {
            let deps = resource.resource_deps.iter().filter_map(|dep| places.get(dep));
            let mut own = deps.copied().map(Node::Resource).collect_vec();
            for object in resource.objects() {
                own.extend(runs_pods(object).then_some(Node::Object(objects.len())));
                objects.push((owner, &**object));
            }
            parts.push(own);
        }
        let all = || objects.iter().map(|&(_, object)| object).zip(0..);
        let by_name = all().map(|(object, index)| (&*object.id.name, index)).into_group_map();
        let subjects = all().flat_map(|(object, index)| {
            items(&object.body["subjects"]).iter().map(move |it| (text(it, "/name"), index))
        });
        let bindings = subjects.into_group_map();
        let named = vec![OnceCell::new(); objects.len()];
        Self { resources, objects, by_name, bindings, named, parts }
    }

    pub fn add_wait(&mut self, waiter: usize, awaited: usize) {
        self.parts[waiter].push(Node::Resource(awaited));
    }

    /// All that this resource may need, however indirectly. Those of `peers` that look like its
    /// database count even if it does not name them.
    pub fn of(&self, resource: usize, peers: impl Iterator<Item = usize>) -> HashSet<usize> {
        let asker = &self.resources[resource];
        let unnamed = peers.filter(|&peer| may_serve_unnamed(&self.resources[peer], asker));
        let start = unnamed.chain([resource]).map(Node::Resource).collect();
        // The application's name is all over the settings of its own migration.
        let is_own_service = |index: usize| {
            let (owner, object) = self.objects[index];
            object.id.kind == "Service" && shares_a_build(&self.resources[owner], asker)
        };
        let next = |node: &Node| match *node {
            Node::Resource(index) => self.parts[index].clone(),
            Node::Object(index) => {
                let (owner, object) = self.objects[index];
                let named = self.named[index].get_or_init(|| self.named_by(object)).iter().copied();
                let named = named.filter(|&other| !is_own_service(other)).map(Node::Object);
                named.chain([Node::Resource(owner)]).collect()
            }
        };
        let needed = closure(start, next).into_iter().filter_map(|node| match node {
            Node::Resource(index) => Some(index),
            Node::Object(_) => None,
        });
        needed.collect()
    }

    fn named_by(&self, object: &Object) -> Vec<usize> {
        if is_a(&object.id, "Service") {
            return self.objects.iter().positions(|(_, other)| selects(object, other)).collect();
        }
        let called = |name: &str| self.by_name.get(name).into_iter().flatten().copied();
        let mut named = Vec::new();
        if is_a(&object.id, "ServiceAccount") {
            named.extend(self.bindings.get(&*object.id.name).into_iter().flatten());
        }

        // Charts give one name to objects of many kinds, and these fields never mean a server.
        let mut names = Vec::from_iter(object.id.namespace.as_deref());
        references("", &object.body, &mut names);
        named.extend(names.into_iter().flat_map(called).filter(|&index| {
            let other = self.objects[index].1;
            !runs_pods(other) && !is_a(&other.id, "Service")
        }));

        let prose = free_text(object);
        for (before, word) in [""].into_iter().chain(words(&prose)).tuple_windows() {
            named.extend(called(&object_name(word)).filter(|&index| {
                let other = self.objects[index].1;
                let kind = &*other.id.kind;
                kind == "Service" || !runs_pods(other) || is_word_for(before, kind)
            }));
        }
        named
    }
}

pub fn runs_pods(object: &Object) -> bool {
    template_pointer(&object.id).is_some() || !object.image_slots.is_empty()
}

fn selects(service: &Object, workload: &Object) -> bool {
    let Some(pod) = template(&workload.id, &workload.body) else { return false };
    let mut selector = text_entries(&service.body["spec"]["selector"]).peekable();
    // A hook often has the labels of the whole chart, but it serves nobody.
    !is_a(&workload.id, "Job")
        && selector.peek().is_some()
        && selector.all(|(key, value)| pod["metadata"]["labels"][key] == value)
}

fn shares_a_build(a: &Resource, b: &Resource) -> bool {
    a.images.last().is_some_and(|image| b.images.last().is_some_and(|it| it.name == image.name))
}

/// A hook's image may know hosts that its manifest does not show. So a server from elsewhere counts
/// if it keeps data, or if the hook runs the project's own code.
fn may_serve_unnamed(server: &Resource, hook: &Resource) -> bool {
    fn pods(resource: &Resource) -> impl Iterator<Item = &Value> {
        resource.objects().iter().filter_map(|object| template(&object.id, &object.body))
    }
    let images = |resource| pods(resource).flat_map(containers).map(|it| text(it, "/image"));
    let has = |kind| server.objects().iter().any(|object| is_a(&object.id, kind));
    let mut volumes = pods(server).flat_map(|pod| items(&pod["spec"]["volumes"]));
    let keeps_data = has("StatefulSet") || volumes.any(|it| !it["persistentVolumeClaim"].is_null());
    has("Service")
        && server.images.is_empty()
        && images(server).all(|image| !images(hook).contains(&image))
        && (keeps_data || !hook.images.is_empty())
}

/// Adds the values of fields such as `claimName` and `secretKeyRef.name`.
fn references<'a>(field: &str, value: &'a Value, names: &mut Vec<&'a str>) {
    if field.ends_with("Ref") || ["configMap", "secret", "imagePullSecrets"].contains(&field) {
        names.extend(value["name"].as_str());
    }
    match value {
        Value::String(name) if field.ends_with("Name") || field == "serviceAccount" => {
            names.push(name);
        }
        Value::Array(list) => list.iter().for_each(|item| references(field, item, names)),
        Value::Object(fields) => fields.iter().for_each(|(key, it)| references(key, it, names)),
        _ => {}
    }
}

/// Where a host may be written: commands, variables, and the values of a ConfigMap or Secret.
fn free_text(object: &Object) -> String {
    let pod = template(&object.id, &object.body);
    let settings = pod.into_iter().flat_map(containers).flat_map(|container| {
        let variables = items(&container["env"]).iter().map(|variable| &variable["value"]);
        items(&container["command"]).iter().chain(items(&container["args"])).chain(variables)
    });
    let data = ["data", "stringData"].into_iter().flat_map(|field| {
        let is_encoded = field == "data" && is_a(&object.id, "Secret");
        text_entries(&object.body[field]).map(move |(_, value)| {
            let decoded = is_encoded.then(|| decode_base64(value)).flatten();
            decoded.map_or_else(|| value.into(), |bytes| String::from_utf8_lossy(&bytes).into())
        })
    });
    settings.filter_map(Value::as_str).map(String::from).chain(data).join(" ")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    words.map(|word| word.trim_matches('-')).filter(|word| !word.is_empty())
}

/// Kubernetes tells pods of the Service `my-db` in variables such as `MY_DB_SERVICE_HOST`.
fn object_name(word: &str) -> String {
    match word.split_once("_SERVICE_") {
        Some((service, _)) => service.to_lowercase().replace('_', "-"),
        None => word.into(),
    }
}

/// As in `kubectl wait deploy/db`.
fn is_word_for(word: &str, kind: &str) -> bool {
    word.len() >= 3 && kind.to_lowercase().starts_with(word)
        || (word, kind) == ("sts", "StatefulSet")
}
