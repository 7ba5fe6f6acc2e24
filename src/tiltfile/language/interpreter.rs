//! Runs files, each once.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use starlark::{
    ErrorKind,
    codemap::FileSpan,
    environment::{FrozenModule, Globals, Module},
    eval::{CallStack, Evaluator, FileLoader},
    syntax::AstModule,
    values::{Heap, OwnedFrozenValue, Value, dict::AllocDict},
};

use super::{
    At, Predeclared, Site, Word,
    failure::{Failure, Offset, Place},
    names,
    source::{DIALECT, Source},
    translate::{Program, SHADOWED},
};
use crate::{text::from_os, tiltfile::session::Session};

const MAX_CALL_DEPTH: usize = 3_000;
const MAX_LOAD_DEPTH: usize = 100;

/// The error that unwinds an `exit()`.
#[derive(Debug, thiserror::Error)]
#[error("exit")]
pub struct Exit;

pub struct Interpreter {
    globals: Globals,
    main: PathBuf,
    sources: RefCell<HashMap<String, Arc<Source>>>,
    finished: RefCell<HashMap<PathBuf, Rc<File>>>,
    /// The files whose top level is running, outermost first, each with what loaded it.
    running: RefCell<Vec<(PathBuf, Site)>>,
    /// The depth in `running` of the file that holds the function to keep, until that file ends.
    keeper: Cell<Option<usize>>,
    kept: RefCell<Option<OwnedFrozenValue>>,
}

/// A file that has run.
pub struct File {
    module: FrozenModule,
    assigned: Vec<String>,
}

impl File {
    pub fn globals<'v>(&self, heap: Heap<'v>) -> Value<'v> {
        let global =
            |name| Some((names::unescape(name), self.module.get_any_visibility(name).ok()?.0));
        let globals = self.assigned.iter().map(String::as_str).filter_map(global);
        heap.alloc(AllocDict(
            globals
                .map(|(name, value)| (name.into_owned(), heap.access_owned_frozen_value(&value))),
        ))
    }
}

impl Interpreter {
    pub fn new(main: &Path, predeclared: Predeclared) -> Self {
        Self {
            globals: predeclared.build(),
            main: main.into(),
            sources: RefCell::default(),
            finished: RefCell::default(),
            running: RefCell::default(),
            keeper: Cell::default(),
            kept: RefCell::default(),
        }
    }

    /// The innermost file whose top level is running. Relative paths start beside it.
    pub fn current_file(&self) -> PathBuf {
        self.running.borrow().last().map_or(&self.main, |(path, _)| path).clone()
    }

    /// `target` is a path or an `ext://` name.
    pub fn load(&self, session: &Session, target: &str, from: Site) -> Result<Rc<File>> {
        let (path, is_users) = match target.strip_prefix("ext://") {
            Some(name) => (session.extension(name).at(&from)?, false),
            None => {
                (session.absolute(target), from.0.last().is_none_or(|place| place.source.is_users))
            }
        };
        if let Some(file) = self.finished.borrow().get(&path) {
            return Ok(file.clone());
        }
        let file = Rc::new(
            self.run(session, &path, is_users, from)?
                .context("files cannot be loaded once the Tiltfile has ended")?,
        );
        self.finished.borrow_mut().insert(path, file.clone());
        Ok(file)
    }

    pub fn run_main(&self, session: &Session) -> Result<()> {
        match self.run(session, &self.main, true, Site::default()) {
            Err(error) if !error.is::<Exit>() => Err(error),
            _ => Ok(()),
        }
    }

    fn run(
        &self,
        session: &Session,
        path: &Path,
        is_users: bool,
        from: Site,
    ) -> Result<Option<File>> {
        let source = self.read(session, path, is_users).at(&from)?;
        self.running.borrow_mut().push((path.into(), from));
        let result = self.execute(session, &source, path);
        self.running.borrow_mut().pop();
        result
    }

    fn read(&self, session: &Session, path: &Path, is_users: bool) -> Result<Arc<Source>> {
        let running = self.running.borrow();
        ensure!(running.iter().all(|(file, _)| file != path), "Circular load: {}", path.display());
        ensure!(
            running.len() < MAX_LOAD_DEPTH,
            "loads nest deeper than the limit of {MAX_LOAD_DEPTH}"
        );
        let source =
            Arc::new(Source::new(session.show(path), is_users, &session.reads.source(path)?));
        self.sources.borrow_mut().insert(source.name.clone(), source.clone());
        Ok(source)
    }

    /// `None` for the main file, unless it keeps a function.
    fn execute(
        &self,
        session: &Session,
        source: &Arc<Source>,
        path: &Path,
    ) -> Result<Option<File>> {
        let Program { text, globals } = source.program().map_err(|refusal| {
            let place = Place { source: source.clone(), offset: Offset::Original(refusal.offset) };
            self.site_of([place]).error(refusal.message)
        })?;
        let ast = AstModule::parse(&source.name, text, &DIALECT).map_err(|it| self.blame(it))?;
        let loads =
            ast.loads().into_iter().rev().map(|load| (load.module_id.to_owned(), load.span));
        let loads = Loads { session, spans: loads.collect() };
        let depth = self.running.borrow().len();
        Module::with_temp_heap(|module| {
            let base_name = from_os(path.file_name().unwrap_or_default());
            let name = if depth == 1 { "__main__" } else { &base_name };
            let own = [("__name__", name), ("__file__", &from_os(path))];
            let own = own.map(|(name, text)| (name, module.heap().alloc(Word(text.into()))));
            own.iter().for_each(|(name, value)| module.set(name, *value));
            let builtins = self.globals.iter().map(|(name, value)| (name, value.to_value()));
            for (name, value) in builtins.chain(own).filter(|(name, _)| globals.contains_key(*name))
            {
                module.set(&format!("{SHADOWED}{name}"), value);
            }
            let result = {
                let mut eval = evaluator(session, &module)?;
                eval.set_loader(&loads);
                eval.eval_module(ast, &self.globals).map(drop).map_err(|error| self.blame(error))
            };
            // Freezing visits every value, which is wasted on a file that nothing will read.
            let is_read = self.keeper.get() == Some(depth) || result.is_ok() && depth > 1;
            if !is_read {
                return result.map(|()| None);
            }
            let module = module.freeze().map_err(anyhow::Error::from)?;
            if self.keeper.get() == Some(depth) {
                self.keeper.set(None);
                self.kept.replace(module.owned_extra_value());
            }
            let assigned =
                globals.into_iter().filter_map(|(name, loaded)| (!loaded).then_some(name));
            result.map(|()| Some(File { module, assigned: assigned.collect() }))
        })
    }

    pub(super) fn expect_kept(&self) {
        self.keeper.set(Some(self.running.borrow().len()));
    }

    /// Calls the function that was kept last, once for each item. It must return text.
    pub fn call_kept<T>(
        &self,
        session: &Session,
        items: impl Iterator<Item = T>,
        argument: impl for<'v> Fn(T, Heap<'v>) -> Value<'v>,
    ) -> Result<Vec<String>> {
        let kept = self.kept.take().context("no function was given")?;
        Module::with_temp_heap(|module| {
            let function = module.heap().access_owned_frozen_value(&kept);
            let mut eval = evaluator(session, &module)?;
            let mut call = |item| {
                let result = eval.eval_function(function, &[argument(item, module.heap())], &[]);
                let result = result.map_err(|error| self.blame(error))?;
                let problem =
                    || format!("the function returned {}, not a string", result.get_type());
                Ok(result.unpack_str().with_context(problem)?.to_owned())
            };
            items.map(&mut call).collect()
        })
    }

    pub(super) fn site(&self, stack: &CallStack, innermost: Option<&FileSpan>) -> Site {
        let mut spans: Vec<_> =
            stack.frames.iter().filter_map(|frame| frame.location.as_ref()).collect();
        spans.extend(innermost.filter(|span| spans.last() != Some(span)));
        let sources = self.sources.borrow();
        self.site_of(spans.into_iter().filter_map(|span| {
            let offset = Offset::Rewritten(span.span.begin().get() as usize);
            Some(Place { source: sources.get(span.filename())?.clone(), offset })
        }))
    }

    fn site_of(&self, places: impl IntoIterator<Item = Place>) -> Site {
        let running = self.running.borrow();
        let outer = running.last().into_iter().flat_map(|(_, from)| from.0.iter().cloned());
        Site(outer.chain(places).collect())
    }

    pub(super) fn blame(&self, error: starlark::Error) -> anyhow::Error {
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

fn evaluator<'v, 'a>(
    session: &'a Session,
    module: &'a Module<'v>,
) -> Result<Evaluator<'v, 'a, 'static>> {
    let mut eval = Evaluator::new(module);
    eval.extra = Some(session);
    eval.set_max_callstack_size(MAX_CALL_DEPTH)?;
    Ok(eval)
}

/// The `load` statements of one file.
struct Loads<'a> {
    session: &'a Session,
    spans: HashMap<String, FileSpan>,
}

impl FileLoader for Loads<'_> {
    fn load(&self, target: &str) -> starlark::Result<FrozenModule> {
        let interpreter = &self.session.interpreter;
        let from = interpreter.site(&CallStack::default(), self.spans.get(target));
        Ok(interpreter.load(self.session, target, from)?.module.clone())
    }
}
