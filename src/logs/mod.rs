//! The log store: every line of an instance, on disk, in one order.
//!
//! Bytes come in through a [`Log`] or a [`Stream`]. `secrets` and `lines` turn them into valid UTF-8
//! with no escape sequence but colour, and the `writer`'s thread appends that to the `segments` in
//! the order sent. Lines go out through a [`Reader`], in this process or another. Each reader keeps
//! its own [`Position`], so a slow one holds nobody up. The `history` keeps a store after its
//! instance has ended, and an `archive` carries one to another machine.

mod appender;
pub mod archive;
mod errors;
pub mod history;
mod inert;
mod level;
mod line;
mod lines;
pub mod location;
mod mirror;
mod pattern;
mod print;
mod reader;
mod record;
mod secrets;
mod segments;
mod store;
mod style;
#[cfg(test)]
mod tests;
mod writer;

pub use errors::{error_line, is_surely_error, may_be_error};
pub use inert::Inert;
pub use level::{LEVEL_KEYS, json_level, json_object, stated_level};
pub use lines::plain;
pub use mirror::{Feed, Growth, Mirror};
pub use pattern::Pattern;
pub use print::{Query, print};
pub use reader::{Chunk, Direction, Reader, Select};
pub use record::{IndexRecord, Kind, Level, Position, Source};
pub use store::{Log, Store, Stream};
pub use style::{TextColor, TextStyle, spans, unstyled};
