//! Clearing away what would stay broken however often it was applied: a Job that has failed, and a
//! StatefulSet's broken pod of an earlier template.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::apply::was_applied;
use crate::{
    k8s::{
        Cluster,
        api::escape,
        asks_to_be_kept, delete,
        manifest::{condition, is_a, is_held_back, is_observed, items, job_failure, text},
    },
    logs::Log,
    model::AppliedObject,
    process::Scope,
};

const REVISION: &str = "controller-revision-hash";

/// The Jobs that a command has returned as it found them, failed. Only those that a manifest or a
/// chart made are sure to come back when it runs again.
pub fn failed_before(objects: &[AppliedObject], began: Timestamp) -> Vec<&AppliedObject> {
    let has_failed = |AppliedObject { id, live, .. }: &&AppliedObject| {
        let time = |of: &Value, field| text(of, field).parse::<Timestamp>().ok();
        // The cluster's times are whole seconds.
        let is_old = time(live, "/metadata/creationTimestamp")
            .is_some_and(|created| created.as_second() < began.as_second());
        let had_failed = job_failure(live).is_some_and(|failure| {
            is_old || time(failure, "/lastTransitionTime").is_some_and(|at| at <= began)
        });
        let is_from_chart =
            live["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string();
        is_a(id, "Job")
            && had_failed
            && (was_applied(live) || is_from_chart)
            && asks_to_be_kept(live).is_none()
    };
    objects.iter().filter(has_failed).collect()
}

/// A StatefulSet that starts its pods in order rolls nothing out while one of them is not ready,
/// even if the new template would mend it.
fn may_be_stuck(AppliedObject { id, live, .. }: &AppliedObject) -> bool {
    let count = |field: &str| live["status"][field].as_u64().unwrap_or(0);
    is_a(id, "StatefulSet")
        && live["spec"]["podManagementPolicy"] != "Parallel"
        && live["spec"]["updateStrategy"]["type"] != "OnDelete"
        && count("readyReplicas") < count("replicas")
}

impl Cluster {
    /// Deletes the pods that hold up the rollout of a StatefulSet. Their volumes stay.
    pub(super) async fn unstick_rollouts(
        &self,
        applied: &[AppliedObject],
        limit: Duration,
        scope: &Scope,
    ) -> Result<()> {
        for set in applied.iter().filter(|it| may_be_stuck(it) && !self.tenant.borrows(&it.id)) {
            let done = timeout(limit, self.unstick(set, &scope.log)).map(Ok);
            if let Err(error) = scope.unless_canceled(done).await?.context("no answer").flatten() {
                scope.log.warn(format!("Cannot replace the broken pods of {}: {error}", set.id));
            }
        }
        Ok(())
    }

    async fn unstick(&self, set: &AppliedObject, log: &Log) -> Result<()> {
        // Until its controller has seen the edit, it would make the same pod again.
        let path = self.path_of(set).await?;
        let observed = || self.api.wait_for(&path, |live| live.is_none_or(is_observed));
        observed().await?;
        let Some(live) = self.api.get(&path).await? else { return Ok(()) };
        let revision = text(&live, "/status/updateRevision");
        let pods =
            format!("/api/v1/namespaces/{}/pods", escape(text(&live, "/metadata/namespace")));
        let outdated = escape(&format!("{REVISION},{REVISION}!={revision}"));
        let mut stuck = self.api.list(&format!("{pods}?labelSelector={outdated}")).await?;
        stuck.retain(|pod| is_in_the_way(pod, &live));
        if !stuck.is_empty() && live["spec"]["updateStrategy"]["rollingUpdate"].is_null() {
            // Unless this default is spelled out, a deleted pod may come back with its old template.
            let default = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}});
            self.patch(&path, &default).await?;
            observed().await?;
        }
        for pod in stuck {
            let (name, uid) = (text(&pod, "/metadata/name"), text(&pod, "/metadata/uid"));
            delete::request(&self.api, &format!("{pods}/{name}"), uid, "Background").await?;
            log.info(format!("Deleted Pod/{name}: it is not ready, and its template is outdated"));
        }
        Ok(())
    }
}

fn is_in_the_way(pod: &Value, set: &Value) -> bool {
    let owners = items(&pod["metadata"]["ownerReferences"]);
    owners.iter().any(|owner| owner["uid"] == set["metadata"]["uid"])
        && !is_held_back(set, text(pod, "/metadata/name"))
        && condition(pod, "Ready").is_none()
        && pod["metadata"]["deletionTimestamp"].is_null()
}
