//! The files that are running, from which a call or an error gets its [`Site`].

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use starlark::{ErrorKind, codemap::FileSpan, eval::CallStack, values::ProvidesStaticType};

use super::{
    Embedder,
    failure::{Exit, Failure, Location, Offset, Site},
    names::{self, SHADOWED},
    source::Source,
};

/// Starlark recurses on the native stack. Only the pages that a load reaches take memory.
pub const STACK_BYTES: usize = 256 << 20;
pub const MAX_CALL_DEPTH: usize = 3_000;
const MAX_LOAD_DEPTH: usize = 100;

/// What the interpreter passes through the crate's evaluator to each builtin.
#[derive(ProvidesStaticType)]
pub struct CallContext<'e> {
    pub stack: &'e LoadStack,
    pub embedder: &'e dyn Embedder,
}

#[derive(Default)]
pub struct LoadStack {
    /// Every file that has been read, by its name in messages.
    sources: RefCell<HashMap<String, Arc<Source>>>,
    /// The files whose top level is running, outermost first, each with what loaded it.
    running: RefCell<Vec<(PathBuf, Site)>>,
    /// The depth of the file that has saved a callback, until that file ends.
    pub callback_depth: Cell<Option<usize>>,
    warnings: RefCell<HashSet<String>>,
}

impl LoadStack {
    pub fn depth(&self) -> usize {
        self.running.borrow().len()
    }

    pub fn innermost(&self) -> Option<PathBuf> {
        self.running.borrow().last().map(|(path, _)| path.clone())
    }

    /// Fails if this file is running already, or if too many others are.
    pub fn check_room_for(&self, path: &Path) -> Result<()> {
        let running = self.running.borrow();
        ensure!(running.iter().all(|(file, _)| file != path), "Circular load: {}", path.display());
        ensure!(
            running.len() < MAX_LOAD_DEPTH,
            "loads nest deeper than the limit of {MAX_LOAD_DEPTH}"
        );
        Ok(())
    }

    pub fn push(&self, path: &Path, source: &Arc<Source>, from: Site) {
        self.sources.borrow_mut().insert(source.name.clone(), source.clone());
        self.running.borrow_mut().push((path.into(), from));
    }

    pub fn pop(&self) {
        self.running.borrow_mut().pop();
    }

    pub fn site(&self, stack: &CallStack, innermost: Option<&FileSpan>) -> Site {
        let mut spans: Vec<_> =
            stack.frames.iter().filter_map(|frame| frame.location.as_ref()).collect();
        spans.extend(innermost.filter(|span| spans.last() != Some(span)));
        let sources = self.sources.borrow();
        self.site_of(spans.into_iter().filter_map(|span| {
            let offset = Offset::Rewritten(span.span.begin().get() as usize);
            Some(Location { source: sources.get(span.filename())?.clone(), offset })
        }))
    }

    pub fn site_of(&self, locations: impl IntoIterator<Item = Location>) -> Site {
        let running = self.running.borrow();
        let outer = running.last().into_iter().flat_map(|(_, from)| from.0.iter().cloned());
        Site(outer.chain(locations).collect())
    }

    /// A loop may pass the same place many times.
    pub fn warn_once(&self, embedder: &dyn Embedder, site: &Site, message: &str) {
        let warning = format!("{site}: {message}");
        if self.warnings.borrow_mut().insert(warning.clone()) {
            embedder.warn(warning);
        }
    }

    /// Turns the crate's error into one that names the user's own file, line and column.
    pub fn blame(&self, error: starlark::Error) -> anyhow::Error {
        let site = self.site(error.call_stack(), error.span());
        let message = error.without_diagnostic().to_string().replace(SHADOWED, "");
        match error.into_kind() {
            ErrorKind::Other(error) if error.is::<Failure>() || error.is::<Exit>() => error,
            ErrorKind::Other(error) => site.error(error),
            ErrorKind::StackOverflow(_) => site.error(format_args!(
                "calls nest deeper than the limit of {MAX_CALL_DEPTH}: is this recursion endless?"
            )),
            _ => site.error(names::unescape(&message)),
        }
    }
}
