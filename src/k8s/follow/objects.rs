//! The latest word on each object that a deploy applied, and whether it is still there.
//!
//! It starts from what the deploy returned, so no verdict waits for a watch. A watch may lag, or
//! miss an object whose label was changed, so an object counts as deleted only once a read says so.

use std::{collections::HashSet, sync::Arc, time::Duration};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    first_status::FirstStatus,
    watches::{Topic, is_judged_by_status},
};
use crate::{
    k8s::{
        api::{self, Api, escape},
        manifest::{
            TEMPLATE_HASH, condition, containers, is_a, is_built_in, items, set, template,
            template_pointer, text,
        },
    },
    logs::Log,
    model::{Applied, AppliedObject, ObjectId},
};

/// The pause between two reads of an object that may not be watched. It grows as its deploy ages.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Tracked {
    pub id: ObjectId,
    pub uid: String,
    /// Its latest known state, which is kept after its deletion.
    pub live: Arc<Value>,
    /// As the deploy returned it.
    applied: Arc<Value>,
    /// Its latest state that has a pod template, which a watch leaves out.
    whole: Arc<Value>,
    pub is_deleted: bool,
    /// False once the cluster has refused the watch of its kind.
    pub is_watched: bool,
    /// Its deletion policy may remove it.
    pub is_helm_hook: bool,
    pub first_status: FirstStatus,
    /// When its spec was edited, with the status that it has had since before then.
    pub unanswered_edit: Option<(Timestamp, Value)>,
    /// The watch that should show it, until it has.
    awaited_in: Option<Topic>,
}

/// What a read has found under an object's name.
pub type Reading = (ObjectId, Option<Value>);

pub struct Objects {
    api: Api,
    log: Log,
    all: IndexMap<ObjectId, Tracked>,
    reads: JoinSet<Option<Reading>>,
    deployed_at: Instant,
}

impl Tracked {
    pub fn new(AppliedObject { id, uid, live }: &AppliedObject) -> Self {
        Self {
            id: id.clone(),
            uid: uid.clone(),
            live: live.clone(),
            applied: live.clone(),
            whole: live.clone(),
            is_deleted: is_terminating(live),
            is_watched: true,
            is_helm_hook: !live["metadata"]["annotations"]["helm.sh/hook"].is_null(),
            first_status: FirstStatus::default(),
            unanswered_edit: None,
            awaited_in: None,
        }
    }

    /// How its pods now differ from those that were deployed, if something else has changed them.
    pub fn replacement(&self) -> Option<String> {
        let (applied, live) =
            (template(&self.id, &self.applied)?, template(&self.id, &self.whole)?);
        // A restart, a new scale or an added sidecar leaves them running the same code.
        let other_image = containers(applied).find_map(|ours| {
            let theirs = containers(live).find(|it| it["name"] == ours["name"])?;
            (theirs["image"] != ours["image"]).then(|| format!("runs {}", text(theirs, "/image")))
        });
        let [ours, theirs] = [applied, live].map(|it| &it["metadata"]["labels"][TEMPLATE_HASH]);
        other_image.or_else(|| {
            (!ours.is_null() && ours != theirs).then(|| "has another pod template".into())
        })
    }

    fn see(&mut self, live: &Arc<Value>) {
        let uid = text(live, "/metadata/uid");
        // Pods belong to the uid that was applied. What makes none is as good when made by hand.
        let is_stand_in = self.is_deleted
            && uid != self.uid
            && !is_terminating(live)
            && is_built_in(&self.id)
            && template_pointer(&self.id).is_none();
        if is_stand_in || (uid == self.uid && generation(live) >= generation(&self.live)) {
            (self.uid, self.live, self.awaited_in) = (uid.to_owned(), live.clone(), None);
            self.is_deleted &= !is_stand_in;
            if template(&self.id, live).is_some() {
                self.whole = live.clone();
            }
        }
    }
}

impl Objects {
    pub fn new(api: Api, log: Log) -> Self {
        Self { api, log, all: IndexMap::new(), reads: JoinSet::new(), deployed_at: Instant::now() }
    }

    pub fn retarget(&mut self, applied: &Applied) {
        let track = |object: &AppliedObject| {
            (object.id.clone(), Tracked { awaited_in: Topic::of(object), ..Tracked::new(object) })
        };
        self.all = applied.objects.iter().map(track).collect();
        (self.reads, self.deployed_at) = (JoinSet::new(), Instant::now());
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tracked> {
        self.all.values()
    }

    pub fn all_mut(&mut self) -> Vec<&mut Tracked> {
        self.all.values_mut().collect()
    }

    /// False if it is none of these objects.
    pub fn see(&mut self, seen: &AppliedObject) -> bool {
        let Some(object) = self.all.get_mut(&seen.id) else { return false };
        let is_edited = generation(&seen.live) > generation(&object.live);
        object.see(&seen.live);
        // Only a read tells whether an edit has changed a workload's template.
        if is_terminating(&seen.live) || is_edited && template_pointer(&seen.id).is_some() {
            self.check(|object| object.uid == seen.uid);
        }
        true
    }

    pub fn listed(&mut self, topic: &Topic) {
        self.check(|object| object.awaited_in.as_ref() == Some(topic));
    }

    /// The watches of pods stand in for those of bare Pods.
    pub fn pods_listed(&mut self, exists: impl Fn(&str) -> bool) {
        self.check(|object| is_a(&object.id, "Pod") && !exists(&object.uid));
    }

    pub fn refused(&mut self, topic: &Topic) {
        let covered = self.all.values_mut().filter(|object| topic.is_about(&object.id));
        covered.for_each(|object| object.is_watched = false);
    }

    /// Reads the objects that there is cause to doubt. The answers come from [`Self::next_reading`].
    pub fn check(&mut self, doubt: impl Fn(&Tracked) -> bool) {
        self.check_after(None, doubt);
    }

    /// Reads stand in for a watch that was refused, where an object's status matters.
    pub fn poll_unwatched(&mut self) {
        if self.reads.is_empty() {
            let pause = (self.deployed_at.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.check_after(Some(pause), |it| !it.is_watched && is_judged_by_status(&it.id));
        }
    }

    fn check_after(&mut self, pause: Option<Duration>, doubt: impl Fn(&Tracked) -> bool) {
        let doubted = self.all.values().filter(|it| !it.live.is_null() && doubt(it));
        for Tracked { id, live, .. } in doubted.filter(|object| !object.is_deleted) {
            let (api, log) = (self.api.clone(), self.log.clone());
            let (id, last) = (id.clone(), live.clone());
            self.reads.spawn(async move {
                if let Some(pause) = pause {
                    sleep(pause).await;
                }
                let found = api::retry(&format!("read {id}"), &log, || api.read(&id)).await.ok()?;
                let found = match found.and_then(|(_, live)| live) {
                    None if is_a(&id, "Job") => completed_unseen(&api, &last).await,
                    found => found,
                };
                Some((id, found))
            });
        }
    }

    /// `None` at once if no read is under way.
    pub async fn next_reading(&mut self) -> Option<Reading> {
        loop {
            if let Ok(Some(reading)) = self.reads.join_next().await? {
                return Some(reading);
            }
        }
    }

    pub fn absorb(&mut self, (id, found): Reading) {
        let Some(object) = self.all.get_mut(&id) else { return };
        let found = found.filter(|live| !is_terminating(live)).map(Arc::new);
        object.is_deleted |= found.as_ref().is_none_or(|it| it["metadata"]["uid"] != *object.uid);
        found.iter().for_each(|live| object.see(live));
    }
}

/// A command such as `kubectl get all` also prints the ReplicaSets and pods of what it deployed. Those
/// come and go, and are judged as parts of their workload.
pub fn without_offspring(applied: &Applied) -> Applied {
    let built_in = || applied.objects.iter().filter(|it| is_built_in(&it.id));
    let uids: HashSet<_> = built_in().map(|it| &*it.uid).collect();
    let deployments = built_in().filter(|it| it.id.kind == "Deployment");
    let deployments: HashSet<_> = deployments.map(|it| (&it.id.namespace, &*it.id.name)).collect();
    let is_offspring = |object: &AppliedObject| {
        let owners = items(&object.live["metadata"]["ownerReferences"]).iter();
        owners.filter(|owner| owner["controller"] == true).any(|owner| {
            // The ReplicaSet may not have been printed. It is named after its Deployment.
            let stem = text(owner, "/name").rsplit_once('-').map_or("", |(stem, _)| stem);
            uids.contains(text(owner, "/uid"))
                || owner["kind"] == "ReplicaSet"
                    && deployments.contains(&(&object.id.namespace, stem))
        })
    };
    let objects = applied.objects.iter().filter(|it| !is_offspring(it)).cloned().collect();
    Applied { objects, ..Applied::default() }
}

/// A Job as it ended, if it was cleaned away before any watch showed that. Its events outlast it.
async fn completed_unseen(api: &Api, job: &Value) -> Option<Value> {
    if job["spec"]["ttlSecondsAfterFinished"].is_null() || condition(job, "Complete").is_some() {
        return None;
    }
    let (namespace, uid) = (escape(text(job, "/metadata/namespace")), text(job, "/metadata/uid"));
    let selector = escape(&format!("involvedObject.uid={uid},reason=Completed"));
    let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector={selector}");
    api.list(&path).await.ok().filter(|events| !events.is_empty())?;
    let mut job = job.clone();
    set(&mut job, &["status", "conditions"], json!([{"type": "Complete", "status": "True"}]));
    Some(job)
}

fn generation(live: &Value) -> Option<i64> {
    live["metadata"]["generation"].as_i64()
}

fn is_terminating(live: &Value) -> bool {
    !live["metadata"]["deletionTimestamp"].is_null()
}
