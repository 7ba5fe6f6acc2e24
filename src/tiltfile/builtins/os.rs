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
        language::{Builtin, ByteString, Call, ENTRIES, Param, builtins, params, repr, update},
        paths,
    },
};

const VARIABLE: &str = "The variable's name.";
const IF_UNSET: &str = "The result if it is not set.";
const ONE_PATH: &[Param] = params!(("path": STRING + REPO => "The path."));
const LOOKUP: &[Param] =
    params!(("key": ANY => VARIABLE, "default": ANY = _ => IF_UNSET, "/": ANY => ""));

pub static BUILTINS: &[Builtin] = builtins! {
    /// Always `"posix"`.
    constant "os.name" () -> "string";
    /// The environment that later commands get. It works like a dict, and you can change it.
    constant "os.environ" () -> "environ";
    /// Gives the folder of the file whose top level is running, where relative paths start.
    ///
    /// In a function of an extension, that is the folder of the Tiltfile that calls it.
    function "os.getcwd" () -> "string" = |c| give_path(c, &c.session().dir());
    /// Gives the value of an environment variable.
    function "os.getenv" (
        "key": TEXT => VARIABLE,
        "default": ANY = None => IF_UNSET,
    ) -> "any" = |c| c.arg("key").text().and_then(|_| get(c));
    /// Sets a variable for every later command. It stays set across reloads.
    action "os.putenv" ("key": TEXT => VARIABLE, "value": TEXT => "Its value.") = |c| {
        set(host(c), c.arg("key").any(), c.arg("value").any())
    };
    /// Removes a variable from the environment of every later command.
    action "os.unsetenv" ("key": TEXT => VARIABLE) = |c| {
        c.arg("key").text().map(|key| host(c).put_var(&key, None))
    };
    /// Makes a path absolute, without following symlinks.
    function "os.path.abspath" ONE_PATH -> "string" = |c| give_path(c, &c.arg("path").path()?);
    /// Makes a path absolute, and follows its symlinks. It fails if the path leads nowhere.
    function "os.path.realpath" ONE_PATH -> "string" = |c| {
        let path = c.arg("path").path()?;
        give_path(c, &path.canonicalize().with_context(|| path.display().to_string())?)
    };
    /// Says whether a file or folder exists. It does not watch the path.
    function "os.path.exists" ONE_PATH -> "bool" = |c| c.give(c.arg("path").path()?.exists());
    /// Gives the last part of a path: `b` for `a/b/`.
    function "os.path.basename" ("path": STRING => "The path.") -> "string" = basename;
    /// Gives what lies before the last `/` of a path, or `.` if it has none.
    function "os.path.dirname" ("path": STRING => "The path.") -> "string" = |c| {
        let path = c.arg("path").byte_string()?;
        give_path(c, &paths::clean(to_os(&path[..path.rfind('/').map_or(0, |at| at + 1)]).as_ref()))
    };
    /// Joins parts into one path. Unlike in Python, an absolute part does not drop those before it.
    function "os.path.join" ("*parts": STRING => "The parts.") -> "string" = join;
    /// Gives the way from one folder to a path. Both must be absolute, or both relative.
    function "os.path.relpath" (
        "targpath": STRING => "Where the way leads.",
        "basepath": STRING = _ => "Where it starts. By default, `os.getcwd()`.",
    ) -> "string" = relpath;
    /// Quotes a string, so that a shell reads it as one word.
    function "shlex.quote" ("name": STRING => "The word.") -> "string" = quote;
    /// The words of kilter's own command line.
    constant "sys.argv" () -> "list";
    /// The path of the kilter program.
    constant "sys.executable" () -> "string";
};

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

pub static METHODS: &[Builtin] = builtins! {
    /// Gives the value of a variable, or else the default, or else `None`.
    function "get" LOOKUP -> "any" = get;
    /// Lists the pairs of name and value, in the order of the names.
    function "items" () -> "list" = |c| c.give(AllocList(vars(host(c))));
    /// Lists the names, sorted.
    function "keys" () -> "list" = |c| c.give(AllocList(vars(host(c)).map(|(key, _)| key)));
    /// Lists the values, in the order of their names.
    function "values" () -> "list" = |c| c.give(AllocList(vars(host(c)).map(|(_, value)| value)));
    /// Removes every variable.
    action "clear" () = |c| {
        host(c).vars().iter().for_each(|(key, _)| host(c).put_var(key, None));
        Ok(())
    };
    /// Removes a variable, and gives its value. A missing one fails unless there is a default.
    function "pop" LOOKUP -> "any" = |c| {
        let (key, found) = (c.arg("key").any(), lookup(host(c), c.arg("key").any(), c.heap));
        if found.is_some() {
            host(c).put_var(&text(key)?, None);
        }
        found.or(c.arg("default").value).with_context(|| format!("key {key} not in environ"))
    };
    /// Removes the first variable, and gives its name and value.
    function "popitem" () -> "tuple" = |c| {
        let item = vars(host(c)).next().context("the environment is empty")?;
        host(c).put_var(&item.0.0, None);
        c.give(item)
    };
    /// Gives the value of a variable. If it is not set, it first sets it to the default.
    function "setdefault" LOOKUP -> "any" = |c| {
        let value = get(c)?;
        set(host(c), c.arg("key").any(), value).map(|()| value)
    };
    /// Sets several variables.
    action "update" ENTRIES = |c| update(c.this, c);
};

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
