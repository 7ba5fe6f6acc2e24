//! How long a new custom object's first status is waited for.
//!
//! An object with no status may not have been seen by its operator yet. But many kinds never get one,
//! and a CRD may be installed with no operator. So the CRD decides how long to wait, and each wait ends.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use super::objects::Tracked;
use crate::{
    k8s::{
        api::{self, Api, escape},
        manifest::{is_built_in, items, text},
    },
    model::ObjectId,
};

const IF_POSSIBLE: Duration = Duration::from_secs(5);
/// Long enough for an operator that is itself starting.
const IF_PROMISED: Duration = Duration::from_mins(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum FirstStatus {
    #[default]
    NotExpected,
    /// Its kind has a `status` subresource, or its CRD cannot be read.
    Possible,
    /// `kubectl get` shows a part of the status in a column.
    Promised,
}

/// By API version and kind.
#[derive(Default)]
pub struct FirstStatuses(Mutex<HashMap<(String, String), FirstStatus>>);

impl FirstStatuses {
    /// Asks the cluster once for each kind, and only about objects that have no status.
    pub async fn learn(&self, api: &Api, objects: Vec<&mut Tracked>) {
        for object in objects {
            if is_built_in(&object.id) || !lacks_status(&object.live) {
                continue;
            }
            let key = (object.id.api_version.clone(), object.id.kind.clone());
            let mut known = self.0.lock().await;
            if !known.contains_key(&key) {
                let read = timeout(ANSWER_WITHIN, read(api, &object.id)).await;
                let found = read.ok().and_then(Result::ok).flatten();
                known.insert(key.clone(), found.unwrap_or(FirstStatus::Possible));
            }
            object.first_status = known[&key];
        }
    }
}

impl Tracked {
    /// When the wait for its first status ends. `None` if there is nothing to wait for.
    pub fn status_due_at(&self) -> Option<Timestamp> {
        let patience = match self.first_status {
            _ if !lacks_status(&self.live) => return None,
            FirstStatus::NotExpected => return None,
            FirstStatus::Possible => IF_POSSIBLE,
            FirstStatus::Promised => IF_PROMISED,
        };
        let created = text(&self.live, "/metadata/creationTimestamp").parse::<Timestamp>().ok()?;
        created.checked_add(patience).ok()
    }
}

/// An object that is known only by its uid has nothing at all.
fn lacks_status(live: &Value) -> bool {
    let status = &live["status"];
    !live.is_null() && (status.is_null() || status.as_object().is_some_and(|it| it.is_empty()))
}

async fn read(api: &Api, id: &ObjectId) -> api::Result<Option<FirstStatus>> {
    let Some(plural) = api.plural(id).await? else { return Ok(None) };
    let name = escape(&format!("{plural}.{}", id.group()));
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
    let crd = api.get(&path).await?.unwrap_or_default();
    let mut versions = items(&crd["spec"]["versions"]).iter();
    let version = versions.find(|it| id.api_version.rsplit('/').next() == it["name"].as_str());
    Ok(version.map(|version| {
        let mut columns = items(&version["additionalPrinterColumns"]).iter();
        if columns.any(|column| text(column, "/jsonPath").starts_with(".status")) {
            FirstStatus::Promised
        } else if version["subresources"]["status"].is_object() {
            FirstStatus::Possible
        } else {
            FirstStatus::NotExpected
        }
    }))
}
