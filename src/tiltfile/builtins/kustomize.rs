//! `kustomize()`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::Value as Json;
use starlark::values::Value;

use crate::{
    formats::yaml,
    model::Cmd,
    tiltfile::{
        language::{Arg, Blob, Builtin, Call, builtins},
        paths,
        session::Session,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Builds a kustomization, and gives its manifests. A change to what it reads reloads the Tiltfile.
    ///
    /// ```python
    /// k8s_yaml(kustomize('overlays/dev'))
    /// ```
    function "kustomize" (
        "paths": PATH => "A local folder with a `kustomization.yaml`.",
        "kustomize_bin": PATH = _ => "The path of the program. By default, `kustomize` on the `PATH`, or else `kubectl kustomize`.",
        "flags": TEXT_LIST = [] => "More arguments for the build.",
    ) -> "blob" = kustomize;
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

fn kustomize<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (session, dir) = (call.session(), call.arg("paths").path()?);
    if !watch_inputs(session, &dir, &mut HashSet::new())? {
        session.reads.find(&dir.join(FILE_NAMES[0]))?;
        anyhow::bail!("{} is not a local folder with a kustomization.yaml", dir.display());
    }
    let mut cmd = match call.arg("kustomize_bin").optional(Arg::path)? {
        Some(program) => Cmd::new([&*program.to_string_lossy(), "build"]),
        None if is_on_path(session, "kustomize") => Cmd::new(["kustomize", "build"]),
        None => Cmd::new(["kubectl", "kustomize"]),
    };
    cmd.dir = session.dir();
    cmd.argv.extend(call.arg("flags").list(Arg::text)?);
    cmd.argv.push(paths::relative(&dir, &cmd.dir).unwrap_or(dir).to_string_lossy().into());
    call.give(Blob::named("kustomize's output", session.render(&cmd, None)?.into_own()))
}

fn is_on_path(session: &Session, program: &str) -> bool {
    let path = session.host.var("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|dir| dir.join(program).is_file())
}

/// Watches all that a kustomization reads. Gives false if the folder holds no kustomization.
fn watch_inputs(session: &Session, dir: &Path, seen: &mut HashSet<PathBuf>) -> Result<bool> {
    let files: Vec<_> =
        FILE_NAMES.iter().map(|name| dir.join(name)).filter(|file| file.is_file()).collect();
    ensure!(files.len() <= 1, "{} holds more than one kustomization file", dir.display());
    let Some(file) = files.first() else { return Ok(false) };
    if !seen.insert(file.canonicalize()?) {
        return Ok(true);
    }
    // If this is malformed, kustomize says so.
    for kustomization in yaml::decode_stream(&session.reads.source(file)?).unwrap_or_default() {
        for input in inputs(&kustomization) {
            let path = paths::clean(&dir.join(input));
            let is_remote = input.contains([':', '\n', '?']) || input.starts_with("github.com/");
            if !is_remote && !watch_inputs(session, &path, seen)? {
                session.reads.watch(&path);
            }
        }
    }
    Ok(true)
}

fn inputs(kustomization: &Json) -> Vec<&str> {
    fn list<'a>(value: &'a Json, keys: &'a str) -> impl Iterator<Item = &'a Json> {
        keys.split(' ').flat_map(|key| {
            value[key].as_array().map_or(std::slice::from_ref(&value[key]), Vec::as_slice)
        })
    }
    let plain = "resources bases components crds patches patchesStrategicMerge patchesJson6902 configurations \
        generators transformers replacements";
    let direct =
        list(kustomization, plain).filter_map(|item| item.as_str().or(item["path"].as_str()));
    let generators = list(kustomization, "configMapGenerator secretGenerator helmCharts");
    let sources = generators
        .flat_map(|generator| list(generator, "files envs env valuesFile"))
        .filter_map(Json::as_str);
    // A generator's source may be written `key=path`.
    direct
        .chain(sources.map(|source| source.split_once('=').map_or(source, |(_, path)| path)))
        .collect()
}
