//! Starlark in, plan out.
//!
//! A load has two phases. While files run (`language`), the `builtins` only record what they are
//! told, in `Declared`. Then `assembly` resolves that into a [`Plan`](crate::model::Plan).

mod api;
mod assembly;
mod builtins;
mod declared;
mod extensions;
mod language;
mod manifest;
mod output;
mod paths;
mod reads;
mod repos;
mod session;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::sleep;

pub use self::{api::compile_object, language::warm_up};
use self::{output::Output, repos::Repos};
use crate::{
    model::{FileRead, KubeContext, Load, Origin, Seen, Tiltfile},
    process::{Canceled, Scope},
};

/// Starlark recurses on the native stack. Only the pages that a load reaches take memory.
const STACK_BYTES: usize = 256 << 20;
/// How often a slow load's output is looked over for progress.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// How long a cancelled load may go on, once its commands have had their grace period.
const LAST_STEP: Duration = Duration::from_secs(2);

/// What stays the same for every load of one kilter process. Cheap to clone.
#[derive(Clone)]
pub struct Loader {
    subcommand: Arc<str>,
    context: Option<Arc<KubeContext>>,
    repos: Arc<Repos>,
}

impl Loader {
    /// `subcommand` is `config.tilt_subcommand`: `up`, `ci`, `down`, `alpha tiltfile-result`.
    pub fn new(subcommand: &str, context: Option<KubeContext>) -> Self {
        let repos = Arc::new(Repos::new(subcommand));
        Self { subcommand: subcommand.into(), context: context.map(Arc::new), repos }
    }

    /// Evaluates on a thread of its own, and ends soon after `scope` is cancelled. What the Tiltfile
    /// prints goes to the scope's log; a failure does not. Secrets are registered with the log.
    pub async fn load(&self, tiltfile: &Tiltfile, scope: Scope) -> Load {
        // If this future is dropped, the thread must not carry on.
        let scope = Scope { cancel: scope.cancel.child_token(), ..scope };
        let _stop = scope.cancel.clone().drop_guard();
        let output = Arc::new(Output::new(scope.log.clone()));
        let (cancel, grace) = (scope.cancel.clone(), scope.stop.grace);
        let (done, mut finished) = tokio::sync::oneshot::channel();
        let failed = without_result(tiltfile);
        let (loader, tiltfile, held) = (self.clone(), tiltfile.clone(), output.clone());
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::Builder::new().name("tiltfile".into()).stack_size(STACK_BYTES);
        let started = thread.spawn(move || {
            let _entered = runtime.enter();
            _ = done.send(session::load(loader, tiltfile, scope, held));
        });
        // One step of Starlark, such as comparing vast values, cannot be interrupted.
        let stuck = async {
            cancel.cancelled().await;
            sleep(grace + LAST_STEP).await;
        };
        tokio::pin!(stuck);
        let load = loop {
            tokio::select! {
                load = &mut finished => break load.unwrap_or_else(|_| failed(match started {
                    Ok(_) => "Tiltfile: the load crashed, which is a bug in kilter".into(),
                    Err(error) => format!("Tiltfile: cannot start a thread for the load: {error}"),
                })),
                () = &mut stuck => break failed(Canceled.to_string()),
                () = sleep(PROGRESS_INTERVAL) => output.release_progress(),
            }
        };
        output.release_all();
        load
    }
}

/// What stands for a load whose thread gives no answer. Saving the Tiltfile must still reload it.
fn without_result(tiltfile: &Tiltfile) -> impl Fn(String) -> Load {
    let seen = Seen::Since(Timestamp::now());
    let reads = match &tiltfile.origin {
        Origin::Main(path) => vec![FileRead { path: path.clone(), seen }],
        Origin::Extension { .. } => Vec::new(),
    };
    move |error| Load { reads: reads.clone(), ..Load::failed(error) }
}
