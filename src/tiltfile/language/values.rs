//! The kinds of value that Tilt adds to Starlark.

use std::{any::Any, collections::BTreeMap, fmt, hash::Hash, sync::Arc};

use allocative::Allocative;
use itertools::Itertools;
use starlark::{
    collections::StarlarkHasher,
    starlark_complex_value, starlark_simple_value,
    values::{
        Coerce, Freeze, FreezeResult, Freezer, FrozenValue, Heap, NoSerialize, ProvidesStaticType,
        StarlarkValue, Trace, Value, ValueLike, list::ListRef, starlark_value, tuple::TupleRef,
    },
};

use crate::formats::text;

/// Content, as opposed to a path. It keeps bytes, so that binary files pass through unharmed.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Blob {
    /// Where it came from, as errors give it.
    pub source: String,
    pub bytes: Vec<u8>,
}
starlark_simple_value!(Blob);

impl Blob {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self::named("blob", bytes)
    }

    pub fn named(source: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { source: source.into(), bytes: bytes.into() }
    }

    /// Fails with its source and line, unless it is UTF-8.
    pub fn text(&self) -> anyhow::Result<&str> {
        text::decode(&self.bytes, &self.source)
    }
}

/// For logs and messages.
impl fmt::Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.bytes))
    }
}

#[starlark_value(type = "blob")]
impl<'v> StarlarkValue<'v> for Blob {
    fn to_bool(&self) -> bool {
        !self.bytes.is_empty()
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        // As in Tilt, the same bytes from another file or command are another blob.
        Ok(Self::from_value(other)
            .is_some_and(|it| (&it.source, &it.bytes) == (&self.source, &self.bytes)))
    }
}

/// An immutable value with named fields: a struct, a module, or what a builtin hands to another.
#[derive(Debug, Trace, Coerce, ProvidesStaticType, NoSerialize, Allocative)]
#[repr(C)]
pub struct RecordGen<V: starlark::values::ValueLifetimeless> {
    #[trace(unsafe_ignore)]
    #[allocative(skip)]
    meta: RecordMeta,
    values: Vec<V>,
}
starlark_complex_value!(pub Record);

#[derive(Clone, Debug)]
struct RecordMeta {
    type_name: &'static str,
    /// The names of the fields, sorted, one for each value.
    names: Vec<String>,
    /// How it prints, if not as its fields.
    text: Option<String>,
    payload: Option<Arc<dyn Any + Send + Sync>>,
}

impl<V: starlark::values::ValueLifetimeless> RecordGen<V> {
    pub fn new<N: Into<String>>(
        type_name: &'static str,
        fields: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let sorted: BTreeMap<String, V> = fields.into_iter().map(|(n, v)| (n.into(), v)).collect();
        let (names, values) = sorted.into_iter().unzip();
        Self { meta: RecordMeta { type_name, names, text: None, payload: None }, values }
    }

    /// A record with no fields, whose payload only builtins can read.
    pub fn opaque(type_name: &'static str, text: String, payload: impl Any + Send + Sync) -> Self {
        Self::new::<String>(type_name, []).shown_as(text).carrying(payload)
    }

    pub fn shown_as(mut self, text: String) -> Self {
        self.meta.text = Some(text);
        self
    }

    pub fn carrying(mut self, payload: impl Any + Send + Sync) -> Self {
        self.meta.payload = Some(Arc::new(payload));
        self
    }

    pub(super) fn values(&self) -> &[V] {
        &self.values
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &V)> {
        self.meta.names.iter().zip(&self.values)
    }
}

impl<'v> Record<'v> {
    pub(super) fn map(&self, convert: impl Fn(Value<'v>) -> Value<'v>) -> Self {
        Self { meta: self.meta.clone(), values: self.values.iter().copied().map(convert).collect() }
    }

    pub fn payload<T: Any>(value: Value<'v>) -> Option<&'v T> {
        Self::from_value(value)?.meta.payload.as_ref()?.downcast_ref()
    }
}

/// A record's own type, or else the crate's name for the type.
pub fn type_name(value: Value) -> &'static str {
    Record::from_value(value).map_or(value.get_type(), |record| record.meta.type_name)
}

impl Freeze for Record<'_> {
    type Frozen = FrozenRecord;

    fn freeze(self, freezer: &Freezer) -> FreezeResult<RecordGen<FrozenValue>> {
        Ok(RecordGen { meta: self.meta, values: self.values.freeze(freezer)? })
    }
}

impl<'v, V: ValueLike<'v>> RecordGen<V> {
    pub(super) fn describe(&self, repr: impl Fn(Value<'v>) -> String) -> String {
        let field = |(name, value): (_, &V)| format!("{name} = {}", repr(value.to_value()));
        let by_fields =
            || format!("{}({})", self.meta.type_name, self.fields().map(field).join(", "));
        self.meta.text.clone().unwrap_or_else(by_fields)
    }
}

impl<'v, V: ValueLike<'v>> fmt::Display for RecordGen<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.describe(Value::to_repr))
    }
}

#[starlark_value(type = "struct")]
impl<'v, V: ValueLike<'v>> StarlarkValue<'v> for RecordGen<V>
where
    Self: ProvidesStaticType<'v>,
{
    fn get_attr(&self, name: &str, _heap: Heap<'v>) -> Option<Value<'v>> {
        self.fields().find(|(field, _)| *field == name).map(|(_, value)| value.to_value())
    }

    fn dir_attr(&self) -> Vec<String> {
        self.meta.names.clone()
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        let Some(other) = Record::from_value(other) else { return Ok(false) };
        let (ours, theirs) = (&self.meta, &other.meta);
        let mut equal = (ours.type_name, &ours.names, &ours.text)
            == (theirs.type_name, &theirs.names, &theirs.text);
        for (ours, theirs) in self.values.iter().zip(&other.values) {
            equal = equal && ours.equals(*theirs)?;
        }
        Ok(equal)
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        (&self.meta.names, &self.meta.text).hash(hasher);
        self.values.iter().try_for_each(|value| value.write_hash(hasher))
    }

    fn add(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        let other = Record::from_value(other)?;
        let ours = self.fields().map(|(name, value)| (name, value.to_value()));
        let merged = ours.chain(other.fields().map(|(name, value)| (name, *value)));
        ([self.meta.type_name, other.meta.type_name] == ["struct"; 2])
            .then(|| Ok(heap.alloc(Record::new("struct", merged))))
    }
}

/// The items of a list or a tuple.
pub fn items<'v>(value: Value<'v>) -> Option<&'v [Value<'v>]> {
    let list = ListRef::from_value(value).map(ListRef::content);
    list.or_else(|| TupleRef::from_value(value).map(TupleRef::content))
}
