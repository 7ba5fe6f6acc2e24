//! Docker Compose.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::phrases::{AUTO_INIT, LABELS, LINKS, RESOURCE_DEPS, TRIGGER_MODE};
use crate::{
    compose,
    model::ComposeProject,
    support::dirs,
    tiltfile::{
        declared::{DeclaredProject, DeclaredService},
        language::{Arg, Builtin, Call, builtins},
        paths,
        wire::WorkerMessage,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Makes a resource of each service of a Docker Compose project.
    ///
    /// A service whose `image` has a `docker_build` or `custom_build` gets that build. Another call
    /// for the same project adds its files to it.
    ///
    /// ```python
    /// docker_compose(['compose.yaml', 'compose.dev.yaml'], profiles=['debug'])
    /// ```
    action "docker_compose" (
        "configPaths": SOURCES => "The Compose files, or blobs with their content. Later ones override earlier ones.",
        "env_file": PATH = _ => "A file of variables for Compose to read in place of `.env`.",
        "project_name": STRING = "" => "The project's name. By default, that of the first file's folder.",
        "profiles": TEXTS = None => "The profiles to turn on. By default, those of `COMPOSE_PROFILES`.",
        "wait": BOOL | NONE = False => "Makes each update last until its service is ready or has completed.",
    ) = docker_compose;
    /// Sets the options of a Compose service. It must come after that service's `docker_compose`.
    action "dc_resource" (
        "name": STRING => "The service's name, or the one that an earlier call gave it.",
        "image": STRING + BLOB = _ => "The build that belongs to the service, if the Compose file names it otherwise.",
        "trigger_mode": MODE = _ => TRIGGER_MODE,
        "resource_deps": SEQUENCE = [] => RESOURCE_DEPS,
        "infer_links": BOOL | NONE = True => "Whether each published port is shown as a link.",
        "links": LINKS = [] => LINKS,
        "labels": LABELS + BLOB = [] => LABELS,
        "auto_init": BOOL | NONE = True => AUTO_INIT,
        "project_name": STRING = "" => "The project in which to look for the service. By default, all.",
        "new_name": STRING + BLOB = "" => "Another name for the resource.",
    ) = dc_resource;
};

fn docker_compose(call: &Call) -> Result<()> {
    let (session, mut project) = (call.session(), project(call)?);
    let declared = &mut *session.declared();
    let mut options = HashMap::new();
    if let Some(earlier) = declared.compose.get_mut(&project.name) {
        let files = earlier.project.files.iter().cloned().chain(project.files).unique().collect();
        let env_file = project.env_file.or(earlier.project.env_file.clone());
        project = ComposeProject { files, env_file, ..(*earlier.project).clone() };
        for service in earlier.services.drain(..) {
            declared.names.release(&service.name);
            options.insert(service.name, service.options);
        }
    }
    let project = Arc::new(project);
    let config: compose::Config = session.kilter.ask(WorkerMessage::Compose(project.clone()))?;
    config.files.iter().for_each(|file| session.reads.watch(file));
    // Docker reads these itself, and would take one that is not UTF-8 to ignore nothing.
    config.ignore_files.iter().try_for_each(|file| session.reads.find_patterns(file).map(drop))?;
    let mut services = Vec::new();
    for (service, published) in config.services {
        let name = service.service.clone();
        declared.names.claim(&name, "dc_resource")?;
        let options = options.remove(&name).unwrap_or_default();
        services.push(DeclaredService { name, service, published, options });
    }
    declared
        .compose
        .insert(project.name.clone(), DeclaredProject { project, site: call.site(), services });
    Ok(())
}

fn project(call: &Call) -> Result<ComposeProject> {
    let (session, mut dir) = (call.session(), None);
    let files = call.arg("configPaths").many(|source| match source.blob() {
        Some(blob) => store(call, &blob.bytes),
        None => {
            let path = source.path()?;
            session.reads.bytes(&path)?;
            dir.get_or_insert_with(|| paths::parent(&path));
            Ok(path)
        }
    })?;
    ensure!(!files.is_empty(), "Nothing to compose");
    let dir = dir.unwrap_or_else(|| session.dir());
    let env_file = call.arg("env_file").optional(Arg::path)?;
    env_file.iter().for_each(|file| session.reads.watch(file));
    let profiles = call.arg("profiles").or_none().optional(Arg::texts)?.unwrap_or_else(|| {
        let listed = session.host.var("COMPOSE_PROFILES").unwrap_or_default();
        listed.split_terminator(',').map(Into::into).collect()
    });
    let name = call
        .arg("project_name")
        .filled_str()?
        .unwrap_or_else(|| ComposeProject::default_name(&dir));
    Ok(ComposeProject {
        name,
        dir,
        files,
        env_file,
        profiles,
        wait: call.arg("wait").or_none().bool()?,
    })
}

/// Writes a blob to a file. The path stays the same across reloads, so that an edit updates only
/// the services that it changes.
fn store(call: &Call, yaml: &[u8]) -> Result<PathBuf> {
    let (dir, tiltfile) = (dirs::state("compose")?, call.session().interpreter.current_file());
    call.session().declared().compose_blobs += 1;
    let path = dir.join(format!(
        "{}-{}.yml",
        dirs::key(&tiltfile),
        call.session().declared().compose_blobs
    ));
    if std::fs::read(&path).ok().as_deref() != Some(yaml) {
        let file = tempfile::NamedTempFile::new_in(dir)?;
        std::fs::write(&file, yaml)?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn dc_resource(call: &Call) -> Result<()> {
    let name = call.arg("name").filled_str()?.context("`name` must not be empty")?;
    let (only_in, given) = (call.arg("project_name").filled_str()?, call.resource_options()?);
    let declared = &mut *call.session().declared();
    let projects = declared
        .compose
        .iter_mut()
        .filter(|(project, _)| only_in.as_ref().is_none_or(|only| only == *project));
    let mut services: Vec<_> = projects.flat_map(|(_, project)| &mut project.services).collect();
    let Some(found) = services.iter().position(|service| service.name == name) else {
        let known = services.iter().map(|service| &service.name).join(", ");
        bail!("no Docker Compose service found with name {name:?}. Found these instead: {known}");
    };
    let service = &mut services[found];
    let options = &mut service.options;
    options.resource.merge(given);
    options.image = call.arg("image").optional(Arg::reference)?.or(options.image.take());
    options.infer_links =
        call.arg("infer_links").or_none().optional(Arg::bool)?.or(options.infer_links);
    if let Some(new_name) = call.arg("new_name").resource_name()? {
        declared.names.claim(&new_name, "dc_resource")?;
        declared.names.release(&std::mem::replace(&mut service.name, new_name));
    }
    Ok(())
}
