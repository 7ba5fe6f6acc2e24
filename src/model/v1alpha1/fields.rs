//! The types of fields. Each is written back just as it was given.

use std::{ops::Deref, time::Duration};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::formats::go::parse_duration;

pub type TextMap = IndexMap<String, String>;

/// A field that reads as empty, zero or false if it is absent, as in Go. Null counts as absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Optional<T> {
    value: T,
    is_given: bool,
}

impl<T> Optional<T> {
    pub fn given(&self) -> Option<&T> {
        self.is_given.then_some(&self.value)
    }

    pub fn given_mut(&mut self) -> Option<&mut T> {
        self.is_given.then_some(&mut self.value)
    }

    pub fn is_absent(&self) -> bool {
        !self.is_given
    }
}

/// An empty value makes an absent field, as Tilt leaves those out.
impl<T: Default + PartialEq> From<T> for Optional<T> {
    fn from(value: T) -> Self {
        Self { is_given: value != T::default(), value }
    }
}

impl<T> Deref for Optional<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Serialize> Serialize for Optional<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.given().serialize(serializer)
    }
}

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for Optional<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Option::<T>::deserialize(deserializer)?;
        Ok(Self { is_given: given.is_some(), value: given.unwrap_or_default() })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DurationText(String);

impl DurationText {
    /// Zero stands for the default, and so gives `None`.
    pub fn duration(&self) -> Option<Duration> {
        parse_duration(&self.0).ok().filter(|duration| !duration.is_zero())
    }
}

impl TryFrom<String> for DurationText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_duration(&text).map(|_| Self(text))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeText(String);

impl TimeText {
    pub fn time(&self) -> Option<Timestamp> {
        self.0.parse().ok()
    }
}

impl TryFrom<String> for TimeText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<Timestamp>() {
            Ok(_) => Ok(Self(text)),
            Err(_) => Err(format!("{text:?} is not a time, such as 2030-01-31T12:00:00Z")),
        }
    }
}
