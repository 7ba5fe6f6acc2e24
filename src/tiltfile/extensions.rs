//! Finds an extension's Tiltfile.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    api,
    declared::DeclaredObject,
    language::Site,
    paths,
    reads::Reads,
    session::Session,
    worker::{Link, Message},
};
use crate::model::ExtensionRepo;

const DEFAULT_REPO_NAME: &str = "default";
const DEFAULT_REPO_URL: &str = "https://github.com/tilt-dev/tilt-extensions";

impl Session {
    /// The file behind `ext://NAME`.
    pub fn extension(&self, name: &str) -> Result<PathBuf> {
        let (repo, path) = repo_and_path(&mut self.declared().api_objects, name);
        let found = locate(&repo, &path, &self.kilter, &self.reads);
        found.with_context(|| format!("loading extension {name}"))
    }
}

/// A repository that has not been declared becomes the official one, and stays so.
fn repo_and_path(
    objects: &mut IndexMap<(String, String), DeclaredObject>,
    name: &str,
) -> (ExtensionRepo, String) {
    let registered =
        objects.get_mut(&("Extension".into(), name.replace(['/', '%'], "_"))).map(|extension| {
            extension.is_loaded = true;
            ["repoName", "repoPath"]
                .map(|key| extension.body["spec"][key].as_str().unwrap_or_default().to_owned())
        });
    let hosted = name.split_once('/').and_then(|(host, path)| {
        let ((_, repo_name), _) =
            objects.iter().find(|(_, repo)| repo.body["spec"]["loadHost"] == host)?;
        Some([repo_name.clone(), path.into()])
    });
    let [repo_name, path] =
        registered.or(hosted).unwrap_or([DEFAULT_REPO_NAME.into(), name.into()]);
    let body = json!({
        "apiVersion": "tilt.dev/v1alpha1",
        "kind": "ExtensionRepo",
        "metadata": {"name": repo_name},
        "spec": {"url": DEFAULT_REPO_URL},
    });
    let official = DeclaredObject { body, site: Site::default(), is_loaded: false };
    let repo = objects.entry(("ExtensionRepo".into(), repo_name)).or_insert(official);
    (api::extension_repo(&repo.body["spec"]), path)
}

pub fn locate(repo: &ExtensionRepo, path: &str, kilter: &Link, reads: &Reads) -> Result<PathBuf> {
    let inside = paths::clean(Path::new(&format!("./{}/{path}/Tiltfile", repo.git_subpath)));
    ensure!(
        !inside.starts_with(".."),
        "invalid repo path {path:?}: it leads out of the repository"
    );
    let checkout = match repo.url.strip_prefix("file://") {
        Some(dir) => {
            ensure!(dir.starts_with('/'), "the path in {} must be absolute", repo.url);
            ensure!(repo.git_ref.is_empty(), "a file:// repository cannot have a ref");
            ensure!(repo.git_subpath.is_empty(), "a file:// repository cannot have a git_subpath");
            paths::clean(Path::new(dir))
        }
        None => kilter.ask(Message::Checkout(repo.clone(), inside.clone()))?,
    };
    let file = checkout.join(inside);
    ensure!(reads.find(&file)?.is_some(), "no extension tiltfile found at {}", file.display());
    Ok(file)
}
