//! Finds an extension's Tiltfile.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::{
    connection::Connection, declared::DeclaredObject, language::Site, paths, reads::Reads, repos,
    wire::WorkerMessage,
};
use crate::model::{
    ExtensionRepo,
    v1alpha1::{Declaration, ExtensionRepoSpec, ObjectKind, Spec},
};

const DEFAULT_REPO_NAME: &str = "default";
const DEFAULT_REPO_URL: &str = "https://github.com/tilt-dev/tilt-extensions";

/// Where `ext://NAME` is. A repository that has not been declared becomes the official one, and
/// stays so.
pub fn repo_and_path(
    objects: &mut IndexMap<(ObjectKind, String), DeclaredObject>,
    name: &str,
) -> (ExtensionRepo, String) {
    let extension = objects.get_mut(&(ObjectKind::Extension, name.replace(['/', '%'], "_")));
    let registered = extension.and_then(|extension| {
        extension.is_loaded = true;
        let Spec::Extension(spec) = &extension.declaration.spec else { return None };
        Some([spec.repo_name.to_string(), spec.repo_path.to_string()])
    });
    let hosted = name.split_once('/').and_then(|(host, path)| {
        let has_host =
            |repo: &ExtensionRepoSpec| repo.load_host.given().is_some_and(|it| it == host);
        let mut declared = objects.values().map(|object| &object.declaration);
        let repo =
            declared.find(|it| matches!(&it.spec, Spec::ExtensionRepo(repo) if has_host(repo)))?;
        Some([repo.name().into(), path.into()])
    });
    let [repo_name, path] =
        registered.or(hosted).unwrap_or([DEFAULT_REPO_NAME.into(), name.into()]);
    let official = ExtensionRepoSpec { url: DEFAULT_REPO_URL.to_owned().into(), ..<_>::default() };
    let declaration = Declaration::new(&repo_name, Spec::ExtensionRepo(official));
    let object = objects.entry(declaration.key());
    let official = DeclaredObject { declaration, site: Site::default(), is_loaded: false };
    let Spec::ExtensionRepo(repo) = &object.or_insert(official).declaration.spec else {
        unreachable!("an object's key holds its kind")
    };
    (repo.into(), path)
}

/// Where the Tiltfile of `ext://NAME` is or would be, after these declarations. It fetches nothing.
pub fn cached_extension(declarations: Vec<Declaration>, name: &str) -> Option<PathBuf> {
    let mut objects = IndexMap::new();
    for declaration in declarations {
        let object = DeclaredObject { declaration, site: Site::default(), is_loaded: false };
        objects.entry(object.declaration.key()).or_insert(object);
    }
    let (repo, path) = repo_and_path(&mut objects, name);
    Some(repo_folder(&repo).ok()?.join(file_in_repo(&repo, &path).ok()?))
}

/// Where a repository is on this machine, or will be once it has been cloned.
pub fn repo_folder(repo: &ExtensionRepo) -> Result<PathBuf> {
    match repo.url.strip_prefix("file://") {
        Some(dir) => Ok(paths::clean(Path::new(dir))),
        None => repos::folder(repo),
    }
}

/// An extension's Tiltfile, relative to its repository.
pub fn file_in_repo(repo: &ExtensionRepo, path: &str) -> Result<PathBuf> {
    let inside = paths::clean(Path::new(&format!("./{}/{path}/Tiltfile", repo.git_subpath)));
    ensure!(
        !inside.starts_with(".."),
        "invalid repo path {path:?}: it leads out of the repository"
    );
    Ok(inside)
}

pub fn locate(
    repo: &ExtensionRepo,
    path: &str,
    kilter: &Connection,
    reads: &Reads,
) -> Result<PathBuf> {
    let inside = file_in_repo(repo, path)?;
    let checkout = match repo.url.strip_prefix("file://") {
        Some(dir) => {
            ensure!(dir.starts_with('/'), "the path in {} must be absolute", repo.url);
            ensure!(repo.git_ref.is_empty(), "a file:// repository cannot have a ref");
            ensure!(repo.git_subpath.is_empty(), "a file:// repository cannot have a git_subpath");
            repo_folder(repo)?
        }
        None => kilter.ask(WorkerMessage::Checkout(repo.clone(), inside.clone()))?,
    };
    let file = checkout.join(inside);
    ensure!(reads.find(&file)?.is_some(), "no extension tiltfile found at {}", file.display());
    Ok(file)
}
