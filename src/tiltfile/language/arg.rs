//! The types that builtins accept. An argument that was not given reads as empty, zero or false.

use std::{any::Any, collections::BTreeMap, fmt::Display};

use anyhow::{Result, anyhow, ensure};
use starlark::values::{Heap, UnpackValue, Value, dict::DictRef};

use super::{Blob, ByteString, Record, text::as_bytes, values::type_name};
use crate::formats::text;

#[derive(Clone, Copy)]
pub struct Arg<'v, 'c> {
    pub name: &'static str,
    pub value: Option<Value<'v>>,
    pub heap: Heap<'v>,
    pub embedder: &'c dyn Any,
}

impl<'v> Arg<'v, '_> {
    pub fn is_given(self) -> bool {
        self.value.is_some()
    }

    /// Treats `None` as an argument that was not given.
    pub fn or_none(self) -> Self {
        Self { value: self.value.filter(|value| !value.is_none()), ..self }
    }

    pub fn any(self) -> Value<'v> {
        self.value.unwrap_or(Value::new_none())
    }

    /// An item or field of this argument, whose errors name the same parameter.
    pub fn part(self, value: Value<'v>) -> Self {
        Self { value: Some(value), ..self }
    }

    pub fn invalid(self, problem: impl Display) -> anyhow::Error {
        anyhow!("for parameter {:?}: {problem:#}", self.name)
    }

    pub fn mismatch(self, want: &str) -> anyhow::Error {
        self.invalid(format_args!("got {}, want {want}", self.type_name()))
    }

    pub fn type_name(self) -> &'static str {
        type_name(self.any())
    }

    fn read<T: Default>(
        self,
        want: &str,
        convert: impl FnOnce(Value<'v>) -> Option<T>,
    ) -> Result<T> {
        self.value.map_or(Some(T::default()), convert).ok_or_else(|| self.mismatch(want))
    }

    /// Tells an argument that was not given from an empty one.
    pub fn optional<T>(self, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.value.map(|_| read(self)).transpose()
    }

    pub fn bool(self) -> Result<bool> {
        self.read("bool", Value::unpack_bool)
    }

    pub fn int<T: TryFrom<i64>>(self) -> Result<T> {
        let number = self.read("int", |value| i64::unpack_value(value).ok()?)?;
        number.try_into().map_err(|_| self.invalid(format_args!("{number} is out of range")))
    }

    pub fn str(self) -> Result<String> {
        let not_utf8 = self.value.and_then(as_bytes).is_some_and(|it| str::from_utf8(it).is_err());
        ensure!(!not_utf8, self.invalid("this string is not UTF-8"));
        self.read("string", |value| value.unpack_str().map(Into::into))
    }

    /// A string of any bytes, as a [`ByteString`] holds it.
    pub fn byte_string(self) -> Result<String> {
        self.read("string", |value| Some(text::from_bytes(as_bytes(value)?).into()))
    }

    /// A string of any bytes, or a blob.
    pub fn content(self) -> Result<String> {
        self.read("string", |value| Some(ByteString::of(value)?.0))
    }

    /// The bytes of a string or a blob.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let blob = self.blob().map(|blob| &blob.bytes[..]);
        self.read("string", |value| blob.or(as_bytes(value)).map(Into::into))
    }

    /// A string, where an empty one means none.
    pub fn filled_str(self) -> Result<Option<String>> {
        Ok(Some(self.str()?).filter(|text| !text.is_empty()))
    }

    pub fn blob(self) -> Option<&'v Blob> {
        Blob::from_value(self.value?)
    }

    /// A string or a blob.
    pub fn text(self) -> Result<String> {
        self.blob().map_or_else(
            || self.str(),
            |blob| blob.text().and_then(|_| Ok(String::from_utf8(blob.bytes.clone())?)),
        )
    }

    /// What another builtin put in a [`Record`].
    pub fn payload<T: Any + Clone>(self) -> Option<T> {
        Record::payload(self.value?).cloned()
    }

    fn is_sequence(self) -> bool {
        matches!(self.any().get_type(), "list" | "tuple" | "set" | "dict" | "range")
    }

    /// Any sequence.
    pub fn sequence<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let iterate =
            |value: Value<'v>| value.iterate(self.heap).ok().filter(|_| self.is_sequence());
        let items: Vec<_> = self.read("list", |value| Some(iterate(value)?.collect()))?;
        items.into_iter().map(|item| self.part(item)).map(read).collect()
    }

    /// A list, a tuple or `None`.
    pub fn list<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        match self.any().get_type() {
            "list" | "tuple" | "NoneType" => self.or_none().sequence(read),
            _ => Err(self.mismatch("list")),
        }
    }

    /// One item, a list or tuple of them, or `None`.
    pub fn one_or_list<T>(self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        match self.any().get_type() {
            "list" | "tuple" | "NoneType" => self.list(read),
            _ => Ok(vec![read(self)?]),
        }
    }

    /// One item, any sequence of them, or `None`.
    pub fn many<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is_sequence() { self.sequence(read) } else { self.one_or_list(read) }
    }

    pub fn strings(self) -> Result<Vec<String>> {
        self.sequence(Self::str)
    }

    pub fn texts(self) -> Result<Vec<String>> {
        self.one_or_list(Self::text)
    }

    /// A dict, with its keys as text.
    pub fn entries(self) -> Result<Vec<(String, Self)>> {
        let pairs: Vec<_> =
            self.read("dict", |value| Some(DictRef::from_value(value)?.iter().collect()))?;
        pairs
            .into_iter()
            .map(|(key, value)| Ok((self.part(key).text()?, self.part(value))))
            .collect()
    }

    /// A dict of text, or `None`.
    pub fn map(self) -> Result<BTreeMap<String, String>> {
        self.or_none().entries()?.into_iter().map(|(key, value)| Ok((key, value.text()?))).collect()
    }

    /// One of a few words, or empty.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let word = self.text()?;
        match choices.iter().find(|(choice, _)| *choice == word) {
            None if !word.is_empty() => {
                let words: Vec<_> = choices.iter().map(|(word, _)| word).collect();
                Err(self.invalid(format_args!("got {word:?}, want one of {words:?}")))
            }
            found => Ok(found.map(|(_, value)| *value)),
        }
    }
}
