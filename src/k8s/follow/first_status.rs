//! How long a custom object's first status is waited for, when it is new and after an edit.
//!
//! An object with no status may not have been seen by its operator yet. But many kinds never get one,
//! and a CRD may be installed with no operator. So the CRD decides how long to wait, and each wait ends.
//!
//! A status with no `observedGeneration` does not say which edit it is about. So after an edit it counts
//! once it has changed, or a while has passed.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use super::objects::Tracked;
use crate::{
    k8s::{
        api::{self, Api, escape},
        manifest::{find_condition, is_built_in, items, text},
    },
    model::{ObjectId, ReadyWhen},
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
    pub async fn learn(&self, api: &Api, mut objects: Vec<&mut Tracked>, asked: &ReadyWhen) {
        objects.retain(|object| !is_built_in(&object.id));
        let is_judged =
            |object: &&mut &mut Tracked| object.reports_ready() || *asked != ReadyWhen::default();
        join_all(objects.iter_mut().filter(is_judged).map(|it| it.learn_of_edit(api))).await;
        for object in objects {
            if !lacks_status(&object.live) {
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
    /// Whether it has a `Ready` condition, true or not.
    pub fn reports_ready(&self) -> bool {
        find_condition(&self.live, "Ready").is_some()
    }

    /// Only a read has the times at which its fields were written.
    async fn learn_of_edit(&mut self, api: &Api) {
        let status = &self.live["status"];
        let mut reports = items(&status["conditions"]).iter().chain([status]);
        if self.live["metadata"]["generation"].as_i64() > Some(1)
            && !lacks_status(&self.live)
            && reports.all(|report| report["observedGeneration"].is_null())
            && let Ok(Ok(Some((_, Some(live))))) = timeout(ANSWER_WITHIN, api.read(&self.id)).await
            && let Some(edited) = last_write(&live, "f:spec")
            && last_write(&live, "f:status") <= Some(edited)
        {
            self.unanswered_edit = Some((edited, status.clone()));
        }
    }

    /// When the wait for a status that is about its latest edit ends.
    pub fn answer_due_at(&self) -> Option<Timestamp> {
        let (edited, status) = self.unanswered_edit.as_ref()?;
        edited.checked_add(IF_POSSIBLE).ok().filter(|_| self.live["status"] == *status)
    }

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

/// To the second.
fn last_write(live: &Value, field: &str) -> Option<Timestamp> {
    let managers = items(&live["metadata"]["managedFields"]).iter();
    let writers = managers.filter(|manager| !manager["fieldsV1"][field].is_null());
    writers.filter_map(|writer| text(writer, "/time").parse().ok()).max()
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
