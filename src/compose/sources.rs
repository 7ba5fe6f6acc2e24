//! The files that a project's configuration is read from. `compose config` does not list them.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::config::{fields, items, read, resolve, text};
use crate::{
    formats::{patterns, yaml},
    model::ComposeProject,
    process::Scope,
};

/// A file that cannot be understood adds nothing: Compose itself reports it.
pub async fn of(project: &ComposeProject, scope: &Scope) -> Vec<PathBuf> {
    let mut yamls: IndexSet<_> =
        project.files.iter().map(|file| (file.clone(), project.dir.clone())).collect();
    let mut has_env_files = false;
    let mut next = 0;
    while let Some((file, dir)) = yamls.get_index(next).cloned() {
        let content = read(&file).unwrap_or_default();
        has_env_files |= content.contains("env_file");
        let documents = yaml::decode_stream(&content).unwrap_or_default();
        let more = documents.iter().flat_map(named_files).map(|name| join(&dir, &name));
        yamls.extend(more.map(|file| (file.clone(), join(&file, ".."))));
        next += 1;
    }

    let mut files: Vec<_> = yamls.into_iter().map(|(file, _)| file).collect();
    files.push(project.env_file.clone().unwrap_or_else(|| project.dir.join(".env")));
    if has_env_files {
        files.extend(env_files(project, scope).await);
    }
    files
}

/// What `include` and `extends` name.
fn named_files(document: &Value) -> impl Iterator<Item = String> {
    let included = items(&document["include"]).map(|entry| entry.get("path").unwrap_or(entry));
    let extended = fields(&document["services"]).map(|(_, service)| &service["extends"]["file"]);
    included.chain(extended).flat_map(one_or_many).filter_map(text)
}

/// Compose folds env files into `environment`, unless told not to. Older versions lack the first
/// flag, and with the second they leave variables in the paths.
async fn env_files(project: &ComposeProject, scope: &Scope) -> Vec<PathBuf> {
    for flag in ["--no-env-resolution", "--no-interpolate"] {
        if let Ok((model, _)) = resolve(project, &[flag], scope).await {
            let entries =
                fields(&model["services"]).flat_map(|(_, it)| one_or_many(&it["env_file"]));
            let paths = entries.filter_map(|entry| text(entry.get("path").unwrap_or(entry)));
            return paths.map(|path| join(&project.dir, &path)).collect();
        }
    }
    Vec::new()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn join(dir: &Path, name: &str) -> PathBuf {
    patterns::clean(&dir.join(name))
}
