//! Keepers: the small processes that stand between kilter and its commands.
//!
//! ```text
//! kilter ── nursery ─┬─ keeper ── sh -c 'npm start' ── node ── ...
//!                    └─ keeper ── make ── cc
//! ```
//!
//! A keeper runs one command at a time and adopts its orphans, so its descendants are exactly that
//! command's tree, whatever they do to hide. It takes orders over a socket, and ends the tree when
//! the socket closes, however kilter went. Once the tree is gone it serves the next command.
//! The nursery is kilter's executable started once more; forking it makes a keeper cheap.

mod nursery;
mod remote;
mod serve;
mod tree;
mod wire;

pub use nursery::raise_descriptor_limit;
pub use remote::Keeper;
pub use wire::{Ending, Job, Leftovers};
