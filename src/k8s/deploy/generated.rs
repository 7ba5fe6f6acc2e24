//! Giving a resource's manifests the live ones of the values that their charts generate.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    chart_values::Settled,
    k8s::{Cluster, api::PARALLEL_REQUESTS},
    logs::Log,
    model::{Generated, Object, ObjectId},
};

/// The objects with generated values, as last seen. One that is deleted comes back as it was, since
/// other resources may hold its values and have no reason to be deployed again.
pub type LastSeen = Mutex<HashMap<ObjectId, Value>>;

pub struct Manifests {
    pub objects: Vec<Arc<Object>>,
    /// Those that their pods read at their start.
    pub configs: Vec<Arc<Object>>,
}

impl Cluster {
    /// Asks the cluster nothing unless a chart generates something.
    pub(super) async fn with_live_values(
        &self,
        rendered: Manifests,
        log: &Log,
    ) -> Result<Manifests> {
        let Manifests { mut objects, mut configs } = rendered;
        let charts = objects.iter().chain(&configs).filter_map(|object| object.generated.clone());
        for chart in charts.unique_by(Arc::as_ptr).collect_vec() {
            let settled = self.settle(chart).await?;
            for (name, key, rendered, live) in settled.secrets() {
                if log.hides(&rendered) {
                    log.add_secret(name, key, live.as_bytes());
                }
            }
            for object in objects.iter_mut().filter(|it| settled.is_for(it)).map(Arc::make_mut) {
                settled.fill(&object.id, &mut object.body);
                say_what_is_kept(&settled, &object.id, log);
            }
            for config in configs.iter_mut().filter(|it| settled.is_for(it)).map(Arc::make_mut) {
                settled.fill_lasting(&config.id, &mut config.body);
                config.generated = None;
            }
        }
        Ok(Manifests { objects, configs })
    }

    async fn settle(&self, chart: Arc<Generated>) -> Result<Settled> {
        let reads = chart.holders.iter().map(|holder| self.last_seen(&holder.id).boxed());
        let reads = stream::iter(reads.collect_vec()).buffered(PARALLEL_REQUESTS);
        let live: Vec<_> = reads.try_collect().await?;
        Ok(tokio::task::spawn_blocking(move || Settled::new(chart, &live)).await?)
    }

    async fn last_seen(&self, id: &ObjectId) -> Result<Value> {
        let found = self.api.read(id).await;
        let found = found.with_context(|| format!("cannot read the generated values of {id}"))?;
        let mut seen = self.generated.lock();
        seen.extend(found.and_then(|(_, live)| Some((id.clone(), live?))));
        Ok(seen.get(id).cloned().unwrap_or_default())
    }
}

/// An edit that a kept value hides must not go unmentioned, and not every such edit can be noticed.
fn say_what_is_kept(settled: &Settled, id: &ObjectId, log: &Log) {
    let kept = settled.kept(id);
    if !kept.is_empty() {
        let fields = kept.iter().map(|(field, _)| field).join(", ");
        log.info(format!("{id} keeps the values that its chart generated earlier: {fields}"));
    }
    for (field, _) in kept.iter().filter(|(_, is_edited)| *is_edited) {
        log.warn(format!(
            "The chart now gives {field} of {id} another length, start or end than the value that \
             is kept. To get a new value, delete the objects that hold it and restart kilter"
        ));
    }
}
