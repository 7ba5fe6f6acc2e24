//! The names that every file can use.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use allocative::Allocative;
use anyhow::{Context, Result};
use starlark::{
    environment::{Globals, GlobalsBuilder, LibraryExtension},
    starlark_simple_value,
    values::{
        AllocFrozenValue, FrozenValue, Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value,
        dict::AllocDict, starlark_value,
    },
};

use super::{
    Builtin, Call,
    format::{percent, plain, repr, to_str},
    methods, size, source,
    values::{FrozenRecord, Record, type_name},
};

/// Stands in for the `%` operator.
pub const PERCENT: &str = "__percent";
/// And for `*`.
pub const TIMES: &str = "__times";

static BUILTINS: &[Builtin] = &[
    Builtin::function(source::AS_DICT, "value", as_dict),
    Builtin::operator(source::INDEXED, methods::indexed),
    Builtin::operator(source::METHOD, methods::method),
    Builtin::operator(PERCENT, percent),
    Builtin::operator(TIMES, size::times),
    Builtin::function("enumerate", "* **", size::collect),
    Builtin::function("list", "* **", size::collect),
    Builtin::function("reversed", "* **", size::collect),
    Builtin::function("set", "* **", size::collect),
    Builtin::function("tuple", "* **", size::collect),
    Builtin::function("zip", "* **", size::collect),
    Builtin::function("len", "x", len),
    Builtin::function("repr", "x", |c| c.give(repr(c.arg("x").any()))),
    Builtin::function("str", "x", str),
    Builtin::function("sorted", "iterable | key reverse", sorted),
    Builtin::function("type", "x", |c| c.give(type_name(c.arg("x").any()))),
    Builtin::function("struct", "**", |c| c.give(Record::new("struct", c.named_rest.clone()))),
    Builtin::function("module", "* **", module),
];

static STANDARD: LazyLock<Globals> =
    LazyLock::new(|| Globals::extended_by(&[LibraryExtension::SetType]));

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
        let globals = GlobalsBuilder::standard();
        let mut this = Self { globals, values: Vec::new() };
        this.value(source::FOREVER, Forever);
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
        for (name, value) in self.nest(&self.values) {
            self.globals.set(name, value);
        }
        self.globals.build()
    }

    /// Turns the names that share a first part into one module.
    fn nest(&self, values: &[(&'static str, FrozenValue)]) -> Vec<(&'static str, FrozenValue)> {
        let (mut members, mut modules) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &(name, value) in values {
            match name.split_once('.') {
                Some((module, name)) => modules.entry(module).or_default().push((name, value)),
                None => members.push((name, value)),
            }
        }
        for (name, inner) in modules {
            let module = FrozenRecord::new("module", self.nest(&inner)).shown_as(module_text(name));
            members.push((name, self.globals.alloc(module)));
        }
        members
    }
}

fn module_text(name: &str) -> String {
    format!("<module {name:?}>")
}

fn module<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let [name] = call.rest[..] else { anyhow::bail!("got {} arguments, want 1", call.rest.len()) };
    let text = module_text(&call.wrap("name", Some(name)).str()?);
    call.give(Record::new("module", call.named_rest.clone()).shown_as(text))
}

fn as_dict<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    match call.arg("value") {
        value if value.type_name() == "environ" => call.give(AllocDict(call.session.host.vars())),
        value => Ok(value.any()),
    }
}

fn len<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let value = call.arg("x").any();
    match value.unpack_str() {
        Some(text) => call.give(text.len()),
        None => call.give(plain(value.length())?),
    }
}

fn str<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let value = call.arg("x").any();
    match value.get_type() {
        "string" => Ok(value),
        "bytes" => call.give(value.to_str()),
        _ => call.give(to_str(value)),
    }
}

/// Tilt also takes `key` and `reverse` by position.
fn sorted<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let given = |name| Some((name, call.arg(name).value?));
    let named: Vec<_> = ["key", "reverse"].into_iter().filter_map(given).collect();
    let iterable = call.arg("iterable").any();
    size::reserve(call.heap, size::bytes_of(iterable))?;
    standard(call, &[iterable], &named)
}

/// Calls the crate's function of the same name.
pub fn standard<'v>(
    call: &Call<'v, '_>,
    args: &[Value<'v>],
    named: &[(&str, Value<'v>)],
) -> Result<Value<'v>> {
    let (_, function) =
        STANDARD.iter().find(|(name, _)| *name == call.builtin.name).context("no such function")?;
    plain(call.eval.invoke(function.to_value(), args, named))
}

#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
struct Forever;
starlark_simple_value!(Forever);

impl fmt::Display for Forever {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("forever")
    }
}

// The iteration methods are unsafe to call, not to write: these hold no state to misuse.
#[starlark_value(type = "forever")]
impl<'v> StarlarkValue<'v> for Forever {
    unsafe fn iterate(&self, me: Value<'v>, _heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(me)
    }

    unsafe fn iter_next(&self, _index: usize, _heap: Heap<'v>) -> Option<Value<'v>> {
        Some(Value::new_none())
    }

    unsafe fn iter_stop(&self) {}
}
