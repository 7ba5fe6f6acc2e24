//! The one diff between the children that a parent has and those that it wants.

use std::{collections::HashMap, hash::Hash};

use indexmap::IndexMap;
use tokio_util::task::AbortOnDropHandle;

use crate::support::diagnostics::crash;

#[derive(Debug, PartialEq)]
pub enum Change<K, V> {
    Create(K, V),
    Update(K, V),
    Delete(K),
}

/// What turns `have` into `want`: deletions first, then the rest in the order of `want`.
pub fn diff<'a, K: Hash + Eq + Clone + 'a, V: PartialEq + 'a>(
    have: impl IntoIterator<Item = (&'a K, &'a V)>,
    want: impl IntoIterator<Item = (K, V)>,
) -> Vec<Change<K, V>> {
    let have: IndexMap<&K, &V> = have.into_iter().collect();
    let want: IndexMap<K, V> = want.into_iter().collect();
    let gone = have.keys().filter(|key| !want.contains_key(**key));
    let mut changes: Vec<_> = gone.map(|key| Change::Delete((*key).clone())).collect();
    changes.extend(want.into_iter().filter_map(|(key, spec)| match have.get(&key) {
        None => Some(Change::Create(key, spec)),
        Some(old) => (**old != spec).then(|| Change::Update(key, spec)),
    }));
    changes
}

/// Background tasks, one per key, each running for as long as its spec is wanted.
pub struct Tasks<K, V>(HashMap<K, (V, AbortOnDropHandle<()>)>);

impl<K, V> Default for Tasks<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq + Clone, V: PartialEq> Tasks<K, V> {
    /// Aborts what is no longer wanted, and starts what is new or has changed.
    pub fn reconcile<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        want: impl IntoIterator<Item = (K, V)>,
        mut start: impl FnMut(&K, &V) -> F,
    ) {
        for change in diff(self.0.iter().map(|(key, (spec, _))| (key, spec)), want) {
            match change {
                Change::Create(key, spec) | Change::Update(key, spec) => {
                    let task =
                        AbortOnDropHandle::new(tokio::spawn(crash::inherit(start(&key, &spec))));
                    self.0.insert(key, (spec, task));
                }
                Change::Delete(key) => drop(self.0.remove(&key)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unchanged_children_are_left_alone() {
        let have = IndexMap::from([("kept", 1), ("edited", 1), ("gone", 1)]);
        let changes = diff(&have, [("new", 1), ("edited", 2), ("kept", 1)]);
        let expected =
            [Change::Delete("gone"), Change::Create("new", 1), Change::Update("edited", 2)];
        assert_eq!(changes, expected);
    }
}
