//! The methods of lists, dicts and sets.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use itertools::Itertools;
use starlark::{
    environment::{Globals, GlobalsBuilder, LibraryExtension},
    values::{Heap, Value, dict::DictRef, list::AllocList},
};

use super::{
    Builtin, Call, Param, builtins,
    call::Operands,
    compare::{find, key},
    failure::from_crate,
    format::repr,
    numbers::int,
    params,
    positions::{between, position},
    sequences, values,
};

const ITEM: &[Param] = params!(("item": ANY => "The item."));
pub const ITEMS: &[Param] =
    params!(("items": ANY => "A list, or anything else that a loop can go over."));
const LOOKUP: &[Param] = params! {(
    "key": ANY => "The key to look for.",
    "default": ANY = _ => "The result if the key is missing.",
)};
pub const ENTRIES: &[Param] = params! {(
    "*entries": ANY => "At most one dict, or one list of pairs.",
    "**named": ANY => "More entries, by their keys.",
)};

pub static LIST_METHODS: &[Builtin] = builtins! {
    /// Adds an item at the end.
    positional "append" ITEM = delegate;
    /// Removes every item.
    positional "clear" () = delegate;
    /// Adds several items at the end.
    positional "extend" ITEMS = delegate;
    /// Gives the position of the first equal item, and fails if there is none.
    positional "index" (
        "item": ANY => "What to look for.",
        "start": INT | NONE = None => "Where to begin.",
        "end": INT | NONE = None => "Where to stop.",
    ) -> "int" = |o| o.give(index(o)?);
    /// Adds an item in front of a position.
    positional "insert" (
        "position": INT => "Where it goes. A negative one counts from the end.",
        "item": ANY => "The item.",
    ) = |o| {
        let index = int::<i64>(o[0])?.clamp(-i64::from(i32::MAX), i32::MAX.into());
        delegate(&o.with_first(o.heap.alloc(index)))
    };
    /// Removes an item, and gives it.
    positional "pop" ("position": INT = _ => "Which item. By default, the last.") -> "any" = |o| {
        let index = o.get(0).unwrap_or_else(|| o.heap.alloc(-1));
        o.call_crate_method(o.this, "pop", &[o.heap.alloc(position(index, list(o).len())?)])
    };
    /// Removes the first equal item, and fails if there is none.
    positional "remove" ITEM = |o| {
        o.call_crate_method(o.this, "pop", &[o.heap.alloc(index(o)?)]).map(|_| Value::new_none())
    };
};

pub static DICT_METHODS: &[Builtin] = builtins! {
    /// Gives the value of a key, or else the default, or else `None`.
    positional "get" LOOKUP -> "any" = |o| Ok(lookup(o)?.unwrap_or(o[1]));
    /// Removes every entry.
    positional "clear" () = delegate;
    /// Lists the pairs of key and value.
    positional "items" () -> "list" = delegate;
    /// Lists the keys.
    positional "keys" () -> "list" = delegate;
    /// Removes a key, and gives its value. A missing key fails unless there is a default.
    positional "pop" LOOKUP -> "any" = with_key;
    /// Removes the first entry, and gives it as a pair.
    positional "popitem" () -> "tuple" = delegate;
    /// Gives the value of a key. If the key is missing, it first sets it to the default.
    positional "setdefault" LOOKUP -> "any" = |o| lookup(o)?.map_or_else(|| delegate(o), Ok);
    /// Adds entries, and replaces those with the same keys.
    action "update" ENTRIES = |c| update(c.this, c);
    /// Lists the values.
    positional "values" () -> "list" = delegate;
};

pub static SET_METHODS: &[Builtin] = builtins! {
    /// Adds an item, unless the set has it.
    positional "add" ITEM = |o| if has(o)? { Ok(Value::new_none()) } else { delegate(o) };
    /// Removes every item.
    positional "clear" () = |o| if o.this.to_bool() { delegate(o) } else { Ok(o[0]) };
    /// Gives the items of the set that are not among the others.
    positional "difference" ITEMS -> "set" = |o| from_crate(o.this.sub(to_set(o)?, o.heap));
    /// Removes an item, if the set has it.
    positional "discard" ITEM = |o| if has(o)? { delegate(o) } else { Ok(o[1]) };
    /// Gives the items that are in both.
    positional "intersection" ITEMS -> "set" = |o| from_crate(o.this.bit_and(to_set(o)?, o.heap));
    /// Says whether every item of the set is among the others.
    positional "issubset" ITEMS -> "bool" = |o| o.give(is_subset(o)?);
    /// Says whether the set has all the others.
    positional "issuperset" ITEMS -> "bool" = |o| delegate(&o.with_first(members(o)?));
    /// Removes the first item, and gives it.
    positional "pop" () -> "any" = |o| {
        let first = from_crate(o.this.iterate(o.heap))?.next().context("the set is empty")?;
        o.call_crate_method(o.this, "remove", &[first]).map(|_| first)
    };
    /// Removes an item, and fails if the set lacks it.
    positional "remove" ITEM = with_key;
    /// Gives the items that are in only one of the two.
    positional "symmetric_difference" ITEMS -> "set" = symmetric_difference;
    /// Gives the items that are in either.
    positional "union" ITEMS -> "set" = |o| from_crate(o.this.bit_or(to_set(o)?, o.heap));
};

/// Calls the crate's method of the same name.
fn delegate<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    operands.call_crate_method(operands.this, operands.name, operands.given())
}

fn with_key<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    key(operands[0]).and_then(|_| delegate(operands))
}

pub fn collect<'v>(iterable: Value<'v>, heap: Heap<'v>) -> Result<Vec<Value<'v>>> {
    Ok(from_crate(iterable.iterate(heap))?.collect())
}

fn list<'v>(operands: &Operands<'v, '_>) -> &'v [Value<'v>] {
    values::items(operands.this).unwrap_or_default()
}

fn index(operands: &Operands) -> Result<usize> {
    let part = between(operands[1], operands[2], list(operands).len())?;
    let found = find(&list(operands)[part.clone()], operands[0])?;
    Ok(part.start
        + found
            .with_context(|| format!("{} is not in the list", repr(operands[0], operands.heap)))?)
}

fn lookup<'v>(operands: &Operands<'v, '_>) -> Result<Option<Value<'v>>> {
    from_crate(DictRef::from_value(operands.this).context("not a dict")?.get(key(operands[0])?))
}

/// `None` unless it is a mapping: a dict, or `os.environ`.
pub fn entries<'v>(value: Value<'v>, heap: Heap<'v>) -> Result<Option<Vec<Pair<'v>>>> {
    if value.get_type() != "environ" {
        return Ok(DictRef::from_value(value).map(|dict| dict.iter().collect()));
    }
    let entry = |key| Ok((key, from_crate(value.at(key, heap))?));
    collect(value, heap)?.into_iter().map(entry).try_collect().map(Some)
}

type Pair<'v> = (Value<'v>, Value<'v>);

/// Puts a call's mapping or pairs into a mapping, and then its named arguments.
pub fn update<'v>(mapping: Value<'v>, call: &Call<'v, '_>) -> Result<()> {
    let pair = |pair: Value<'v>| {
        let problem = || format!("{} is not a pair", repr(pair, call.heap));
        ensure!(sequences::length(pair).is_ok_and(|length| length == 2), problem());
        collect(pair, call.heap)?.into_iter().collect_tuple().with_context(problem)
    };
    let pairs = match call.rest[..] {
        [] => Vec::new(),
        [given] => match entries(given, call.heap)? {
            Some(entries) => entries,
            None => collect(given, call.heap)?.into_iter().map(pair).try_collect()?,
        },
        _ => bail!("got {} arguments, want at most 1", call.rest.len()),
    };
    let named = call.named_rest.iter().map(|(name, value)| (call.heap.alloc(*name), *value));
    pairs
        .into_iter()
        .chain(named)
        .try_for_each(|(at, value)| from_crate(mapping.set_at(key(at)?, value)))
}

fn has(operands: &Operands) -> Result<bool> {
    from_crate(operands.this.is_in(key(operands[0])?))
}

/// The first operand's items, as a list.
fn members<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let items = operands.get(0).map_or(Ok(Vec::new()), |items| collect(items, operands.heap))?;
    operands.give(AllocList(items.into_iter().map(key).collect::<Result<Vec<_>>>()?))
}

/// `set(x)`. Only the crate's function can make one.
pub fn to_set<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    static SET: LazyLock<Globals> = LazyLock::new(|| {
        GlobalsBuilder::new().with(|globals| LibraryExtension::SetType.add(globals)).build()
    });
    let (_, set) = SET.iter().find(|(name, _)| *name == "set").context("no such function")?;
    from_crate(operands.eval.invoke(set.to_value(), &[members(operands)?]))
}

/// As in Tilt, it looks no further once it has seen every member.
fn is_subset(operands: &Operands) -> Result<bool> {
    let (mut seen, count) = (IndexSet::new(), sequences::length(operands.this)?);
    for item in from_crate(operands[0].iterate(operands.heap))? {
        if has(&operands.with_first(item))? {
            seen.insert(from_crate(item.get_hashed())?);
        }
        if seen.len() == count && count > 0 {
            break;
        }
    }
    Ok(seen.len() == count)
}

/// As in Tilt, an item that is given twice goes out and comes back in.
fn symmetric_difference<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let result = to_set(&operands.with_first(operands.this))?;
    for item in collect(members(operands)?, operands.heap)? {
        let method = if from_crate(result.is_in(item))? { "remove" } else { "add" };
        operands.call_crate_method(result, method, &[item])?;
    }
    Ok(result)
}
