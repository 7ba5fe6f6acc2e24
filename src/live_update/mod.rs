//! Syncing files into running containers.
//!
//! A [`Syncer`] knows what each container lacks. It turns those paths into a patch, as they are on
//! disk at that moment, and sends it to a shell that it keeps open in the container. Before that, its
//! `audit` tells whether a container that was already there can be brought up to date at all.

mod audit;
mod inventory;
mod journal;
mod lasting;
mod patch;
mod record;
mod replica;
mod restart;
mod shell;
mod syncer;
mod target;
#[cfg(test)]
mod tests;

pub use syncer::{Need, Syncer};
pub use target::synced_containers;

/// The error of a sync that a full update can mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NeedsRebuild(pub String);
