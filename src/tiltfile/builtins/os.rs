//! `os` and `shlex`.

use std::{fmt, path::Path};

use allocative::Allocative;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use starlark::{
    starlark_simple_value,
    values::{
        Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value, dict::AllocDict,
        list::AllocList, starlark_value,
    },
};

use crate::{
    formats::text::{from_os, to_os},
    process::Host,
    tiltfile::{
        language::{Builtin, ByteString, Call, repr, update},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::function("os.getcwd", "", |c| give_path(c, &c.session().dir())),
    Builtin::function("os.getenv", "key | default", |c| c.arg("key").text().and_then(|_| get(c))),
    Builtin::action("os.putenv", "key value", |c| {
        set(host(c), c.arg("key").any(), c.arg("value").any())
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
        let path = c.arg("path").byte_string()?;
        give_path(c, &paths::clean(to_os(&path[..path.rfind('/').map_or(0, |at| at + 1)]).as_ref()))
    }),
    Builtin::function("os.path.join", "*", join),
    Builtin::function("os.path.relpath", "targpath | basepath", relpath),
    Builtin::function("shlex.quote", "name", quote),
];

fn give_path<'v>(call: &Call<'v, '_>, path: &Path) -> Result<Value<'v>> {
    call.give(ByteString(from_os(path)))
}

fn basename<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let path = call.arg("path").byte_string()?;
    let otherwise = if path.is_empty() { "." } else { "/" };
    call.give(ByteString(
        path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(otherwise).into(),
    ))
}

fn join<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let parts: Vec<_> =
        call.rest.iter().map(|part| call.wrap("path", Some(*part)).byte_string()).try_collect()?;
    match &*parts.iter().filter(|part| !part.is_empty()).join("/") {
        "" => call.give(""),
        joined => give_path(call, &paths::clean(to_os(joined).as_ref())),
    }
}

fn relpath<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let target = call.arg("targpath").str()?;
    let base = call.arg("basepath").filled_str()?.map_or_else(|| call.session().dir(), Into::into);
    let way = paths::relative(target.as_ref(), &base);
    give_path(
        call,
        &way.with_context(|| format!("can't make {target} relative to {}", base.display()))?,
    )
}

fn quote<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let word = call.arg("name").byte_string()?;
    let is_safe = !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    call.give(ByteString(if is_safe {
        word
    } else {
        format!("'{}'", word.replace('\'', r#"'"'"'"#))
    }))
}

fn host<'c>(call: &Call<'_, 'c>) -> &'c Host {
    &call.session().host
}

fn vars(host: &Host) -> impl Iterator<Item = (ByteString, ByteString)> {
    host.vars().into_iter().map(|(key, value)| (ByteString(key), ByteString(value)))
}

/// As in a dict, a key that is not text is only missing.
fn lookup<'v>(host: &Host, key: Value, heap: Heap<'v>) -> Option<Value<'v>> {
    Some(heap.alloc(ByteString(host.var(&ByteString::of(key)?.0)?)))
}

fn get<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    Ok(lookup(host(call), call.arg("key").any(), call.heap).unwrap_or(call.arg("default").any()))
}

fn set(host: &Host, key: Value, value: Value) -> Result<()> {
    let (key, value) = (&text(key)?, &text(value)?);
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
    Builtin::function("items", "", |c| c.give(AllocList(vars(host(c))))),
    Builtin::function("keys", "", |c| c.give(AllocList(vars(host(c)).map(|(key, _)| key)))),
    Builtin::function("values", "", |c| c.give(AllocList(vars(host(c)).map(|(_, value)| value)))),
    Builtin::action("clear", "", |c| {
        host(c).vars().iter().for_each(|(key, _)| host(c).put_var(key, None));
        Ok(())
    }),
    Builtin::function("pop", "key | default", |c| {
        let (key, found) = (c.arg("key").any(), lookup(host(c), c.arg("key").any(), c.heap));
        if found.is_some() {
            host(c).put_var(&text(key)?, None);
        }
        found.or(c.arg("default").value).with_context(|| format!("key {key} not in environ"))
    }),
    Builtin::function("popitem", "", |c| {
        let item = vars(host(c)).next().context("the environment is empty")?;
        host(c).put_var(&item.0.0, None);
        c.give(item)
    }),
    Builtin::function("setdefault", "key | default", |c| {
        let value = get(c)?;
        set(host(c), c.arg("key").any(), value).map(|()| value)
    }),
    Builtin::action("update", "* **", |c| update(c.this, c)),
];

fn text(value: Value) -> Result<String> {
    let problem = || format!("the environment holds strings, not {}", value.get_type());
    Ok(ByteString::of(value).with_context(problem)?.0)
}

impl fmt::Display for Environ {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Heap::temp(|heap| repr(heap.alloc(AllocDict(vars(&self.0))), heap)))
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
        Ok(lookup(&self.0, key, heap).with_context(|| format!("key {key} not in environ"))?)
    }

    fn set_at(&self, key: Value<'v>, value: Value<'v>) -> starlark::Result<()> {
        Ok(set(&self.0, key, value)?)
    }

    fn is_in(&self, key: Value<'v>) -> starlark::Result<bool> {
        Ok(text(key).is_ok_and(|key| self.0.var(&key).is_some()))
    }

    fn to_bool(&self) -> bool {
        !self.0.vars().is_empty()
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.0.vars().len() as i32)
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        Ok(vars(&self.0).map(|(key, _)| heap.alloc(key)).collect())
    }

    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let method = METHODS.iter().find(|method| method.name == name)?;
        Some(heap.alloc(method.bound(heap.alloc(Self(self.0.clone())))))
    }

    fn dir_attr(&self) -> Vec<String> {
        METHODS.iter().map(|method| method.name.into()).collect()
    }
}
