//! Turns a declared object of Tilt's API into the resource or the button that carries it out.
//!
//! The declaration's types are right already. This checks its values, and resolves its paths.

mod button;
mod kubernetes;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};

use super::{
    declared::{check_name, probe_url},
    ignores::ignore_rules,
    paths,
};
use crate::model::{
    v1alpha1::{CmdSpec, Declaration, ExtensionSpec, FileWatchSpec, Optional, ProbeSpec, Spec},
    *,
};

/// `dir` resolves relative paths, `images` are those that `imageMaps` may name, and an `Extension`
/// finds its repository among the `others`.
pub fn compile_object(
    declaration: Declaration,
    dir: &Path,
    images: &[Arc<Image>],
    others: &[Arc<ApiObject>],
) -> Result<ApiObject> {
    let mut object = ApiObject::new(resolved(declaration, dir)?);
    fill(&mut object, images, others).with_context(|| invalid(&object))?;
    Ok(object)
}

fn invalid(object: &Declaration) -> String {
    format!("{} {:?} is invalid", object.kind(), object.name())
}

/// Makes every path absolute, and checks what a Tiltfile may use before it has ended.
pub(super) fn resolved(mut object: Declaration, dir: &Path) -> Result<Declaration> {
    ensure!(!object.name().is_empty(), "this {} has no metadata.name", object.kind());
    check_name(object.name())?;
    let absolute = |path: &str| paths::clean(&dir.join(path)).to_string_lossy().into_owned();
    match &mut object.spec {
        Spec::Cmd(cmd) => cmd.dir = absolute(&cmd.dir).into(),
        Spec::FileWatch(watch) => {
            let ignores = watch.ignores.given_mut().into_iter().flatten();
            let bases = ignores.filter_map(|rules| rules.base_path.given_mut());
            for path in watch.watched_paths.given_mut().into_iter().flatten().chain(bases) {
                *path = absolute(path);
            }
        }
        Spec::KubernetesApply(apply) => {
            for cmd in apply.apply_cmd.given_mut().into_iter().chain(apply.delete_cmd.given_mut()) {
                cmd.dir = absolute(&cmd.dir).into();
            }
        }
        Spec::ExtensionRepo(repo) => {
            let schemes = ["https://", "http://", "file:///"];
            ensure!(
                schemes.iter().any(|scheme| repo.url.starts_with(scheme)),
                "{}: its url must start with https://, http:// or file:///",
                invalid(&object)
            );
        }
        _ => {}
    }
    Ok(object)
}

fn fill(object: &mut ApiObject, images: &[Arc<Image>], others: &[Arc<ApiObject>]) -> Result<()> {
    let declared = &object.declaration;
    let local = |local: Local, auto_init| Resource {
        auto_init,
        ..Resource::new(declared.full_name(), Kind::Local(local.into()))
    };
    let resource = match &declared.spec {
        Spec::Cmd(spec) => local(server(spec)?, spec.start_on.is_absent()),
        Spec::FileWatch(spec) => local(Local { deps: watched(spec)?, ..Local::default() }, false),
        Spec::KubernetesApply(spec) => kubernetes::apply(declared.full_name(), spec, images)?,
        Spec::KubernetesDiscovery(spec) => {
            object.discovers = Some(Arc::new(kubernetes::watched_objects(spec)?));
            kubernetes::discovery(declared.full_name(), spec)?
        }
        Spec::Extension(spec) => extension(declared.name(), spec, others),
        Spec::UIButton(spec) => {
            object.button = Some(button::compile(declared.name(), spec)?);
            return Ok(());
        }
        Spec::ConfigMap(_) | Spec::ExtensionRepo(_) => return Ok(()),
    };
    object.resource = Some(Arc::new(resource));
    Ok(())
}

fn port(number: i32) -> Result<u16> {
    number.try_into().ok().with_context(|| format!("{number} is not a port"))
}

fn command(args: &[String], dir: &str, env: &[String]) -> Cmd {
    let env = env.iter().filter_map(|pair| pair.split_once('='));
    let env = env.map(|(name, value)| (name.into(), value.into()));
    Cmd { argv: args.into(), dir: dir.into(), env: env.collect() }
}

fn server(spec: &CmdSpec) -> Result<Local> {
    Ok(Local {
        serve_cmd: Some(command(&spec.args, &spec.dir, &spec.env)),
        readiness_probe: spec.readiness_probe.given().map(probe).transpose()?,
        allow_parallel: true,
        ..Local::default()
    })
}

fn watched(spec: &FileWatchSpec) -> Result<FileSet> {
    let mut files =
        FileSet { paths: spec.watched_paths.iter().map(Into::into).collect(), ignores: Vec::new() };
    ensure!(!files.paths.is_empty(), "watchedPaths cannot be empty");
    for rules in spec.ignores.iter() {
        let base = rules.base_path.given().context("each of its ignores needs a basePath")?;
        let whole = IgnoreRules { base: base.into(), patterns: Vec::new() };
        files
            .ignores
            .push(ignore_rules(Path::new(base), rules.patterns.to_vec())?.unwrap_or(whole));
    }
    Ok(files)
}

fn probe(spec: &ProbeSpec) -> Result<Probe> {
    let host = |host: &Optional<String>| match host.as_str() {
        "" => "localhost".to_owned(),
        host => host.to_owned(),
    };
    let action = match (spec.exec.given(), spec.http_get.given(), spec.tcp_socket.given()) {
        (Some(exec), None, None) => ProbeAction::Exec(exec.command.to_vec()),
        (None, Some(get), None) => ProbeAction::HttpGet {
            url: probe_url(&get.scheme, &host(&get.host), port(*get.port)?, &get.path),
            headers: (get.http_headers.iter())
                .map(|header| (header.name.to_string(), header.value.to_string()))
                .collect(),
        },
        (None, None, Some(socket)) => {
            ProbeAction::TcpSocket { host: host(&socket.host), port: port(*socket.port)? }
        }
        _ => bail!("its probe needs exactly one of exec, httpGet and tcpSocket"),
    };
    let numbers = [
        *spec.initial_delay_seconds,
        *spec.timeout_seconds,
        *spec.period_seconds,
        *spec.success_threshold,
        *spec.failure_threshold,
    ];
    Ok(Probe::with_defaults(action, numbers))
}

/// The resource of an extension that runs as a Tiltfile of its own.
fn extension(name: &str, spec: &ExtensionSpec, others: &[Arc<ApiObject>]) -> Resource {
    let origin = Origin::Extension {
        name: name.into(),
        repo_name: spec.repo_name.to_string(),
        repo: others.iter().find_map(|other| spec.repo_if(other)),
        path: spec.repo_path.to_string(),
    };
    let kind = Kind::Tiltfile(Tiltfile { origin, args: spec.args.to_vec() }.into());
    Resource { labels: vec![extension_label(name)], ..Resource::new(name, kind) }
}

pub(super) fn extension_label(name: &str) -> String {
    format!(
        "extension.{}",
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
    )
}
