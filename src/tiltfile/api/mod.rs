//! Objects of Tilt's API, from a Tiltfile or a script, into what runs for them.

mod button;
mod check;
mod kubernetes;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use self::check::checked;
use super::{builtins::probe_url, session::ignore_rules};
use crate::model::*;

/// `dir` resolves relative paths, `images` are those that `imageMaps` may name, and `repos` are
/// the known `ExtensionRepo`s.
pub fn compile_object(
    body: Value,
    dir: &Path,
    images: &[Arc<Image>],
    repos: &[Arc<ApiObject>],
) -> Result<ApiObject> {
    let body = checked(body, dir)?;
    let (kind, name) = (text(&body["kind"]), text(&body["metadata"]["name"]));
    let mut object = ApiObject { kind, name, ..ApiObject::default() };
    let filled = fill(&mut object, &body["spec"], images, repos);
    filled.with_context(|| format!("{} {:?} is invalid", object.kind, object.name))?;
    Ok(ApiObject { body, ..object })
}

fn fill(
    object: &mut ApiObject,
    spec: &Value,
    images: &[Arc<Image>],
    repos: &[Arc<ApiObject>],
) -> Result<()> {
    let row = ApiObject::resource_name(&object.kind, &object.name);
    let local = |local: Local, auto_init| Resource {
        auto_init,
        ..Resource::new(row.clone(), Kind::Local(local.into()))
    };
    let resource = match &*object.kind {
        "Cmd" => {
            let (serve_cmd, readiness_probe) =
                (Some(command(spec)), probe(&spec["readinessProbe"])?);
            Some(local(
                Local { serve_cmd, readiness_probe, allow_parallel: true, ..Local::default() },
                spec["startOn"].is_null(),
            ))
        }
        "FileWatch" => Some(local(Local { deps: watched(spec)?, ..Local::default() }, false)),
        "KubernetesApply" => Some(kubernetes::apply(object, spec, images)?),
        "KubernetesDiscovery" => Some(kubernetes::discovery(object, spec)?),
        "Extension" => Some(extension(&object.name, spec, repos)),
        _ => None,
    };
    object.resource = resource.map(Arc::new);
    object.button =
        (object.kind == "UIButton").then(|| button::compile(&object.name, spec)).transpose()?;
    let source = &spec["disableSource"];
    let sources = items(&source["everyConfigMap"]).chain(source.get("configMap"));
    object.disable_source = sources.map(|each| (text(&each["name"]), text(&each["key"]))).collect();
    object.buttons = [&spec["startOn"], &spec["restartOn"]]
        .into_iter()
        .flat_map(|on| texts(&on["uiButtons"]))
        .collect();
    object.file_watches = texts(&spec["restartOn"]["fileWatches"]);
    object.start_after = spec["startOn"]["startAfter"].as_str().map(str::parse).transpose()?;
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn texts(value: &Value) -> Vec<String> {
    items(value).map(text).collect()
}

fn port(value: &Value) -> Result<u16> {
    value.as_i64().unwrap_or(0).try_into().ok().with_context(|| format!("{value} is not a port"))
}

fn command(spec: &Value) -> Cmd {
    let variable =
        |pair: &String| pair.split_once('=').map(|(key, value)| (key.into(), value.into()));
    Cmd {
        argv: texts(&spec["args"]),
        dir: text(&spec["dir"]).into(),
        env: texts(&spec["env"]).iter().filter_map(variable).collect(),
    }
}

fn watched(spec: &Value) -> Result<FileSet> {
    let mut files = FileSet {
        paths: texts(&spec["watchedPaths"]).iter().map(Into::into).collect(),
        ignores: Vec::new(),
    };
    ensure!(!files.paths.is_empty(), "watchedPaths cannot be empty");
    for rules in items(&spec["ignores"]) {
        let base =
            Path::new(rules["basePath"].as_str().context("each of its ignores needs a basePath")?);
        let whole = IgnoreRules { base: base.into(), patterns: Vec::new() };
        files.ignores.push(ignore_rules(base, texts(&rules["patterns"]))?.unwrap_or(whole));
    }
    Ok(files)
}

fn probe(spec: &Value) -> Result<Option<Probe>> {
    let host = |action: &Value| {
        Some(text(&action["host"])).filter(|host| !host.is_empty()).unwrap_or("localhost".into())
    };
    let action = match ["exec", "httpGet", "tcpSocket"].map(|key| spec.get(key)) {
        _ if spec.is_null() => return Ok(None),
        [Some(exec), None, None] => ProbeAction::Exec(texts(&exec["command"])),
        [None, Some(get), None] => ProbeAction::HttpGet {
            url: probe_url(
                &text(&get["scheme"]),
                &host(get),
                port(&get["port"])?,
                &text(&get["path"]),
            ),
            headers: items(&get["httpHeaders"])
                .map(|header| (text(&header["name"]), text(&header["value"])))
                .collect(),
        },
        [None, None, Some(socket)] => {
            ProbeAction::TcpSocket { host: host(socket), port: port(&socket["port"])? }
        }
        _ => anyhow::bail!("its probe needs exactly one of exec, httpGet and tcpSocket"),
    };
    let keys = [
        "initialDelaySeconds",
        "timeoutSeconds",
        "periodSeconds",
        "successThreshold",
        "failureThreshold",
    ];
    Ok(Some(Probe::with_defaults(action, keys.map(|key| spec[key].as_i64().unwrap_or(0) as i32))))
}

pub fn extension_repo(spec: &Value) -> ExtensionRepo {
    ExtensionRepo {
        url: text(&spec["url"]),
        git_ref: text(&spec["ref"]),
        git_subpath: text(&spec["gitSubpath"]),
    }
}

/// The row of an extension that runs as a Tiltfile of its own.
fn extension(name: &str, spec: &Value, repos: &[Arc<ApiObject>]) -> Resource {
    let repo_name = text(&spec["repoName"]);
    let repo = repos.iter().find(|repo| repo.kind == "ExtensionRepo" && repo.name == repo_name);
    let repo = repo.map(|repo| extension_repo(&repo.body["spec"]));
    let origin =
        Origin::Extension { name: name.into(), repo_name, repo, path: text(&spec["repoPath"]) };
    let kind = Kind::Tiltfile(Tiltfile { origin, args: texts(&spec["args"]) }.into());
    Resource { labels: vec![extension_label(name)], ..Resource::new(name, kind) }
}

pub fn extension_label(name: &str) -> String {
    format!(
        "extension.{}",
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
    )
}
