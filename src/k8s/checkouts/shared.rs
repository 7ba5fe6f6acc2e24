//! Objects that several checkouts use, such as CRDs. One is changed or deleted only by its sole user.
//!
//! An isolated checkout notes its namespace on each object that it uses outside that. The note counts
//! for as long as the namespace is there, so it outlasts the instance, is seen from other machines, and
//! needs no taking back.

use serde_json::{Map, Value, json};

use super::{AS_MANAGER, namespace};
use crate::{
    k8s::{Cluster, api, synced::annotations},
    model::{Isolation, ObjectId},
};

/// An annotation's key is this, and the user's namespace.
const USED_BY: &str = "used-by.kilter.dev/";
/// An isolated checkout made the object, and no other kind of checkout has applied it since.
const ISOLATED_ONLY: &str = "kilter.dev/isolated-only";

fn has_note(live: &Value, key: &str) -> bool {
    annotations(live).any(|(found, _)| found == key)
}

impl Cluster {
    /// Who else uses a live object, in words. `id` is as the cluster places it.
    pub(in crate::k8s) async fn other_user(
        &self,
        id: &ObjectId,
        live: &Value,
    ) -> api::Result<Option<String>> {
        let tenant = &self.tenant;
        if tenant.isolation().is_some_and(|isolation| isolation.owns(id)) {
            return Ok(None);
        }
        if let Some(holder) = tenant.checkout.holdings.holder(&tenant.key(id)) {
            return Ok(Some(format!("the kilter that runs {}", holder.display())));
        }
        for user in self.noted_users(live) {
            if self.is_there(user).await? {
                let name = user.strip_prefix(Isolation::PREFIX).unwrap_or(user);
                return Ok(Some(format!("the isolated checkout {name}")));
            }
        }
        let was_there = tenant.borrows(id) && !has_note(live, ISOLATED_ONLY);
        Ok(was_there.then(|| "something that is not isolated".into()))
    }

    /// Why a live object is not this checkout's to delete. An isolated one deletes nothing outside its
    /// namespace, since it cannot know who else has come to need that.
    pub(in crate::k8s) async fn why_shared(
        &self,
        id: &ObjectId,
        live: &Value,
    ) -> api::Result<Option<String>> {
        if self.tenant.borrows(id) {
            return Ok(Some("it is shared, so no isolated checkout deletes it".into()));
        }
        Ok(self.other_user(id, live).await?.map(|user| format!("{user} uses it")))
    }

    /// Says on an object that this checkout uses it, and returns the object as it is then. `alone`
    /// means that it had no other user.
    pub(in crate::k8s) async fn note_use(
        &self,
        id: &ObjectId,
        live: &Value,
        alone: bool,
    ) -> api::Result<Option<Value>> {
        let mut notes = Map::new();
        match self.tenant.isolation() {
            Some(isolation) if isolation.owns(id) => {}
            Some(isolation) => {
                let keys = [format!("{USED_BY}{}", isolation.namespace())];
                let keys = keys.into_iter().chain(alone.then(|| ISOLATED_ONLY.into()));
                notes.extend(
                    keys.filter(|key| !has_note(live, key)).map(|key| (key, "true".into())),
                );
            }
            None => notes
                .extend(has_note(live, ISOLATED_ONLY).then(|| (ISOLATED_ONLY.into(), Value::Null))),
        }
        if notes.is_empty() {
            return Ok(None);
        }
        for user in self.noted_users(live) {
            if !self.is_there(user).await? {
                notes.insert(format!("{USED_BY}{user}"), Value::Null);
            }
        }
        let Some(place) = self.api.locate(id).await? else { return Ok(None) };
        let patch = json!({"metadata": {"annotations": notes}});
        self.patch(&format!("{}?{AS_MANAGER}", place.path), &patch).await.map(Some)
    }

    /// The namespaces of the other checkouts that have used it.
    fn noted_users<'a>(&self, live: &'a Value) -> Vec<&'a str> {
        let own = self.tenant.isolation().map(Isolation::namespace);
        let users = annotations(live).filter_map(|(key, _)| key.strip_prefix(USED_BY));
        users.filter(|user| own.as_deref() != Some(*user)).collect()
    }

    async fn is_there(&self, name: &str) -> api::Result<bool> {
        match self.api.get(&namespace::path(&api::escape(name))).await {
            // There is no telling.
            Err(error) if error.is(403) => Ok(true),
            found => Ok(found?.is_some()),
        }
    }
}
