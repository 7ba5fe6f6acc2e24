//! Credentials that a kubeconfig does not hold itself.
//!
//! `plugin` runs a credential plugin. `oidc` is one, built into kilter, for the users whose tokens
//! are renewed at an OIDC issuer. `stored` keeps those tokens in the user's own kubeconfig.

pub mod oidc;
pub mod plugin;
mod stored;

use std::{io, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Credentials {
    pub token: Option<String>,
    /// A client certificate and its key, as PEM.
    pub identity: Option<(String, String)>,
    pub expires: Option<Timestamp>,
}

/// Where a plugin's stderr goes, which may ask the user to do something. By default it goes to
/// kilter's own. Cheap to clone.
#[derive(Clone)]
pub struct Prompts {
    open: Arc<dyn Fn() -> Box<dyn io::Write + Send> + Send + Sync>,
    /// What the last run wrote, if it failed.
    complaint: Arc<Mutex<Vec<u8>>>,
}

impl Prompts {
    /// Each run of the plugin gets a writer from `open`, and drops it when it ends.
    pub fn new(open: impl Fn() -> Box<dyn io::Write + Send> + Send + Sync + 'static) -> Self {
        Self { open: Arc::new(open), complaint: Arc::default() }
    }
}

impl Default for Prompts {
    fn default() -> Self {
        Self::new(|| Box::new(io::stderr()))
    }
}
