//! Keepers: the small processes that stand between kilter and its commands.
//!
//! ```text
//! kilter ── fork server ─┬─ keeper ── sh -c 'npm start' ── node ── ...
//!                        └─ keeper ── make ── cc
//! ```
//!
//! A keeper runs one command at a time and adopts its orphans, so its descendants are exactly that
//! command's tree, whatever they do to hide. It takes orders over a socket, and ends the tree when
//! the socket closes, however kilter went. Once the tree is gone it serves the next command.
//! The fork server is small and has one thread, so forking a keeper from it is cheap and safe.

mod fork_server;
mod remote;
mod serve;
mod tree;
mod wire;

pub use fork_server::{raise_descriptor_limit, serve_if_fork_server};
pub use remote::Keeper;
pub use wire::{CommandSpec, Ending, Leftovers};
