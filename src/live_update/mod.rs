//! Syncing files into running containers.
//!
//! A [`Syncer`] knows what each container lacks. It turns those paths into a patch, as they are on
//! disk at that moment, and sends it to a shell that it keeps open in the container.

mod journal;
mod patch;
mod replica;
mod shell;
mod syncer;
mod target;
#[cfg(test)]
mod tests;

pub use syncer::Syncer;

/// The error of a sync that a full update can mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NeedsRebuild(pub String);
