//! The socket of a running instance: how it is found, what is said over it, and both of its ends.

mod client;
mod instances;
pub mod objects;
mod records;
mod server;
mod socket;
mod wire;

pub use client::Client;
pub use instances::{DEFAULT_PORT, SOCKET_VARIABLE, find, how_to_reach};
pub use records::{Claim, Found};
pub use server::serve;
pub use socket::{answers, silence};
