//! One entry of a watch's paths: a file, a tree or a glob.

use std::{
    ffi::OsStr,
    fs, mem,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};

use super::source::Spell;
use crate::formats::patterns::{below, clean};

/// Symlinks in a row after which Linux gives up too.
const MAX_SYMLINKS: usize = 40;

#[derive(PartialEq)]
pub struct Dep {
    /// As the user names it: all that it includes is at or under this path.
    pub root: PathBuf,
    glob: Option<Glob>,
}

struct Glob {
    pattern: String,
    whole: GlobMatcher,
    /// Its first names, up to any `**`: a folder that fails them holds no match.
    lead: Vec<GlobMatcher>,
}

impl Dep {
    /// The path itself, which may yet appear, and the glob that it spells if it does not exist.
    pub fn all_of(path: &Path) -> impl Iterator<Item = Self> + use<> {
        let path = clean(path);
        let globs = Self::glob(&path).map(Self::with_links).unwrap_or_default();
        [Self { root: path, glob: None }].into_iter().chain(globs)
    }

    fn glob(path: &Path) -> Option<Self> {
        let is_wild = |name: &OsStr| name.as_bytes().iter().any(|byte| b"*?[{".contains(byte));
        let is_pattern = |path: &&Path| path.file_name().is_some_and(is_wild) && !path.exists();
        let root = path.ancestors().filter(is_pattern).last()?.parent()?;
        let glob = Glob::new(path.strip_prefix(root).ok()?.to_str()?)?;
        Some(Self { root: root.into(), glob: Some(glob) })
    }

    /// Itself, and a dep for each symlink that its glob leads through.
    fn with_links(self) -> Vec<Self> {
        let mut deps = Vec::new();
        let mut dirs = vec![self.root.clone()];
        for _ in self.glob.iter().flat_map(|glob| &glob.lead) {
            let entries = mem::take(&mut dirs).into_iter().flat_map(fs::read_dir).flatten();
            for entry in entries.flatten().filter(|entry| self.enters(&entry.path())) {
                match entry.file_type() {
                    Ok(kind) if kind.is_symlink() => deps.extend(self.beyond(&entry.path())),
                    Ok(kind) if kind.is_dir() => dirs.push(entry.path()),
                    _ => {}
                }
            }
        }
        deps.push(self);
        deps
    }

    /// The rest of its glob, from a symlink that it enters. As in a shell, `**` follows none.
    pub fn beyond(&self, link: &Path) -> Vec<Self> {
        let depth = self.rest(link).iter().count();
        let glob = self.glob.as_ref().filter(|glob| (1..=glob.lead.len()).contains(&depth));
        let rest = glob.map(|glob| glob.pattern.splitn(depth + 1, '/').nth(depth));
        let dep = rest.map(|rest| Self { root: link.into(), glob: rest.and_then(Glob::new) });
        dep.map(Self::with_links).unwrap_or_default()
    }

    /// Whether a path at or under the root is watched.
    pub fn includes(&self, path: &Path) -> bool {
        let rest = self.rest(path);
        let mut folders = rest.ancestors().filter(|path| !path.as_os_str().is_empty());
        !rest.iter().any(is_editor_temporary)
            && self.glob.as_ref().is_none_or(|glob| folders.any(|path| glob.whole.is_match(path)))
    }

    /// Whether a folder at or under the root may hold something that is included.
    pub fn enters(&self, dir: &Path) -> bool {
        let lead = self.glob.iter().flat_map(|glob| &glob.lead);
        let rest = self.rest(dir);
        !rest.iter().any(is_editor_temporary)
            && lead.zip(rest).all(|(glob, name)| glob.is_match(name))
    }

    fn rest<'a>(&self, path: &'a Path) -> &'a Path {
        OsStr::from_bytes(below(&self.root, path).unwrap_or_default()).as_ref()
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.pattern == other.pattern
    }
}

impl Glob {
    fn new(pattern: &str) -> Option<Self> {
        let compile = |pattern| {
            Some(GlobBuilder::new(pattern).literal_separator(true).build().ok()?.compile_matcher())
        };
        let lead = pattern.split('/').take_while(|name| *name != "**").map_while(compile).collect();
        Some(Self { pattern: pattern.into(), whole: compile(pattern)?, lead })
    }
}

/// The temporary files of JetBrains' editors, Emacs, Vim, Kate and the Go compiler.
fn is_editor_temporary(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    matches!(&*name, ".idea" | "4913")
        || ends(&["~", "___jb_old___", "___jb_tmp___", "-go-tmp-umask"])
        || name.starts_with(".#")
        || (name.len() > 1 && name.starts_with('#') && name.ends_with('#'))
        || (name.starts_with("flymake_") && name.contains('.'))
        || (name.starts_with('.') && ends(&[".swp", ".swx", ".swo", ".swn", ".kate-swp"]))
}

/// Where a path really leads, whether or not it exists.
#[derive(Default, PartialEq)]
pub struct Resolution {
    pub end: PathBuf,
    /// Every name that was looked up. If one of them changes, so may the end.
    pub steps: Vec<PathBuf>,
}

impl Resolution {
    /// Follows `path` as the kernel would. `listen` gets each folder and its entry before that is
    /// looked up, and again with `true` if the entry is not a folder.
    pub fn to(path: &Path, spell: Spell, mut listen: impl FnMut(&Path, &Path, bool)) -> Self {
        let mut resolution = Self { end: "/".into(), steps: Vec::new() };
        let (mut rest, mut symlinks) = (path.to_owned(), 0);
        loop {
            let mut names = rest.components();
            let Some(name) = names.next() else { return resolution };
            let (mut next, after) = (clean(&resolution.end.join(name)), names.as_path());
            if let Component::Normal(_) = name {
                next = spell(next);
                listen(&resolution.end, &next, false);
                resolution.steps.push(next.clone());
                if !next.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                    listen(&resolution.end, &next, true);
                    symlinks += 1;
                    match next.read_link() {
                        Ok(target) if symlinks <= MAX_SYMLINKS => rest = target.join(after),
                        _ => return Self { end: clean(&next.join(after)), ..resolution },
                    }
                    continue;
                }
            }
            (resolution.end, rest) = (next, after.into());
        }
    }
}
