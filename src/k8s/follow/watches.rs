//! The watches of pods, events and applied objects, each running for as long as someone follows it.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    event::{EventView, started_container},
    feed::{Cache, Feed, FeedUpdate},
    first_status::FirstStatuses,
    owners::Owners,
    pod::PodView,
};
use crate::{
    k8s::{
        Cluster,
        api::{self, Api, pause_after},
        manifest::{MANAGED_BY, is_a, is_built_in},
    },
    model::{AppliedObject, Name, ObjectId, RunId},
};

/// A selector cannot say "warnings, pulls or starts", but it can leave out most of what is none.
const NOTABLE_EVENTS: &str = "reason!=Scheduled,reason!=Created,reason!=Killing,\
                              reason!=SuccessfulCreate,reason!=SuccessfulDelete,\
                              reason!=ScalingReplicaSet";
/// Events pile up for an hour, and the memory that a page of them took stays with the process.
const PER_PAGE: u32 = 50;
/// Each of these holds a whole chart.
const NO_HELM_RELEASES: &str = "type!=helm.sh/release.v1";
/// The built-in kinds whose status a verdict may wait for.
const URGENT_KINDS: [&str; 3] = ["Job", "StatefulSet", "DaemonSet"];
/// The watches of the other built-in kinds only tell of later changes, so they let a start go first.
const HEAD_START: Duration = Duration::from_millis(500);
/// How many objects' owners are looked up at once. The order of changes is kept all the same.
const PARALLEL_LOOKUPS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    pub subject: Subject,
    /// Empty for a kind that has none.
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// Those with the label that a deploy puts on pod templates.
    LabelledPods,
    AllPods,
    Events,
    Objects {
        /// With no name and no namespace.
        kind: ObjectId,
        /// The value of their label [`MANAGED_BY`], to leave out what others manage.
        manager: Option<String>,
    },
}

impl Topic {
    /// The watch that shows an applied object. A Pod needs none of its own, and what is built in
    /// and has no namespace is beyond the rights that kilter asks for.
    pub fn of(AppliedObject { id, live, .. }: &AppliedObject) -> Option<Self> {
        let built_in = is_built_in(id);
        if live.is_null() || is_a(id, "Pod") || (built_in && id.namespace.is_none()) {
            return None;
        }
        // An operator may relabel the objects of its own kinds.
        let manager = live["metadata"]["labels"][MANAGED_BY.0].as_str().filter(|_| built_in);
        let kind = ObjectId { name: String::new(), namespace: None, ..id.clone() };
        Some(Self {
            subject: Subject::Objects { kind, manager: manager.map(str::to_owned) },
            namespace: id.namespace.clone().unwrap_or_default(),
        })
    }

    pub fn is_about(&self, id: &ObjectId) -> bool {
        let Subject::Objects { kind, .. } = &self.subject else { return false };
        (&kind.api_version, &kind.kind) == (&id.api_version, &id.kind)
            && id.namespace.as_deref().unwrap_or_default() == self.namespace
    }

    pub fn is_of_pods(&self) -> bool {
        matches!(self.subject, Subject::LabelledPods | Subject::AllPods)
    }

    pub(super) fn config(&self) -> watcher::Config {
        let config = watcher::Config::default();
        let managed_by = |manager: &str| format!("{}={manager}", MANAGED_BY.0);
        match &self.subject {
            Subject::LabelledPods => config.labels(&managed_by(MANAGED_BY.1)),
            Subject::AllPods => config,
            Subject::Events => config.fields(NOTABLE_EVENTS).page_size(PER_PAGE),
            Subject::Objects { kind, manager } => watcher::Config {
                label_selector: manager.as_deref().map(managed_by),
                field_selector: is_a(kind, "Secret").then(|| NO_HELM_RELEASES.into()),
                ..config.page_size(PER_PAGE)
            },
        }
    }
}

#[derive(Default)]
pub struct Watches {
    feeds: Mutex<HashMap<Topic, Weak<Feed>>>,
    pub(super) owners: Arc<Owners>,
    pub(super) first_statuses: FirstStatuses,
    /// The latest run of each resource that has begun to deploy.
    pub(super) deploys: Mutex<HashMap<Name, RunId>>,
}

impl Watches {
    pub(super) fn subscribe(
        &self,
        cluster: &Cluster,
        topic: &Topic,
        subscriber: &UnboundedSender<FeedUpdate>,
    ) -> Arc<Feed> {
        let mut feeds = self.feeds.lock();
        let feed = feeds.get(topic).and_then(Weak::upgrade);
        let feed = feed.unwrap_or_else(|| Arc::new(self.start(cluster, topic)));
        feeds.insert(topic.clone(), Arc::downgrade(&feed));
        feed.subscribe(subscriber);
        feed
    }

    fn start(&self, cluster: &Cluster, topic: &Topic) -> Feed {
        let (api, owners, since) = (cluster.api.clone(), self.owners.clone(), cluster.since);
        let watch = Watch { api: api.clone(), topic: Arc::new(topic.clone()) };
        let (client, namespace) = (api.client.clone(), &topic.namespace);
        match &topic.subject {
            Subject::Events => {
                let view = move |event: Event| {
                    let (api, owners) = (api.clone(), owners.clone());
                    async move {
                        if let Some((pod, container)) = started_container(&event) {
                            return Some(FeedUpdate::Started { pod, container });
                        }
                        let view = EventView::of(event, since, &api, &owners).await?;
                        Some(FeedUpdate::Event(Arc::new(view)))
                    }
                    .boxed()
                };
                Feed::start(|cache| {
                    watch.run(kube::Api::namespaced(client, namespace), view, cache)
                })
            }
            Subject::LabelledPods | Subject::AllPods => {
                let view = move |pod: Pod| {
                    let (api, owners) = (api.clone(), owners.clone());
                    async move {
                        let lineage = owners.of_pod(&api, &pod.metadata).await;
                        Some(FeedUpdate::Pod(Arc::new(PodView::of(pod, lineage))))
                    }
                    .boxed()
                };
                Feed::start(|cache| {
                    watch.run(kube::Api::namespaced(client, namespace), view, cache)
                })
            }
            Subject::Objects { kind, .. } => {
                Feed::start(|cache| watch.run_on_objects(kind.clone(), cache))
            }
        }
    }
}

pub fn is_judged_by_status(id: &ObjectId) -> bool {
    !is_built_in(id) || URGENT_KINDS.contains(&&*id.kind)
}

/// Of a built-in kind, only the status and the plain settings are kept.
fn object_view(mut object: DynamicObject, kind: &ObjectId) -> AppliedObject {
    object.metadata.managed_fields = None;
    if is_built_in(kind) {
        object.metadata.annotations = None;
        let mut spec = object.data["spec"].take();
        spec.as_object_mut().map(|fields| fields.shift_remove("template"));
        object.data = json!({"spec": spec, "status": object.data["status"].take()});
    }
    AppliedObject {
        id: ObjectId { namespace: object.namespace(), name: object.name_any(), ..kind.clone() },
        uid: object.uid().unwrap_or_default(),
        live: Arc::new(json!(object)),
    }
}

struct Watch {
    api: Api,
    topic: Arc<Topic>,
}

/// A watch's event, with its object boiled down.
enum Seen {
    Object { uid: String, update: Option<FeedUpdate>, deleted: bool },
    Listing,
    Listed,
}

impl Watch {
    async fn run_on_objects(self, kind: ObjectId, cache: Arc<Mutex<Cache>>) {
        if !is_judged_by_status(&kind) {
            tokio::time::sleep(HEAD_START).await;
        }
        let plural = loop {
            match self.api.plural(&kind).await {
                Ok(Some(plural)) => break plural,
                Err(error) if error.may_pass() => pause_after(0).await,
                _ => return cache.lock().reach(FeedUpdate::Refused(self.topic)),
            }
        };
        let version = kind.api_version.rsplit('/').next().unwrap_or_default();
        let named = GroupVersionKind::gvk(kind.group(), version, &kind.kind);
        let served = ApiResource::from_gvk_with_plural(&named, &plural);
        let objects = match &*self.topic.namespace {
            "" => kube::Api::all_with(self.api.client.clone(), &served),
            namespace => kube::Api::namespaced_with(self.api.client.clone(), namespace, &served),
        };
        let view = move |object| {
            let update = FeedUpdate::Object(Arc::new(object_view(object, &kind)));
            std::future::ready(Some(update)).boxed()
        };
        self.run(objects, view, cache).await;
    }

    /// After any failure it starts over with a list, since the cluster may be a new one by then.
    async fn run<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static>(
        self,
        objects: kube::Api<K>,
        view: impl Fn(K) -> BoxFuture<'static, Option<FeedUpdate>> + Send + Sync + 'static,
        cache: Arc<Mutex<Cache>>,
    ) {
        let (config, is_of_pods) = (self.topic.config(), self.topic.is_of_pods());
        let view = &view;
        let see = |event: watcher::Result<watcher::Event<K>>| async move {
            let (object, deleted) = match event? {
                watcher::Event::Init => return Ok(Seen::Listing),
                watcher::Event::InitDone => return Ok(Seen::Listed),
                watcher::Event::InitApply(object) | watcher::Event::Apply(object) => {
                    (object, false)
                }
                watcher::Event::Delete(object) => (object, true),
            };
            let uid = object.uid().unwrap_or_default();
            Ok(Seen::Object { uid, update: view(object).await, deleted })
        };
        let mut failures = 0;
        loop {
            let events = Api::until_failure(objects.clone(), config.clone());
            let mut changes = events.map(see).buffered(PARALLEL_LOOKUPS).boxed();
            let mut unlisted = HashSet::new();
            while let Some(seen) = changes.next().await {
                let mut cache = cache.lock();
                match seen {
                    Ok(Seen::Listing) => unlisted = cache.uids().cloned().collect(),
                    Ok(Seen::Listed) => {
                        unlisted.drain().for_each(|uid| cache.remove(&uid));
                        cache.set_trouble(None);
                        cache.reach(FeedUpdate::Listed(self.topic.clone()));
                        failures = 0;
                    }
                    Ok(Seen::Object { uid, update, deleted }) => {
                        unlisted.remove(&uid);
                        if let Some(update) = update {
                            cache.put(uid.clone(), update);
                        }
                        if deleted {
                            cache.remove(&uid);
                        }
                    }
                    Err(error) => {
                        match self.explain(error) {
                            // All but pods can be done without.
                            error if !is_of_pods && (error.is(403) || error.is(405)) => {
                                return cache.reach(FeedUpdate::Refused(self.topic.clone()));
                            }
                            // One failure may be no more than an expired position.
                            _ if !is_of_pods || failures == 0 => {}
                            error => cache.set_trouble(Some(format!(
                                "cannot watch the pods in namespace {}: {error}",
                                self.topic.namespace
                            ))),
                        }
                        break;
                    }
                }
            }
            drop(changes);
            pause_after(failures).await;
            failures += 1;
        }
    }

    fn explain(&self, error: watcher::Error) -> api::Error {
        if let watcher::Error::WatchFailed(kube::Error::ReadEvents(_)) = error {
            self.api.severed.notify_waiters();
        }
        error.into()
    }
}
