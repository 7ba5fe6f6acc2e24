//! The types that the table of builtins gives to parameters. Each holds what Tilt takes.
//!
//! A type only tells the outer [`Shape`] of a value. The builtin checks its items and its content.

use starlark::values::Value;

use super::{text::as_bytes, values::type_name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    None,
    Bool,
    Int,
    String,
    Blob,
    List,
    Tuple,
    Dict,
    /// Or a range.
    Set,
    Repo,
    /// Such as a function, or what one builtin makes for another.
    Other,
}

impl Shape {
    pub fn of(value: Value) -> Self {
        if as_bytes(value).is_some() { Self::String } else { Self::named(type_name(value)) }
    }

    /// From what `type(value)` says.
    pub fn named(type_name: &str) -> Self {
        match type_name {
            "NoneType" => Self::None,
            "bool" => Self::Bool,
            "int" => Self::Int,
            "string" => Self::String,
            "blob" => Self::Blob,
            "list" => Self::List,
            "tuple" => Self::Tuple,
            "dict" => Self::Dict,
            "set" | "range" => Self::Set,
            "git.Repo" => Self::Repo,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Type {
    /// As the reference writes it, but for `None`.
    pub name: &'static str,
    pub(super) shapes: u16,
}

impl Type {
    const fn of(name: &'static str, shape: Shape) -> Self {
        Self { name, shapes: 1 << shape as u16 }
    }

    /// Takes the other's values too, and keeps its name.
    pub const fn or(self, other: Self) -> Self {
        Self { name: self.name, shapes: self.shapes | other.shapes }
    }

    const fn called(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn has(self, shape: Shape) -> bool {
        self.shapes & (1 << shape as u16) != 0
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let names_none = self.has(Shape::None) && self.shapes != ANY.shapes;
        write!(f, "{}{}", self.name, if names_none { " | None" } else { "" })
    }
}

pub const ANY: Type = Type { name: "any", shapes: u16::MAX };
pub const NONE: Type = Type::of("None", Shape::None);
pub const BOOL: Type = Type::of("bool", Shape::Bool);
pub const INT: Type = Type::of("int", Shape::Int);
pub const STRING: Type = Type::of("string", Shape::String);
pub const BLOB: Type = Type::of("blob", Shape::Blob);
pub const LIST: Type = Type::of("list", Shape::List);
pub const TUPLE: Type = Type::of("tuple", Shape::Tuple);
pub const DICT: Type = Type::of("dict", Shape::Dict);
pub const REPO: Type = Type::of("git.Repo", Shape::Repo);
const OTHER: Type = Type::of("", Shape::Other);

pub const TEXT: Type = STRING.or(BLOB).called("string | blob");
pub const PATH: Type = STRING.or(REPO).called("path");
/// What `Arg::map` reads.
pub const MAP: Type = DICT.or(NONE).called("dict[string, string]");
/// What `Arg::strings` reads.
pub const SEQUENCE: Type = Type::of("list[string]", Shape::Set).or(LIST).or(TUPLE).or(DICT);
/// What `Arg::list` reads.
pub const TEXT_LIST: Type = LIST.or(TUPLE).or(NONE).called("list[string]");
/// What `Arg::texts` reads.
pub const TEXTS: Type = LABELS.or(BLOB);
pub const LABELS: Type = TEXT_LIST.or(STRING).called("string | list[string]");
pub const PATHS: Type = LABELS.called("path | list[path]");
/// What `Arg::many` reads, of strings.
pub const STRINGS: Type = LABELS.or(SEQUENCE);
pub const COMMAND: Type = SEQUENCE.or(STRING).called("command");
pub const SOURCES: Type = STRINGS.or(BLOB).or(REPO).called("path | blob | list");
pub const LINKS: Type = STRINGS.or(OTHER).called("string | link | list");
pub const FORWARDS: Type = LINKS.or(INT).called("int | string | port_forward | list");
pub const STEPS: Type = SEQUENCE.or(OTHER).or(NONE).called("list[step]");
pub const SELECTORS: Type = DICT.or(LIST).called("dict | list[dict]");
pub const DICTS: Type = LIST.called("list[dict]");
pub const FUNCTION: Type = OTHER.called("function");
pub const MODE: Type = OTHER.called("TriggerMode");
pub const PROBE: Type = OTHER.or(NONE).called("Probe");
pub const ACTION: Type = OTHER.or(NONE).called("action");
