//! Hiding the values of Secrets that no manifest of the Tiltfile has: those that a custom deploy, an
//! operator or a person has made.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use base64::prelude::*;
use futures::{StreamExt, future::join_all};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Cluster,
    api::{self, Api, Selector, escape},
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
    api: Api,
    namespace: String,
    name: String,
    /// `None` until the cluster has answered, and false if the user may not watch it.
    is_watched: watch::Receiver<Option<bool>>,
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
            let new = Arc::new(WatchedSecret::start(self.api.clone(), key.clone(), log.clone()));
            all.retain(|_, watched| watched.strong_count() > 0);
            all.insert(key, Arc::downgrade(&new));
            new
        })
    }
}

impl WatchedSecret {
    fn start(api: Api, (namespace, name): (String, String), log: Log) -> Self {
        let (answer, is_watched) = watch::channel(None);
        let states = api.watch_in(&namespace, "v1", "Secret", Selector::Name(name.clone()));
        let keep_hidden = async move {
            let mut states = pin!(states);
            while let Some(state) = states.next().await {
                match state {
                    Ok(found) => found.iter().for_each(|secret| hide(secret, &log)),
                    Err(error) if error.is(403) => break,
                    Err(_) => continue,
                }
                answer.send_replace(Some(true));
            }
            answer.send_replace(Some(false));
        };
        let _task = AbortOnDropHandle::new(tokio::spawn(crash::inherit(keep_hidden)));
        Self { api, namespace, name, is_watched, _task }
    }

    /// A user who may not watch it may still get it.
    async fn until_hidden(&self, log: &Log) {
        let Self { api, namespace, name, is_watched, .. } = self;
        let _ = is_watched.clone().wait_for(Option::is_some).await;
        if *is_watched.borrow() != Some(true) {
            let path = format!("/api/v1/namespaces/{}/secrets/{}", escape(namespace), escape(name));
            let found = api::retry(&format!("read Secret/{name}"), log, || api.get(&path)).await;
            found.iter().flatten().for_each(|secret| hide(secret, log));
        }
    }
}

/// Returns once the values that each has now are hidden, unless it is missing or may not be read.
pub async fn until_hidden(secrets: &[Arc<WatchedSecret>], log: &Log) {
    let one = async |secret: &WatchedSecret| {
        if timeout(READ_WITHIN, secret.until_hidden(log)).await.is_err() {
            log.warn(format!("Cannot read Secret/{}, so its values are not hidden", secret.name));
        }
    };
    join_all(secrets.iter().map(|secret| one(secret))).await;
}

fn is_worth_hiding(key: &str, value: &[u8]) -> bool {
    let (key, text) = (key.to_ascii_lowercase(), value.trim_ascii());
    // A URL with a login, or a whole file of variables, may have any key.
    let is_setting = SETTINGS.split(' ').any(|ending| key.ends_with(ending))
        && !["pass", "token", "secret"].iter().any(|word| key.contains(word))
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
            ("PASSWORD_DB", "hunter", true),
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
