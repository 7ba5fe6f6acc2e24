//! The names that every file can use.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use starlark::{
    environment::{Globals, GlobalsBuilder, LibraryExtension},
    values::{
        AllocFrozenValue, FrozenValue, Heap, Value, dict::AllocDict, list::AllocList,
        tuple::AllocTuple,
    },
};

use super::{
    Builtin, Call, Param, builtins,
    call::{Function, Operands},
    collections::{ENTRIES, ITEMS, collect, to_set, update},
    compare::{is_less, sort},
    failure::from_crate,
    format, methods,
    numbers::{self, int},
    operators::{Forever, OPERATORS},
    params,
    sequences::{Range, length},
    text::{self, characters, string},
    values::{FrozenRecord, Record},
};

const VALUE: &[Param] = params!(("value": ANY => "The value."));
const MAYBE_ITEMS: &[Param] = params!(("items": ANY = _ => "Anything that a loop can go over."));
const EXTREME: &[Param] = params! {(
    "*values": ANY => "Several values, or one list of them.",
    "key": FUNCTION = _ => "Gives what to compare in place of each value.",
)};

/// None of the crate's functions are kept: most differ from Tilt's at some edge, and all in how
/// they print.
pub static BUILTINS: &[Builtin] = builtins! {
    /// The absence of a value.
    constant "None" () -> "NoneType";
    /// One of the two values of a condition.
    constant "True" () -> "bool";
    /// One of the two values of a condition.
    constant "False" () -> "bool";
    /// The absolute path of the file in which this name is written.
    constant "__file__" () -> "string";
    /// `"__main__"` in the main Tiltfile, and the file's own name in one that was loaded.
    constant "__name__" () -> "string";
    /// Gives a number without its sign.
    positional "abs" VALUE -> "int | float" = numbers::abs;
    /// Says whether every item is true.
    positional "all" ITEMS -> "bool" = |o| {
        o.give(from_crate(o[0].iterate(o.heap))?.all(Value::to_bool))
    };
    /// Says whether at least one item is true.
    positional "any" ITEMS -> "bool" = |o| {
        o.give(from_crate(o[0].iterate(o.heap))?.any(Value::to_bool))
    };
    /// Says whether a value is true. `None`, zero and anything empty are false.
    positional "bool" ("value": ANY = False => "The value.") -> "bool" = |o| o.give(o[0].to_bool());
    /// Makes bytes from a string, or from a list of numbers.
    positional "bytes" VALUE -> "bytes" = bytes;
    /// Gives the character with a Unicode code.
    positional "chr" ("code": INT => "The code.") -> "string" = |o| o.give(format::character(o[0])?);
    /// Makes a dict.
    function "dict" ENTRIES -> "dict" = |c| {
        let dict = c.heap.alloc(AllocDict::EMPTY);
        update(dict, c).map(|()| dict)
    };
    /// Lists the names of a value's fields and methods.
    positional "dir" VALUE -> "list" = |o| o.give(methods::names(o[0]));
    /// Lists pairs of a position and an item.
    positional "enumerate" (
        "items": ANY => "Anything that a loop can go over.",
        "start": INT = 0 => "The first position.",
    ) -> "list" = |o| {
        let (start, items) = (o.get(1).map_or(Ok(0), int::<i64>)?, items(o)?);
        start
            .checked_add(items.len().saturating_sub(1) as i64)
            .context("this range does not fit in 64 bits")?;
        o.give(AllocList(items.into_iter().zip(0..).map(|(item, at)| (start + at, item))))
    };
    /// Makes a float from a number, a bool or a string.
    positional "float" ("value": ANY = 0 => "The value.") -> "float" = numbers::to_float;
    /// Gives a field or method by its name. A missing one fails unless there is a default.
    positional "getattr" (
        "value": ANY => "What has the field.",
        "name": STRING => "The field's name.",
        "default": ANY = _ => "The result if the field is missing.",
    ) -> "any" = |o| match o.get(2) {
        Some(default) => Ok(methods::attribute(o[0], string(o[1])?, o.heap)?.unwrap_or(default)),
        None => methods::required(o[0], string(o[1])?, o.heap),
    };
    /// Says whether a value has a field or method.
    positional "hasattr" (
        "value": ANY => "What may have the field.",
        "name": STRING => "The field's name.",
    ) -> "bool" = |o| o.give(methods::attribute(o[0], string(o[1])?, o.heap)?.is_some());
    /// Gives a number that depends only on the content of a string or of bytes.
    positional "hash" VALUE -> "int" = hash;
    /// Makes an int from a number, a bool or a string.
    function "int" (
        "x": ANY => "The value.",
        "base": INT = 10 => "The base of a string's digits. With 0, a prefix such as `0x` decides.",
    ) -> "int" = numbers::to_int;
    /// Counts the items of a collection, or the bytes of a string.
    positional "len" VALUE -> "int" = |o| o.give(length(o[0])?);
    /// Makes a list.
    positional "list" MAYBE_ITEMS -> "list" = |o| o.give(items(o)?);
    /// Gives the greatest value.
    function "max" EXTREME -> "any" = extreme;
    /// Gives the least value.
    function "min" EXTREME -> "any" = extreme;
    /// Makes a record like a `struct`, but with a name.
    function "module" (
        "*name": ANY => "Its name, which is one string.",
        "**fields": ANY => "Its fields.",
    ) -> "module" = module;
    /// Gives the Unicode code of one character.
    positional "ord" VALUE -> "int" = |o| match text::binary(o[0]) {
        Some(bytes) => {
            o.give(u32::from(*bytes.iter().exactly_one().ok().context("want one byte")?))
        }
        None => o.give(format::only_character(o[0])? as u32),
    };
    /// Counts, for a loop. With one argument, it counts from 0 up to that.
    positional "range" (
        "start": INT => "The first number.",
        "stop": INT = _ => "The number before which it stops.",
        "step": INT = 1 => "What it adds each time.",
    ) -> "range" = |o| {
        let number = |index, default| o.get(index).map_or(Ok(default), int::<i64>).map(i128::from);
        match o.given() {
            [_] => o.give(Range::new(0, number(0, 0)?, 1)?),
            _ => o.give(Range::new(number(0, 0)?, number(1, 0)?, number(2, 1)?)?),
        }
    };
    /// Writes a value as Starlark would, so that a string gets its quotes.
    positional "repr" VALUE -> "string" = |o| {
        Ok(text::from_bytes(&format::literal(o[0], o.heap)?, o.heap))
    };
    /// Lists the items from last to first.
    positional "reversed" ITEMS -> "list" = |o| o.give(AllocList(items(o)?.into_iter().rev()));
    /// Makes a set.
    positional "set" MAYBE_ITEMS -> "set" = to_set;
    /// Lists the items from least to greatest.
    function "sorted" (
        "iterable": ANY => "Anything that a loop can go over.",
        "key": FUNCTION = _ => "Gives what to compare in place of each item.",
        "reverse": BOOL = False => "Puts the greatest first.",
    ) -> "list" = sorted;
    /// Makes a string from any value. For a blob, that is its content.
    positional "str" VALUE -> "string" = |o| match text::binary(o[0]) {
        Some(bytes) => o.give(characters(bytes).collect::<String>()),
        None if o[0].unpack_str().is_some() => Ok(o[0]),
        None => Ok(text::from_bytes(&format::content(o[0], o.heap)?, o.heap)),
    };
    /// Makes a record whose fields are read with a dot, and cannot change.
    function "struct" ("**fields": ANY => "Its fields.") -> "struct" = |c| {
        c.give(Record::new("struct", c.named_rest.clone()))
    };
    /// Makes a tuple.
    positional "tuple" MAYBE_ITEMS -> "tuple" = |o| o.give(AllocTuple(items(o)?));
    /// Gives the name of a value's type, such as `"string"`, `"list"` or `"blob"`.
    positional "type" VALUE -> "string" = |o| o.give(methods::type_of(o[0]));
    /// Lists a tuple of the first items, a tuple of the second, and so on to the shortest's end.
    function "zip" ("*lists": ANY => "Anything that a loop can go over.") -> "list" = zip;
};

/// Starts building the crate's own tables, so that this overlaps with kilter's start. They cost more
/// than all the rest of a small load. One that needs them, which a `load` statement mostly does,
/// builds the standard ones itself while this thread is on the extensions.
pub fn warm_up() {
    use LibraryExtension::*;
    let build = || {
        // The crate builds these too, though no Tiltfile sees them.
        for extension in [SetType, Typing, RecordType, EnumType, StructType, NamespaceType, Json] {
            extension.add(&mut GlobalsBuilder::new());
        }
        drop(GlobalsBuilder::standard());
    };
    let _ = std::thread::Builder::new().spawn(build);
}

/// A copy of a builtin, or of a module of them, that the crate does not take for a constant. At the
/// first call of a constant, it would wait for the tables of [`warm_up`].
pub(super) fn thawed<'v>(value: Value<'v>, heap: Heap<'v>) -> Value<'v> {
    match (Function::from_value(value), Record::from_value(value)) {
        (Some(function), _) => heap.alloc(function.clone()),
        (_, Some(record)) => heap.alloc(record.map(|field| thawed(field, heap))),
        _ => value,
    }
}

/// Collects values by dotted name.
pub struct Predeclared {
    globals: GlobalsBuilder,
    values: Vec<(&'static str, FrozenValue)>,
}

impl Predeclared {
    /// The builtins must include [`BUILTINS`].
    pub fn new(builtins: impl Iterator<Item = &'static Builtin>) -> Self {
        let mut this = Self { globals: GlobalsBuilder::new(), values: Vec::new() };
        this.value("None", FrozenValue::new_none());
        this.value("True", true);
        this.value("False", false);
        this.value("kilter__none", FrozenValue::new_none());
        this.value("kilter__forever", Forever);
        for builtin in builtins.chain(OPERATORS).filter(|builtin| !builtin.is_constant()) {
            this.value(builtin.name, builtin.bound(FrozenValue::new_none()));
        }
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
