//! Marking the pods that a live update has changed, and replacing them.
//!
//! A mark is an annotation, so it arrives with the watch of the pods and costs no request to read.
//! Both jobs go to the pod if the user's role allows, and else to the applied object that owns it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Method;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{
    Cluster, Deployment, api, asks_to_be_kept, delete,
    manifest::{is_a, items, text},
};
use crate::{
    logs::Log,
    model::{AppliedObject, Container, Deploy, Footprint, Kubernetes},
    process::{Mark, Scope},
};

/// A mark's key is this prefix, the pod's uid, a dot and the mark's writer. The value is the container's
/// name, the digest and any lasting paths.
const MARK_PREFIX: &str = "synced.kilter.dev/";
const MARK_WITHIN: Duration = Duration::from_secs(20);
/// In bytes. An owner has the marks of all its pods, and its annotations must fit in 256 KiB.
const PATHS_ON_OWNER: usize = 4 << 10;
/// A controller rolls these out anew when their template changes.
const RESTARTABLE: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// The marks that these annotations hold for a container.
pub fn marks<'a>(
    container: &Container,
    annotations: impl Iterator<Item = (&'a String, &'a str)>,
) -> Vec<(String, String)> {
    let own = annotations.filter(|(key, _)| marked_pod(key) == Some(&container.pod_uid));
    let mark = |(_, value): (_, &str)| {
        let mut words = value.split(' ').map(str::to_owned);
        words.next().filter(|name| *name == container.name)?;
        Some((words.next()?, words.next().unwrap_or_default()))
    };
    own.filter_map(mark).collect()
}

pub fn annotations(object: &Value) -> impl Iterator<Item = (&String, &str)> {
    let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
    all.filter_map(|(key, value)| Some((key, value.as_str()?)))
}

fn marked_pod(key: &str) -> Option<&str> {
    Some(key.strip_prefix(MARK_PREFIX)?.split_once('.')?.0)
}

impl Cluster {
    pub async fn mark(&self, container: &Container, mark: &Mark) -> Result<()> {
        let (pods, pod) = paths(container)?;
        let key = format!("{MARK_PREFIX}{}.{}", container.pod_uid, mark.writer);
        let note = |paths: &str| {
            let value = format!("{} {} {paths}", container.name, mark.digest);
            Map::from_iter([(key.clone(), value.trim_end().into())])
        };
        let write = async {
            match (self.annotate(&pod, &note(&mark.lasting_paths)).await, &container.owner) {
                (Err(error), Some(owner)) if error.is(403) => {
                    let paths = Some(&*mark.lasting_paths).filter(|it| it.len() <= PATHS_ON_OWNER);
                    self.mark_owner(owner, &note(paths.unwrap_or_default()), &pods).await
                }
                (Err(error), _) if !error.is(404) => Err(error.into()),
                _ => Ok(()),
            }
        };
        tokio::time::timeout(MARK_WITHIN, write).await.context("no answer")?
    }

    /// A mark on the owner outlives its pod, so the marks of pods that are gone are taken off.
    async fn mark_owner(
        &self,
        owner: &AppliedObject,
        note: &Map<String, Value>,
        pods: &str,
    ) -> Result<()> {
        let path = self.path_of(owner).await?;
        let marked = self.annotate(&path, note).await?;
        let others = annotations(&marked).filter(|(key, _)| !note.contains_key(*key));
        let mut others = others.filter_map(|(key, _)| Some((key, marked_pod(key)?))).collect_vec();
        if !others.is_empty() {
            let listed = self.api.get(pods).await?.unwrap_or_default();
            let listed = items(&listed["items"]);
            others.retain(|(_, uid)| listed.iter().all(|pod| text(pod, "/metadata/uid") != *uid));
        }
        if !others.is_empty() {
            let gone = others.into_iter().map(|(key, _)| (key.clone(), Value::Null));
            self.annotate(&path, &gone.collect()).await?;
        }
        Ok(())
    }

    /// Gives these containers new pods. `deployment` must be deployed next.
    pub async fn replace_pods(
        &self,
        containers: &[Container],
        deployment: &Deployment<'_>,
        footprint: &mut Footprint,
        scope: &Scope,
    ) -> Result<()> {
        let owned = containers.iter().filter_map(|it| Some((it.owner.as_deref()?, it)));
        for group in owned.into_group_map_by(|(owner, _)| &owner.uid).into_values() {
            let (owner, containers) = (group[0].0, group.iter().map(|(_, it)| *it).collect_vec());
            // Nothing would bring a bare pod back, and a Job would count its pod's end as a failure.
            let replaced = match is_a(&owner.id, "Pod") || is_a(&owner.id, "Job") {
                true => self.recreate(owner, deployment, footprint, scope).await,
                false => scope.unless_canceled(self.roll(owner, &containers, scope)).await,
            };
            let name = containers[0].full_name();
            replaced.with_context(|| {
                format!("cannot replace {name}, which holds files of an earlier live update")
            })?;
        }
        Ok(())
    }

    async fn roll(&self, owner: &AppliedObject, pods: &[&Container], scope: &Scope) -> Result<()> {
        for container in pods {
            let (_, pod) = paths(container)?;
            if !self.delete_or_roll(&pod, &container.pod_uid, Some(owner), &scope.log).await? {
                break;
            }
            scope.log.info(format!("Deleted the pod of {}", container.full_name()));
        }
        Ok(())
    }

    /// False if the user may not delete the pod, and all of its owner's are rolled out anew instead.
    pub(super) async fn delete_or_roll(
        &self,
        pod: &str,
        uid: &str,
        owner: Option<&AppliedObject>,
        log: &Log,
    ) -> Result<bool> {
        let owner = owner.filter(|owner| RESTARTABLE.iter().any(|kind| is_a(&owner.id, kind)));
        match (delete::request(&self.api, pod, uid, "Background").await, owner) {
            (Err(error), Some(owner)) if error.is(403) => {
                log.info(format!("Restarting {}", owner.id));
                let now = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now()});
                let patch = json!({"spec": {"template": {"metadata": {"annotations": now}}}});
                self.patch(&self.path_of(owner).await?, &patch).await?;
                Ok(false)
            }
            (deleted, _) => Ok(deleted.map(|()| true)?),
        }
    }

    async fn recreate(
        &self,
        owner: &AppliedObject,
        deployment: &Deployment<'_>,
        footprint: &mut Footprint,
        scope: &Scope,
    ) -> Result<()> {
        if let Some(reason) = asks_to_be_kept(&owner.live) {
            bail!("delete {} yourself, since {reason}", owner.id);
        }
        if let Deploy::Objects(objects) = &deployment.spec.deploy {
            let id = &owner.id;
            let declared = objects.iter().filter(|it| {
                (&it.id.kind, &it.id.name) == (&id.kind, &id.name)
                    && (it.id.namespace.is_none() || it.id.namespace == id.namespace)
            });
            let deploy = Deploy::Objects(declared.cloned().collect());
            let spec = &Kubernetes { deploy, ..Kubernetes::default() };
            return self
                .deploy(Deployment { spec, force: true, ..*deployment }, footprint, scope)
                .await
                .map(drop);
        }
        // Its `apply_cmd` brings it back.
        scope.unless_canceled(self.delete_and_wait(owner, &scope.log)).await
    }

    pub(super) async fn delete_and_wait(&self, object: &AppliedObject, log: &Log) -> Result<()> {
        let path = self.path_of(object).await?;
        delete::request(&self.api, &path, &object.uid, "Background").await?;
        log.info(format!("Deleted {}", object.id));
        let is_gone = |it: Option<&Value>| it.is_none_or(|it| it["metadata"]["uid"] != *object.uid);
        Ok(self.api.wait_for(&path, is_gone).await?)
    }

    async fn annotate(&self, path: &str, notes: &Map<String, Value>) -> api::Result<Value> {
        self.patch(path, &json!({"metadata": {"annotations": notes}})).await
    }

    pub(super) async fn patch(&self, path: &str, patch: &Value) -> api::Result<Value> {
        Ok(self.api.write(Method::PATCH, path, "merge-patch+json", patch).await?.object)
    }

    pub(super) async fn path_of(&self, object: &AppliedObject) -> Result<String> {
        let Some(place) = self.api.locate(&object.id).await? else {
            bail!("the cluster has no kind {}", object.id.kind)
        };
        Ok(place.path)
    }
}

/// The API paths of the pods in the container's namespace, and of its own pod.
fn paths(container: &Container) -> Result<(String, String)> {
    let (namespace, name) = container.pod.as_ref().context("the container is in no pod")?;
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    Ok((pods.clone(), format!("{pods}/{name}")))
}
