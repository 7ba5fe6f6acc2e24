//! One watch, shared by every resource that needs it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::task::AbortOnDropHandle;

use super::{event::EventView, pod::PodView, watches::Topic};
use crate::{model::AppliedObject, support::diagnostics::crash};

#[derive(Clone)]
pub enum FeedUpdate {
    Pod(Arc<PodView>),
    Event(Arc<EventView>),
    /// Of any other kind.
    Object(Arc<AppliedObject>),
    /// The kubelet says so at once, up to a second before the pod's status does. It is not replayed.
    Started {
        pod: String,
        container: String,
    },
    /// The uid of a pod, event or object.
    Gone(String),
    /// All that existed when the watch began has been sent.
    Listed(Arc<Topic>),
    /// The user may not watch this, and nothing more will come.
    Refused(Arc<Topic>),
    /// Why the watch does not work, or that it works again.
    Trouble(Option<String>),
}

/// Dropping it ends the watch.
pub struct Feed {
    cache: Arc<Mutex<Cache>>,
    _watch: AbortOnDropHandle<()>,
}

/// What a watch has seen, and who wants to know.
#[derive(Default)]
pub struct Cache {
    /// By uid.
    latest: HashMap<String, FeedUpdate>,
    /// `Listed` or `Refused`, once the watch has got that far.
    stage: Option<FeedUpdate>,
    trouble: Option<String>,
    subscribers: Vec<UnboundedSender<FeedUpdate>>,
}

impl Feed {
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        watch: impl FnOnce(Arc<Mutex<Cache>>) -> F,
    ) -> Self {
        let cache = Arc::<Mutex<Cache>>::default();
        Self {
            _watch: AbortOnDropHandle::new(tokio::spawn(crash::vital(watch(cache.clone())))),
            cache,
        }
    }

    /// Sends all that exists now, and then every change: a short-lived pod is never missed.
    pub fn subscribe(&self, subscriber: &UnboundedSender<FeedUpdate>) {
        let mut cache = self.cache.lock();
        let trouble = cache.trouble.is_some().then(|| FeedUpdate::Trouble(cache.trouble.clone()));
        for update in cache.latest.values().cloned().chain(cache.stage.clone()).chain(trouble) {
            let _ = subscriber.send(update);
        }
        cache.subscribers.retain(|subscriber| !subscriber.is_closed());
        cache.subscribers.push(subscriber.clone());
    }
}

impl Cache {
    pub fn put(&mut self, uid: String, update: FeedUpdate) {
        self.announce(&update);
        if !matches!(update, FeedUpdate::Started { .. }) {
            self.latest.insert(uid, update);
        }
    }

    pub fn remove(&mut self, uid: &str) {
        if let Some((uid, _)) = self.latest.remove_entry(uid) {
            self.announce(&FeedUpdate::Gone(uid));
        }
    }

    pub fn uids(&self) -> impl Iterator<Item = &String> {
        self.latest.keys()
    }

    pub fn reach(&mut self, stage: FeedUpdate) {
        self.announce(&stage);
        self.stage = Some(stage);
    }

    pub fn set_trouble(&mut self, trouble: Option<String>) {
        if self.trouble.is_some() != trouble.is_some() {
            self.announce(&FeedUpdate::Trouble(trouble.clone()));
        }
        self.trouble = trouble;
    }

    fn announce(&mut self, update: &FeedUpdate) {
        self.subscribers.retain(|subscriber| subscriber.send(update.clone()).is_ok());
    }
}
