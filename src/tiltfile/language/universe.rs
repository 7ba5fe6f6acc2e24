//! The names that every file can use.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use starlark::{
    environment::{Globals, GlobalsBuilder, LibraryExtension},
    values::{
        AllocFrozenValue, FrozenValue, Value, dict::AllocDict, list::AllocList, tuple::AllocTuple,
    },
};

use super::{
    Builtin, Call,
    call::Operands,
    collections::{collect, to_set, update},
    compare::{is_less, sort},
    failure::from_crate,
    format, methods,
    numbers::{self, int},
    operators::{Forever, OPERATORS},
    sequences::{Range, length},
    text::{self, characters, string},
    values::{FrozenRecord, Record},
};

/// None of the crate's functions are kept: most differ from Tilt's at some edge, and all in how
/// they print.
static BUILTINS: &[Builtin] = &[
    Builtin::positional("abs", 1..=1, numbers::abs),
    Builtin::positional("all", 1..=1, |o| {
        o.give(from_crate(o[0].iterate(o.heap))?.all(Value::to_bool))
    }),
    Builtin::positional("any", 1..=1, |o| {
        o.give(from_crate(o[0].iterate(o.heap))?.any(Value::to_bool))
    }),
    Builtin::positional("bool", 0..=1, |o| o.give(o[0].to_bool())),
    Builtin::positional("bytes", 1..=1, bytes),
    Builtin::positional("chr", 1..=1, |o| o.give(format::character(o[0])?)),
    Builtin::function("dict", "* **", |c| {
        let dict = c.heap.alloc(AllocDict::EMPTY);
        update(dict, c).map(|()| dict)
    }),
    Builtin::positional("dir", 1..=1, |o| o.give(methods::names(o[0]))),
    Builtin::positional("enumerate", 1..=2, |o| {
        let (start, items) = (o.get(1).map_or(Ok(0), int::<i64>)?, items(o)?);
        start
            .checked_add(items.len().saturating_sub(1) as i64)
            .context("this range does not fit in 64 bits")?;
        o.give(AllocList(items.into_iter().zip(0..).map(|(item, at)| (start + at, item))))
    }),
    Builtin::positional("float", 0..=1, numbers::to_float),
    Builtin::positional("getattr", 2..=3, |o| match o.get(2) {
        Some(default) => Ok(methods::attribute(o[0], string(o[1])?, o.heap)?.unwrap_or(default)),
        None => methods::required(o[0], string(o[1])?, o.heap),
    }),
    Builtin::positional("hasattr", 2..=2, |o| {
        o.give(methods::attribute(o[0], string(o[1])?, o.heap)?.is_some())
    }),
    Builtin::positional("hash", 1..=1, hash),
    Builtin::function("int", "x | base", numbers::to_int),
    Builtin::positional("len", 1..=1, |o| o.give(length(o[0])?)),
    Builtin::positional("list", 0..=1, |o| o.give(items(o)?)),
    Builtin::function("max", "| * ; key", extreme),
    Builtin::function("min", "| * ; key", extreme),
    Builtin::function("module", "* **", module),
    Builtin::positional("ord", 1..=1, |o| match text::binary(o[0]) {
        Some(bytes) => {
            o.give(u32::from(*bytes.iter().exactly_one().ok().context("want one byte")?))
        }
        None => o.give(format::only_character(o[0])? as u32),
    }),
    Builtin::positional("range", 1..=3, |o| {
        let number = |index, default| o.get(index).map_or(Ok(default), int::<i64>).map(i128::from);
        match o.given() {
            [_] => o.give(Range::new(0, number(0, 0)?, 1)?),
            _ => o.give(Range::new(number(0, 0)?, number(1, 0)?, number(2, 1)?)?),
        }
    }),
    Builtin::positional("repr", 1..=1, |o| {
        Ok(text::from_bytes(&format::literal(o[0], o.heap)?, o.heap))
    }),
    Builtin::positional("reversed", 1..=1, |o| o.give(AllocList(items(o)?.into_iter().rev()))),
    Builtin::positional("set", 0..=1, to_set),
    Builtin::function("sorted", "iterable | key reverse", sorted),
    Builtin::positional("str", 1..=1, |o| match text::binary(o[0]) {
        Some(bytes) => o.give(characters(bytes).collect::<String>()),
        None if o[0].unpack_str().is_some() => Ok(o[0]),
        None => Ok(text::from_bytes(&format::content(o[0], o.heap)?, o.heap)),
    }),
    Builtin::function("struct", "**", |c| c.give(Record::new("struct", c.named_rest.clone()))),
    Builtin::positional("tuple", 0..=1, |o| o.give(AllocTuple(items(o)?))),
    Builtin::positional("type", 1..=1, |o| o.give(methods::type_of(o[0]))),
    Builtin::function("zip", "*", zip),
];

/// Starts building the crate's own tables, which is most of a small first load, so that it overlaps
/// with kilter's start. If no thread can be had, the load builds them.
pub fn warm_up() {
    use LibraryExtension::*;
    // The crate builds these too when it compiles its first call, though no Tiltfile sees them.
    let extensions = || {
        for extension in [SetType, Typing, RecordType, EnumType, StructType, NamespaceType, Json] {
            extension.add(&mut GlobalsBuilder::new());
        }
    };
    for build in [|| drop(GlobalsBuilder::standard()), extensions] {
        let _ = std::thread::Builder::new().spawn(build);
    }
}

/// Collects values by dotted name.
pub struct Predeclared {
    globals: GlobalsBuilder,
    values: Vec<(&'static str, FrozenValue)>,
}

impl Predeclared {
    pub fn new() -> Self {
        let mut this = Self { globals: GlobalsBuilder::new(), values: Vec::new() };
        this.value("None", FrozenValue::new_none());
        this.value("True", true);
        this.value("False", false);
        this.value("kilter__none", FrozenValue::new_none());
        this.value("kilter__forever", Forever);
        this.builtins(OPERATORS);
        this.builtins(BUILTINS);
        this
    }

    pub fn value(&mut self, name: &'static str, value: impl AllocFrozenValue) {
        self.values.push((name, self.globals.alloc(value)));
    }

    /// A constant that only builtins can look into.
    pub fn opaque(
        &mut self,
        name: &'static str,
        type_name: &'static str,
        payload: impl std::any::Any + Send + Sync,
    ) {
        self.value(name, FrozenRecord::opaque(type_name, name.into(), payload));
    }

    pub fn builtins(&mut self, builtins: &'static [Builtin]) {
        for builtin in builtins {
            self.value(builtin.name, builtin.bound(FrozenValue::new_none()));
        }
    }

    pub(super) fn build(mut self) -> Globals {
        for (name, value) in self.nest("", &self.values) {
            self.globals.set(name, value);
        }
        self.globals.build()
    }

    /// Turns the names that share a first part into one module.
    fn nest(
        &self,
        outer: &str,
        values: &[(&'static str, FrozenValue)],
    ) -> Vec<(&'static str, FrozenValue)> {
        let (mut members, mut modules) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &(name, value) in values {
            match name.split_once('.') {
                Some((module, name)) => modules.entry(module).or_default().push((name, value)),
                None => members.push((name, value)),
            }
        }
        for (name, inner) in modules {
            let module = FrozenRecord::new("module", self.nest(&format!("{outer}{name}."), &inner));
            let module = module.shown_as(format!("[module: {outer}{name}]"));
            members.push((name, self.globals.alloc(module)));
        }
        members
    }
}

fn module<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let [name] = call.rest[..] else { anyhow::bail!("got {} arguments, want 1", call.rest.len()) };
    let text = format!("<module {:?}>", call.wrap("name", Some(name)).str()?);
    call.give(Record::new("module", call.named_rest.clone()).shown_as(text))
}

fn items<'v>(operands: &Operands<'v, '_>) -> Result<Vec<Value<'v>>> {
    operands.get(0).map_or(Ok(Vec::new()), |iterable| collect(iterable, operands.heap))
}

fn bytes<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    match (text::binary(operands[0]), text::as_bytes(operands[0])) {
        (Some(_), _) => Ok(operands[0]),
        (_, Some(text)) => operands.give(characters(text).collect::<String>().into_bytes()),
        _ => operands.give(items(operands)?.into_iter().map(int).collect::<Result<Vec<u8>>>()?),
    }
}

/// FNV-1a for bytes. For a string it is Java's, but of whole characters.
fn hash<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    if let Some(bytes) = text::binary(operands[0]) {
        let mix = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(16_777_619);
        return operands.give(bytes.iter().fold(2_166_136_261, mix));
    }
    let mix = |hash: i32, c| hash.wrapping_mul(31).wrapping_add(c as i32);
    operands.give(characters(text::string_bytes(operands[0])?).fold(0, mix))
}

/// Pairs each item with its key, which the call's `key` function gives. The key comes first.
fn keyed<'v>(call: &Call<'v, '_>, iterable: Value<'v>) -> Result<Vec<(Value<'v>, Value<'v>)>> {
    let key = call.arg("key");
    if key.is_given() && !key.type_name().contains("function") {
        return Err(key.mismatch("function"));
    }
    let pair = |item| Ok((key.value.map_or(Ok(item), |key| call.apply(key, item))?, item));
    from_crate(iterable.iterate(call.heap))?.map(pair).collect()
}

fn extreme<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let iterable = match call.rest[..] {
        [only] => only,
        _ => call.heap.alloc(call.rest.clone()),
    };
    let mut pairs = keyed(call, iterable)?.into_iter();
    let mut best = pairs.next().context("got no values")?;
    for pair in pairs {
        let (low, high) = if call.builtin.name == "max" { (best, pair) } else { (pair, best) };
        if is_less(low.0, high.0, call.heap)? {
            best = pair;
        }
    }
    Ok(best.1)
}

fn sorted<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let is_reversed = call.arg("reverse").bool()?;
    let mut pairs = keyed(call, call.arg("iterable").any())?;
    sort(&mut pairs, is_reversed, call.heap)?;
    call.give(AllocList(pairs.into_iter().map(|(_, item)| item)))
}

fn zip<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let iterables = call.rest.iter().map(|iterable| from_crate(iterable.iterate(call.heap)));
    let mut iterables: Vec<_> = iterables.try_collect()?;
    let next_tuple = || {
        let items: Vec<_> = iterables.iter_mut().map(Iterator::next).collect::<Option<_>>()?;
        (!items.is_empty()).then(|| call.heap.alloc(AllocTuple(items)))
    };
    call.give(std::iter::from_fn(next_tuple).collect_vec())
}
