//! Giving a resource's manifests the live ones of the values that their charts generate.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    chart_values::{GENERATORS_NOTE, Settled},
    k8s::{Cluster, api::PARALLEL_REQUESTS, delete::kubectl, manifest},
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
    /// For [`Applied::generated_configs`](crate::model::Applied).
    pub digests: BTreeMap<ObjectId, String>,
}

impl Cluster {
    /// Asks the cluster nothing unless a chart generates something.
    pub(super) async fn with_live_values(
        &self,
        mut objects: Vec<Arc<Object>>,
        mut configs: Vec<Arc<Object>>,
        log: &Log,
    ) -> Result<Manifests> {
        let mut digests = BTreeMap::new();
        let charts = objects.iter().chain(&configs).filter_map(|object| object.generated.clone());
        for chart in charts.unique_by(Arc::as_ptr).collect_vec() {
            let is_own = |it: &Arc<Object>| it.generated.iter().any(|it| Arc::ptr_eq(it, &chart));
            let live = self.live_holders(&chart).await?;
            if objects.iter().any(is_own) {
                self.refuse_hidden_edits(&chart, &live)?;
            }
            let settled = tokio::task::spawn_blocking(move || Settled::new(chart, &live)).await?;
            for (name, key, rendered, live) in settled.secrets() {
                if log.hides(&rendered) {
                    log.add_secret(name, key, live.as_bytes());
                }
            }
            for object in objects.iter_mut().filter(|it| settled.is_for(it)).map(Arc::make_mut) {
                settled.fill(&object.id, &mut object.body);
                if object.id.is_config() {
                    digests.insert(object.id.clone(), settled.digest(&object.id));
                }
                let (id, fields) = (&object.id, settled.kept(&object.id).join(", "));
                if !fields.is_empty() {
                    log.info(format!(
                        "{id} keeps the values that its chart generated earlier: {fields}"
                    ));
                }
            }
            for config in configs.iter_mut().filter(|it| settled.is_for(it)).map(Arc::make_mut) {
                let Object { id, body, .. } = config;
                // Another resource may have yet to apply a value that is being renewed.
                if digests.contains_key(id) || settled.is_held_by(id, body) {
                    settled.fill_lasting(id, body);
                    digests.insert(id.clone(), settled.digest(id));
                } else {
                    digests.insert(id.clone(), String::new());
                }
                config.generated = None;
            }
        }
        Ok(Manifests { objects, configs, digests })
    }

    async fn live_holders(&self, chart: &Generated) -> Result<Vec<Value>> {
        let reads = chart.holders.iter().map(|it| self.last_seen(chart, &it.id).boxed());
        stream::iter(reads.collect_vec()).buffered(PARALLEL_REQUESTS).try_collect().await
    }

    async fn last_seen(&self, chart: &Generated, id: &ObjectId) -> Result<Value> {
        let found = self.api.read(id).await;
        let found = found.with_context(|| format!("cannot read the generated values of {id}"))?;
        let mut seen = self.generated.lock();
        if let Some((_, Some(live))) = found {
            seen.insert(id.clone(), live.clone());
            return Ok(live);
        }
        // After an edit, deleting it is how the user asks for a new value.
        let earlier = seen.get(id).filter(|earlier| chart.edited_field(id, earlier).is_none());
        Ok(earlier.cloned().unwrap_or_default())
    }

    /// Keeping the value would drop the edit, and a new value could lock the user out of a database.
    fn refuse_hidden_edits(&self, chart: &Generated, live: &[Value]) -> Result<()> {
        let edited = chart.holders.iter().zip(live).filter_map(|(holder, live)| {
            Some((manifest::id_of(live), chart.edited_field(&holder.id, live)?))
        });
        let edited = edited.collect_vec();
        let Some((id, field)) = edited.first() else { return Ok(()) };
        let commands = |verb, rest: &str| {
            let context = &self.info().context.name;
            edited.iter().map(|(id, _)| kubectl(verb, context, id) + rest).join("; ")
        };
        bail!(
            "the chart now generates {field} of {id} in another way, and the live value is kept \
             since data may depend on it\n\
             To go on with the live value, run `{}` and trigger this resource.\n\
             To get a new one and lose what those objects hold, run `{}` and trigger this resource.",
            commands("annotate", &format!(" {GENERATORS_NOTE}-")),
            commands("delete", ""),
        )
    }
}
