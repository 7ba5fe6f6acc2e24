//! The log store: every line of an instance, on disk, in one order.
//!
//! Bytes pass through `secrets` and `lines`, which leave valid UTF-8 with no escape sequence
//! but colour, into the `journal`. A write is in the files when it returns. Readers, in this
//! process or another, keep their own [`Position`], so a slow one holds nobody up.

mod entry;
mod journal;
mod line;
mod lines;
mod mirror;
mod pen;
mod print;
mod reader;
mod secrets;
mod shelf;
mod store;
#[cfg(test)]
mod tests;

pub use entry::{Entry, Kind, Level, Position, Source};
pub use lines::plain;
pub use mirror::{Feed, Growth, Mirror};
pub use pen::{Ink, Pen, spans, unstyled};
pub use print::{Query, print};
pub use reader::{Chunk, Direction, Reader, Select};
pub use store::{Log, Store, Stream};
