//! The status of an `ExtensionRepo` and of an `Extension`.
//!
//! A repository is cloned when an extension first needs it. Until then neither has a `path`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::{View, error, omit_empty};
use crate::{
    model::{
        ResourceDetail,
        v1alpha1::{ExtensionRepoSpec, ExtensionSpec},
    },
    tiltfile::{file_in_repo, repo_folder},
};

pub fn repo_status(spec: &ExtensionRepoSpec) -> Value {
    omit_empty(json!({"path": if_it_exists(repo_folder(&spec.into()))}))
}

/// An extension that `ext://` has loaded has no resource, and so no `detail`.
pub fn status(view: &View, spec: &ExtensionSpec, detail: Option<&ResourceDetail>) -> Value {
    let repo = view.details.objects.iter().find_map(|other| spec.repo_if(&other.object));
    let path = repo.map(|repo| Ok(repo_folder(&repo)?.join(file_in_repo(&repo, &spec.repo_path)?)));
    omit_empty(json!({"error": detail.map(error), "path": path.and_then(if_it_exists)}))
}

fn if_it_exists(path: Result<PathBuf>) -> Option<String> {
    path.ok().filter(|path| path.exists()).map(|path| path.to_string_lossy().into())
}
