//! Text as Tilt has it: bytes, which an index can cut in the middle of a character.

use std::{fmt, hash::Hash};

use allocative::Allocative;
use anyhow::{Context, Result};
use memchr::memmem;
use starlark::{
    collections::StarlarkHasher,
    starlark_simple_value,
    typing::Ty,
    values::{
        AllocFrozenValue, AllocValue, FrozenHeap, FrozenValue, Heap, NoSerialize,
        ProvidesStaticType, StarlarkValue, Value, bytes::StarlarkBytes, starlark_value,
        type_repr::StarlarkTypeRepr,
    },
};

use super::{Blob, format::quoted, sequences::position};

/// A string that is not UTF-8, which the crate's strings cannot be. It can be compared, cut and
/// joined, and is an ordinary string again once it is whole.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Broken(Vec<u8>);
starlark_simple_value!(Broken);

pub fn from_bytes<'v>(bytes: &[u8], heap: Heap<'v>) -> Value<'v> {
    str::from_utf8(bytes).map_or_else(|_| heap.alloc(Broken(bytes.into())), |text| heap.alloc(text))
}

/// A string outside Starlark, where stray bytes have the stand-ins of [`crate::text`].
pub struct Word(pub String);

impl Word {
    /// Of a string or a blob.
    pub fn of(value: Value) -> Option<Self> {
        let bytes = as_bytes(value).or_else(|| Some(&Blob::from_value(value)?.bytes))?;
        Some(Self(crate::text::from_bytes(bytes).into()))
    }
}

impl StarlarkTypeRepr for Word {
    type Canonical = String;

    fn starlark_type_repr() -> Ty {
        Ty::string()
    }
}

impl<'v> AllocValue<'v> for Word {
    fn alloc_value(self, heap: Heap<'v>) -> Value<'v> {
        from_bytes(&crate::text::to_bytes(&self.0), heap)
    }
}

impl AllocFrozenValue for Word {
    fn alloc_frozen_value(self, heap: &FrozenHeap) -> FrozenValue {
        let string = String::from_utf8(crate::text::to_bytes(&self.0).into());
        string.map_or_else(|error| heap.alloc(Broken(error.into_bytes())), |text| heap.alloc(text))
    }
}

/// Of a string, broken or not.
pub fn as_bytes(value: Value<'_>) -> Option<&[u8]> {
    value.unpack_str().map(str::as_bytes).or_else(|| Some(&Broken::from_value(value)?.0))
}

pub fn string_bytes(value: Value<'_>) -> Result<&[u8]> {
    as_bytes(value).with_context(|| format!("got {}, want string", value.get_type()))
}

pub fn string(value: Value<'_>) -> Result<&str> {
    value.unpack_str().with_context(|| format!("got {}, want string", value.get_type()))
}

/// Of a value of the type `bytes`.
pub fn binary(value: Value<'_>) -> Option<&[u8]> {
    StarlarkBytes::from_value(value).map(StarlarkBytes::as_bytes)
}

/// As in Tilt, each byte that belongs to no character reads as U+FFFD.
pub fn characters(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().chain(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER))
    })
}

pub fn contains(text: &[u8], part: Value) -> Result<bool> {
    Ok(memmem::find(text, string_bytes(part).context("in")?).is_some())
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&quoted(&self.0))
    }
}

#[starlark_value(type = "a string that is not UTF-8")]
impl<'v> StarlarkValue<'v> for Broken {
    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(as_bytes(other) == Some(&self.0))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.0.hash(hasher);
        Ok(())
    }

    fn add(&self, right: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(Ok(from_bytes(&[&self.0, as_bytes(right)?].concat(), heap)))
    }

    fn radd(&self, left: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(Ok(from_bytes(&[as_bytes(left)?, &self.0].concat(), heap)))
    }
}

/// What `elems()` and its kin give.
#[derive(Debug, PartialEq, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Elements {
    bytes: Vec<u8>,
    #[allocative(skip)]
    kind: Kind,
}
starlark_simple_value!(Elements);

#[derive(Debug, PartialEq, Clone, Copy)]
pub enum Kind {
    Bytes,
    ByteNumbers,
    Characters,
    CharacterNumbers,
    OfBinary,
}

impl Elements {
    pub fn new(bytes: &[u8], kind: Kind) -> Self {
        Self { bytes: bytes.into(), kind }
    }

    pub fn type_name(&self) -> &'static str {
        match self.kind {
            Kind::Bytes | Kind::ByteNumbers => "string.elems",
            Kind::Characters | Kind::CharacterNumbers => "string.codepoints",
            Kind::OfBinary => "bytes.elems",
        }
    }

    fn byte<'v>(&self, byte: u8, heap: Heap<'v>) -> Value<'v> {
        match self.kind {
            Kind::Bytes => from_bytes(&[byte], heap),
            _ => heap.alloc(i32::from(byte)),
        }
    }

    /// What `len` gives.
    pub fn count(&self) -> Result<usize> {
        let is_indexed = matches!(self.kind, Kind::Bytes | Kind::ByteNumbers);
        let problem = || format!("{} has no length and no index", self.type_name());
        is_indexed.then_some(self.bytes.len()).with_context(problem)
    }
}

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (prefix, method) = match self.kind {
            Kind::Bytes => ("", "elems"),
            Kind::ByteNumbers => ("", "elem_ords"),
            Kind::Characters => ("", "codepoints"),
            Kind::CharacterNumbers => ("", "codepoint_ords"),
            Kind::OfBinary => ("b", "elems"),
        };
        write!(f, "{prefix}{}.{method}()", quoted(&self.bytes))
    }
}

#[starlark_value(type = "elements")]
impl<'v> StarlarkValue<'v> for Elements {
    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        let characters = characters(&self.bytes);
        Ok(match self.kind {
            Kind::Characters => characters.map(|c| heap.alloc(c)).collect(),
            Kind::CharacterNumbers => characters.map(|c| heap.alloc(c as u32)).collect(),
            _ => self.bytes.iter().map(|byte| self.byte(*byte, heap)).collect(),
        })
    }

    /// The crate asks for this to unpack it, which Tilt allows even where `len` fails.
    fn length(&self) -> starlark::Result<i32> {
        Ok(match self.kind {
            Kind::Characters | Kind::CharacterNumbers => characters(&self.bytes).count(),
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
