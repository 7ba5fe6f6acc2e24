//! Chooses the Compose files to run, and writes the `docker_compose` call.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use itertools::Itertools;

use super::{
    dockerfile::Recipe,
    images::{RESTART, Wanted, distinct},
    names::{Purpose, is_among, is_third_party, slug, words},
    ports::Ports,
    survey::{Survey, folder, name, read_yaml, yaml_stem},
    text::{self, call, list, one_or_list, quote, section, suggestions},
    trial::Trial,
};
use crate::{
    formats::{patterns::clean, reference::Reference},
    k8s::manifest::items,
    model::{ComposeService, Kind, Resource},
};

const STANDARD: &str = "compose docker-compose";
/// Each try runs Compose, which is slow to start.
const MAX_TRIES: usize = 5;

#[derive(Default)]
pub struct Composition {
    files: Vec<PathBuf>,
    resources: Vec<Arc<Resource>>,
    /// Each with the reason.
    left_out: Vec<(String, Vec<PathBuf>)>,
}

pub fn files(survey: &Survey) -> impl Iterator<Item = &Path> {
    survey.named(|name| yaml_stem(name).is_some_and(|it| words(it).contains(&"compose".into())))
}

/// The sets of files that could be run, the likeliest first.
fn candidates(survey: &Survey) -> Vec<Vec<PathBuf>> {
    let stem = |file| yaml_stem(name(file)).unwrap_or_default();
    let bases = files(survey).filter(|file| !stem(file).ends_with(".override"));
    let bases = bases.sorted_by_key(|file| {
        let purpose = Purpose::of(survey.relative(file));
        let depth = file.components().count();
        (purpose == Purpose::Elsewhere, depth, !is_among(stem(file), STANDARD), purpose)
    });
    // Compose itself adds the override file, unless it is given a file by name.
    let with_override = |base| {
        let named = |end| folder(base).join(format!("{}.override.{end}", stem(base)));
        let extra = ["yaml", "yml"].map(named).into_iter().find(|file| survey.has(file));
        [Path::to_owned(base)].into_iter().chain(extra).collect()
    };
    bases.map(with_override).collect()
}

fn downloads(file: &Path) -> bool {
    let is_remote = |entry: String| entry.contains("://") || entry.contains("git@");
    items(&read_yaml(file)["include"]).iter().any(|entry| is_remote(entry.to_string()))
}

fn statement(files: &[PathBuf], root: &Path) -> String {
    let files = files.iter().map(|file| text::path(file, root)).collect_vec();
    call("docker_compose", &[one_or_list(&files)])
}

impl Composition {
    pub async fn choose(survey: &Survey, trial: &Trial) -> Result<Self> {
        let mut this = Self::default();
        for (tries, files) in candidates(survey).into_iter().enumerate() {
            let why = if !this.files.is_empty() || tries >= MAX_TRIES {
                "Other Compose files:".to_owned()
            } else if files.iter().any(|file| downloads(file)) {
                "Not tried, since it downloads some parts:".to_owned()
            } else {
                match trial.load(|root| statement(&files, root)).await? {
                    Ok(resources) if resources.is_empty() => "This starts no service:".to_owned(),
                    Ok(resources) => {
                        (this.files, this.resources) = (files, resources);
                        continue;
                    }
                    Err(why) => format!("This does not load: {why}"),
                }
            };
            this.left_out.push((why, files));
        }
        Ok(this)
    }

    pub fn set_aside(&mut self, why: &str) {
        self.resources.clear();
        if !self.files.is_empty() {
            self.left_out.insert(0, (why.to_owned(), std::mem::take(&mut self.files)));
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().map(|resource| &*resource.name)
    }

    fn services(&self) -> impl Iterator<Item = &ComposeService> {
        self.resources.iter().filter_map(|resource| match &resource.kind {
            Kind::Compose(service) => Some(&**service),
            _ => None,
        })
    }

    /// Those that Compose does not build itself.
    pub fn images(&self) -> Vec<Wanted> {
        let (built, pulled): (Vec<_>, Vec<_>) =
            self.services().partition(|it| dockerfile(it).is_some());
        let wanted = |service: &ComposeService| {
            let image = Reference::parse(&service.image).ok().filter(|it| !is_third_party(it))?;
            let is_built = built.iter().any(|other| other.image == service.image);
            (!is_built).then(|| Wanted { image, user: Some(service.service.clone()) })
        };
        pulled.into_iter().filter_map(wanted).collect()
    }

    /// Those that Compose builds.
    pub fn dockerfiles(&self) -> impl Iterator<Item = PathBuf> {
        self.services().filter_map(dockerfile)
    }

    pub fn published(&self) -> impl Iterator<Item = u16> {
        let links = self.resources.iter().flat_map(|resource| &resource.links);
        links.filter_map(|link| url::Url::parse(&link.url).ok()?.port_or_known_default())
    }

    pub fn write(&self, root: &Path, recipes: &[Recipe]) -> String {
        let own = (!self.files.is_empty()).then(|| statement(&self.files, root));
        let heading =
            "# Run each Compose service. One with a `build:` is rebuilt when its files change.";
        let syncs = suggestions(
            "To copy changed files into a service and restart it, which is quicker than a rebuild:",
            self.services().filter_map(|service| live_update(service, root, recipes)),
        );
        let reasons = self.left_out.iter().map(|(why, _)| why).unique();
        let left_out = reasons.map(|why| {
            let sets = self.left_out.iter().filter(|(other, _)| other == why);
            suggestions(why, sets.map(|(_, files)| statement(files, root)))
        });
        text::paragraphs([section(heading, Vec::from_iter(own)), syncs].into_iter().chain(left_out))
    }
}

fn dockerfile(service: &ComposeService) -> Option<PathBuf> {
    let build = service.config.get("build")?;
    let context = Path::new(build["context"].as_str().unwrap_or_default());
    Some(clean(&context.join(build["dockerfile"].as_str().unwrap_or("Dockerfile"))))
}

/// A service that mounts its sources needs none. Build args may hold secrets from the environment.
fn live_update(service: &ComposeService, root: &Path, recipes: &[Recipe]) -> Option<String> {
    let (file, build) = (dockerfile(service)?, &service.config["build"]);
    let is_mounted = service.mounts().iter().any(|(_, source)| source.is_some());
    let is_its =
        |it: &&Recipe| it.dockerfile == file && it.target.as_deref() == build["target"].as_str();
    let recipe = recipes.iter().find(is_its).filter(|_| !is_mounted && build["args"].is_null())?;
    let update = recipe.stage.live_update(&recipe.context, root, &[RESTART])?;
    let image = Reference::parse(&service.image).ok()?.name();
    Some(call("docker_build", &[recipe.args(&image, root), vec![update]].concat()))
}

/// For a project that has Dockerfiles, and nothing that says how to run them.
pub fn write_without_file(root: &Path, recipes: &[Recipe], ports: &mut Ports) -> Option<String> {
    let is_program = |it: &&Recipe| it.context == root || !it.stage.exposed.is_empty();
    let programs =
        distinct(recipes).into_iter().filter(|it| it.missing.is_empty()).filter(is_program);
    let (mut lines, mut services) = (Vec::new(), Vec::new());
    for recipe in programs.unique_by(|it| slug(&it.label)) {
        let name = slug(&recipe.label);
        // The plain name could be that of its own base.
        let image = format!("{name}-dev");
        let publish = |port: &u16| quote(&format!("127.0.0.1:{}:{port}", ports.near(*port)));
        let published = list(&recipe.stage.exposed.iter().unique().map(publish).collect_vec());
        lines.push(recipe.write(&image, root, Some(&[RESTART])));
        let (name, image) = (quote(&name), quote(&image));
        services.push(format!("    {name}: {{'image': {image}, 'ports': {published}}},\n"));
    }
    lines.first()?;
    lines.push(format!("docker_compose(encode_yaml({{'services': {{\n{}}}}}))", services.concat()));
    Some(section(
        "# No manifest or Compose file runs these images, so each gets a container.",
        lines,
    ))
}
