//! Runs the main file, and each file that it loads once, at the point where it is first loaded.

use std::{
    any::Any,
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::{Context, Result};
use starlark::{
    codemap::FileSpan,
    environment::{FrozenModule, Globals, Module},
    eval::{CallStack, Evaluator, FileLoader},
    syntax::AstModule,
    values::{Heap, OwnedFrozenValue, Value, dict::AllocDict},
};

use super::{
    At, ByteString, Exit, Predeclared, Site,
    failure::{Location, Offset},
    names::{self, SHADOWED},
    source::Source,
    stack::{CallContext, LoadStack, MAX_CALL_DEPTH},
    translate::{DIALECT, Program, translate},
    universe::thawed,
};
use crate::formats::text::from_os;

/// Whoever runs the interpreter. It supplies the files, and its builtins get it back in each call.
pub trait Embedder: Any {
    /// The file that a `load` names, and whether that is an extension.
    fn locate(&self, target: &str) -> Result<(PathBuf, bool)>;
    /// A file's name in messages, and its text.
    fn read(&self, path: &Path) -> Result<(String, String)>;
    fn warn(&self, message: String);
}

pub struct Interpreter {
    globals: Globals,
    main: PathBuf,
    stack: LoadStack,
    finished: RefCell<HashMap<PathBuf, Rc<LoadedFile>>>,
    callback: RefCell<Option<OwnedFrozenValue>>,
}

/// A file that has run.
pub struct LoadedFile {
    module: FrozenModule,
    assigned: Vec<String>,
}

impl LoadedFile {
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
            stack: LoadStack::default(),
            finished: RefCell::default(),
            callback: RefCell::default(),
        }
    }

    /// The innermost file whose top level is running. Relative paths start beside it.
    pub fn current_file(&self) -> PathBuf {
        self.stack.innermost().unwrap_or_else(|| self.main.clone())
    }

    /// Runs the file that `target` names, unless it has run before.
    pub fn load(
        &self,
        embedder: &dyn Embedder,
        target: &str,
        from: Site,
    ) -> Result<Rc<LoadedFile>> {
        let (path, is_extension) = embedder.locate(target).at(&from)?;
        let is_users =
            !is_extension && from.0.last().is_none_or(|location| location.source.is_users);
        if let Some(file) = self.finished.borrow().get(&path) {
            return Ok(file.clone());
        }
        let file = Rc::new(
            self.run(embedder, &path, is_users, from)?
                .context("files cannot be loaded once the Tiltfile has ended")?,
        );
        self.finished.borrow_mut().insert(path, file.clone());
        Ok(file)
    }

    pub fn run_main(&self, embedder: &dyn Embedder) -> Result<()> {
        match self.run(embedder, &self.main, true, Site::default()) {
            Err(error) if !error.is::<Exit>() => Err(error),
            _ => Ok(()),
        }
    }

    fn run(
        &self,
        embedder: &dyn Embedder,
        path: &Path,
        is_users: bool,
        from: Site,
    ) -> Result<Option<LoadedFile>> {
        self.stack.check_room_for(path).at(&from)?;
        let (name, text) = embedder.read(path).at(&from)?;
        let source = Arc::new(Source::new(name, is_users, &text));
        self.stack.push(path, &source, from);
        let result = self.execute(embedder, &source, path);
        self.stack.pop();
        result
    }

    /// Gives `None` for the main file, unless that saves a callback.
    fn execute(
        &self,
        embedder: &dyn Embedder,
        source: &Arc<Source>,
        path: &Path,
    ) -> Result<Option<LoadedFile>> {
        let site = |offset| {
            let offset = Offset::Original(offset);
            self.stack.site_of([Location { source: source.clone(), offset }])
        };
        let Program { text, globals, warnings } =
            translate(source).map_err(|error| site(error.offset).error(error.message))?;
        for warning in warnings {
            self.stack.warn_once(embedder, &site(warning.offset), &warning.message);
        }
        let ast =
            AstModule::parse(&source.name, text, &DIALECT).map_err(|it| self.stack.blame(it))?;
        let loads =
            ast.loads().into_iter().rev().map(|load| (load.module_id.to_owned(), load.span));
        let loads = Loads { interpreter: self, embedder, spans: loads.collect() };
        let depth = self.stack.depth();
        let context = CallContext { stack: &self.stack, embedder };
        Module::with_temp_heap(|module| {
            let base_name = from_os(path.file_name().unwrap_or_default());
            let name = if depth == 1 { "__main__" } else { &base_name };
            let own = [("__name__", name), ("__file__", &from_os(path))];
            let own = own.map(|(name, text)| (name, module.heap().alloc(ByteString(text.into()))));
            own.iter().for_each(|(name, value)| module.set(name, *value));
            let builtins = self.globals.iter().map(|(name, value)| (name, value.to_value()));
            for (name, value) in builtins.chain(own) {
                if globals.contains_key(name) {
                    module.set(&format!("{SHADOWED}{name}"), value);
                } else if depth == 1 {
                    // Any other file would export them.
                    module.set(name, thawed(value, module.heap()));
                }
            }
            let result = {
                let mut eval = evaluator(&context, &module)?;
                eval.set_loader(&loads);
                eval.eval_module(ast, &self.globals)
                    .map(drop)
                    .map_err(|error| self.stack.blame(error))
            };
            // Freezing visits every value, which is wasted on a file that nothing will read.
            let is_read =
                self.stack.callback_depth.get() == Some(depth) || result.is_ok() && depth > 1;
            if !is_read {
                return result.map(|()| None);
            }
            let module = module.freeze().map_err(anyhow::Error::from)?;
            if self.stack.callback_depth.get() == Some(depth) {
                self.stack.callback_depth.set(None);
                self.callback.replace(module.owned_extra_value());
            }
            let assigned =
                globals.into_iter().filter_map(|(name, loaded)| (!loaded).then_some(name));
            result.map(|()| Some(LoadedFile { module, assigned: assigned.collect() }))
        })
    }

    /// Calls the callback that was saved last, once for each item. It must return text.
    pub fn call_callback<T>(
        &self,
        embedder: &dyn Embedder,
        items: impl Iterator<Item = T>,
        argument: impl for<'v> Fn(T, Heap<'v>) -> Value<'v>,
    ) -> Result<Vec<String>> {
        let callback = self.callback.take().context("no function was given")?;
        let context = CallContext { stack: &self.stack, embedder };
        Module::with_temp_heap(|module| {
            let function = module.heap().access_owned_frozen_value(&callback);
            let mut eval = evaluator(&context, &module)?;
            let mut call = |item| {
                let result = eval.eval_function(function, &[argument(item, module.heap())], &[]);
                let result = result.map_err(|error| self.stack.blame(error))?;
                let problem =
                    || format!("the function returned {}, not a string", result.get_type());
                Ok(result.unpack_str().with_context(problem)?.to_owned())
            };
            items.map(&mut call).collect()
        })
    }
}

fn evaluator<'v, 'a, 'e>(
    context: &'a CallContext<'e>,
    module: &'a Module<'v>,
) -> Result<Evaluator<'v, 'a, 'e>> {
    let mut eval = Evaluator::new(module);
    eval.extra = Some(context);
    eval.set_max_callstack_size(MAX_CALL_DEPTH)?;
    Ok(eval)
}

/// The `load` statements of one file.
struct Loads<'a> {
    interpreter: &'a Interpreter,
    embedder: &'a dyn Embedder,
    spans: HashMap<String, FileSpan>,
}

impl FileLoader for Loads<'_> {
    fn load(&self, target: &str) -> starlark::Result<FrozenModule> {
        let from = self.interpreter.stack.site(&CallStack::default(), self.spans.get(target));
        Ok(self.interpreter.load(self.embedder, target, from)?.module.clone())
    }
}
