//! One evaluation of one Tiltfile.

use std::{
    cell::{RefCell, RefMut},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use starlark::values::ProvidesStaticType;

use super::{
    assembly, builtins,
    declared::Declared,
    extensions,
    language::{Blob, Interpreter},
    paths,
    reads::Reads,
    worker::{Job, Link, Printer},
};
use crate::{
    model::{IgnoreRules, Origin, Plan, Product},
    patterns,
    process::Host,
};

const MAX_BINARIES_NAMED: usize = 5;

#[derive(ProvidesStaticType)]
pub struct Session {
    pub job: Job,
    pub kilter: Link,
    /// Only for its variables: kilter runs the commands.
    pub host: Host,
    pub output: Printer,
    pub reads: Reads,
    pub interpreter: Interpreter,
    /// Each blob that is not UTF-8, by its source.
    binaries: RefCell<IndexSet<String>>,
    declared: RefCell<Declared>,
}

fn locate(origin: &Origin, kilter: &Link, reads: &Reads) -> Result<PathBuf> {
    match origin {
        Origin::Main(path) => {
            ensure!(reads.find(path)?.is_some(), "No Tiltfile found at {}", path.display());
            let real = path.canonicalize()?;
            ensure!(real.to_str().is_some(), "the path {real:?} is not valid UTF-8");
            Ok(real)
        }
        Origin::Extension { name, repo_name, repo, path } => {
            let missing = || format!("extension {name}: no extension_repo is named {repo_name:?}");
            extensions::locate(repo.as_ref().with_context(missing)?, path, kilter, reads)
                .with_context(|| format!("extension {name}"))
        }
    }
}

impl Session {
    /// Fails if the Tiltfile cannot be found.
    pub fn new(job: Job, kilter: Link) -> Result<Self> {
        let mut reads = Reads { kilter: kilter.clone(), main_dir: PathBuf::new() };
        let main = locate(&job.tiltfile.origin, &kilter, &reads)?;
        reads.main_dir = paths::parent(&main);
        let host = kilter.host().clone();
        Ok(Self {
            interpreter: Interpreter::new(&main, builtins::predeclared(&job, &main, &host)),
            binaries: RefCell::default(),
            declared: RefCell::default(),
            output: Printer(kilter.clone()),
            job,
            kilter,
            host,
            reads,
        })
    }

    pub fn evaluate(&self) -> Result<Plan, String> {
        self.plan().map_err(|error| {
            // A string does not know which file its bytes came from.
            let (message, binaries) = (format!("{error:#}"), self.binaries.take());
            match message.contains("UTF-8") && !binaries.iter().any(|it| message.contains(it)) {
                true => {
                    binaries.iter().take(MAX_BINARIES_NAMED).fold(message, |message, source| {
                        format!("{message}\nThe bytes may come from {source}, which is not UTF-8")
                    })
                }
                false => message,
            }
        })
    }

    fn plan(&self) -> Result<Plan> {
        let main_dir = &self.reads.main_dir;
        let tiltignore = self.reads.find_patterns(&main_dir.join(".tiltignore"))?;
        let ignores = ignore_rules(main_dir, tiltignore.unwrap_or_default());
        self.declared().watch_ignores.extend(ignores.context(".tiltignore")?);
        self.interpreter.run_main(self)?;
        let plan = assembly::assemble(self)?;
        let would_run = self.is_main() && matches!(&*self.job.subcommand, "up" | "ci");
        if would_run
            && plan.resources.is_empty()
            && plan.objects.iter().all(|object| object.is_about_extensions())
        {
            let name = self.show(&self.interpreter.current_file());
            bail!(
                "{name}:1: No resources found. Declare one, such as local_resource('hello', 'echo hello')"
            );
        }
        Ok(plan)
    }

    pub fn declared(&self) -> RefMut<'_, Declared> {
        self.declared.borrow_mut()
    }

    pub fn is_main(&self) -> bool {
        matches!(self.job.tiltfile.origin, Origin::Main(_))
    }

    /// Where relative paths start, and commands run.
    pub fn dir(&self) -> PathBuf {
        paths::parent(&self.interpreter.current_file())
    }

    /// As in Tilt, a path that is absolute already is not cleaned.
    pub fn absolute(&self, path: &str) -> PathBuf {
        if path.starts_with('/') { path.into() } else { paths::clean(&self.dir().join(path)) }
    }

    /// A path as messages give it.
    pub fn show(&self, path: &Path) -> String {
        self.reads.show(path)
    }

    /// What a file or a command gave the Tiltfile.
    pub fn blob(&self, source: String, bytes: Vec<u8>) -> Blob {
        if str::from_utf8(&bytes).is_err() {
            self.binaries.borrow_mut().insert(source.clone());
        }
        Blob::named(source, bytes)
    }

    /// The name of the Kubernetes context, if it might be production and has not been allowed.
    pub fn unsafe_context(&self) -> Option<&str> {
        let context = self.job.context.as_ref().filter(|_| self.is_main())?;
        let safe = context.name.is_empty()
            || context.product != Product::Other
            || self.declared().allowed_contexts.contains(&context.name);
        (!safe).then_some(&context.name)
    }
}

/// `None` for no patterns, since such a list would ignore `base` itself.
pub fn ignore_rules(base: &Path, patterns: Vec<String>) -> Result<Option<IgnoreRules>> {
    let rules = (!patterns.is_empty()).then(|| IgnoreRules { base: paths::clean(base), patterns });
    rules
        .map(|rules| patterns::Ignores::new(std::slice::from_ref(&rules)).map(|_| rules))
        .transpose()
}
