//! Reading and watching files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use starlark::values::Value;

use crate::{
    model::IgnoreRules,
    text,
    tiltfile::{
        language::{Arg, Blob, Builtin, Call, Record, Word},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::function("read_file", "paths | default", read_file),
    Builtin::action("watch_file", "paths", |c| {
        c.arg("paths").path().map(|path| c.session.reads.watch(&path))
    }),
    Builtin::function("listdir", "dir | recursive", listdir),
    Builtin::function("blob", "input", |c| {
        c.give(Blob::new(text::to_bytes(&c.arg("input").word()?)))
    }),
    Builtin::function("local_git_repo", "paths", local_git_repo),
];

static REPO_PATHS: Builtin = Builtin::function("paths", "path", |c| {
    let joined = format!("{}/{}", c.this.to_str(), c.arg("path").str()?);
    c.give(&*paths::clean(joined.as_ref()).to_string_lossy())
});

impl Arg<'_, '_> {
    /// `.dockerignore` patterns.
    pub fn patterns(self) -> Result<Vec<String>> {
        self.many(|pattern| {
            let text = pattern.str()?;
            ensure!(
                !text.contains('\n'),
                self.invalid(format_args!("{text:?} cannot contain newlines"))
            );
            Ok(text)
        })
    }
}

/// Rules for the `.git` directly inside any of these.
pub fn git_ignores<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<IgnoreRules> {
    let folders =
        paths.into_iter().unique().map(|path| path.join(".git")).filter(|git| git.is_dir());
    folders.map(|base| IgnoreRules { base, patterns: Vec::new() }).collect()
}

fn read_file<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (path, reads) = (call.arg("paths").path()?, &call.session.reads);
    let bytes = match call.arg("default").or_none().optional(Arg::word)? {
        Some(default) => reads.find(&path)?.unwrap_or(text::to_bytes(&default).into()),
        None => reads.bytes(&path)?,
    };
    call.give(call.session.blob(call.session.show(&path), bytes))
}

fn listdir<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (dir, recursive) = (paths::clean(&call.arg("dir").path()?), call.arg("recursive").bool()?);
    if recursive {
        call.session.reads.watch(&dir);
    }
    let files = files_in(&dir, recursive)?;
    call.give(files.iter().map(text::from_os).map(Word).collect::<Vec<_>>())
}

/// All but folders, sorted. Symlinks below `dir` are not followed.
pub fn files_in(dir: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    if !dir.is_dir() {
        return Ok(dir.exists().then(|| dir.into()).into_iter().collect());
    }
    let entries = dir.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut files = Vec::new();
    for entry in entries
        .with_context(|| format!("cannot list {}", dir.display()))?
        .iter()
        .sorted_by_key(|entry| entry.file_name())
    {
        match entry.file_type()?.is_dir() {
            true if recursive => files.extend(files_in(&entry.path(), true)?),
            true => {}
            false => files.push(entry.path()),
        }
    }
    Ok(files)
}

fn local_git_repo<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let path = call.arg("paths").path()?;
    ensure!(
        path.join(".git").exists(),
        "{} isn't a valid git repo: it has no .git",
        path.display()
    );
    let method = call.heap.alloc(REPO_PATHS.bound(call.heap.alloc(&*path.to_string_lossy())));
    let text = format!("[git.Repo] '{}'", path.display());
    call.give(Record::new("git.Repo", [("paths", method)]).shown_as(text).carrying(path))
}
