//! Which instance a command means.

use std::path::Path;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::records::{InstanceRecord, running};
use crate::support::dirs;

/// Tilt's default. No port is opened: the number only names an instance.
pub const DEFAULT_PORT: u16 = 10350;
/// It is set for every child process, so that a `tilt` which it calls reaches its own instance.
pub const SOCKET_VARIABLE: &str = "KILTER_SOCKET";

pub fn how_to_reach(port: u16) -> String {
    let flag = if port == DEFAULT_PORT { String::new() } else { format!(" --port {port}") };
    format!("See it with `kilter attach{flag}`, or end it with `kilter stop{flag}`.")
}

impl InstanceRecord {
    /// How well it fits a command given in `here`.
    fn fit(&self, here: &Path) -> Option<(usize, bool)> {
        Some((dirs::nearness(&self.tiltfile, &self.started_in, here)?, self.port == DEFAULT_PORT))
    }
}

/// The instance that started this process, or else that of the project around the current folder.
/// A `port` that only one instance has finds it from anywhere.
pub fn find(port: Option<u16>) -> Result<InstanceRecord> {
    let named = |found: &InstanceRecord| port.is_none_or(|port| port == found.port);
    let parent =
        std::env::var_os(SOCKET_VARIABLE).and_then(|socket| InstanceRecord::at(socket.into()));
    if let Some(parent) = parent.filter(named) {
        return Ok(parent);
    }
    let here = std::env::current_dir().context("cannot read the current folder")?;
    let all = running();
    let near = all.iter().filter(|found| named(found) && found.fit(&here).is_some());
    let mut best = near.max_set_by_key(|found| found.fit(&here));
    if best.is_empty() && port.is_some() {
        best = all.iter().filter(|found| named(found)).collect();
    }
    let list = |instances: &mut dyn Iterator<Item = &InstanceRecord>| {
        instances.map(|it| format!("\n  {} (--port {})", it.tiltfile.display(), it.port)).join("")
    };
    match best[..] {
        [one] => Ok(one.clone()),
        [] if all.is_empty() => bail!("kilter is not running. Start it with `kilter up`."),
        [] => bail!("kilter is not running here. It is running:{}", list(&mut all.iter())),
        _ => bail!(
            "several instances could be meant. Start each with a --port of its own, and name it:{}",
            list(&mut best.into_iter())
        ),
    }
}
