//! One evaluation of one Tiltfile.

use std::{
    cell::{RefCell, RefMut},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use starlark::values::ProvidesStaticType;

use super::{
    Loader, assembly, builtins, declared::Declared, extensions, language::Interpreter,
    output::Output, paths, reads::Reads,
};
use crate::{
    model::{IgnoreRules, Load, Origin, Plan, Product, Tiltfile},
    patterns,
    process::{Canceled, Host, Scope},
};

#[derive(ProvidesStaticType)]
pub struct Session {
    pub loader: Loader,
    pub tiltfile: Tiltfile,
    pub scope: Scope,
    pub host: Host,
    pub output: Arc<Output>,
    pub reads: Reads,
    pub interpreter: Interpreter,
    main_dir: PathBuf,
    declared: RefCell<Declared>,
}

pub fn load(loader: Loader, tiltfile: Tiltfile, scope: Scope, output: Arc<Output>) -> Load {
    let reads = Reads::default();
    let main = match locate(&loader, &tiltfile.origin, &scope, &reads) {
        Ok(main) => main,
        Err(error) => return Load { reads: reads.take(), ..Load::failed(format!("{error:#}")) },
    };
    let session = Session {
        interpreter: Interpreter::new(&main, builtins::predeclared(&loader, &main, &scope)),
        main_dir: paths::parent(&main),
        declared: RefCell::default(),
        loader,
        tiltfile,
        host: scope.host.clone(),
        scope,
        output,
        reads,
    };
    let plan = session.evaluate().map(Arc::new).map_err(|error| {
        let canceled = session.scope.cancel.is_cancelled();
        session.output.failed(if canceled { Canceled.to_string() } else { format!("{error:#}") })
    });
    Load {
        plan,
        reads: session.reads.take(),
        watch_ignores: session.declared.take().watch_ignores,
        warnings: session.output.warnings(),
    }
}

fn locate(loader: &Loader, origin: &Origin, scope: &Scope, reads: &Reads) -> Result<PathBuf> {
    match origin {
        Origin::Main(path) => {
            ensure!(reads.find(path)?.is_some(), "No Tiltfile found at {}", path.display());
            Ok(path.canonicalize()?)
        }
        Origin::Extension { name, repo_name, repo, path } => {
            let missing = || format!("extension {name}: no extension_repo is named {repo_name:?}");
            let found = extensions::locate(
                loader,
                repo.as_ref().with_context(missing)?,
                path,
                scope,
                reads,
            );
            found.with_context(|| format!("extension {name}"))
        }
    }
}

impl Session {
    fn evaluate(&self) -> Result<Plan> {
        let tiltignore = self.reads.find_text(&self.main_dir.join(".tiltignore"))?;
        let ignores =
            ignore_rules(&self.main_dir, patterns::parse(&tiltignore.unwrap_or_default()));
        self.declared().watch_ignores.extend(ignores.context(".tiltignore")?);
        self.interpreter.run_main(self)?;
        let plan = assembly::assemble(self)?;
        let would_run = self.is_main() && matches!(&*self.loader.subcommand, "up" | "ci");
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
        self.scope.cancel.is_cancelled()
    }

    pub fn is_main(&self) -> bool {
        matches!(self.tiltfile.origin, Origin::Main(_))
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
        let context = self.loader.context.as_deref().filter(|_| self.is_main())?;
        let safe = context.name.is_empty()
            || context.product != Product::Other
            || self.declared().allowed_contexts.contains(&context.name);
        (!safe).then_some(&context.name)
    }
}

/// Waits on this load's own thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(work)
}

/// `None` for no patterns, since such a list would ignore `base` itself.
pub fn ignore_rules(base: &Path, patterns: Vec<String>) -> Result<Option<IgnoreRules>> {
    let rules = (!patterns.is_empty()).then(|| IgnoreRules { base: paths::clean(base), patterns });
    rules
        .map(|rules| patterns::Ignores::new(std::slice::from_ref(&rules)).map(|_| rules))
        .transpose()
}
