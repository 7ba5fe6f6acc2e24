//! The Services and pods that forwards name, each watched for as long as a forward asks about it.

use std::{collections::HashMap, mem::take, sync::Arc};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::{
    k8s::api::{self, Api, Selector},
    support::children::Tasks,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Query {
    pub namespace: String,
    pub kind: &'static str,
    pub selector: Selector,
}

/// `None` until the cluster has answered.
type Answer = Arc<Mutex<Option<api::Result<Arc<[Value]>>>>>;

pub struct Lookups {
    api: Api,
    progress: Arc<Notify>,
    watches: Tasks<Query, ()>,
    /// Since the last [`Self::settle`].
    asked: HashMap<Query, Answer>,
    earlier: HashMap<Query, Answer>,
}

impl Lookups {
    /// `progress` is notified of each new answer.
    pub fn new(api: Api, progress: Arc<Notify>) -> Self {
        let (asked, earlier) = Default::default();
        Self { api, progress, watches: Tasks::default(), asked, earlier }
    }

    /// The matching objects, or why they are not known.
    pub fn get(&mut self, query: Query) -> Result<Arc<[Value]>, String> {
        let what = format!("{}s in namespace {}", query.kind, query.namespace);
        let known = |query: &Query| self.earlier.remove(query).unwrap_or_default();
        let answer = self.asked.entry(query).or_insert_with_key(known).lock().clone();
        let answer = answer.ok_or_else(|| format!("looking at the {what}"))?;
        answer.map_err(|error| format!("cannot watch the {what}: {error}"))
    }

    /// Watches what has been asked about since the last call, and nothing else.
    pub fn settle(&mut self) {
        self.earlier = take(&mut self.asked);
        self.watches.reconcile(
            self.earlier.keys().map(|query| (query.clone(), ())),
            |query, ()| {
                watch(
                    self.api.clone(),
                    query.clone(),
                    self.earlier[query].clone(),
                    self.progress.clone(),
                )
            },
        );
    }
}

/// Through a failure, the last objects seen stand.
async fn watch(api: Api, query: Query, answer: Answer, progress: Arc<Notify>) {
    let mut lists = api.watch_in(&query.namespace, "v1", query.kind, query.selector).boxed();
    while let Some(list) = lists.next().await {
        if list.is_ok() || !matches!(*answer.lock(), Some(Ok(_))) {
            *answer.lock() = Some(list.map(Arc::from));
            progress.notify_one();
        }
    }
}
