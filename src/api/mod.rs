//! The socket of a running instance: how it is found, what is said over it, and both of its ends.
//!
//! Requests come in from other kilter processes, and snapshots, objects and news of the logs go
//! out. The requests of one connection are answered in order.

mod client;
mod instances;
pub mod objects;
mod records;
mod server;
mod socket;
mod wire;

pub use client::Client;
pub use instances::{DEFAULT_PORT, SOCKET_VARIABLE, find, how_to_reach};
pub use records::{Claim, InstanceRecord, running};
pub use server::serve;
pub use socket::{answers, silence};
