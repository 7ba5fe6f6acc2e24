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
    Builtin, Call,
    call::Operands,
    compare::{find, key},
    failure::from_crate,
    format::repr,
    numbers::int,
    positions::{between, position},
    sequences, values,
};

pub static LIST_METHODS: &[Builtin] = &[
    Builtin::positional("append", 1..=1, delegate),
    Builtin::positional("clear", 0..=0, delegate),
    Builtin::positional("extend", 1..=1, delegate),
    Builtin::positional("index", 1..=3, |o| o.give(index(o)?)),
    Builtin::positional("insert", 2..=2, |o| {
        let index = int::<i64>(o[0])?.clamp(-i64::from(i32::MAX), i32::MAX.into());
        delegate(&o.with_first(o.heap.alloc(index)))
    }),
    Builtin::positional("pop", 0..=1, |o| {
        let index = o.get(0).unwrap_or_else(|| o.heap.alloc(-1));
        o.call_crate_method(o.this, "pop", &[o.heap.alloc(position(index, list(o).len())?)])
    }),
    Builtin::positional("remove", 1..=1, |o| {
        o.call_crate_method(o.this, "pop", &[o.heap.alloc(index(o)?)]).map(|_| Value::new_none())
    }),
];

pub static DICT_METHODS: &[Builtin] = &[
    Builtin::positional("get", 1..=2, |o| Ok(lookup(o)?.unwrap_or(o[1]))),
    Builtin::positional("clear", 0..=0, delegate),
    Builtin::positional("items", 0..=0, delegate),
    Builtin::positional("keys", 0..=0, delegate),
    Builtin::positional("pop", 1..=2, with_key),
    Builtin::positional("popitem", 0..=0, delegate),
    Builtin::positional("setdefault", 1..=2, |o| lookup(o)?.map_or_else(|| delegate(o), Ok)),
    Builtin::action("update", "* **", |c| update(c.this, c)),
    Builtin::positional("values", 0..=0, delegate),
];

pub static SET_METHODS: &[Builtin] = &[
    Builtin::positional(
        "add",
        1..=1,
        |o| if has(o)? { Ok(Value::new_none()) } else { delegate(o) },
    ),
    Builtin::positional("clear", 0..=0, |o| if o.this.to_bool() { delegate(o) } else { Ok(o[0]) }),
    Builtin::positional("difference", 1..=1, |o| from_crate(o.this.sub(to_set(o)?, o.heap))),
    Builtin::positional("discard", 1..=1, |o| if has(o)? { delegate(o) } else { Ok(o[1]) }),
    Builtin::positional("intersection", 1..=1, |o| from_crate(o.this.bit_and(to_set(o)?, o.heap))),
    Builtin::positional("issubset", 1..=1, |o| o.give(is_subset(o)?)),
    Builtin::positional("issuperset", 1..=1, |o| delegate(&o.with_first(members(o)?))),
    Builtin::positional("pop", 0..=0, |o| {
        let first = from_crate(o.this.iterate(o.heap))?.next().context("the set is empty")?;
        o.call_crate_method(o.this, "remove", &[first]).map(|_| first)
    }),
    Builtin::positional("remove", 1..=1, with_key),
    Builtin::positional("symmetric_difference", 1..=1, symmetric_difference),
    Builtin::positional("union", 1..=1, |o| from_crate(o.this.bit_or(to_set(o)?, o.heap))),
];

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
