//! Keeping the passwords, keys and certificates that a Helm chart generates anew on each render.
//!
//! A load renders such a chart twice. [`differences`] lists the strings that differ, and [`find`]
//! cuts them into fixed text and generated values. Before a deploy, [`Settled`] looks for each value
//! in the live objects, and puts it back between the fixed text of the new render. So edits land,
//! and a value that several objects hold stays the same in all of them.
//!
//! An edit of how a value is made cannot land, since the value is kept. A third render, of a copy whose
//! generators are [`pin`]ned, shows such an edit, and the deploy then fails.

mod certificates;
mod field;
mod find;
mod pin;
mod recall;
mod settle;
mod split;
#[cfg(test)]
mod tests;

pub use field::{Difference, differences};
pub use find::find;
pub use pin::{may_generate, pinned_command};
pub use settle::{GENERATORS_NOTE, Settled, holds_generated_values};
