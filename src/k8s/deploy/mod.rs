//! From a resource's manifests to objects in the cluster.

mod apply;
mod configs;
mod custom;
mod generated;
mod merge;
mod prepare;
mod stuck;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use configs::configs_read_at_start;

use self::{apply::Apply, configs::InEffect, generated::Manifests};
pub(super) use self::{
    apply::{is_adopted, was_applied_by_kilter_or_tilt},
    configs::AppliedConfigs,
    generated::LastSeen,
};
use super::{Cluster, api::PARALLEL_REQUESTS, manifest};
use crate::{
    model::*,
    process::{Canceled, Scope},
};

/// How long a cancelled deploy waits for a write that is under way, to learn what it made.
const LAST_WRITE: Duration = Duration::from_secs(1);

pub struct Deployment<'a> {
    pub spec: &'a Kubernetes,
    pub images: &'a [Arc<Image>],
    pub built: &'a [BuiltImage],
    /// A trigger: recreate the workloads, and apply what only a trigger applies.
    pub force: bool,
    /// From [`configs_read_at_start`], for restarting the pods that read an edited one.
    pub configs: &'a [Arc<Object>],
    pub restart_on_config: bool,
    pub is_ci: bool,
    pub options: &'a Options,
}

impl Cluster {
    /// Applies objects or runs a custom deploy. What already matches the cluster is skipped.
    /// `footprint` gets all that was applied, even if the rest fails or is cancelled.
    pub async fn deploy(
        &self,
        deployment: Deployment<'_>,
        footprint: &mut Footprint,
        scope: &Scope,
    ) -> Result<Applied> {
        let limit = deployment.options.upsert_timeout;
        let applied = match &deployment.spec.deploy {
            Deploy::Custom(custom) => {
                let objects = custom::run(self, custom, &deployment, footprint, scope).await?;
                Applied { objects, ..Applied::default() }
            }
            Deploy::Objects(objects) => {
                let settle = async {
                    let InEffect { configs, late } = self.configs_in_effect(&deployment).await?;
                    Ok((self.with_live_values(objects.clone(), configs, &scope.log).await?, late))
                };
                let settled = timeout(limit, settle)
                    .map(|settled| settled.map_err(|_| late("waiting for the cluster", limit))?);
                let (Manifests { objects, configs, digests }, late_configs) =
                    scope.unless_canceled(settled).await?;
                let deployment = Deployment { configs: &configs, ..deployment };
                let objects = self.apply_all(&objects, &deployment, footprint, scope).await?;
                Applied { objects, late_configs, generated_configs: digests }
            }
        };
        self.unstick_rollouts(&applied.objects, limit, scope).await?;
        Ok(applied)
    }

    /// In order, with neighbours of one kind side by side.
    async fn apply_all(
        &self,
        objects: &[Arc<Object>],
        deployment: &Deployment<'_>,
        footprint: &mut Footprint,
        scope: &Scope,
    ) -> Result<Vec<AppliedObject>> {
        let limit = deployment.options.upsert_timeout;
        let wanted =
            objects.iter().filter(|object| deployment.force || !object.only_when_triggered);
        let applies: Vec<_> = wanted
            .map(|object| Apply::new(self, object, deployment, &scope.log))
            .collect::<Result<_>>()?;

        // Reading needs no order, so an unchanged resource costs one round trip.
        let reads = applies.iter().map(|apply| apply.read_ahead().boxed()).collect_vec();
        let reads = stream::iter(reads).buffered(PARALLEL_REQUESTS).collect::<Vec<_>>();
        let reads = timeout_at(Instant::now() + limit, reads).map(anyhow::Ok);
        let reads = scope.unless_canceled(reads).await?;
        let mut reads = reads.map_err(|_| late("waiting for the cluster", limit))?.into_iter();

        let mut applied = Vec::new();
        for batch in applies.chunk_by(|a, b| a.id().kind == b.id().kind) {
            let writes = batch.iter().zip(&mut reads).map(|(apply, read)| {
                async move {
                    ensure!(!scope.cancel.is_cancelled(), Canceled);
                    let old = read.as_ref().and_then(|(_, live)| live.as_ref());
                    let limit = limit + time_to_end(apply.id(), old);
                    let live = tokio::select! {
                        live = timeout_at(Instant::now() + limit, apply.run(read)) => live,
                        () = scope.cancel.cancelled().then(|()| sleep(LAST_WRITE)) => bail!(Canceled),
                    };
                    let live =
                        live.map_err(|_| late(&format!("applying {}", apply.id()), limit))?;
                    let live = live.with_context(|| format!("cannot apply {}", apply.id()))?;
                    self.note_applied(apply.object);
                    Ok(applied_object(live))
                }
                .boxed()
            });
            let writes = stream::iter(writes.collect_vec()).buffered(PARALLEL_REQUESTS);
            let written: Vec<_> = writes.collect().await;
            footprint.objects.extend(batch.iter().zip(&written).filter_map(|(apply, object)| {
                let object = ObjectRef::from(object.as_ref().ok()?);
                Some(ObjectRef { is_workload: apply.is_workload, ..object })
            }));
            applied.extend(written.into_iter().collect::<Result<Vec<_>>>()?);
        }
        Ok(applied)
    }
}

/// A bare pod is replaced only once the old one has had its grace period.
fn time_to_end(id: &ObjectId, live: Option<&Value>) -> Duration {
    let pod = live.filter(|_| manifest::is_a(id, "Pod"));
    let grace = pod.and_then(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64());
    Duration::from_secs(grace.unwrap_or(0)).min(Duration::from_hours(24))
}

fn applied_object(mut live: Value) -> AppliedObject {
    // Often most of an object's size, and read by nothing.
    if let Some(Value::Object(metadata)) = live.get_mut("metadata") {
        metadata.shift_remove("managedFields");
    }
    let uid = manifest::text(&live, "/metadata/uid").to_owned();
    AppliedObject { id: manifest::id_of(&live), uid, live: Arc::new(live) }
}

fn late(doing: &str, limit: Duration) -> anyhow::Error {
    anyhow!(
        "timed out after {} {doing}; update_settings(k8s_upsert_timeout_secs=...) allows longer",
        brief(limit)
    )
}
