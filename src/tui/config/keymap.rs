//! Which key does what: the defaults, with the user's rebindings over them. A default always gives
//! way, so a key that a release adds never takes one of theirs.

use std::{collections::HashMap, fmt};

use indexmap::IndexMap;
use serde::{Deserialize, de};
use serde_saphyr::Spanned;

use super::{Action, Scope};
use crate::{model::suggestion, tui::terminal::Key};

pub type Rebindings = IndexMap<Scope, Section>;

/// Keys and the names of their actions, as written.
pub struct Section(Vec<(Spanned<String>, Option<String>)>);

impl<'de> Deserialize<'de> for Section {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Section {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("keys and their actions")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub struct Keymap(IndexMap<(Scope, Key), Action>);

impl Keymap {
    /// Also gives the line and nature of each rebinding that it had to leave out.
    pub fn new(rebindings: Rebindings) -> (Self, Vec<(u64, String)>) {
        let defaults = Action::ALL.iter().flat_map(|spec| {
            let keys = spec.keys.split(' ').flat_map(str::parse);
            keys.map(|key| ((spec.group.scope(), key), spec.action))
        });
        let mut keymap = Self(defaults.collect());
        let (mut mistakes, mut lines, mut bound) = (Vec::new(), HashMap::new(), Vec::new());
        for (scope, section) in rebindings {
            for (key, action) in section.0 {
                let line = key.referenced.line();
                match (key.value.parse::<Key>(), action.as_deref().map(find_action).transpose()) {
                    (Err(mistake), _) | (_, Err(mistake)) => mistakes.push((line, mistake)),
                    (Ok(key), Ok(action)) => match lines.insert((scope, key), line) {
                        Some(other) => {
                            mistakes.push((line, format!("`{key}` clashes with line {other}")))
                        }
                        None => {
                            keymap.0.shift_remove(&(scope, key));
                            bound.extend(action.map(|action| (line, scope, key, action)));
                        }
                    },
                }
            }
        }
        for (line, scope, key, action) in bound {
            let clashes = |&(other, its): &(Scope, Key), does: &Action| {
                its == key && (other == Scope::Global || scope == Scope::Global) && *does != action
            };
            keymap.0.retain(|place, does| lines.contains_key(place) || !clashes(place, does));
            let rival = keymap.0.iter().find(|(place, does)| clashes(place, does));
            match rival.map(|(place, _)| lines[place]) {
                Some(other) => mistakes.push((line, format!("`{key}` clashes with line {other}"))),
                None => _ = keymap.0.insert((scope, key), action),
            }
        }
        (keymap, mistakes)
    }

    /// The log's keys also work from the list, where it has no use for them.
    pub fn action(&self, pane: Scope, key: Key) -> Option<Action> {
        [pane, Scope::Global, Scope::Log]
            .iter()
            .find_map(|&scope| self.0.get(&(scope, key)).copied())
    }

    pub fn keys(&self, action: Action) -> impl Iterator<Item = Key> {
        self.0.iter().filter(move |(_, does)| **does == action).map(|((_, key), _)| *key)
    }

    /// The key to name in a hint. Empty if it has none.
    pub fn hint(&self, action: Action) -> String {
        self.keys(action).next().map(|key| key.to_string()).unwrap_or_default()
    }
}

fn find_action(name: &str) -> Result<Action, String> {
    let found = Action::ALL.iter().find(|spec| spec.name == name.replace('_', "-"));
    let nearest = || suggestion(name, Action::ALL.iter().map(|spec| spec.name));
    found.map(|spec| spec.action).ok_or_else(|| format!("unknown action `{name}`{}", nearest()))
}
