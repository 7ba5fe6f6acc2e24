//! The socket of a running instance: how it is found, what is said over it, and both of its ends.

mod client;
mod instances;
pub mod objects;
mod server;
mod wire;

pub use client::Client;
pub use instances::{Claim, DEFAULT_PORT, Found, SOCKET_VARIABLE, find, how_to_reach};
pub use server::serve;
