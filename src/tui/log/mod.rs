//! The log pane. It holds a few screens of lines around its position, and everything else stays
//! in the files, which jobs read.

mod aside;
mod columns;
mod dividers;
mod erasures;
mod filter;
mod json;
mod layout;
mod pane;
mod scroll;
mod seek;
mod tally;
mod tools;
mod window;

pub use columns::Columns;
pub use filter::{Filter, Origin};
pub use layout::{Dressed, Layout, Tint};
pub use pane::Pane;
pub use window::Line;
