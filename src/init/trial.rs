//! Loads a statement as a Tiltfile of its own, outside the project, to learn what it would deploy.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use itertools::Itertools;
use tempfile::TempDir;

use crate::{
    model::{Origin, Resource, Tiltfile},
    process::{Canceled, Scope},
    tiltfile::Loader,
};

const MAX_REASON: usize = 240;

/// The resources that a statement makes, or in one line, why it does not load.
pub type Outcome = Result<Vec<Arc<Resource>>, String>;

pub struct Trial {
    root: PathBuf,
    loader: Loader,
    scope: Scope,
    dir: TempDir,
}

impl Trial {
    pub fn new(root: &Path, scope: &Scope) -> Result<Self> {
        // With no context, the outcome does not depend on which cluster is the current one.
        let loader = Loader::new("init", None);
        Ok(Self { root: root.to_owned(), loader, scope: scope.clone(), dir: TempDir::new()? })
    }

    /// `write` gets the folder that its paths are to be relative to.
    pub async fn load(&self, write: impl FnOnce(&Path) -> String) -> Result<Outcome> {
        let path = self.dir.path().join("Tiltfile");
        fs::write(&path, write(Path::new("")))?;
        let tiltfile = Tiltfile { origin: Origin::Main(path), args: Vec::new() };
        let load = self.loader.load(&tiltfile, self.scope.clone()).await;
        ensure!(!self.scope.cancel.is_cancelled(), Canceled);
        Ok(load.plan.map(|plan| plan.resources.clone()).map_err(|error| self.reason(&error)))
    }

    /// The Tiltfile will be shared, so this machine's paths are taken out.
    fn reason(&self, error: &str) -> String {
        let root = self.root.to_string_lossy();
        let error = error.replace(&format!("{root}/"), "").replace(&*root, ".");
        // The cause comes before the trial's own traceback, and after Compose's warnings.
        let lines = error.lines().enumerate();
        let lines =
            lines.take_while(|(at, line)| *at == 0 || !line.trim().starts_with("Tiltfile:"));
        let lines = lines.filter_map(|(_, line)| line.split("time=\"").next());
        let words = lines.flat_map(str::split_whitespace).filter(|it| !it.starts_with("Tiltfile:"));
        let reason = words.format(" ").to_string();
        // The statement follows the reason, so a command line would only push the cause out.
        let cause = ["stderr: ", "failed to start: "].iter().find_map(|it| reason.split_once(*it));
        cause.map_or(&*reason, |(_, cause)| cause).chars().take(MAX_REASON).collect()
    }
}
