//! Starlark in, plan out.
//!
//! A load goes one way, through four stages:
//!
//! 1. `language` runs the files. It knows nothing of sessions, Tilt's builtins or Kubernetes.
//! 2. `builtins` are the functions that those files call. They check their arguments and record them.
//! 3. `declared` holds those declarations, as plain data, in the load's `session`.
//! 4. `assembly` resolves the declarations into a [`Plan`](crate::model::Plan).
//!
//! The stages run in a `worker` process. In kilter, a `supervisor` runs the commands that the worker
//! asks for, and keeps its `output`.
//!
//! A module imports only from the lines above its own:
//!
//! ```text
//! language, paths
//! manifest, ignores, repos
//! declared, wire, output
//! api, connection
//! reads
//! extensions
//! session
//! builtins, assembly
//! worker, dialect
//! supervisor
//! ```

mod api;
mod assembly;
mod builtins;
mod connection;
mod declared;
pub mod dialect;
mod extensions;
mod ignores;
mod language;
mod manifest;
mod output;
mod paths;
mod reads;
mod repos;
mod session;
mod supervisor;
#[cfg(test)]
mod tests;
mod wire;
mod worker;

use std::{env, path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::sleep;

pub use self::{
    api::compile_object,
    extensions::{file_in_repo, repo_folder},
    worker::{Allocator, serve_if_worker, warm_up},
};
use self::{
    output::DelayedOutput, repos::Repos, supervisor::Supervisor, wire::LoadRequest, worker::Workers,
};
use crate::{
    formats::text,
    k8s::Kubeconfig,
    model::{FileRead, KubeContext, Load, Origin, Seen, Tiltfile},
    process::{Canceled, Scope},
    support::checkout::Checkout,
};

/// How often a slow load's output is looked over for progress.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What stays the same for every load of one kilter process.
pub struct Loader {
    subcommand: String,
    context: Option<KubeContext>,
    checkout: Arc<Checkout>,
    /// Of a running isolated checkout, whose namespace a `local()` may need before any resource does.
    kubeconfig: Option<Kubeconfig>,
    is_ci: bool,
    repos: Repos,
    workers: Workers,
}

impl Loader {
    /// `subcommand` is `config.tilt_subcommand`: `up`, `ci`, `down`, `alpha tiltfile-result`.
    pub fn new(subcommand: &str, context: Option<KubeContext>) -> Self {
        let (repos, workers) = (Repos::new(subcommand), Workers::default());
        Self {
            subcommand: subcommand.into(),
            context,
            checkout: Arc::default(),
            kubeconfig: None,
            is_ci: false,
            repos,
            workers,
        }
    }

    pub fn for_checkout(
        subcommand: &str,
        checkout: &Arc<Checkout>,
        kubeconfig: Option<&Kubeconfig>,
        is_ci: bool,
    ) -> Self {
        Self {
            is_ci,
            checkout: checkout.clone(),
            kubeconfig: kubeconfig
                .filter(|_| checkout.runs && checkout.isolation.is_some())
                .cloned(),
            ..Self::new(subcommand, kubeconfig.map(Kubeconfig::context))
        }
    }

    /// Names the kilter executable that serves as the worker, for a program that is not kilter.
    pub fn evaluating_with(self, kilter: PathBuf) -> Self {
        Self { workers: Workers::of(kilter), ..self }
    }

    /// Starts a worker ahead of a likely load. Call it within a Tokio runtime.
    pub fn prepare(&self) {
        self.workers.prepare();
    }

    /// Ends soon after `scope` is cancelled. What the Tiltfile prints goes to the scope's log; a
    /// failure does not. Secrets are registered with the log.
    pub async fn load(&self, tiltfile: &Tiltfile, scope: Scope) -> Load {
        let (began, request) = (Timestamp::now(), self.request(tiltfile, &scope));
        let output = Arc::new(DelayedOutput::new(scope.log.clone(), self.is_ci));
        let mut supervisor = Supervisor::new(self, &scope, &output);
        let show_progress = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                output.release_progress();
            }
        };
        let finished = tokio::select! {
            finished = supervisor.evaluate(&request) => finished,
            never = show_progress => never,
        };
        let (plan, watch_ignores) = match finished {
            Ok(finished) => (finished.plan, finished.watch_ignores),
            Err(error) => (Err(format!("{}: {error:#}", file_name(tiltfile))), Vec::new()),
        };
        let plan = plan.map_err(|error| {
            output.failed(if scope.cancel.is_cancelled() { Canceled.to_string() } else { error })
        });
        let mut reads = supervisor.into_reads();
        // Saving the Tiltfile must reload it, even if this load never got as far as reading it.
        if let (Origin::Main(path), []) = (&tiltfile.origin, &reads[..]) {
            reads.push(FileRead { path: path.clone(), seen: Seen::Since(began) });
        }
        let warnings = output.warnings();
        output.release_all();
        Load { plan, reads, watch_ignores, warnings }
    }

    fn request(&self, tiltfile: &Tiltfile, scope: &Scope) -> LoadRequest {
        LoadRequest {
            tiltfile: tiltfile.clone(),
            subcommand: self.subcommand.clone(),
            context: self.context.clone(),
            isolation: self.checkout.isolation.clone(),
            vars: scope.host.vars(),
            argv: env::args_os().map(text::from_os).collect(),
            executable: text::from_os(env::current_exe().unwrap_or_default()),
        }
    }
}

fn file_name(tiltfile: &Tiltfile) -> String {
    match &tiltfile.origin {
        Origin::Main(path) => text::from_os(path.file_name().unwrap_or_default()),
        Origin::Extension { .. } => "Tiltfile".into(),
    }
}
