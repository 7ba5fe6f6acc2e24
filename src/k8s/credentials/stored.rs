//! One user's auth provider in the real kubeconfig: its settings come out, and new tokens go in.
//!
//! It blocks, so it is for a process that does nothing else.

use std::{
    fs::{self, File},
    io::ErrorKind,
    mem,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::Value;

use crate::formats::yaml;

/// `kubectl` holds its lock only while it writes.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub struct Stored<'a> {
    path: &'a Path,
    user: &'a str,
    /// Other kilters wait for this, and then find the new token instead of spending the old one.
    _turn: File,
}

impl<'a> Stored<'a> {
    pub fn open(path: &'a Path, user: &'a str) -> Result<Self> {
        let turn = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let _some_disks_have_no_locks = turn.lock();
        Ok(Self { path, user, _turn: turn })
    }

    pub fn provider(&self) -> Result<Value> {
        let read = || {
            let mut documents = yaml::decode_stream(&fs::read_to_string(self.path)?)?;
            anyhow::Ok(Value::Object(mem::take(provider(&mut documents, self.user)?)))
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Fails if another program keeps the file locked, which is better known before a token is spent.
    pub fn await_writable(&self) -> Result<()> {
        Lock::take(self.path).map(drop)
    }

    pub fn save<'k>(&self, tokens: impl Iterator<Item = (&'k str, &'k str)>) -> Result<()> {
        let _lock = Lock::take(self.path)?;
        let old = fs::read_to_string(self.path)?;
        let mut new = old.clone();
        for (key, token) in tokens {
            new = with_setting(&new, self.user, key, token)?;
        }
        // In place, which keeps its links, owner and mounts. Blank lines make both texts the same
        // length, so that a full disk or a kill between these steps leaves a whole file.
        let blank = "\n".repeat(new.len().abs_diff(old.len()));
        let (grown, padding) = if new.len() > old.len() { (&*blank, "") } else { ("", &*blank) };
        let file = File::options().write(true).open(self.path)?;
        file.write_all_at(grown.as_bytes(), old.len() as u64)?;
        file.write_all_at([&*new, padding].concat().as_bytes(), 0)?;
        Ok(file.set_len(new.len() as u64)?)
    }
}

/// client-go's lock: a file beside the kubeconfig. It has no path where no file can be made.
struct Lock(Option<PathBuf>);

impl Lock {
    fn take(kubeconfig: &Path) -> Result<Self> {
        let (path, began) = (kubeconfig.with_added_extension("lock"), Instant::now());
        while began.elapsed() < LOCK_PATIENCE {
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    thread::sleep(LOCK_PATIENCE / 100)
                }
                made => return Ok(Self(made.is_ok().then_some(path))),
            }
        }
        bail!("the kubeconfig is locked. If no program is writing it, delete {}", path.display())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(fs::remove_file);
    }
}

fn provider<'a>(
    documents: &'a mut [Value],
    user: &str,
) -> Result<&'a mut serde_json::Map<String, Value>> {
    let users = documents.iter_mut().filter_map(|it| it.get_mut("users")?.as_array_mut());
    let entry = users.flatten().find(|entry| entry["name"] == user);
    let found = entry.and_then(|it| it.pointer_mut("/user/auth-provider/config")?.as_object_mut());
    found.with_context(|| format!("it no longer has an OIDC user {user:?}. Start kilter again"))
}

/// Replaces the old value where it stands, or puts a new one before the issuer's address, which
/// keeps comments and layout. Failing that, it writes all the data anew, as `kubectl` does.
fn with_setting(text: &str, user: &str, key: &str, value: &str) -> Result<String> {
    let mut wanted = yaml::decode_stream(text)?;
    let old = provider(&mut wanted, user)?.insert(key.into(), value.into());
    let places = old.iter().filter_map(Value::as_str).filter(|old| !old.is_empty());
    let places = places.flat_map(|old| text.match_indices(old));
    let edits = places.map(|(at, old)| [&text[..at], value, &text[at + old.len()..]].concat());
    let mut edits = edits.chain(additions(text, key, value));
    let edited = edits.find(|edited| yaml::decode_stream(edited).is_ok_and(|it| it == wanted));
    Ok(edited.unwrap_or_else(|| wanted.iter().map(yaml::encode).join("---\n")))
}

/// Ways to set a key that is empty or missing, in a block or between braces. The caller sees which
/// of them means the right thing.
fn additions(text: &str, key: &str, value: &str) -> impl Iterator<Item = String> {
    let entry = format!("{key}: {}", Value::from(value));
    let empty = [" \"\"", " ''", " null", ""].map(|empty| format!("{key}:{empty}"));
    let found = empty.iter().flat_map(|empty| text.match_indices(empty.as_str()));
    let filled = found.map(|(at, empty)| (at..at + empty.len(), entry.clone()));
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let added = text.match_indices("idp-issuer-url:").flat_map(|(at, _)| {
        let indent = text[..at].rsplit('\n').next().unwrap_or_default();
        [format!("{entry}{newline}{indent}"), format!("{entry}, ")].map(|new| (at..at, new))
    });
    let edits = filled.chain(added).collect_vec();
    edits.into_iter().map(move |(old, new)| [&text[..old.start], &new, &text[old.end..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_changes_and_nothing_else_does() {
        let file = |token: &str| {
            let user = |name, token| {
                format!("- {{name: {name}, user: {{auth-provider: {{config: {{t: {token}}}}}}}}}")
            };
            format!("# old\nmine: [1]\nusers:\n{}\n{}\n", user("a", "old"), user("b", token))
        };
        assert_eq!(with_setting(&file("old"), "b", "t", "new").unwrap(), file("new"));
        // These cannot stand unquoted where the old one did.
        for (old, new) in [("''", "new"), ("old", "a, b"), ("old", "123")] {
            let written = with_setting(&file(old), "b", "t", new).unwrap();
            let wanted = yaml::decode_stream(&file(&format!("'{new}'"))).unwrap();
            assert_eq!(yaml::decode_stream(&written).unwrap(), wanted);
        }
        assert!(with_setting(&file("old"), "c", "t", "new").is_err());
    }

    #[test]
    fn a_first_token_is_added_and_comments_stay() {
        let file = |config: &str| {
            format!(
                "# mine\nusers:\n- name: a\n  user:\n    auth-provider:\n      config:{config}\n"
            )
        };
        for (before, after) in [
            (
                "\n        idp-issuer-url: u # ours",
                "\n        t: \"new\"\n        idp-issuer-url: u # ours",
            ),
            (" {idp-issuer-url: u}", " {t: \"new\", idp-issuer-url: u}"),
            ("\n        t: '' # none yet", "\n        t: \"new\" # none yet"),
            ("\n        t:", "\n        t: \"new\""),
        ] {
            assert_eq!(with_setting(&file(before), "a", "t", "new").unwrap(), file(after));
        }
    }
}
