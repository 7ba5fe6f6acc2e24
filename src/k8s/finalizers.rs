//! Objects that cannot go without an operator's help: finding them, and waiting until they have gone.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail};
use futures::FutureExt;
use itertools::Itertools;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{
    Cluster,
    api::{self, Api, escape},
    delete::{Doomed, Guard, side_by_side},
    manifest::{is_a, is_built_in, items, text},
};
use crate::{
    model::{ObjectId, brief},
    process::Scope,
};

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

impl Cluster {
    /// Gives each object its [`Guard`]. It asks the cluster only about CRDs.
    pub async fn find_guards(&self, doomed: &mut [&mut Doomed], limit: Duration) -> Result<()> {
        let known: HashSet<_> = doomed.iter().map(|it| uid(&it.live)).collect();
        let each = doomed.iter().map(|it| (it.id(), guard(&self.api, it, &known).boxed()));
        let guards = side_by_side(each.collect(), limit).await?;
        for (object, guard) in doomed.iter_mut().zip(guards) {
            // One whose objects may not be listed is deleted like any other.
            object.guard = guard.unwrap_or_default();
        }
        Ok(())
    }

    /// For objects whose deletion has begun. Fails with those that are left after `patience`, unless
    /// that is zero. `limit` is for each request.
    pub async fn await_finalizers(
        &self,
        mut left: Vec<&Doomed>,
        patience: Duration,
        limit: Duration,
        scope: &Scope,
    ) -> Result<()> {
        let began = Instant::now();
        loop {
            let reads = left.iter().map(|it| (it.id(), self.api.get(&it.place.path).boxed()));
            let (reads, mut waits) = (side_by_side(reads.collect(), limit).await?, Vec::new());
            for (object, live) in std::mem::take(&mut left).into_iter().zip(reads) {
                match what_holds(object, live?.as_ref()) {
                    Some(what) => {
                        left.push(object);
                        waits.push(format!("{} ({what})", object.id()));
                    }
                    None => scope.log.info(format!("Deleted {}", object.id())),
                }
            }
            let (waits, waited) = (waits.join(", "), began.elapsed());
            let pause = match patience.checked_sub(waited) {
                _ if left.is_empty() => return Ok(()),
                _ if patience.is_zero() => PROGRESS_EVERY,
                Some(rest) => rest.min(PROGRESS_EVERY),
                None => bail!(
                    "still waiting for {waits} after {}. `kilter down --timeout` allows longer. If \
                     no operator is there to finish the clean-up, remove the finalizers with \
                     `kubectl edit`",
                    brief(patience)
                ),
            };
            scope.log.info(format!("Waiting for {waits}: {}s so far", waited.as_secs()));
            let all_released = async {
                for object in &left {
                    let is_released = |live: Option<&Value>| what_holds(object, live).is_none();
                    self.api.wait_for(&object.place.path, is_released).await?;
                }
                api::Result::Ok(())
            };
            timeout(pause, all_released).await.unwrap_or(Ok(()))?;
        }
    }
}

fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

/// `known` has the uids of all that is being deleted by name.
async fn guard(api: &Api, doomed: &Doomed, known: &HashSet<&str>) -> api::Result<Guard> {
    let Doomed { live, .. } = doomed;
    if !operator_finalizers(doomed.id(), live).is_empty() {
        return Ok(Guard::Finalizers);
    }
    let versions = items(&live["spec"]["versions"]);
    let served = versions.iter().find(|version| version["served"] == true);
    let Some(served) = served.filter(|_| is_a(doomed.id(), "CustomResourceDefinition")) else {
        return Ok(Guard::None);
    };
    let path = [text(live, "/spec/group"), text(served, "/name"), text(live, "/spec/names/plural")];
    let instances = api.list(&format!("/apis/{}", path.map(escape).join("/"))).await?;
    let is_guarded =
        |it: &Value| !items(&it["metadata"]["finalizers"]).is_empty() && !known.contains(uid(it));
    Ok(if instances.iter().any(is_guarded) { Guard::Instances } else { Guard::None })
}

/// In words. `None` once it needs its operator no longer.
fn what_holds(doomed: &Doomed, live: Option<&Value>) -> Option<String> {
    let live = live.filter(|live| uid(live) == uid(&doomed.live))?;
    match operator_finalizers(doomed.id(), live)[..] {
        [] => is_a(doomed.id(), "CustomResourceDefinition")
            .then(|| "the finalizers of its objects".into()),
        ref names => Some(format!("finalizer {}", names.iter().join(", "))),
    }
}

/// Without those that the cluster removes itself, as it does a claim's once no pod uses that.
fn operator_finalizers<'a>(id: &ObjectId, live: &'a Value) -> Vec<&'a str> {
    let is_the_clusters = |name: &str| {
        let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
        ["foregroundDeletion", "orphan"].contains(&name)
            || is_built_in(id)
                && ["kubernetes.io", ".k8s.io", "external-attacher"]
                    .iter()
                    .any(|own| domain.ends_with(own))
    };
    let all = items(&live["metadata"]["finalizers"]).iter().filter_map(Value::as_str);
    all.filter(|name| !is_the_clusters(name)).collect()
}
