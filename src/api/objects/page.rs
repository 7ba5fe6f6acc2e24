//! All the objects of one kind at one moment, as text that any number of clients can be sent.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::items;
use crate::model::{Details, v1alpha1::ObjectKind};

#[derive(Debug, Default, Deserialize)]
pub struct Listing {
    pub items: Vec<Value>,
    /// In a listing of changes, the objects that are no more, as they last were.
    #[serde(default)]
    pub gone: Vec<Value>,
    /// A Tiltfile is loading, so more objects may come.
    pub loading: bool,
}

#[derive(Default)]
pub struct Page {
    /// Each one's name and JSON.
    objects: Vec<(String, String)>,
    places: HashMap<String, usize>,
    loading: bool,
}

impl Page {
    pub fn of(details: &Details, kind: ObjectKind) -> Self {
        let name = |it: &Value| it["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let objects = items(details, kind, |_| true);
        let objects = objects.into_iter().map(|it| (name(&it), it.to_string())).collect_vec();
        let places = objects.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        Self { objects, places, loading: details.snapshot.is_loading() }
    }

    /// The pieces of a [`Listing`]'s JSON, with the objects that differ from those of `earlier`.
    /// With no names, all are wanted.
    pub fn listing<'a>(&'a self, earlier: &'a Self, names: &HashSet<String>) -> Vec<&'a str> {
        let changed = self.named(names).filter(|(name, json)| earlier.json(name) != Some(json));
        let gone = earlier.named(names).filter(|(name, _)| self.json(name).is_none()).collect_vec();
        let mut pieces = vec![r#"{"items":["#];
        pieces.extend(Itertools::intersperse(changed.map(|(_, json)| json), ","));
        if !gone.is_empty() {
            pieces.push(r#"],"gone":["#);
            pieces.extend(Itertools::intersperse(gone.into_iter().map(|(_, json)| json), ","));
        }
        pieces.extend([r#"],"loading":"#, if self.loading { "true}" } else { "false}" }]);
        pieces
    }

    fn named(&self, names: &HashSet<String>) -> impl Iterator<Item = (&str, &str)> {
        let all = self.objects.iter().map(|(name, json)| (&**name, &**json));
        all.filter(|(name, _)| names.is_empty() || names.contains(*name))
    }

    fn json(&self, name: &str) -> Option<&str> {
        Some(&self.objects[*self.places.get(name)?].1)
    }
}
