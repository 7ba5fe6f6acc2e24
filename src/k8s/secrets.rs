//! Hiding the values of Secrets that no manifest of the Tiltfile has: those that a custom deploy, an
//! operator or a person has made.

use base64::prelude::*;
use futures::future::join_all;
use serde_json::Value;

use super::{
    api::{self, Api, escape},
    manifest::text,
};
use crate::logs::{Log, sounds_secret};

/// A longer value is a whole file, and looking for it would slow every log down.
const LONGEST: usize = 64 << 10;

/// From now on, the log hides the values of this live Secret. True if any is new to it.
pub fn hide(secret: &Value, log: &Log) -> bool {
    let mut any_new = false;
    for (key, encoded) in secret["data"].as_object().into_iter().flatten() {
        let value = encoded.as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
        if let Some(value) = value.filter(|value| is_worth_hiding(key, value)) {
            any_new |= log.add_secret(text(secret, "/metadata/name"), key, &value);
        }
    }
    any_new
}

/// Reads these Secrets, and hides them. One that is missing, or that the user may not read, is skipped.
pub async fn read_and_hide(api: &Api, namespace: &str, names: &[String], log: &Log) {
    let read = async |name: &String| {
        let path = format!("/api/v1/namespaces/{}/secrets/{}", escape(namespace), escape(name));
        let found = api::retry(&format!("read Secret/{name}"), log, || api.get(&path)).await;
        found.ok().flatten().map(|secret| hide(&secret, log))
    };
    join_all(names.iter().map(read)).await;
}

/// Such Secrets also hold a host, a user or `false`, and hiding those would mangle ordinary lines.
fn is_worth_hiding(key: &str, value: &[u8]) -> bool {
    let is_plain = |word: &[u8]| {
        word.iter().all(u8::is_ascii_lowercase)
            || word.iter().all(u8::is_ascii_uppercase)
            || word.len() <= 5 && word.iter().all(u8::is_ascii_digit)
    };
    let mut words = value.trim_ascii().split(|byte| b".-_:/, ".contains(byte));
    value.len() <= LONGEST && !key.ends_with(".crt") && (sounds_secret(key) || !words.all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_value_is_hidden_only_under_a_telling_name() {
        for (key, value, is_hidden) in [
            ("password", "postgres", true),
            ("DB_PASS", "12345", true),
            ("uri", "postgres://app:hunter@db/shop", true),
            ("STRIPE", "sk_test_4eC39HqLyj", true),
            ("salt", "9f86d081884c", true),
            ("username", "postgres", false),
            ("host", "db-rw.shop.svc:5432", false),
            ("DEBUG", "false\n", false),
            ("region", "us-east-1", false),
            ("ca.crt", "-----BEGIN CERTIFICATE-----\nMIIb3", false),
        ] {
            assert_eq!(is_worth_hiding(key, value.as_bytes()), is_hidden, "{key}");
        }
    }
}
