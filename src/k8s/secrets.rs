//! Hiding the values of Secrets that no manifest of the Tiltfile has: those that a custom deploy, an
//! operator or a person has made.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use base64::prelude::*;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Cluster,
    api::{Api, Selector, escape},
    manifest::text,
};
use crate::{logs::Log, support::diagnostics::crash};

/// A longer value is a whole file, and looking for it would slow every log down.
const LONGEST: usize = 64 << 10;
/// How the keys of mere settings end. Hiding a host or a user would mangle ordinary lines.
const SETTINGS: &str = "bucket database db env environment host level mode name namespace port \
    provider realm region schema timeout ttl type user version";
const READ_WITHIN: Duration = Duration::from_secs(20);

/// From now on, the log hides the values of this live Secret.
pub fn hide(secret: &Value, log: &Log) {
    for (key, encoded) in secret["data"].as_object().into_iter().flatten() {
        let value = encoded.as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
        if let Some(value) = value.filter(|value| is_worth_hiding(key, value)) {
            log.add_secret(text(secret, "/metadata/name"), key, &value);
        }
    }
}

/// By namespace and name, so that all pods share one watch of a Secret.
pub type WatchedSecrets = Mutex<HashMap<(String, String), Weak<WatchedSecret>>>;

/// Until it is dropped, the log hides every value that the Secret gets. A mounted file follows those.
pub struct WatchedSecret {
    name: String,
    is_read: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Cluster {
    pub(super) fn watch_secret(
        &self,
        namespace: &str,
        name: &str,
        log: &Log,
    ) -> Arc<WatchedSecret> {
        let (mut all, key) = (self.secrets.lock(), (namespace.to_owned(), name.to_owned()));
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let is_read = CancellationToken::new();
            let watch = keep_hidden(self.api.clone(), key.clone(), log.clone(), is_read.clone());
            let _task = AbortOnDropHandle::new(tokio::spawn(crash::inherit(watch)));
            let new = Arc::new(WatchedSecret { name: name.into(), is_read, _task });
            all.retain(|_, watched| watched.strong_count() > 0);
            all.insert(key, Arc::downgrade(&new));
            new
        })
    }
}

/// Returns once each is hidden, or is missing, or may not be read.
pub async fn until_hidden(secrets: &[Arc<WatchedSecret>], log: &Log) {
    let deadline = Instant::now() + READ_WITHIN;
    for WatchedSecret { name, is_read, .. } in secrets.iter().map(Arc::as_ref) {
        if timeout_at(deadline, is_read.cancelled()).await.is_err() {
            log.warn(format!("Cannot read Secret/{name}, so its values are not hidden yet"));
        }
    }
}

async fn keep_hidden(
    api: Api,
    (namespace, name): (String, String),
    log: Log,
    is_read: CancellationToken,
) {
    let mut states = pin!(api.watch_in(&namespace, "v1", "Secret", Selector::Name(name.clone())));
    while let Some(state) = states.next().await {
        match state {
            Ok(found) => found.iter().for_each(|secret| hide(secret, &log)),
            Err(error) if error.is(403) => break,
            Err(_) => continue,
        }
        is_read.cancel();
    }
    // A user who may not watch it may still get it.
    let path = format!("/api/v1/namespaces/{}/secrets/{}", escape(&namespace), escape(&name));
    api.get(&path).await.iter().flatten().for_each(|secret| hide(secret, &log));
    is_read.cancel();
}

fn is_worth_hiding(key: &str, value: &[u8]) -> bool {
    let (key, text) = (key.to_ascii_lowercase(), value.trim_ascii());
    // A URL with a login, or a whole file of variables, may have any key.
    let is_setting = SETTINGS.split(' ').any(|ending| key.ends_with(ending))
        && !text.iter().any(|byte| b"@=\n".contains(byte));
    !(is_setting || text.eq_ignore_ascii_case(b"false") || key.ends_with(".crt"))
        && value.len() <= LONGEST
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_plainly_a_setting_is_shown() {
        for (key, value, is_hidden) in [
            ("password", "postgres", true),
            ("PIN", "12345", true),
            ("SEED", "correct-horse-battery", true),
            ("DATABASE", "postgres://app:hunter@db/shop", true),
            (".env", "TOKEN=abc", true),
            ("username", "postgres", false),
            ("PGHOST", "s3.amazonaws.com", false),
            ("ALLOW_EMPTY_PASSWORD", "false\n", false),
            ("KEYCLOAK_REALM", "master", false),
            ("ca.crt", "-----BEGIN CERTIFICATE-----\nMIIb3", false),
        ] {
            assert_eq!(is_worth_hiding(key, value.as_bytes()), is_hidden, "{key}");
        }
    }
}
