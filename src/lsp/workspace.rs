//! The files that are open in the editor, and those on the disk that they load.

use std::{
    cell::RefCell,
    collections::HashMap,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    file::{File, MAX_BYTES},
    outline::{Call, TOP_LEVEL},
};
use crate::{
    formats::text,
    model::v1alpha1::{Declaration, ExtensionRepoSpec, ExtensionSpec, Spec},
    tiltfile::dialect::{self, cached_extension, clean},
};

pub const EXTENSION: &str = "ext://";
/// The builtins whose first argument names a Starlark file.
pub const LOADERS: [&str; 2] = ["include", "load_dynamic"];
const REPO: &str = "v1alpha1.extension_repo";
const NAMED: &str = "v1alpha1.extension";

/// A file's length and the time of its last change.
type Stamp = (u64, SystemTime);
/// A file, and what one of its loads names.
type Target = (PathBuf, String);

#[derive(Default)]
pub struct Workspace {
    /// By their URIs.
    pub open: IndexMap<String, Rc<File>>,
    on_disk: RefCell<HashMap<PathBuf, (Stamp, Rc<File>)>>,
    loaded: RefCell<HashMap<Target, Option<Rc<File>>>>,
    /// The repositories and extensions that hold for each file.
    declared: RefCell<HashMap<PathBuf, Option<Vec<Declaration>>>>,
}

impl Workspace {
    /// Makes the next question look at the disk again.
    pub fn refresh(&self) {
        self.loaded.take();
        self.declared.take();
    }

    /// The editor's text comes before the disk's.
    pub fn read(&self, path: &Path) -> Result<Rc<File>> {
        if let Some(file) = self.open.values().find(|file| file.path == path) {
            return Ok(file.clone());
        }
        let found = path.metadata()?;
        ensure!(found.is_file(), "it is not a file");
        ensure!(found.len() <= MAX_BYTES as u64, "it has over {} MiB", MAX_BYTES >> 20);
        let stamp = (found.len(), found.modified()?);
        let mut on_disk = self.on_disk.borrow_mut();
        if let Some((_, file)) = on_disk.get(path).filter(|(read_at, _)| *read_at == stamp) {
            return Ok(file.clone());
        }
        let mut bytes = Vec::new();
        // A file of the kernel may have no end, and says that it is empty.
        std::fs::File::open(path)?.take(found.len()).read_to_end(&mut bytes)?;
        ensure!(!bytes.contains(&0), "it has a NUL byte, as in UTF-16: save the text as UTF-8");
        let file = Rc::new(File::new(path, &text::from_bytes(&bytes)));
        on_disk.insert(path.into(), (stamp, file.clone()));
        Ok(file)
    }

    /// The file that a load names, if it is on this machine.
    pub fn loaded(&self, from: &File, target: &str) -> Option<Rc<File>> {
        let key = (from.path.clone(), target.to_owned());
        if let Some(known) = self.loaded.borrow().get(&key) {
            return known.clone();
        }
        let file = match target.strip_prefix(EXTENSION) {
            Some(name) => self.extension(from, name).and_then(|path| self.read(&path).ok()),
            None => self.beside(from, target).ok(),
        };
        self.loaded.borrow_mut().insert(key, file.clone());
        file
    }

    pub fn beside(&self, from: &File, target: &str) -> Result<Rc<File>> {
        let read = |from: &Path| {
            self.read(&clean(&from.parent().context("this file is not saved")?.join(target)))
        };
        // A load starts from the real place of a main Tiltfile that is a symlink.
        read(&from.path).or_else(|error| read(&from.path.canonicalize().map_err(|_| error)?))
    }

    /// The project's own files that a file names in so many words.
    pub fn neighbors(&self, file: &File) -> Vec<Rc<File>> {
        let outline = &file.outline;
        // In a function, a path starts from the file that calls it.
        let is_load = |call: &&Call| {
            outline.uses[call.function].scope == TOP_LEVEL
                && LOADERS.iter().any(|name| outline.is_call_of(call, name))
        };
        let called = outline.calls.iter().filter(is_load);
        let targets = (outline.loads.iter().map(|load| &*load.target.text))
            .chain(called.filter_map(|call| call.arguments.first()?.string()));
        let local = targets.filter(|target| !target.starts_with(EXTENSION));
        local.filter_map(|target| self.loaded(file, target)).collect()
    }

    /// Where an extension's Tiltfile would be in the cache.
    pub fn extension(&self, from: &File, name: &str) -> Option<PathBuf> {
        let mut declared = self.declared.borrow_mut();
        let declared = declared.entry(from.path.clone()).or_insert_with(|| self.declarations(from));
        cached_extension(declared.clone()?, name)
    }

    /// `None` if only running the files would tell.
    fn declarations(&self, from: &File) -> Option<Vec<Declaration>> {
        // A Tiltfile further up may include this one, after it has chosen the repositories.
        let folders: Vec<_> = from.path.ancestors().skip(1).collect();
        let above = folders.iter().rev().filter_map(|dir| self.read(&dir.join("Tiltfile")).ok());
        let above: Vec<_> = above.filter(|file| file.path != from.path).collect();
        let files = || above.iter().map(Rc::as_ref).chain([from]);
        let loaded: Vec<_> = files().flat_map(|file| self.neighbors(file)).collect();
        let mut declarations = Vec::new();
        for file in files().chain(loaded.iter().map(Rc::as_ref)).unique_by(|file| &file.path) {
            for call in &file.outline.calls {
                if file.outline.is_call_of(call, REPO) || file.outline.is_call_of(call, NAMED) {
                    declarations.push(declaration(call, file.outline.is_call_of(call, REPO))?);
                }
            }
        }
        Some(declarations)
    }
}

/// `None` if only running the file would tell which extensions the call is about.
fn declaration(call: &Call, is_repo: bool) -> Option<Declaration> {
    let builtin = dialect::builtins().find(|it| it.name == if is_repo { REPO } else { NAMED })?;
    let text = |param: &str| {
        let mut named = call.arguments.iter().zip(builtin.param_names());
        let given =
            named.find(|(it, place)| it.name.as_ref().map_or(*place, |it| &it.text) == param);
        given.map_or(Some(""), |(argument, _)| argument.string()).map(str::to_owned)
    };
    let spec = match is_repo {
        true => Spec::ExtensionRepo(ExtensionRepoSpec {
            // A repository with no URL is nowhere, and leaves the others alone.
            url: text("url").unwrap_or_default().into(),
            git_ref: text("ref")?.into(),
            load_host: text("load_host")?.into(),
            git_subpath: text("git_subpath")?.into(),
        }),
        false => Spec::Extension(ExtensionSpec {
            repo_name: text("repo_name")?.into(),
            repo_path: text("repo_path")?.into(),
            ..ExtensionSpec::default()
        }),
    };
    let name = text("name")?;
    (!call.is_spread).then(|| Declaration::new(&name, spec))
}
