use std::{borrow::Borrow, fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

/// The name of a resource or a Tiltfile. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(Arc<str>);

impl Name {
    const TILTFILE: &str = "(Tiltfile)";
    /// The resource that holds every Kubernetes object that belongs to no workload.
    pub const UNCATEGORIZED: &str = "uncategorized";

    /// The resource of the main Tiltfile.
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

/// Fails, with the nearest of the `known` labels, unless it is one of them.
pub fn check_label(label: &str, known: &[&str]) -> Result<(), String> {
    if known.contains(&label) {
        return Ok(());
    }
    Err(format!("no resource has the label {label:?}{}", suggestion(label, known.iter().copied())))
}

/// `. Did you mean "api"?` for the nearest of `known`, or nothing if none is near.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // A comparison takes the product of the two lengths, in time and in memory.
    const MAX_COMPARED_BYTES: usize = 256;
    let known = known.into_iter().filter(|name| name.len().max(wrong.len()) <= MAX_COMPARED_BYTES);
    let rated = known.map(|name| (strsim::normalized_damerau_levenshtein(wrong, name), name));
    let near = rated.filter(|(likeness, _)| *likeness >= 0.4).max_by(|a, b| a.0.total_cmp(&b.0));
    near.map(|(_, name)| format!(". Did you mean {name:?}?")).unwrap_or_default()
}

pub fn no_such_resource<'a>(name: &str, known: impl IntoIterator<Item = &'a Name>) -> String {
    let nearest = suggestion(name, known.into_iter().map(|name| &**name));
    format!("resource {name:?} does not exist{nearest}")
}
