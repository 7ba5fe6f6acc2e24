//! What is said over the socket: one JSON value per line.
//!
//! A client opens with [`GREETING`]. Each [`ClientRequest`] is answered by one [`ServerMessage::Reply`], in order.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use super::objects::Write;
use crate::{
    logs::Growth,
    model::{Command, Name, ResourceStatus, Snapshot, v1alpha1::ObjectKind},
};

/// The two ends share their types, so they must be the same version.
pub const GREETING: &str = concat!("kilter ", env!("CARGO_PKG_VERSION"));
/// The size limit of a request, far above any command and any object given to `apply`.
pub const MAX_REQUEST: usize = 16 << 20;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ClientRequest {
    Command(Command),
    /// Send the current snapshot.
    Snapshot,
    /// From now on, send each new snapshot and say when the logs grow.
    Follow,
    /// List the objects of one kind that have these names. With no names, list them all.
    List {
        kind: ObjectKind,
        names: HashSet<String>,
    },
    /// As `List`, with only what has changed since the last `ListChanges` with this `watch` number.
    ListChanges {
        watch: usize,
        kind: ObjectKind,
        names: HashSet<String>,
    },
    /// Answered once something has changed since the last `AwaitChange`, or since connecting.
    AwaitChange,
    /// Change an object. Its relative paths start at `dir`.
    Write {
        kind: ObjectKind,
        name: String,
        change: Write,
        dir: PathBuf,
    },
    DumpEngine,
    /// Write a snapshot file at this absolute path.
    SaveSnapshot(PathBuf),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ServerMessage {
    /// Every version understands the error form, which also says why a connection is closed.
    Reply(Result<serde_json::Value, String>),
    Following {
        logs: PathBuf,
    },
    Snapshot(SnapshotDelta),
    LogsGrew(Growth),
}

/// A snapshot, less the resources that the client has already.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotDelta {
    changed: Snapshot,
    order: Vec<Name>,
}

fn by_name(snapshot: &Snapshot) -> HashMap<&Name, &Arc<ResourceStatus>> {
    snapshot.resources.iter().map(|resource| (&resource.name, resource)).collect()
}

impl SnapshotDelta {
    pub fn between(old: &Snapshot, new: &Snapshot) -> Self {
        let (known, mut changed) = (by_name(old), new.clone());
        changed.resources.retain(|resource| known.get(&resource.name) != Some(&resource));
        Self {
            changed,
            order: new.resources.iter().map(|resource| resource.name.clone()).collect(),
        }
    }

    pub fn apply(self, old: &Snapshot) -> Snapshot {
        let mut known = by_name(old);
        known.extend(by_name(&self.changed));
        let resources =
            self.order.iter().filter_map(|name| known.get(name).copied().cloned()).collect();
        Snapshot { resources, ..self.changed }
    }
}

pub fn line(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> Result<()> {
    Ok(to.write_all(&line(value)?).await?)
}

/// Sends a [`ServerMessage::Reply`] whose value is JSON already, without making a copy of it all.
pub async fn send_reply(to: &mut (impl AsyncWrite + Unpin), pieces: &[&str]) -> Result<()> {
    let mut to = BufWriter::with_capacity(32 << 10, to);
    for piece in [&[r#"{"Reply":{"Ok":"#], pieces, &["}}\n"]].concat() {
        to.write_all(piece.as_bytes()).await?;
    }
    Ok(to.flush().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_carries_only_the_resources_that_changed() {
        let resource = |name: &str, tty| {
            Arc::new(ResourceStatus { name: name.into(), tty, ..ResourceStatus::default() })
        };
        let snapshot = |resources| Snapshot { resources, ..Snapshot::default() };
        let old = snapshot(vec![resource("a", false), resource("b", false), resource("c", false)]);
        let new = snapshot(vec![resource("c", true), resource("a", false), resource("d", false)]);
        let delta = SnapshotDelta::between(&old, &new);
        assert_eq!(delta.changed.resources.len(), 2);
        let sent: SnapshotDelta =
            serde_json::from_str(&serde_json::to_string(&delta).unwrap()).unwrap();
        assert_eq!(sent.apply(&old), new);
    }

    #[test]
    fn a_refusal_has_the_form_that_every_version_reads() {
        let refusal = serde_json::to_string(&ServerMessage::Reply(Err("why".into()))).unwrap();
        assert_eq!(refusal, r#"{"Reply":{"Err":"why"}}"#);
    }
}
