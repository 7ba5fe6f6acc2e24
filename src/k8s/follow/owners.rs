//! Tracing an object up to the objects that own it.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    k8s::{
        api::{self, Api, pause_after},
        manifest::{self, is_a, text},
    },
    model::ObjectId,
};

/// Real chains are three or four long, but nothing stops a cycle.
const MAX_OWNERS: usize = 16;
/// Past this many, all are forgotten, and looked up again as needed.
const MAX_REMEMBERED: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The uid of the object itself, and then those of its owners, however indirect.
    pub uids: Vec<String>,
    /// The revision of the ReplicaSet among those owners.
    pub revision: Option<Revision>,
    /// When the first of its direct owners was created.
    pub owner_created: Option<Timestamp>,
}

/// One version of a Deployment's pod template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    pub number: u64,
    pub template: String,
}

impl Revision {
    /// The revision of a Deployment or a ReplicaSet.
    pub fn of(object: &Value) -> Self {
        let mut template = object["spec"]["template"].clone();
        if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
            labels.shift_remove("pod-template-hash");
        }
        let number = text(object, "/metadata/annotations/deployment.kubernetes.io~1revision");
        let parts = ["/metadata/labels", "/metadata/annotations", "/spec"];
        let parts = parts.map(|part| template.pointer(part).cloned().unwrap_or_default());
        Self { number: number.parse().unwrap_or(0), template: manifest::digest(parts.into()) }
    }
}

#[derive(Default)]
struct Known {
    owners: Vec<OwnerReference>,
    revision: Option<Revision>,
    created: Option<Timestamp>,
}

/// What is known of objects, by uid. Each is read from the cluster once.
#[derive(Default)]
pub struct Owners(Mutex<HashMap<String, Arc<OnceCell<Known>>>>);

impl Owners {
    pub async fn of_pod(&self, api: &Api, pod: &ObjectMeta) -> Lineage {
        let uid = pod.uid.clone().unwrap_or_default();
        // A pod can be adopted or let go, so the latest word on it replaces what was known.
        let known =
            Known { owners: pod.owner_references.clone().unwrap_or_default(), ..Known::default() };
        let mut lineage = self.trace(api, pod.namespace.as_deref(), known.owners.clone()).await;
        self.remember(uid.clone(), Arc::new(known.into()));
        lineage.uids.insert(0, uid);
        lineage
    }

    /// Follows owner references upwards, starting from these.
    pub async fn trace(
        &self,
        api: &Api,
        namespace: Option<&str>,
        mut pending: Vec<OwnerReference>,
    ) -> Lineage {
        let mut lineage = Lineage::default();
        let first = pending.first().map(|owner| owner.uid.clone());
        while lineage.uids.len() < MAX_OWNERS
            && let Some(object) = pending.pop()
        {
            let cell = self.0.lock().get(&object.uid).cloned().unwrap_or_default();
            self.remember(object.uid.clone(), cell.clone());
            let known = cell.get_or_init(|| look_up(api, namespace, &object)).await;
            pending.extend(known.owners.iter().cloned());
            lineage.revision = lineage.revision.or_else(|| known.revision.clone());
            if first.as_ref() == Some(&object.uid) {
                lineage.owner_created = known.created;
            }
            lineage.uids.push(object.uid);
        }
        lineage
    }

    /// Saves looking up what a deploy has just been told.
    pub fn learn(&self, id: &ObjectId, live: &Value) {
        if !live.is_null() {
            self.remember(text(live, "/metadata/uid").to_owned(), Arc::new(known(id, live).into()));
        }
    }

    fn remember(&self, uid: String, cell: Arc<OnceCell<Known>>) {
        let mut known = self.0.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(uid, cell);
    }
}

/// What is gone or hidden has no owners.
async fn look_up(api: &Api, namespace: Option<&str>, object: &OwnerReference) -> Known {
    let id = ObjectId {
        api_version: object.api_version.clone(),
        kind: object.kind.clone(),
        namespace: namespace.map(str::to_owned),
        name: object.name.clone(),
    };
    let read = async || -> api::Result<Option<Value>> {
        let Some(place) = api.locate(&id).await? else { return Ok(None) };
        api.get(&place.path).await
    };
    let mut failures = 0;
    loop {
        match read().await {
            Ok(Some(live)) if text(&live, "/metadata/uid") == object.uid => {
                return known(&id, &live);
            }
            // An outage passes. A broken extension API may not, and holds up the whole namespace.
            Err(error) if error.code.is_none() || (error.code >= Some(429) && failures < 2) => {}
            _ => return Known::default(),
        }
        pause_after(failures).await;
        failures += 1;
    }
}

fn known(id: &ObjectId, live: &Value) -> Known {
    Known {
        owners: Vec::deserialize(&live["metadata"]["ownerReferences"]).unwrap_or_default(),
        revision: is_a(id, "ReplicaSet").then(|| Revision::of(live)),
        created: text(live, "/metadata/creationTimestamp").parse().ok(),
    }
}
