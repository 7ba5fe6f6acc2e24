//! Text as Tilt has it: bytes, which an index can cut in the middle of a character.

use std::{
    fmt::{self, Write},
    hash::Hash,
};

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

use super::{Blob, unicode::is_printable};

/// A string that is not UTF-8, which the crate's strings cannot be. It can be compared, cut and
/// joined, and is an ordinary string again once it is whole.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct NonUtf8String(Vec<u8>);
starlark_simple_value!(NonUtf8String);

pub fn from_bytes<'v>(bytes: &[u8], heap: Heap<'v>) -> Value<'v> {
    str::from_utf8(bytes)
        .map_or_else(|_| heap.alloc(NonUtf8String(bytes.into())), |text| heap.alloc(text))
}

/// A Starlark string of any bytes, held in a Rust string. Bytes that are not UTF-8 have the
/// stand-ins of [`crate::formats::text`].
pub struct ByteString(pub String);

impl ByteString {
    /// `None` unless the value is a string or a blob.
    pub fn of(value: Value) -> Option<Self> {
        let bytes = as_bytes(value).or_else(|| Some(&Blob::from_value(value)?.bytes))?;
        Some(Self(crate::formats::text::from_bytes(bytes).into()))
    }
}

impl StarlarkTypeRepr for ByteString {
    type Canonical = String;

    fn starlark_type_repr() -> Ty {
        Ty::string()
    }
}

impl<'v> AllocValue<'v> for ByteString {
    fn alloc_value(self, heap: Heap<'v>) -> Value<'v> {
        from_bytes(&crate::formats::text::to_bytes(&self.0), heap)
    }
}

impl AllocFrozenValue for ByteString {
    fn alloc_frozen_value(self, heap: &FrozenHeap) -> FrozenValue {
        let string = String::from_utf8(crate::formats::text::to_bytes(&self.0).into());
        string.map_or_else(
            |error| heap.alloc(NonUtf8String(error.into_bytes())),
            |text| heap.alloc(text),
        )
    }
}

/// The bytes of a string, whether or not it is UTF-8.
pub fn as_bytes(value: Value<'_>) -> Option<&[u8]> {
    value.unpack_str().map(str::as_bytes).or_else(|| Some(&NonUtf8String::from_value(value)?.0))
}

pub fn string_bytes(value: Value<'_>) -> Result<&[u8]> {
    as_bytes(value).with_context(|| format!("got {}, want string", value.get_type()))
}

pub fn string(value: Value<'_>) -> Result<&str> {
    value.unpack_str().with_context(|| format!("got {}, want string", value.get_type()))
}

/// The content of a value of the type `bytes`.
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

pub fn quoted(bytes: &[u8]) -> String {
    let mut out = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            _ = match "\x07\x08\x0c\n\r\t\x0b\"\\".find(c) {
                Some(at) => write!(out, "\\{}", &"abfnrtv\"\\"[at..=at]),
                None if is_printable(c) => out.write_char(c),
                None if c.is_ascii() => write!(out, "\\x{:02x}", c as u32),
                None if c <= '\u{ffff}' => write!(out, "\\u{:04x}", c as u32),
                None => write!(out, "\\U{:08x}", c as u32),
            };
        }
        out.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    out + "\""
}

impl fmt::Display for NonUtf8String {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&quoted(&self.0))
    }
}

#[starlark_value(type = "a string that is not UTF-8")]
impl<'v> StarlarkValue<'v> for NonUtf8String {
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
