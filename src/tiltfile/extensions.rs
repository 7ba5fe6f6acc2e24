//! Finds an extension's Tiltfile.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Loader, paths, reads::Reads, session::Session};
use crate::{model::ExtensionRepo, process::Scope};

const DEFAULT_REPO_NAME: &str = "default";
const DEFAULT_REPO_URL: &str = "https://github.com/tilt-dev/tilt-extensions";

impl Session {
    /// The file behind `ext://NAME`.
    pub fn extension(&self, name: &str) -> Result<PathBuf> {
        let (repo, path) = {
            let declared = &mut *self.declared();
            let hosted = || {
                let (host, path) = name.split_once('/')?;
                let (repo_name, _) =
                    declared.repos.iter().find(|(_, repo)| repo.load_host == host)?;
                Some((repo_name.clone(), path.to_owned()))
            };
            let (repo_name, path) =
                match declared.extensions.get_mut(&name.replace(['/', '%'], "_")) {
                    Some(extension) => {
                        extension.is_loaded = true;
                        (extension.repo_name.clone(), extension.path.clone())
                    }
                    None => hosted().unwrap_or((DEFAULT_REPO_NAME.into(), name.into())),
                };
            let entry = declared.repos.entry(repo_name).or_insert_with(|| {
                let repo =
                    ExtensionRepo { url: DEFAULT_REPO_URL.into(), ..ExtensionRepo::default() };
                super::declared::Repo { repo, load_host: String::new() }
            });
            (entry.repo.clone(), path)
        };
        let found = locate(&self.loader, &repo, &path, &self.scope, &self.reads);
        found.with_context(|| format!("loading extension {name}"))
    }
}

pub fn locate(
    loader: &Loader,
    repo: &ExtensionRepo,
    path: &str,
    scope: &Scope,
    reads: &Reads,
) -> Result<PathBuf> {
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
        None => (loader.repos.checkout(repo, &inside, scope))
            .with_context(|| format!("its repository {} is not ready", repo.url))?,
    };
    let file = checkout.join(inside);
    ensure!(reads.find(&file)?.is_some(), "no extension tiltfile found at {}", file.display());
    Ok(file)
}
