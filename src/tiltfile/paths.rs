//! Paths as text, by Go's rules: nothing here asks the file system.

use std::path::{Component, Path, PathBuf};

use crate::formats::patterns;

pub fn parent(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).into()
}

/// The shortest path that means the same, if no part is a symlink.
pub fn clean(path: &Path) -> PathBuf {
    Some(patterns::clean(path)).filter(|path| *path != *"").unwrap_or_else(|| ".".into())
}

/// The way from `base` to `target`, if their text alone tells it.
pub fn relative(target: &Path, base: &Path) -> Option<PathBuf> {
    let (target, base) = (clean(target), clean(base));
    let parts = |path| Path::components(path).filter(|part| *part != Component::CurDir);
    let shared = parts(&target).zip(parts(&base)).take_while(|(a, b)| a == b).count();
    let up = |part| matches!(part, Component::Normal(_)).then_some(Component::ParentDir);
    let ups: PathBuf = parts(&base).skip(shared).map(up).collect::<Option<_>>()?;
    let way = clean(&ups.components().chain(parts(&target).skip(shared)).collect::<PathBuf>());
    (target.is_absolute() == base.is_absolute()).then_some(way)
}
