//! Restarting a target's pods: each is deleted, and its controller makes another.

use std::collections::HashSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;

use super::{
    FollowTarget,
    claim::{Claim, Relation},
    objects::without_offspring,
    pod::PodView,
};
use crate::{
    k8s::{
        Cluster,
        api::escape,
        manifest::{is_built_in, template_pointer},
    },
    logs::Log,
    model::{AppliedObject, Restarted},
};

impl Cluster {
    /// `None` if nothing of the target keeps pods running.
    pub async fn restart_pods(
        &self,
        target: &FollowTarget,
        log: &Log,
    ) -> Result<Option<Restarted>> {
        let applied = without_offspring(&target.applied);
        let mut pods = self.list_pods(target).await.context("cannot list its pods")?;
        pods.retain(|pod| pod.summary.would_be_replaced() && !pod.ended_by_itself);
        let is_server = |it: &AppliedObject| {
            template_pointer(&it.id).is_some() && !matches!(&*it.id.kind, "Job" | "CronJob" | "Pod")
        };
        if pods.is_empty() && !applied.objects.iter().any(is_server) {
            return Ok(None);
        }
        if pods.is_empty() {
            log.warn("It has no pod to restart");
        }
        let (mut rolled, mut uncounted) = (HashSet::new(), 0);
        for PodView { summary: pod, lineage, .. } in pods.iter().filter(|pod| !pod.terminating) {
            let owner = applied.objects.iter().find(|it| lineage.uids.contains(&it.uid));
            let owner_uid = owner.map(|it| &it.uid);
            uncounted += usize::from(!owner.is_some_and(|it| is_built_in(&it.id)));
            if rolled.contains(&owner_uid) {
                continue;
            }
            let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name);
            let deleted = self.delete_or_roll(&path, &pod.uid, owner, log).await;
            if deleted.with_context(|| format!("cannot restart pod {}", pod.name))? {
                log.info(format!("Deleted Pod/{}", pod.name));
            } else {
                rolled.insert(owner_uid);
            }
        }
        Ok(Some(Restarted {
            pods: pods.into_iter().map(|pod| pod.summary.uid).collect(),
            uncounted,
        }))
    }

    /// It asks the cluster, since a watch may be behind.
    async fn list_pods(&self, target: &FollowTarget) -> Result<Vec<PodView>> {
        let claim = Claim::new(target, self.info().context.default_namespace());
        let mut pods = Vec::new();
        for topic in claim.topics.iter().filter(|topic| topic.is_of_pods()) {
            let labels = escape(&topic.config().label_selector.unwrap_or_default());
            let namespace = escape(&topic.namespace);
            let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={labels}");
            for pod in self.api.list(&path).await? {
                // From text, as the watches read it, so that the program holds one such parser.
                let pod: Pod = serde_json::from_str(&pod.to_string())?;
                let lineage = self.watches.owners.of_pod(&self.api, &pod.metadata).await;
                pods.push(PodView::of(pod, lineage));
            }
        }
        pods.retain(|pod| claim.relation(pod) != Relation::Foreign);
        Ok(pods)
    }
}
