//! The watches of pods and events, each running for as long as someone follows it.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::{Arc, Weak},
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{Event, Pod},
};
use kube::{Resource, ResourceExt, runtime::watcher};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    event::{EventView, started_container},
    feed::{Cache, Feed, FeedUpdate},
    owners::Owners,
    pod::PodView,
};
use crate::k8s::{
    Cluster,
    api::{self, Api, pause_after},
    manifest::MANAGED_BY,
};

/// A selector cannot say "warnings, pulls or starts", but it can leave out most of what is none.
const NOTABLE_EVENTS: &str = "reason!=Scheduled,reason!=Created,reason!=Killing,\
                              reason!=SuccessfulCreate,reason!=SuccessfulDelete,\
                              reason!=ScalingReplicaSet";
/// Events pile up for an hour, and the memory that a page of them took stays with the process.
const EVENTS_PER_PAGE: u32 = 50;
/// How many objects' owners are looked up at once. The order of changes is kept all the same.
const PARALLEL_LOOKUPS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    pub subject: Subject,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// Those with the label that a deploy puts on pod templates.
    LabelledPods,
    AllPods,
    Events,
}

#[derive(Default)]
pub struct Watches {
    feeds: Mutex<HashMap<Topic, Weak<Feed>>>,
    pub(super) owners: Arc<Owners>,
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
        let watch = Watch { api: api.clone(), topic: topic.clone() };
        if topic.subject == Subject::Events {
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
            return Feed::start(|cache| watch.run(view, cache));
        }
        let view = move |pod: Pod| {
            let (api, owners) = (api.clone(), owners.clone());
            async move {
                let lineage = owners.of_pod(&api, &pod.metadata).await;
                Some(FeedUpdate::Pod(Arc::new(PodView::of(pod, lineage))))
            }
            .boxed()
        };
        Feed::start(|cache| watch.run(view, cache))
    }
}

struct Watch {
    api: Api,
    topic: Topic,
}

/// A watch's event, with its object boiled down.
enum Seen {
    Object { uid: String, update: Option<FeedUpdate>, deleted: bool },
    Listing,
    Listed,
}

impl Watch {
    /// After any failure it starts over with a list, since the cluster may be a new one by then.
    async fn run<K>(
        self,
        view: impl Fn(K) -> BoxFuture<'static, Option<FeedUpdate>> + Send + Sync + 'static,
        cache: Arc<Mutex<Cache>>,
    ) where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let objects = kube::Api::<K>::namespaced(self.api.client.clone(), &self.topic.namespace);
        let config = watcher::Config::default();
        let config = match self.topic.subject {
            Subject::LabelledPods => config.labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1)),
            Subject::AllPods => config,
            Subject::Events => config.fields(NOTABLE_EVENTS).page_size(EVENTS_PER_PAGE),
        };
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
            // Ends with its first error, or it would go on asking while earlier changes wait.
            let events = watcher(objects.clone(), config.clone()).scan(false, |failed, event| {
                std::future::ready((!std::mem::replace(failed, event.is_err())).then_some(event))
            });
            let mut changes = events.map(see).buffered(PARALLEL_LOOKUPS).boxed();
            let mut unlisted = HashSet::new();
            while let Some(seen) = changes.next().await {
                let mut cache = cache.lock();
                match seen {
                    Ok(Seen::Listing) => unlisted = cache.uids().cloned().collect(),
                    Ok(Seen::Listed) => {
                        unlisted.drain().for_each(|uid| cache.remove(&uid));
                        cache.set_trouble(None);
                        if self.topic.subject != Subject::Events {
                            cache.set_listed();
                        }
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
                            // Without the right to see events there is nothing more to miss.
                            error if self.topic.subject == Subject::Events && error.is(403) => {
                                return;
                            }
                            // One failure may be no more than an expired position.
                            _ if self.topic.subject == Subject::Events || failures == 0 => {}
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
