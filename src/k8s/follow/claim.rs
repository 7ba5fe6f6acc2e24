//! Which pods are a target's, and which of those run what it deployed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    ContainerFilter, FollowTarget,
    owners::Revision,
    pod::PodView,
    watches::{Subject, Topic},
};
use crate::{
    k8s::manifest::{self, MANAGED_BY, TEMPLATE_HASH, text},
    model::{AppliedObject, Deploy, PodSelector},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Foreign,
    /// From an earlier template, or from before a restart. It may still serve, but says nothing of
    /// this deploy's health.
    Outdated,
    Current,
}

pub struct Claim {
    /// What must be watched to see its objects, pods and events.
    pub topics: BTreeSet<Topic>,
    pub logs: ContainerFilter,
    /// By the uid of each applied object.
    objects: HashMap<String, CurrentPods>,
    by_owner: bool,
    selectors: Vec<PodSelector>,
    /// The uids of the pods from before a restart.
    restarted: Vec<String>,
}

/// How an applied object's current pods are told from its earlier ones.
enum CurrentPods {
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
    pub fn new(target: &FollowTarget, default_namespace: &str) -> Self {
        let prepared = matches!(target.spec.deploy, Deploy::Objects(_));
        let objects = target.applied.objects.iter();
        Self {
            topics: topics(target, default_namespace),
            logs: target.logs.clone(),
            objects: objects
                .map(|object| (object.uid.clone(), CurrentPods::of(object, prepared)))
                .collect(),
            by_owner: !target.spec.selectors_only,
            selectors: target.spec.pod_selectors.clone(),
            restarted: target.restarted.pods.clone(),
        }
    }

    pub fn owns(&self, uid: &str) -> bool {
        self.objects.contains_key(uid)
    }

    pub fn relation(&self, pod: &PodView) -> Relation {
        let owner = pod.lineage.uids.iter().find_map(|uid| self.objects.get(uid));
        let selected = self.selectors.iter().any(|selector| selector.matches(&pod.labels));
        match owner {
            _ if !(selected || self.by_owner && owner.is_some()) => Relation::Foreign,
            _ if self.restarted.contains(&pod.summary.uid) => Relation::Outdated,
            Some(mark) if !mark.is_on(pod) => Relation::Outdated,
            _ => Relation::Current,
        }
    }
}

impl CurrentPods {
    fn of(object: &AppliedObject, prepared: bool) -> Self {
        let (id, live) = (&object.id, &*object.live);
        match (label(object, TEMPLATE_HASH), manifest::template(id, live)) {
            (Some(hash), _) if prepared => Self::Hash(hash.to_owned()),
            (_, Some(_)) if id.kind == "Deployment" => Self::Revision {
                applied: Revision::of(live),
                observed: manifest::is_observed(live),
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
            Self::Images(images) => images.iter().all(|(name, image)| {
                let mut containers = pod.containers.iter().map(|container| &container.summary);
                containers.any(|it| it.name == *name && is_same_image(image, &it.image))
            }),
            Self::None => true,
        }
    }
}

/// A webhook may have moved the image to a mirror, spelled out `latest`, or pinned its digest.
fn is_same_image(wanted: &str, running: &str) -> bool {
    let [wanted, running] =
        [wanted, running].map(|image| image.rsplit('/').next().unwrap_or(image));
    let rest = running.strip_prefix(wanted);
    rest.is_some_and(|rest| matches!(rest.split('@').next(), Some("" | ":latest")))
}

fn label<'a>(object: &'a AppliedObject, key: &str) -> Option<&'a str> {
    manifest::template(&object.id, &object.live)?["metadata"]["labels"][key].as_str()
}

fn topics(target: &FollowTarget, default_namespace: &str) -> BTreeSet<Topic> {
    let by_selector = !target.spec.pod_selectors.is_empty();
    let mut pods = BTreeMap::new();
    let mut topics: BTreeSet<_> = target.applied.objects.iter().filter_map(Topic::of).collect();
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
        let widest = pods.entry(namespace).or_insert(None);
        *widest = subject.max(widest.take());
    }
    if by_selector && pods.is_empty() {
        pods.insert(default_namespace, Some(Subject::AllPods));
    }
    topics.extend(pods.into_iter().filter_map(|(namespace, subject)| {
        Some(Topic { subject: subject?, namespace: namespace.to_owned() })
    }));
    topics
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        k8s::follow::owners::Lineage,
        model::{Applied, Kubernetes},
    };

    fn claim(spec: Kubernetes, objects: &[Value]) -> Claim {
        let applied = |live: &Value| AppliedObject {
            id: manifest::id_of(live),
            uid: "owner".into(),
            live: Arc::new(live.clone()),
        };
        let applied =
            Arc::new(Applied { objects: objects.iter().map(applied).collect(), ..<_>::default() });
        Claim::new(
            &FollowTarget { spec: Arc::new(spec), applied, ..FollowTarget::default() },
            "home",
        )
    }

    fn workload(kind: &str, labels: Value, image: &str) -> Value {
        let template = json!({"metadata": {"labels": labels}, "spec": spec(image)});
        let notes = json!({"deployment.kubernetes.io/revision": "2"});
        let metadata = json!({"namespace": "shop", "generation": 3, "annotations": notes});
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"template": template}})
    }

    fn spec(image: &str) -> Value {
        json!({"containers": [{"name": "app", "image": image}]})
    }

    fn pod(owner: &str, labels: Value, image: &str, revision: Option<Revision>) -> PodView {
        let pod = json!({"metadata": {"labels": labels}, "spec": spec(image)});
        let lineage =
            Lineage { uids: vec!["pod".into(), owner.into()], revision, owner_created: None };
        PodView::of(serde_json::from_value(pod).unwrap(), lineage)
    }

    fn by_command() -> Kubernetes {
        Kubernetes { deploy: Deploy::Custom(Box::default()), ..Kubernetes::default() }
    }

    #[test]
    fn a_prepared_templates_pods_are_known_by_its_hash() {
        let hashed = |hash| json!({TEMPLATE_HASH: hash});
        let claim = claim(Kubernetes::default(), &[workload("Deployment", hashed("new"), "web")]);
        let relation = |owner, hash| claim.relation(&pod(owner, hashed(hash), "web", None));
        assert_eq!(relation("owner", "new"), Relation::Current);
        assert_eq!(relation("owner", "old"), Relation::Outdated);
        assert_eq!(relation("the deleted Deployment of that name", "new"), Relation::Foreign);
    }

    #[test]
    fn what_a_command_applied_is_not_judged_by_its_earlier_pods() {
        let deployment = claim(by_command(), &[workload("Deployment", json!({}), "web:2")]);
        let relation = |image, number| {
            let revision =
                Revision { number, ..Revision::of(&workload("ReplicaSet", json!({}), image)) };
            deployment.relation(&pod("owner", json!({}), image, Some(revision)))
        };
        assert_eq!(relation("web:1", 2), Relation::Outdated);
        assert_eq!(relation("web:2", 1), Relation::Current, "a rollback reuses a ReplicaSet");
        assert_eq!(relation("web:patched", 4), Relation::Current);

        let set = claim(by_command(), &[workload("StatefulSet", json!({}), "hub/db:2")]);
        let relation = |image| set.relation(&pod("owner", json!({}), image, None));
        assert_eq!(relation("hub/db:1"), Relation::Outdated);
        assert_eq!(relation("hub/db:20"), Relation::Outdated);
        assert_eq!(relation("mirror/db:2@sha256:0"), Relation::Current);
    }

    #[test]
    fn no_more_pods_are_watched_than_could_be_ours() {
        let watched = |spec, objects: &[Value]| {
            let topics = claim(spec, objects).topics.into_iter();
            let pods = topics.filter(Topic::is_of_pods);
            pods.map(|topic| (topic.subject, topic.namespace)).collect::<Vec<_>>()
        };
        let ours = workload("Deployment", json!({MANAGED_BY.0: MANAGED_BY.1}), "web");
        let config =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "shop"}});
        let custom =
            json!({"apiVersion": "a.io/v1", "kind": "Db", "metadata": {"namespace": "shop"}});
        let plain = Kubernetes::default;
        assert_eq!(watched(plain(), &[config]), []);
        assert_eq!(watched(plain(), &[ours.clone(), custom]), [(Subject::AllPods, "shop".into())]);
        assert_eq!(watched(plain(), &[ours]), [(Subject::LabelledPods, "shop".into())]);
        let pod_selectors = vec![[("app".into(), "web".into())].into_iter().collect()];
        assert_eq!(
            watched(Kubernetes { pod_selectors, ..plain() }, &[]),
            [(Subject::AllPods, "home".into())]
        );
    }
}
