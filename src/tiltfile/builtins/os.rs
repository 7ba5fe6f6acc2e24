//! `os` and `shlex`.

use std::{fmt, path::Path};

use allocative::Allocative;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use starlark::{
    starlark_simple_value,
    values::{
        Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value, dict::AllocDict,
        starlark_value,
    },
};

use crate::{
    process::Host,
    tiltfile::{
        language::{Builtin, Call, repr},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::function("os.getcwd", "", |c| give_path(c, &c.session.dir())),
    Builtin::function("os.getenv", "key | default", get),
    Builtin::action("os.putenv", "key value", |c| {
        set(host(c), &c.arg("key").text()?, &c.arg("value").text()?)
    }),
    Builtin::action("os.unsetenv", "key", |c| {
        c.arg("key").text().map(|key| host(c).put_var(&key, None))
    }),
    Builtin::function("os.path.abspath", "path", |c| give_path(c, &c.arg("path").path()?)),
    Builtin::function("os.path.realpath", "path", |c| {
        let path = c.arg("path").path()?;
        give_path(c, &path.canonicalize().with_context(|| path.display().to_string())?)
    }),
    Builtin::function("os.path.exists", "path", |c| c.give(c.arg("path").path()?.exists())),
    Builtin::function("os.path.basename", "path", basename),
    Builtin::function("os.path.dirname", "path", |c| {
        let path = c.arg("path").str()?;
        give_path(c, &paths::clean(path[..path.rfind('/').map_or(0, |at| at + 1)].as_ref()))
    }),
    Builtin::function("os.path.join", "*", join),
    Builtin::function("os.path.relpath", "targpath | basepath", relpath),
    Builtin::function("shlex.quote", "name", quote),
];

fn give_path<'v>(call: &Call<'v, '_>, path: &Path) -> Result<Value<'v>> {
    call.give(&*path.to_string_lossy())
}

fn basename<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let path = call.arg("path").str()?;
    let otherwise = if path.is_empty() { "." } else { "/" };
    call.give(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(otherwise))
}

fn join<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let parts: Vec<_> =
        call.rest.iter().map(|part| call.wrap("path", Some(*part)).filled_str()).try_collect()?;
    match &*parts.into_iter().flatten().join("/") {
        "" => call.give(""),
        joined => give_path(call, &paths::clean(joined.as_ref())),
    }
}

fn relpath<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let target = call.arg("targpath").str()?;
    let base = call.arg("basepath").filled_str()?.map_or_else(|| call.session.dir(), Into::into);
    let way = paths::relative(target.as_ref(), &base);
    give_path(
        call,
        &way.with_context(|| format!("can't make {target} relative to {}", base.display()))?,
    )
}

fn quote<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let word = call.arg("name").str()?;
    let is_safe = !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    call.give(if is_safe { word } else { format!("'{}'", word.replace('\'', r#"'"'"'"#)) })
}

fn host<'c>(call: &Call<'_, 'c>) -> &'c Host {
    &call.session.host
}

fn get<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let found = host(call).var(&call.arg("key").text()?);
    Ok(found.map_or(call.arg("default").any(), |value| call.heap.alloc(value)))
}

fn set(host: &Host, key: &str, value: &str) -> Result<()> {
    let valid = !key.is_empty() && !key.contains(['=', '\0']) && !value.contains('\0');
    ensure!(valid, "{key:?} and its value do not make a valid environment variable");
    host.put_var(key, Some(value));
    Ok(())
}

/// `os.environ`: a live view of what later commands will get.
#[derive(ProvidesStaticType, NoSerialize, Allocative)]
pub struct Environ(#[allocative(skip)] pub Host);
starlark_simple_value!(Environ);

static METHODS: &[Builtin] = &[
    Builtin::function("get", "key | default", get),
    Builtin::function("items", "", |c| c.give(host(c).vars())),
    Builtin::function("keys", "", |c| {
        c.give(host(c).vars().into_iter().map(|(key, _)| key).collect_vec())
    }),
    Builtin::function("values", "", |c| {
        c.give(host(c).vars().into_iter().map(|(_, value)| value).collect_vec())
    }),
    Builtin::action("clear", "", |c| {
        host(c).vars().iter().for_each(|(key, _)| host(c).put_var(key, None));
        Ok(())
    }),
    Builtin::function("pop", "key | default", |c| {
        let (key, value) = (c.arg("key").text()?, get(c)?);
        ensure!(!value.is_none() || c.arg("default").is_given(), "key {key:?} not in environ");
        host(c).put_var(&key, None);
        Ok(value)
    }),
    Builtin::function("popitem", "", |c| {
        let item = host(c).vars().into_iter().next().context("the environment is empty")?;
        host(c).put_var(&item.0, None);
        c.give(item)
    }),
    Builtin::function("setdefault", "key default", |c| {
        let value = get(c)?;
        set(host(c), &c.arg("key").text()?, &c.arg("default").part(value).text()?).map(|()| value)
    }),
    Builtin::action("update", "| pairs **", update),
];

fn update(call: &Call) -> Result<()> {
    let pairs = call.arg("pairs");
    let mut all: Vec<(String, String)> = match pairs.type_name() {
        "dict" => pairs.map()?.into_iter().collect(),
        _ => pairs.list(|pair| {
            pair.texts()?.into_iter().collect_tuple().ok_or_else(|| pair.mismatch("a pair"))
        })?,
    };
    for &(key, value) in &call.named_rest {
        all.push((key.into(), pairs.part(value).text()?));
    }
    all.iter().try_for_each(|(key, value)| set(host(call), key, value))
}

fn text(value: Value) -> Result<String> {
    let is_text = matches!(value.get_type(), "string" | "blob");
    is_text
        .then(|| value.to_str())
        .with_context(|| format!("os.environ holds strings, not {}", value.get_type()))
}

impl fmt::Display for Environ {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Heap::temp(|heap| repr(heap.alloc(AllocDict(self.0.vars())))))
    }
}

impl fmt::Debug for Environ {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("environ")
    }
}

#[starlark_value(type = "environ")]
impl<'v> StarlarkValue<'v> for Environ {
    fn at(&self, key: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(heap
            .alloc(self.0.var(&text(key)?).with_context(|| format!("key {key} not in environ"))?))
    }

    fn set_at(&self, key: Value<'v>, value: Value<'v>) -> starlark::Result<()> {
        Ok(set(&self.0, &text(key)?, &text(value)?)?)
    }

    fn is_in(&self, key: Value<'v>) -> starlark::Result<bool> {
        Ok(text(key).is_ok_and(|key| self.0.var(&key).is_some()))
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.0.vars().len() as i32)
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        Ok(self.0.vars().into_iter().map(|(key, _)| heap.alloc(key)).collect())
    }

    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let method = METHODS.iter().find(|method| method.name == name)?;
        Some(heap.alloc(method.bound(Value::new_none())))
    }

    fn dir_attr(&self) -> Vec<String> {
        METHODS.iter().map(|method| method.name.into()).collect()
    }
}
