//! Starlark in, plan out.

use crate::{
    model::{KubeContext, Load, Tiltfile},
    process::Scope,
};

/// What stays the same for every load of one kilter process. Cheap to clone.
#[derive(Clone)]
pub struct Loader;

impl Loader {
    /// `subcommand` is `config.tilt_subcommand`: `up`, `ci`, `down`, `alpha tiltfile-result`.
    pub fn new(_subcommand: &str, _context: Option<KubeContext>) -> Self {
        todo!()
    }

    /// Evaluates on a thread of its own, and ends soon after `scope` is cancelled. What the Tiltfile
    /// prints goes to the scope's log; a failure does not. Secrets are registered with the log.
    pub async fn load(&self, _tiltfile: &Tiltfile, _scope: Scope) -> Load {
        todo!()
    }
}
