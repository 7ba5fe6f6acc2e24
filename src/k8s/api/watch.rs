//! Watching a few objects, for a caller that wants all of them anew after each change.

use std::{collections::BTreeMap, fmt::Debug};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream, unfold},
};
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Api, Error, Result, pause_after};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Selector {
    Name(String),
    /// `KEY=VALUE`, or several with commas between them.
    Label(String),
}

impl Api {
    /// Yields the matching objects of the context's namespace, at first and after each change. It
    /// yields its failures too, and then starts over with a list, so it never ends.
    pub fn watch(
        &self,
        api_version: &str,
        kind: &str,
        selector: Selector,
    ) -> impl Stream<Item = Result<Vec<Value>>> + use<> {
        self.watch_in(self.namespace(), api_version, kind, selector)
    }

    pub fn watch_in(
        &self,
        namespace: &str,
        api_version: &str,
        kind: &str,
        selector: Selector,
    ) -> impl Stream<Item = Result<Vec<Value>>> + use<> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let all =
            kube::Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &kind);
        let config = match selector {
            Selector::Name(name) => {
                watcher::Config::default().fields(&format!("metadata.name={name}"))
            }
            Selector::Label(label) => watcher::Config::default().labels(&label),
        };
        // The cluster may be a new one after a failure, in which an old position means nothing.
        let events = stream::repeat((all, config))
            .flat_map(|(all, config)| Self::until_failure(all, config));
        unfold(
            (events.boxed(), BTreeMap::new(), 0u32),
            |(mut events, mut by_name, failures)| async move {
                if let Some(earlier) = failures.checked_sub(1) {
                    pause_after(earlier).await;
                }
                let mut is_complete = false;
                while !is_complete {
                    let event = match events.next().await? {
                        Ok(event) => event,
                        Err(error) => {
                            return Some((Err(error.into()), (events, by_name, failures + 1)));
                        }
                    };
                    is_complete = !matches!(event, Event::Init | Event::InitApply(_));
                    match event {
                        Event::Init => by_name.clear(),
                        Event::InitApply(it) | Event::Apply(it) => {
                            _ = by_name.insert(it.name_any(), json!(it))
                        }
                        Event::Delete(it) => _ = by_name.remove(&it.name_any()),
                        Event::InitDone => {}
                    }
                }
                Some((Ok(by_name.values().cloned().collect()), (events, by_name, 0)))
            },
        )
    }

    /// A list and then its changes. It ends right after its first error, and asks nothing more.
    pub fn until_failure<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static>(
        objects: kube::Api<K>,
        config: watcher::Config,
    ) -> BoxStream<'static, watcher::Result<Event<K>>> {
        let next = |(mut events, mut failed): (
            BoxStream<'static, watcher::Result<Event<K>>>,
            bool,
        )| async move {
            let event = if failed { None } else { events.next().await }?;
            failed = event.is_err();
            Some((event, (events, failed)))
        };
        unfold((watcher(objects, config).boxed(), false), next).boxed()
    }
}

impl From<watcher::Error> for Error {
    fn from(error: watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
            error => Self::from_cause(&error),
        }
    }
}
