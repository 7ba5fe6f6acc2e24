//! A project's services, as `compose config` resolves them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{published, sources, tool};
use crate::{
    formats::{dockerfile, patterns, reference::Reference, text::from_bytes},
    model::*,
    process::Scope,
};

/// A project's services, dependencies first.
#[derive(Serialize, Deserialize)]
pub struct Config {
    /// `depends_on` holds service names, and `build_watch` is set for each with a `build:` section.
    pub services: Vec<(ComposeService, Vec<Link>)>,
    /// All that the configuration is made from: Compose files, env files and Dockerfiles.
    pub files: Vec<PathBuf>,
    /// Those that Docker will heed when it builds the services, if they exist.
    pub ignore_files: Vec<PathBuf>,
}

/// The caller learns of the files only after Compose has read them, too late to see an edit made
/// meanwhile. So such an edit has them read again.
pub async fn config(project: Arc<ComposeProject>, scope: &Scope) -> Result<Config> {
    let began = SystemTime::now();
    let config = read_once(&project, scope).await?;
    let modified = |file: &PathBuf| file.metadata().ok()?.modified().ok();
    let meanwhile = began..SystemTime::now();
    match config.files.iter().filter_map(modified).any(|time| meanwhile.contains(&time)) {
        true => read_once(&project, scope).await,
        false => Ok(config),
    }
}

async fn read_once(project: &Arc<ComposeProject>, scope: &Scope) -> Result<Config> {
    let (model, mut files) =
        tokio::join!(resolve(project, &[], scope), sources::of(project, scope));
    let (model, warnings) = model?;
    warnings.lines().for_each(|warning| scope.log.warn(warning));

    let (mut services, mut ignore_files) = (Vec::new(), Vec::new());
    for name in dependencies_first(&model["services"]) {
        let config = &model["services"][name];
        let build = config.get("build").map(BuildInputs::new);
        files.extend(build.iter().flat_map(BuildInputs::files));
        ignore_files.extend(build.iter().flat_map(BuildInputs::heeded_ignore_files));
        let mut service = ComposeService {
            project: project.clone(),
            service: name.to_owned(),
            config: with_all_it_uses(config, &model, build.as_ref()),
            image: text(&config["image"]).unwrap_or_else(|| format!("{}-{name}", project.name)),
            build_watch: None,
            bases: Vec::new(),
            depends_on: depends_on(config, &model["services"]),
            shared: false,
        };
        service.build_watch = build.map(|build| build.watch(&service));
        services.push((service, published::links(config)));
    }
    Ok(Config { services, files: files.into_iter().unique().collect(), ignore_files })
}

/// The project as one JSON document, and Compose's warnings about it.
pub(super) async fn resolve(
    project: &ComposeProject,
    flags: &[&str],
    scope: &Scope,
) -> Result<(Value, String)> {
    let args = [&["config", "--format", "json"], flags].concat();
    let exit = tool::run(project, &args, scope, tool::capture).await?;
    let model = serde_json::from_slice(&exit.stdout);
    let model = model.context("`docker compose config` printed no JSON: version 2 is needed")?;
    Ok((model, String::from_utf8_lossy(&exit.stderr).into_owned()))
}

/// Compose doubles each `$` that it prints.
pub(super) fn text(value: &Value) -> Option<String> {
    Some(value.as_str()?.replace("$$", "$"))
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn fields(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// The order always exists, since Compose has already refused cycles.
fn dependencies_first(services: &Value) -> IndexSet<&str> {
    fn visit<'a>(name: &'a str, services: &'a Value, order: &mut IndexSet<&'a str>) {
        if order.contains(name) || services.get(name).is_none() {
            return;
        }
        fields(&services[name]["depends_on"]).for_each(|(dep, _)| visit(dep, services, order));
        order.insert(name);
    }
    let mut order = IndexSet::new();
    fields(services).for_each(|(name, _)| visit(name, services, &mut order));
    order
}

/// An optional dependency may be in a profile that is off.
fn depends_on(config: &Value, services: &Value) -> Vec<(Name, Condition)> {
    let condition = |edge: &Value| match edge["condition"].as_str() {
        Some("service_healthy") => Condition::Ready,
        Some("service_completed_successfully") => Condition::Completed,
        _ => Condition::Started,
    };
    let active = fields(&config["depends_on"]).filter(|(name, _)| services.get(name).is_some());
    active.map(|(name, edge)| (name.as_str().into(), condition(edge))).collect()
}

/// The images that a service's `build:` section reads.
pub fn base_images(service: &ComposeService) -> Vec<Reference> {
    let build = &service.config["build"];
    let file = service.config["x-uses"]["dockerfile"].as_str().map(str::to_owned);
    let dockerfile = file.or_else(|| text(&build["dockerfile_inline"])).unwrap_or_default();
    let args =
        fields(&build["args"]).filter_map(|(name, value)| Some((name.clone(), text(value)?)));
    // Judging the Dockerfile is left to the build.
    let mut images = dockerfile::images(&dockerfile, &args.collect_vec()).unwrap_or_default();
    for (name, context) in fields(&build["additional_contexts"]) {
        images.retain(|image| Reference::parse(name).ok().as_ref() != Some(image));
        let image = context.as_str().and_then(|it| it.strip_prefix("docker-image://"));
        images.extend(image.and_then(|image| Reference::parse(image).ok()));
    }
    images
}

/// A service's configuration together with all that it refers to by name, so that a change to any of
/// that counts as a change to the service.
fn with_all_it_uses(config: &Value, model: &Value, build: Option<&BuildInputs>) -> Value {
    let mut used = Map::new();
    for section in ["networks", "volumes", "configs", "secrets"] {
        let keys = fields(&config[section]).map(|(name, _)| name.as_str());
        let sources = items(&config[section]).filter_map(|item| item["source"].as_str());
        for name in keys.chain(sources) {
            used.insert(format!("{section}.{name}"), model[section][name].clone());
        }
    }
    if let Some(dockerfile) = build.and_then(|build| build.dockerfile.as_ref()) {
        used.insert("dockerfile".into(), read(dockerfile).into());
    }
    let mut config = config.clone();
    config["x-uses"] = used.into();
    config
}

/// The local files behind a `build:` section. A context that is a URL has none.
struct BuildInputs {
    context: Option<PathBuf>,
    dockerfile: Option<PathBuf>,
    additional_contexts: Vec<PathBuf>,
}

impl BuildInputs {
    fn new(build: &Value) -> Self {
        let folder = |value| text(value).map(PathBuf::from).filter(|dir| dir.is_absolute());
        let context = folder(&build["context"]);
        let additional = fields(&build["additional_contexts"]).filter_map(|(_, it)| folder(it));
        let name = text(&build["dockerfile"]).unwrap_or_else(|| "Dockerfile".into());
        let dockerfile = context.as_ref().filter(|_| build.get("dockerfile_inline").is_none());
        Self {
            dockerfile: dockerfile.map(|dir| sources::join(dir, &name)),
            context,
            additional_contexts: additional.collect(),
        }
    }

    /// In the order in which Docker looks for them.
    fn ignore_files(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.dockerfile.iter().map(|file| file.with_added_extension("dockerignore"));
        own.chain(self.context.iter().map(|dir| dir.join(".dockerignore")))
    }

    fn heeded_ignore_files(&self) -> impl Iterator<Item = PathBuf> {
        let additional = self.additional_contexts.iter().map(|dir| dir.join(".dockerignore"));
        self.ignore_files().find(|file| file.exists()).into_iter().chain(additional)
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let additional = self.additional_contexts.iter().map(|dir| dir.join(".dockerignore"));
        self.dockerfile.iter().cloned().chain(self.ignore_files()).chain(additional)
    }

    /// What is mounted reaches the container without a build, and the Dockerfile reloads.
    fn watch(self, service: &ComposeService) -> FileSet {
        let paths =
            self.context.iter().chain(&self.additional_contexts).unique().cloned().collect_vec();
        let mounted = service.mounts().into_iter().filter_map(|(_, source)| source);
        let whole =
            mounted.chain(self.dockerfile.clone()).chain(paths.iter().map(|it| it.join(".git")));
        let mut ignores: Vec<_> =
            whole.map(|base| IgnoreRules { base, patterns: Vec::new() }).collect();

        for dir in &paths {
            let listed = match Some(dir) == self.context.as_ref() {
                true => self.ignore_files().find_map(|file| read(&file)),
                // The context around it may read what this one ignores.
                false if paths.iter().any(|outer| outer != dir && dir.starts_with(outer)) => None,
                false => read(&dir.join(".dockerignore")),
            };
            let mut patterns = patterns::parse(&listed.unwrap_or_default());
            if !patterns.is_empty() {
                // A context inside this one is read whatever this one ignores.
                let inner =
                    paths.iter().filter(|it| *it != dir).filter_map(|it| it.strip_prefix(dir).ok());
                patterns.extend(inner.map(|inner| format!("!{}", inner.display())));
                ignores.push(IgnoreRules { base: dir.clone(), patterns });
            }
        }
        FileSet { paths, ignores }
    }
}

pub(super) fn read(file: &Path) -> Option<String> {
    Some(from_bytes(&fs::read(file).ok()?).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dependencies_come_first_and_keep_their_conditions() {
        let services = json!({
            "api": {"depends_on": {
                "migrate": {"condition": "service_completed_successfully"},
                "off": {"condition": "service_started", "required": false},
            }},
            "db": {},
            "migrate": {"depends_on": {"db": {"condition": "service_healthy"}}},
        });
        assert_eq!(Vec::from_iter(dependencies_first(&services)), ["db", "migrate", "api"]);
        let of = |name: &str| depends_on(&services[name], &services);
        assert_eq!(of("api"), [("migrate".into(), Condition::Completed)]);
        assert_eq!(of("migrate"), [("db".into(), Condition::Ready)]);
    }

    #[test]
    fn bases_are_found_through_args_and_named_contexts() {
        let build = json!({
            "dockerfile_inline": "ARG FROM\nFROM $$FROM\nCOPY --from=tools / /\nCOPY --from=docs / /",
            "args": {"FROM": "base:1", "UNSET": null},
            "additional_contexts": {"tools": "docker-image://kit", "docs": "/docs"},
        });
        let service = ComposeService { config: json!({"build": build}), ..Default::default() };
        assert_eq!(base_images(&service).iter().join(" "), "base:1 kit");
    }

    #[test]
    fn every_local_context_of_a_build_is_watched() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for (dir, ignored) in [("web", "assets\nout"), ("lib", "tmp")] {
            fs::create_dir(at(dir)).unwrap();
            fs::write(at(dir).join(".dockerignore"), ignored).unwrap();
        }
        let more =
            json!({"lib": at("lib"), "assets": at("web/assets"), "kit": "docker-image://kit"});
        let build = json!({"context": at("web"), "additional_contexts": more});
        let watch = BuildInputs::new(&build).watch(&ComposeService::default());
        assert_eq!(watch.paths, ["web", "lib", "web/assets"].map(at));
        let ignores = patterns::Ignores::new(&watch.ignores).unwrap();
        let files = ["web/out/a", "lib/tmp/a", "web/a", "lib/a", "web/assets/a"];
        assert_eq!(files.map(|file| ignores.ignores(&at(file))), [true, true, false, false, false]);
    }

    #[test]
    fn a_service_changes_with_what_it_names() {
        let service = json!({"configs": [{"source": "mine"}]});
        let with = |mine: &str, other: &str| {
            let configs = json!({"mine": {"content": mine}, "other": {"content": other}});
            with_all_it_uses(&service, &json!({"configs": configs}), None)
        };
        assert_eq!(with("a", "a"), with("a", "b"));
        assert_ne!(with("a", "a"), with("b", "a"));
    }
}
