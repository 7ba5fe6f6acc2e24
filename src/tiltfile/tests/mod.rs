//! Whole loads, of Tiltfiles in scratch folders.

mod api;
mod builtins;
mod encodings;
mod images;
mod kubernetes;
mod language;
mod output;
mod signatures;

use std::{fs, path::PathBuf, sync::Arc};

use super::Loader;
use crate::{
    logs::{Source, Store},
    model::*,
    process::{Host, Scope},
};

struct Project {
    _guard: tempfile::TempDir,
    dir: PathBuf,
    args: Vec<String>,
    loader: Loader,
    store: Store,
    scope: Scope,
}

fn project(tiltfile: &str) -> Project {
    let (guard, store) = (tempfile::tempdir().unwrap(), Store::temporary().unwrap());
    let scope = Scope::new(Host::from_env(), store.log(&Name::tiltfile(), Source::Build));
    let (dir, loader) = (guard.path().canonicalize().unwrap(), Loader::new("down", None));
    Project { _guard: guard, dir, args: Vec::new(), loader, store, scope }
        .with("Tiltfile", tiltfile)
}

impl Project {
    fn with(self, path: &str, text: &str) -> Self {
        self.with_bytes(path, text)
    }

    fn with_bytes(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.dir.join(path).parent().unwrap()).unwrap();
        fs::write(self.dir.join(path), bytes).unwrap();
        self
    }

    fn args(self, args: &[&str]) -> Self {
        Self { args: args.iter().map(|arg| arg.to_string()).collect(), ..self }
    }

    fn load_from(&self, tiltfile: &Tiltfile) -> Load {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(self.loader.load(tiltfile, self.scope.clone()))
    }

    fn load(&self) -> Load {
        self.load_from(&Tiltfile {
            origin: Origin::Main(self.dir.join("Tiltfile")),
            args: self.args.clone(),
        })
    }

    #[track_caller]
    fn plan(&self) -> Arc<Plan> {
        self.load().plan.unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    fn error(&self) -> String {
        self.load().plan.unwrap_err()
    }

    fn log(&self) -> String {
        self.store.reader().text(&Name::tiltfile())
    }

    #[track_caller]
    fn printed(&self) -> String {
        self.plan();
        self.log()
    }
}

fn names(plan: &Plan) -> Vec<&str> {
    plan.resources.iter().map(|resource| &*resource.name).collect()
}

/// Each expression, and its `repr`.
#[track_caller]
fn assert_values(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(
            project(&format!("print(repr({expression}))")).printed().lines().last(),
            Some(*expected),
            "{expression}"
        );
    }
}

/// Each Tiltfile, and a part of its error.
#[track_caller]
fn assert_errors(cases: &[(&str, &str)]) {
    for (tiltfile, expected) in cases {
        let Err(error) = project(tiltfile).load().plan else { panic!("loads: {tiltfile}") };
        assert!(error.starts_with("Tiltfile:") && error.contains(expected), "{tiltfile}\n{error}");
    }
}
