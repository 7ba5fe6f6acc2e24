//! What is said over the socket: one JSON value per line.
//!
//! A client opens with [`GREETING`]. Each [`Request`] is answered by one [`Message::Reply`], in order.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::objects::Write;
use crate::{
    logs::Growth,
    model::{Command, Name, Row, Snapshot},
};

/// The two ends share their types, so they must be the same version.
pub const GREETING: &str = concat!("kilter ", env!("CARGO_PKG_VERSION"));
/// Of a request. Far above any command, and any object given to `apply`.
pub const MAX_REQUEST: usize = 16 << 20;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Command(Command),
    /// Send the current snapshot.
    Snapshot,
    /// From now on, send each new snapshot and say when the logs grow.
    Follow,
    /// Tilt's objects of one kind: those with these names, or with none, all.
    List {
        kind: String,
        names: HashSet<String>,
    },
    /// Answered once something has changed since the last `AwaitChange`, or since connecting.
    AwaitChange,
    /// Relative paths start at `dir`.
    Write {
        kind: String,
        name: String,
        change: Write,
        dir: PathBuf,
    },
    DumpEngine,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Every version understands the error form, which also says why a connection is closed.
    Reply(Result<serde_json::Value, String>),
    Following {
        logs: PathBuf,
    },
    Snapshot(Delta),
    LogsGrew(Growth),
}

/// A snapshot, less the rows that the client has already.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    changed: Snapshot,
    order: Vec<Name>,
}

fn by_name(snapshot: &Snapshot) -> HashMap<&Name, &Arc<Row>> {
    snapshot.rows.iter().map(|row| (&row.name, row)).collect()
}

impl Delta {
    pub fn between(old: &Snapshot, new: &Snapshot) -> Self {
        let (known, mut changed) = (by_name(old), new.clone());
        changed.rows.retain(|row| known.get(&row.name) != Some(&row));
        Self { changed, order: new.rows.iter().map(|row| row.name.clone()).collect() }
    }

    pub fn apply(self, old: &Snapshot) -> Snapshot {
        let mut known = by_name(old);
        known.extend(by_name(&self.changed));
        let rows = self.order.iter().filter_map(|name| known.get(name).copied().cloned()).collect();
        Snapshot { rows, ..self.changed }
    }
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(to.write_all(&line).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_carries_only_the_rows_that_changed() {
        let row = |name: &str, tty| Arc::new(Row { name: name.into(), tty, ..Row::default() });
        let snapshot = |rows| Snapshot { rows, ..Snapshot::default() };
        let old = snapshot(vec![row("a", false), row("b", false), row("c", false)]);
        let new = snapshot(vec![row("c", true), row("a", false), row("d", false)]);
        let delta = Delta::between(&old, &new);
        assert_eq!(delta.changed.rows.len(), 2);
        let sent: Delta = serde_json::from_str(&serde_json::to_string(&delta).unwrap()).unwrap();
        assert_eq!(sent.apply(&old), new);
    }

    #[test]
    fn a_refusal_has_the_form_that_every_version_reads() {
        let refusal = serde_json::to_string(&Message::Reply(Err("why".into()))).unwrap();
        assert_eq!(refusal, r#"{"Reply":{"Err":"why"}}"#);
    }
}
