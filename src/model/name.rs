use std::{borrow::Borrow, fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

/// The name of a resource or a Tiltfile. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(Arc<str>);

impl Name {
    const TILTFILE: &str = "(Tiltfile)";
    /// The resource that holds every Kubernetes object that belongs to no workload.
    pub const UNCATEGORIZED: &str = "uncategorized";

    /// The row of the main Tiltfile.
    pub fn tiltfile() -> Self {
        Self::TILTFILE.into()
    }

    pub fn is_tiltfile(&self) -> bool {
        &*self.0 == Self::TILTFILE
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for Name {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
