//! Listing a resource's pods while its update is still under way.
//!
//! Finding pods and their owners takes up to three round trips, which need not wait for the deploy.

use std::time::Duration;

use itertools::Itertools;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    feed::FeedUpdate,
    watches::{Subject, Topic},
};
use crate::{
    k8s::{Cluster, manifest::template_pointer},
    model::Resource,
};

/// How long the watches outlast the update, so that its follower finds them running.
const HANDOVER: Duration = Duration::from_secs(1);

impl Cluster {
    /// Starts the watches that the resource's follower is likely to need. Drop it when the update ends.
    pub fn watch_ahead(&self, resource: &Resource) -> DropGuard {
        let ids = resource.objects().iter().map(|object| &object.id);
        let namespaces = (ids.filter(|id| template_pointer(id).is_some()))
            .map(|id| id.namespace.as_deref().unwrap_or(self.api.namespace()));
        let (subscriber, mut updates) = mpsc::unbounded_channel();
        let watch = |namespace: &str| {
            let topic = Topic { subject: Subject::LabelledPods, namespace: namespace.into() };
            self.watches.subscribe(self, &topic, &subscriber)
        };
        let feeds = namespaces.unique().map(watch).collect_vec();
        let update = CancellationToken::new();
        let ended = update.clone().cancelled_owned();
        tokio::spawn(async move {
            let _feeds = feeds;
            // The right to watch may only come with the deploy. The follower then starts afresh.
            let trouble = async {
                while !matches!(updates.recv().await, None | Some(FeedUpdate::Trouble(_))) {}
            };
            tokio::select! {
                () = trouble => {}
                () = async { ended.await; sleep(HANDOVER).await } => {}
            }
        });
        update.drop_guard()
    }
}
