//! The three-way merge of a client-side apply, which is what Tilt and kubectl do by default.
//!
//! A field that is wanted is set. One that was applied last time and is no longer wanted goes away.
//! Any other belongs to the server or to a controller, and stays.

use itertools::Itertools;
use serde_json::{Map, Value};

/// Lists of built-in kinds whose items are told apart by a field, so that others can add to them.
const LIST_KEYS: [(&str, &[&str]); 11] = [
    ("containers", &["name"]),
    ("initContainers", &["name"]),
    ("env", &["name"]),
    ("volumes", &["name"]),
    ("volumeMounts", &["mountPath"]),
    ("ports", &["containerPort", "port"]),
    ("imagePullSecrets", &["name"]),
    ("secrets", &["name"]),
    ("webhooks", &["name"]),
    ("hostAliases", &["ip"]),
    ("ownerReferences", &["uid"]),
];

/// Where the server's defaults for one choice are invalid beside another.
const CHOICES: [&str; 3] = ["strategy", "updateStrategy", "volumes"];

/// The JSON merge patch that applies `wanted` to `live`. `None` if there is nothing to change.
pub fn patch(last: &Value, wanted: &Value, live: &Value, built_in: bool) -> Option<Value> {
    difference(live, &Merge { built_in }.field("", last, wanted, live))
}

struct Merge {
    built_in: bool,
}

impl Merge {
    fn field(&self, name: &str, last: &Value, wanted: &Value, live: &Value) -> Value {
        match (wanted, live) {
            (Value::Object(_), Value::Object(_))
                if self.built_in && CHOICES.contains(&name) && last != wanted =>
            {
                wanted.clone()
            }
            (Value::Object(wanted), Value::Object(live)) => self.map(last, wanted, live).into(),
            (Value::Array(wanted), Value::Array(live)) => {
                let last = last.as_array().map_or(&[][..], Vec::as_slice);
                self.list(name, last, wanted, live).into()
            }
            _ => wanted.clone(),
        }
    }

    fn map(
        &self,
        last: &Value,
        wanted: &Map<String, Value>,
        live: &Map<String, Value>,
    ) -> Map<String, Value> {
        let mut merged = Map::new();
        for (name, live) in live {
            let kept = match (wanted.get(name).filter(|value| !value.is_null()), &last[name]) {
                (Some(wanted), last) => Some(self.field(name, last, wanted, live)),
                (None, Value::Null) => Some(live.clone()),
                // Others have a share in these, so only our own entries go.
                (None, last) if name == "annotations" || name == "labels" => {
                    Some(self.field(name, last, &Map::new().into(), live))
                }
                (None, _) => None,
            };
            merged.extend(kept.map(|value| (name.clone(), value)));
        }
        let new =
            wanted.iter().filter(|(name, value)| !value.is_null() && !live.contains_key(*name));
        merged.extend(new.map(|(name, value)| (name.clone(), value.clone())));
        merged
    }

    fn list(&self, name: &str, last: &[Value], wanted: &[Value], live: &[Value]) -> Vec<Value> {
        let Some(key) = self.key(name, [last, wanted, live]) else {
            // Unless it was edited, on either side, keep the defaults that the server filled in.
            let intact = last == wanted
                && wanted.len() == live.len()
                && wanted
                    .iter()
                    .zip(live)
                    .all(|(ours, live)| self.field("", ours, ours, live) == *live);
            return if intact { live } else { wanted }.to_vec();
        };
        let [last_by_key, wanted_by_key, live_by_key] = [last, wanted, live].map(|list| {
            list.iter().map(|item| (key(item), item)).collect::<std::collections::HashMap<_, _>>()
        });
        let mut ours = wanted.iter().map(|item| match live_by_key.get(&key(item)) {
            Some(live) => {
                self.field(name, last_by_key.get(&key(item)).unwrap_or(&&Value::Null), item, live)
            }
            None => item.clone(),
        });
        // Our items come in our order, and others' items keep their places among them.
        let mut merged = Vec::new();
        for item in live {
            if wanted_by_key.contains_key(&key(item)) {
                merged.extend(ours.next());
            } else if !last_by_key.contains_key(&key(item)) {
                merged.push(item.clone());
            }
        }
        merged.extend(ours);
        merged
    }

    /// What tells the items of this list apart, if something does.
    fn key(&self, name: &str, lists: [&[Value]; 3]) -> Option<impl Fn(&Value) -> Value + use<>> {
        let fields: &[&str] = match LIST_KEYS.iter().find(|(list, _)| *list == name) {
            Some((_, fields)) if self.built_in => fields,
            // Each is its own key.
            _ if name == "finalizers" => &[],
            _ => return None,
        };
        let key = move |item: &Value| {
            fields.iter().find_map(|field| item.get(field)).unwrap_or(item).clone()
        };
        lists.iter().all(|list| list.iter().map(key).all_unique()).then_some(key)
    }
}

fn difference(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let gone = from.keys().filter(|name| !to.contains_key(*name));
    let mut patch: Map<_, _> = gone.map(|name| (name.clone(), Value::Null)).collect();
    patch.extend(to.iter().filter_map(|(name, to)| {
        Some((name.clone(), difference(from.get(name).unwrap_or(&Value::Null), to)?))
    }));
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_others_additions_are_no_difference() {
        let ours = json!({"containers": [{"name": "app"}], "rules": [{"host": "a"}], "when": null});
        let live = json!({
            "containers": [{"name": "mesh"}, {"name": "app", "imagePullPolicy": "Always"}],
            "rules": [{"host": "a", "pathType": "Prefix"}],
            "replicas": 3,
            "when": "today",
        });
        assert_eq!(patch(&ours, &ours, &live, true), None);
    }

    #[test]
    fn what_is_no_longer_wanted_goes_and_what_others_added_stays() {
        let last =
            json!({"env": [{"name": "A"}, {"name": "B"}], "labels": {"a": "1"}, "paused": true});
        let live = json!({
            "env": [{"name": "A"}, {"name": "THEIRS"}, {"name": "B"}],
            "labels": {"a": "1", "theirs": "2"},
            "paused": true,
        });
        let wanted = json!({"env": [{"name": "C"}, {"name": "A"}]});
        let expected = json!({
            "env": [{"name": "C"}, {"name": "THEIRS"}, {"name": "A"}],
            "labels": {"a": null},
            "paused": null,
        });
        assert_eq!(patch(&last, &wanted, &live, true), Some(expected));
    }

    #[test]
    fn a_new_strategy_drops_the_old_ones_defaults() {
        let live = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}});
        let wanted = json!({"strategy": {"type": "Recreate"}});
        let expected = json!({"strategy": {"type": "Recreate", "rollingUpdate": null}});
        assert_eq!(patch(&json!({}), &wanted, &live, true), Some(expected));
    }

    #[test]
    fn a_list_with_a_repeated_key_is_replaced_whole() {
        let live = json!({"ports": [{"port": 53, "protocol": "TCP"}]});
        let wanted = json!({"ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
        assert_eq!(patch(&live, &wanted, &live, true), Some(wanted));
    }

    fn objects() -> impl Strategy<Value = Value> {
        let names = || prop::sample::select(vec!["name", "env", "volumes", "finalizers", "x"]);
        let map = move |values| {
            prop::collection::btree_map(names(), values, 0..4).prop_map(|fields| json!(fields))
        };
        let values = (0..3).prop_map(Value::from).prop_recursive(3, 30, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                map(inner)
            ]
        });
        map(values.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn a_second_apply_changes_nothing(last in objects(), wanted in objects(), live in objects()) {
            let merged = Merge { built_in: true }.field("", &last, &wanted, &live);
            prop_assert_eq!(patch(&wanted, &wanted, &merged, true), None);
        }

        #[test]
        fn an_object_that_is_all_ours_becomes_what_is_wanted(last in objects(), wanted in objects()) {
            prop_assert_eq!(Merge { built_in: true }.field("", &last, &wanted, &last), wanted);
        }
    }
}
