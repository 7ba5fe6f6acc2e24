//! Running a resource's Jobs, CronJobs and bare Pods again. What was applied comes in, and goes out
//! with the new objects in place of the old.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::{
    Cluster, Deployment,
    manifest::{id_of, is_a, items, set, text},
};
use crate::{
    logs::Log,
    model::{Applied, AppliedObject, Deploy, Footprint, Kubernetes, Object, ObjectId},
    process::Scope,
};

impl Cluster {
    pub async fn run_again(
        &self,
        applied: &Applied,
        deployment: Deployment<'_>,
        footprint: &mut Footprint,
        scope: &Scope,
    ) -> Result<Applied> {
        let mut new = Vec::new();
        if let Deploy::Objects(declared) = &deployment.spec.deploy {
            let is_task = |it: &&Arc<Object>| is_a(&it.id, "Job") || is_a(&it.id, "Pod");
            let deploy = Deploy::Objects(declared.iter().filter(is_task).cloned().collect());
            let spec = &Kubernetes { deploy, ..Kubernetes::default() };
            new = self.deploy(Deployment { spec, ..deployment }, footprint, scope).await?.objects;
        }
        for object in &new {
            let was_kept = applied.objects.iter().any(|old| old.uid == object.uid);
            ensure!(!was_kept, "{} asks to be kept, so it cannot be made anew", object.id);
        }
        for cron in applied.objects.iter().filter(|it| is_a(&it.id, "CronJob")) {
            let start = |scope: Scope| async move {
                scope.unless_canceled(self.run_now(&cron.id, &scope.log)).await
            };
            new.push(scope.within(deployment.options.upsert_timeout, "the restart", start).await?);
        }
        if new.is_empty() {
            scope.log.warn("It has no pod to restart");
        }
        let mut objects = applied.objects.clone();
        objects.retain(|old| new.iter().all(|it| it.id != old.id));
        objects.extend(new);
        Ok(Applied { objects, ..applied.clone() })
    }

    /// Makes a Job from a CronJob's template, in place of the last one that was made so.
    pub async fn run_now(&self, cron: &ObjectId, log: &Log) -> Result<AppliedObject> {
        let live = self.api.read(cron).await?.and_then(|(_, live)| live);
        let live = live.with_context(|| format!("{cron} is gone. A trigger brings it back"))?;
        let job = manual_job(&live);
        let id = id_of(&job);
        let (place, earlier) = self.api.read(&id).await?.context("the cluster has no Jobs")?;
        if let Some(earlier) = earlier {
            let mut owners = items(&earlier["metadata"]["ownerReferences"]).iter();
            let is_ours =
                owners.any(|owner| owner["kind"] == "CronJob" && owner["name"] == *cron.name);
            ensure!(is_ours, "cannot run {cron}: {id} is in the way, and kilter did not make it");
            self.delete_and_wait(&as_applied(earlier), log).await?;
        }
        let made = self.api.write(Method::POST, &place.collection, "json", &job).await;
        let made = made.with_context(|| format!("cannot create {id}"))?;
        log.info(format!("Created {id} from {cron}"));
        Ok(as_applied(made.object))
    }
}

fn as_applied(live: Value) -> AppliedObject {
    AppliedObject { id: id_of(&live), uid: text(&live, "/metadata/uid").into(), live: live.into() }
}

/// The CronJob owns it, so that it goes when that does, but is not its controller, which would
/// warn of a Job that it did not start. A CronJob's name leaves room for eleven more characters.
fn manual_job(cron: &Value) -> Value {
    let (meta, template) = (&cron["metadata"], &cron["spec"]["jobTemplate"]);
    let owner = json!({
        "apiVersion": cron["apiVersion"], "kind": "CronJob", "name": meta["name"], "uid": meta["uid"],
    });
    let mut job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": template["spec"], "metadata": {
        "name": format!("{}-manual", text(meta, "/name")),
        "namespace": meta["namespace"],
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [owner],
    }});
    set(&mut job, &["metadata", "annotations", "cronjob.kubernetes.io/instantiate"], "manual");
    job
}
