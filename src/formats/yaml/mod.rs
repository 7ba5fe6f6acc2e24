//! YAML as Kubernetes reads and writes it: version 1.1, with JSON's data model.

mod decode;
mod encode;
mod scalar;
#[cfg(test)]
mod tests;

pub use decode::{Document, Error, decode_stream, documents};
pub use encode::encode;
