//! One evaluation of one Tiltfile.

use std::{
    cell::{RefCell, RefMut},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use starlark::values::ProvidesStaticType;

use super::{
    assembly, builtins,
    declared::Declared,
    extensions,
    language::Interpreter,
    paths,
    reads::Reads,
    worker::{Job, Link, Printer},
};
use crate::{
    model::{IgnoreRules, Origin, Plan, Product},
    patterns,
    process::Host,
};

#[derive(ProvidesStaticType)]
pub struct Session {
    pub job: Job,
    pub kilter: Link,
    /// Only for its variables: kilter runs the commands.
    pub host: Host,
    pub output: Printer,
    pub reads: Reads,
    pub interpreter: Interpreter,
    main_dir: PathBuf,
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
        let (reads, host) = (Reads(kilter.clone()), kilter.host().clone());
        let main = locate(&job.tiltfile.origin, &kilter, &reads)?;
        Ok(Self {
            interpreter: Interpreter::new(&main, builtins::predeclared(&job, &main, &host)),
            main_dir: paths::parent(&main),
            declared: RefCell::default(),
            output: Printer(kilter.clone()),
            job,
            kilter,
            host,
            reads,
        })
    }

    pub fn evaluate(&self) -> Result<Plan> {
        let tiltignore = self.reads.find_text(&self.main_dir.join(".tiltignore"))?;
        let ignores =
            ignore_rules(&self.main_dir, patterns::parse(&tiltignore.unwrap_or_default()));
        self.declared().watch_ignores.extend(ignores.context(".tiltignore")?);
        self.interpreter.run_main(self)?;
        let plan = assembly::assemble(self)?;
        let would_run = self.is_main() && matches!(&*self.job.subcommand, "up" | "ci");
        if would_run
            && plan.resources.is_empty()
            && plan.objects.iter().all(|object| object.kind.starts_with("Extension"))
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

    pub fn is_canceled(&self) -> bool {
        self.kilter.is_closed()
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
        path.strip_prefix(&self.main_dir).unwrap_or(path).display().to_string()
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
