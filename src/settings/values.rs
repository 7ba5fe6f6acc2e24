//! The kinds of value that `kilter.yaml` has beyond YAML's own.

use std::{fmt, marker::PhantomData, time::Duration};

use rustix::process::Signal as Known;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

use crate::formats::go::parse_duration;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct GoDuration(pub Duration);

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_duration(&text).map(Self)
    }
}

/// A duration in which zero means no limit, so that it can lift one that `'*'` has set.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "GoDuration")]
pub struct TimeLimit(pub Option<Duration>);

impl From<GoDuration> for TimeLimit {
    fn from(GoDuration(limit): GoDuration) -> Self {
        Self((!limit.is_zero()).then_some(limit))
    }
}

pub const SIGNALS: [(&str, Known); 8] = [
    ("TERM", Known::TERM),
    ("INT", Known::INT),
    ("HUP", Known::HUP),
    ("QUIT", Known::QUIT),
    ("USR1", Known::USR1),
    ("USR2", Known::USR2),
    ("WINCH", Known::WINCH),
    ("KILL", Known::KILL),
];

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Signal(pub i32);

impl TryFrom<String> for Signal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.to_uppercase();
        let name = name.trim_start_matches("SIG");
        let found = SIGNALS.iter().find(|(known, _)| *known == name);
        found.map(|(_, signal)| Self(signal.as_raw())).ok_or_else(|| {
            format!(
                "unknown signal {text:?}. Use one of: {}",
                SIGNALS.map(|(name, _)| name).join(", ")
            )
        })
    }
}

/// A mapping whose keys remember their lines. It, and any of its values, may be left empty.
pub struct ByName<T>(pub Vec<(Spanned<String>, T)>);

impl<T> ByName<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.0.iter().find(|(name, _)| name.value == key).map(|(_, value)| value)
    }
}

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for ByName<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(Visitor(PhantomData))
    }
}

struct Visitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Default> de::Visitor<'de> for Visitor<T> {
    type Value = ByName<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping from names")
    }

    fn visit_none<E>(self) -> Result<ByName<T>, E> {
        Ok(ByName::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, values: D) -> Result<ByName<T>, D::Error> {
        values.deserialize_map(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<ByName<T>, A::Error> {
        let mut values = Vec::new();
        while let Some((name, value)) = map.next_entry::<_, Option<T>>()? {
            values.push((name, value.unwrap_or_default()));
        }
        Ok(ByName(values))
    }
}
