//! Readers and writers of the text formats that kilter meets. Text goes in and values come out, or the
//! reverse. They know nothing of the rest of kilter.

pub mod dockerfile;
pub mod go;
pub mod jsonpath;
pub mod patterns;
pub mod reference;
pub mod text;
pub mod yaml;
