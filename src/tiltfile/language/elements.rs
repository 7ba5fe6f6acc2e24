//! The bytes or characters of a string, as a value that a loop can go through.

use std::fmt;

use allocative::Allocative;
use anyhow::{Context, Result};
use starlark::{
    starlark_simple_value,
    values::{Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value, starlark_value},
};

use super::{
    positions::position,
    text::{characters, from_bytes, quoted},
};

/// What `elems()` and its kin give.
#[derive(Debug, PartialEq, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Elements {
    bytes: Vec<u8>,
    #[allocative(skip)]
    kind: ElementKind,
}
starlark_simple_value!(Elements);

#[derive(Debug, PartialEq, Clone, Copy)]
pub enum ElementKind {
    Bytes,
    ByteNumbers,
    Characters,
    CharacterNumbers,
    OfBinary,
}

impl Elements {
    pub fn new(bytes: &[u8], kind: ElementKind) -> Self {
        Self { bytes: bytes.into(), kind }
    }

    pub fn type_name(&self) -> &'static str {
        match self.kind {
            ElementKind::Bytes | ElementKind::ByteNumbers => "string.elems",
            ElementKind::Characters | ElementKind::CharacterNumbers => "string.codepoints",
            ElementKind::OfBinary => "bytes.elems",
        }
    }

    fn byte<'v>(&self, byte: u8, heap: Heap<'v>) -> Value<'v> {
        match self.kind {
            ElementKind::Bytes => from_bytes(&[byte], heap),
            _ => heap.alloc(i32::from(byte)),
        }
    }

    /// What `len` gives.
    pub fn count(&self) -> Result<usize> {
        let is_indexed = matches!(self.kind, ElementKind::Bytes | ElementKind::ByteNumbers);
        let problem = || format!("{} has no length and no index", self.type_name());
        is_indexed.then_some(self.bytes.len()).with_context(problem)
    }
}

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (prefix, method) = match self.kind {
            ElementKind::Bytes => ("", "elems"),
            ElementKind::ByteNumbers => ("", "elem_ords"),
            ElementKind::Characters => ("", "codepoints"),
            ElementKind::CharacterNumbers => ("", "codepoint_ords"),
            ElementKind::OfBinary => ("b", "elems"),
        };
        write!(f, "{prefix}{}.{method}()", quoted(&self.bytes))
    }
}

#[starlark_value(type = "elements")]
impl<'v> StarlarkValue<'v> for Elements {
    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        let characters = characters(&self.bytes);
        Ok(match self.kind {
            ElementKind::Characters => characters.map(|c| heap.alloc(c)).collect(),
            ElementKind::CharacterNumbers => characters.map(|c| heap.alloc(c as u32)).collect(),
            _ => self.bytes.iter().map(|byte| self.byte(*byte, heap)).collect(),
        })
    }

    /// The crate asks for this to unpack it, which Tilt allows even where `len` fails.
    fn length(&self) -> starlark::Result<i32> {
        Ok(match self.kind {
            ElementKind::Characters | ElementKind::CharacterNumbers => {
                characters(&self.bytes).count()
            }
            _ => self.bytes.len(),
        } as i32)
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(self.byte(self.bytes[position(index, self.count()?)?], heap))
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Self::from_value(other) == Some(self))
    }
}
