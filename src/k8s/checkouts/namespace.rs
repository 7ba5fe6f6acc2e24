//! An isolated checkout's namespace. Only one that bears the checkout's label is ever used or deleted.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::AS_MANAGER;
use crate::{
    k8s::{
        Cluster, delete,
        manifest::{items, text},
    },
    logs::Log,
    model::{Isolation, brief},
    support::checkout::ClusterRef,
};

const NAME_LABEL: &str = "kilter.dev/instance";
const ID_LABEL: &str = "kilter.dev/checkout";
const TILTFILE_NOTE: &str = "kilter.dev/tiltfile";
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// How long a start waits for the namespace that a `down` has just deleted to go.
const GONE_WITHIN: Duration = Duration::from_mins(2);
/// A cluster may have no controller that makes service accounts.
const ACCOUNT_WITHIN: Duration = Duration::from_secs(5);

pub(super) fn path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}")
}

fn is_terminating(namespace: &Value) -> bool {
    !namespace["metadata"]["deletionTimestamp"].is_null()
}

fn is_own(namespace: &Value, isolation: &Isolation) -> bool {
    namespace["metadata"]["labels"][ID_LABEL] == isolation.id
}

impl Cluster {
    /// Makes the namespace if it is missing. It does nothing for a checkout that is not isolated.
    pub async fn enter_namespace(&self) -> Result<()> {
        let Some(isolation) = self.tenant.isolation() else { return Ok(()) };
        let (name, _turn) = (isolation.namespace(), self.tenant.entering.lock().await);
        let found = self.own_namespace().await?;
        let cluster = ClusterRef {
            context: self.info().context.name.clone(),
            kubeconfigs: self.tenant.kubeconfigs.clone(),
        };
        self.tenant.checkout.remember(|record| _ = record.clusters.insert(cluster))?;
        match found {
            Some(live) if !is_terminating(&live) => return Ok(()),
            Some(live) => self.await_end_of(&live, GONE_WITHIN).await?,
            None => {}
        }
        let wanted = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": name,
            "labels": {NAME_LABEL: isolation.name, ID_LABEL: isolation.id},
            "annotations": {TILTFILE_NOTE: self.tenant.checkout.tiltfile.to_string_lossy()},
        }});
        let all = format!("/api/v1/namespaces?{AS_MANAGER}");
        let made =
            timeout(ANSWER_WITHIN, self.api.write(Method::POST, &all, "json", &wanted)).await;
        match made.context("the cluster does not answer")? {
            Err(error) if error.is(409) => drop(self.own_namespace().await?),
            made => drop(made.with_context(|| format!("cannot make the namespace {name}"))?),
        }
        // Pods are refused until it has its service account.
        let account = format!("{}/serviceaccounts/default", path(&name));
        let _ = timeout(ACCOUNT_WITHIN, self.api.wait_for(&account, |it| it.is_some())).await;
        Ok(())
    }

    /// Fails if a namespace of that name is there, and is not this checkout's.
    pub async fn own_namespace(&self) -> Result<Option<Value>> {
        let Some(isolation) = self.tenant.isolation() else { return Ok(None) };
        let name = isolation.namespace();
        let Some(live) = self.read_namespace(&name).await? else { return Ok(None) };
        let maker = match live["metadata"]["annotations"][TILTFILE_NOTE].as_str() {
            Some(tiltfile) => {
                format!("was made for {tiltfile}, by another checkout, user or machine")
            }
            None => "was not made by kilter".into(),
        };
        ensure!(
            is_own(&live, isolation),
            "the namespace {name} {maker}, so kilter leaves it alone. Choose another name with \
             --isolate=NAME"
        );
        Ok(Some(live))
    }

    /// With all that is in it. It returns once that has gone. A `patience` of zero has no end.
    pub async fn delete_namespace(&self, patience: Duration, log: &Log) -> Result<()> {
        let Some(isolation) = self.tenant.isolation() else { return Ok(()) };
        let name = isolation.namespace();
        let Some(live) = self.read_namespace(&name).await? else { return Ok(()) };
        if !is_own(&live, isolation) {
            log.info(format!("Keeping Namespace/{name}: kilter did not make it for this checkout"));
            return Ok(());
        }
        log.info(format!("Deleting Namespace/{name}"));
        let (path, uid) = (path(&name), text(&live, "/metadata/uid"));
        let asked = timeout(ANSWER_WITHIN, delete::request(&self.api, &path, uid, "Background"));
        let asked = asked.await.context("the cluster does not answer")?;
        asked.with_context(|| format!("cannot delete the namespace {name}"))?;
        self.await_end_of(&live, if patience.is_zero() { Duration::MAX } else { patience }).await?;
        log.info(format!("Deleted Namespace/{name}"));
        Ok(())
    }

    async fn read_namespace(&self, name: &str) -> Result<Option<Value>> {
        let found = timeout(ANSWER_WITHIN, self.api.get(&path(name))).await;
        let found = found.context("the cluster does not answer")?;
        found.with_context(|| format!("cannot read the namespace {name}"))
    }

    async fn await_end_of(&self, namespace: &Value, limit: Duration) -> Result<()> {
        let (name, uid) = (text(namespace, "/metadata/name"), &namespace["metadata"]["uid"]);
        let is_gone = |found: Option<&Value>| found.is_none_or(|it| it["metadata"]["uid"] != *uid);
        if let Ok(gone) = timeout(limit, self.api.wait_for(&path(name), is_gone)).await {
            return Ok(gone?);
        }
        let live = self.read_namespace(name).await?.unwrap_or_default();
        let troubles =
            items(&live["status"]["conditions"]).iter().filter(|it| it["status"] == "True");
        let troubles = troubles.map(|it| format!(". {}", text(it, "/message"))).join("");
        bail!("the namespace {name} is still being deleted after {}{troubles}", brief(limit))
    }
}
