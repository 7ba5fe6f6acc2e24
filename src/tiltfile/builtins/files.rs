//! Reading and watching files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use starlark::values::Value;

use crate::{
    formats::text,
    tiltfile::{
        language::{Arg, Blob, Builtin, ByteString, Call, Record, builtins},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Gives the content of a file. A change to the file reloads the Tiltfile.
    function "read_file" (
        "paths": PATH => "One file.",
        "default": STRING | NONE = None => "The content if the file is missing. Without one, that is an error.",
    ) -> "blob" = read_file;
    /// Reloads the Tiltfile when a file, or anything in a folder, changes.
    action "watch_file" ("paths": PATH => "One file or folder, which need not exist yet.") = |c| {
        c.arg("paths").path().map(|path| c.session().reads.watch(&path))
    };
    /// Lists the absolute paths of the files in a folder, sorted. It leaves out the folders there.
    function "listdir" (
        "dir": PATH => "The folder. A missing one gives an empty list.",
        "recursive": BOOL = False => "Also lists the files further down, and reloads the Tiltfile when any of them changes.",
    ) -> "list" = listdir;
    /// Marks a string as content, for a function that would otherwise take it for a file's name.
    function "blob" ("input": STRING => "The content.") -> "blob" = |c| {
        c.give(Blob::new(text::to_bytes(&c.arg("input").byte_string()?)))
    };
    /// Stands for a Git checkout, in older Tiltfiles.
    ///
    /// The result works as a path, and its method `paths('a/b')` gives a path inside it.
    function "local_git_repo" (
        "paths": STRING + REPO => "A folder that holds `.git`.",
    ) -> "git.Repo" = local_git_repo;
};

static REPO_METHODS: &[Builtin] = builtins! {
    /// Gives the absolute path of something in the checkout.
    function "paths" ("paths": STRING => "Its path from the checkout's root.") -> "string" = |c| {
        let joined = format!("{}/{}", c.this.to_str(), c.arg("paths").str()?);
        c.give(&*paths::clean(joined.as_ref()).to_string_lossy())
    };
};

impl Arg<'_, '_> {
    /// A string or a `git.Repo`, made absolute.
    pub fn path(self) -> Result<PathBuf> {
        let Some(path) = self.payload() else {
            let path = text::to_os(&self.byte_string()?);
            let problem = || self.invalid(format_args!("{path:?} is not UTF-8"));
            return Ok(self.session().absolute(path.to_str().ok_or_else(problem)?));
        };
        Ok(path)
    }

    pub fn paths(self) -> Result<Vec<PathBuf>> {
        self.one_or_list(Self::path)
    }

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

fn read_file<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (path, reads) = (call.arg("paths").path()?, &call.session().reads);
    let bytes = match call.arg("default").or_none().optional(Arg::byte_string)? {
        Some(default) => reads.find(&path)?.unwrap_or(text::to_bytes(&default).into()),
        None => reads.bytes(&path)?,
    };
    call.give(call.session().blob(call.session().show(&path), bytes))
}

fn listdir<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (dir, recursive) = (paths::clean(&call.arg("dir").path()?), call.arg("recursive").bool()?);
    if recursive {
        call.session().reads.watch(&dir);
    }
    let files = files_in(&dir, recursive)?;
    call.give(files.iter().map(text::from_os).map(ByteString).collect::<Vec<_>>())
}

/// Lists everything but folders, sorted. Symlinks below `dir` are not followed.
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
    let root = call.heap.alloc(Record::opaque("path", path.display().to_string(), ()));
    let method = call.heap.alloc(REPO_METHODS[0].bound(root));
    let text = format!("[git.Repo] '{}'", path.display());
    call.give(Record::new("git.Repo", [("paths", method)]).shown_as(text).carrying(path))
}
