//! Which pods are a target's, and which of those run what it deployed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    ContainerFilter, Target,
    owners::Revision,
    pod::PodView,
    watches::{Subject, Topic},
};
use crate::{
    k8s::manifest::{self, MANAGED_BY, TEMPLATE_HASH, text},
    model::{AppliedObject, Deploy},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Foreign,
    /// Made from an earlier template. It may still serve, but says nothing of this deploy's health.
    Outdated,
    Current,
}

pub struct Claim {
    /// What must be watched to see its pods and events.
    pub topics: BTreeSet<Topic>,
    pub logs: ContainerFilter,
    /// By the uid of each applied object.
    objects: HashMap<String, Mark>,
    by_owner: bool,
    selectors: Vec<BTreeMap<String, String>>,
}

/// How an applied object's current pods are told from its earlier ones.
enum Mark {
    /// By the label that kilter put on its template.
    Hash(String),
    /// A Deployment that a command applied: by their ReplicaSet. If its controller had `observed`
    /// the template, the revision's number is already that template's.
    Revision {
        applied: Revision,
        observed: bool,
    },
    /// A StatefulSet or DaemonSet that a command applied: by the images that they run.
    Images(Vec<(String, String)>),
    None,
}

impl Claim {
    pub fn new(target: &Target, default_namespace: &str) -> Self {
        let prepared = matches!(target.spec.deploy, Deploy::Objects(_));
        let objects = target.applied.objects.iter();
        Self {
            topics: topics(target, default_namespace),
            logs: target.logs.clone(),
            objects: objects
                .map(|object| (object.uid.clone(), Mark::of(object, prepared)))
                .collect(),
            by_owner: !target.spec.selectors_only,
            selectors: target.spec.extra_pod_selectors.clone(),
        }
    }

    pub fn owns(&self, uid: &str) -> bool {
        self.objects.contains_key(uid)
    }

    pub fn standing(&self, pod: &PodView) -> Standing {
        let owner = pod.lineage.uids.iter().find_map(|uid| self.objects.get(uid));
        let selected = self.selectors.iter().any(|selector| {
            !selector.is_empty() && selector.iter().all(|(key, it)| pod.labels.get(key) == Some(it))
        });
        match owner {
            _ if !(selected || self.by_owner && owner.is_some()) => Standing::Foreign,
            Some(mark) if !mark.is_on(pod) => Standing::Outdated,
            _ => Standing::Current,
        }
    }
}

impl Mark {
    fn of(object: &AppliedObject, prepared: bool) -> Self {
        let (id, live) = (&object.id, &*object.live);
        match (label(object, TEMPLATE_HASH), manifest::template(id, live)) {
            (Some(hash), _) if prepared => Self::Hash(hash.to_owned()),
            (_, Some(_)) if id.kind == "Deployment" => Self::Revision {
                applied: Revision::of(live),
                observed: live["status"]["observedGeneration"] == live["metadata"]["generation"],
            },
            (_, Some(template)) if id.kind == "StatefulSet" || id.kind == "DaemonSet" => {
                let image = |it| (text(it, "/name").to_owned(), text(it, "/image").to_owned());
                Self::Images(manifest::containers(template).map(image).collect())
            }
            _ => Self::None,
        }
    }

    fn is_on(&self, pod: &PodView) -> bool {
        match self {
            Self::Hash(hash) => pod.labels.get(TEMPLATE_HASH) == Some(hash),
            Self::Revision { applied, observed } => {
                pod.lineage.revision.as_ref().is_none_or(|it| {
                    // A later revision is someone's `kubectl rollout restart`.
                    it.template == applied.template
                        || it.number > applied.number
                        || (it.number == applied.number && *observed)
                })
            }
            // A webhook may have moved the image to a mirror, or pinned its digest.
            Self::Images(images) => images.iter().all(|(name, image)| {
                let last_part = image.rsplit('/').next().unwrap_or(image);
                let mut containers = pod.containers.iter().map(|container| &container.summary);
                containers.any(|it| it.name == *name && it.image.contains(last_part))
            }),
            Self::None => true,
        }
    }
}

fn label<'a>(object: &'a AppliedObject, key: &str) -> Option<&'a str> {
    manifest::template(&object.id, &object.live)?["metadata"]["labels"][key].as_str()
}

fn topics(target: &Target, default_namespace: &str) -> BTreeSet<Topic> {
    let by_selector = !target.spec.extra_pod_selectors.is_empty();
    let mut pods = BTreeMap::new();
    let mut topics = BTreeSet::new();
    for object in &target.applied.objects {
        let id = &object.id;
        let subject = if label(object, MANAGED_BY.0) == Some(MANAGED_BY.1) && !by_selector {
            Some(Subject::LabelledPods)
        } else {
            let makes_pods = object.live.is_null()
                || !manifest::is_built_in(id)
                || manifest::template_pointer(id).is_some();
            (makes_pods || by_selector).then_some(Subject::AllPods)
        };
        let namespace = id.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        if namespace.is_none() && subject.is_none() {
            continue;
        }
        let namespace = namespace.unwrap_or(default_namespace);
        topics.insert(Topic { subject: Subject::Events, namespace: namespace.to_owned() });
        // One watch per namespace, and the wider one if both are needed.
        let widest = pods.entry(namespace).or_insert(subject);
        *widest = subject.max(*widest);
    }
    if by_selector && pods.is_empty() {
        pods.insert(default_namespace, Some(Subject::AllPods));
    }
    topics.extend(pods.into_iter().filter_map(|(namespace, subject)| {
        Some(Topic { subject: subject?, namespace: namespace.to_owned() })
    }));
    topics
}
