//! Reading and deleting one object for the pod view. Nothing here is scrubbed.

use anyhow::{Context, Result, bail};
use http::Request;
use jiff::Timestamp;
use kube::client::Body;
use serde_json::Value;

use super::{
    Cluster, Deletion,
    api::{ObjectPaths, escape},
    delete,
    manifest::text,
};
use crate::model::{ObjectRef, PartEvent, PartId};

impl Cluster {
    /// As the cluster has it now.
    pub async fn live(&self, part: &PartId) -> Result<Value> {
        Ok(self.find(part).await?.1)
    }

    /// A StatefulSet's new pod has the name of the one that was asked about, so the uid must match.
    async fn find(&self, part: &PartId) -> Result<(ObjectPaths, Value)> {
        match self.api.read(&part.object).await? {
            Some((place, Some(live))) if live["metadata"]["uid"] == *part.uid => Ok((place, live)),
            _ => bail!("{} is gone", part.object),
        }
    }

    /// The last `lines` that a pod's container wrote before its latest restart.
    pub async fn previous_log(&self, part: &PartId, lines: usize) -> Result<Vec<u8>> {
        let pod = self.api.locate(&part.object).await?.context("the cluster has no Pods")?.path;
        let container = escape(part.name());
        let path = format!("{pod}/log?container={container}&previous=true&tailLines={lines}");
        let response = self.api.send(Request::get(path).body(Body::empty())?).await?;
        Ok(response.into_body().collect_bytes().await?.into())
    }

    pub async fn events(&self, part: &PartId) -> Result<Vec<PartEvent>> {
        // Those of an object that has no namespace are kept in this one.
        let namespace = escape(part.object.namespace.as_deref().unwrap_or("default"));
        let about = escape(&format!("involvedObject.uid={}", part.uid));
        let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector={about}");
        Ok(self.api.list(&path).await?.iter().map(event).collect())
    }

    /// Fails for what a disable would keep, such as a volume, or an object of another checkout's too.
    pub async fn may_delete(&self, part: &PartId) -> Result<()> {
        self.find_deletable(part).await.map(drop)
    }

    async fn find_deletable(&self, part: &PartId) -> Result<(ObjectPaths, Value)> {
        let (place, live) = self.find(part).await?;
        let object = ObjectRef { id: place.id.clone(), ..ObjectRef::default() };
        match self.why_kept(&object, &live, Deletion::Removal).await? {
            Some(reason) => bail!("{} is kept: {reason}", part.object),
            None => Ok((place, live)),
        }
    }

    pub async fn delete_part(&self, part: &PartId) -> Result<()> {
        let (place, live) = self.find_deletable(part).await?;
        Ok(delete::remove(&self.api, &place, &live, Deletion::Removal).await?)
    }
}

fn event(event: &Value) -> PartEvent {
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/metadata/creationTimestamp"];
    let at = times.iter().filter_map(|time| text(event, time).parse::<Timestamp>().ok()).max();
    let count = event["series"]["count"].as_u64().or(event["count"].as_u64());
    let repeats = count.filter(|count| *count > 1).map(|count| format!(" ({count} times)"));
    let (reason, message) = (text(event, "/reason"), text(event, "/message").trim_end());
    PartEvent {
        at: at.unwrap_or_default(),
        is_warning: event["type"] != "Normal",
        text: format!("{reason}: {message}{}", repeats.unwrap_or_default()),
    }
}
