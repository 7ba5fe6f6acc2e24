//! Finds the project's Dockerfiles, and works out for each what it may be called and where its
//! context is.

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use globset::Glob;
use itertools::Itertools;
use serde_json::Value;

use super::{
    compose,
    names::{Likeness, Purpose, is_among, last_part, words},
    stage::{self, FinalStage},
    survey::{Survey, folder, name, read, read_yaml, yaml_stem},
    text::{self, call, comment, quote},
};
use crate::{
    formats::{
        dockerfile::{self, BuildOptions},
        patterns::clean,
        reference::Reference,
    },
    k8s::manifest::items,
};

/// Folders and suffixes that say how an image is built, and not which one it is.
const GENERIC: &str = "docker dockerfiles build deploy deployment deployments infra ops images \
    package src multistage";
/// A folder with one of these is the root of some program's sources.
const SOURCE_ROOTS: &str = "package.json go.mod Cargo.toml pyproject.toml requirements.txt \
    pom.xml build.gradle Gemfile composer.json";

/// One way to build one Dockerfile.
#[derive(Clone)]
pub struct Recipe {
    pub dockerfile: PathBuf,
    pub context: PathBuf,
    pub target: Option<String>,
    /// What its image is probably called.
    pub label: String,
    pub evidence: Evidence,
    pub purpose: Purpose,
    /// What it copies that is not there, such as a program that is compiled outside Docker.
    pub missing: Vec<String>,
    pub bases: Vec<Reference>,
    /// It is the plain `Dockerfile` at the top of the project.
    pub is_main: bool,
    pub stage: FinalStage,
}

/// Where a recipe's label comes from. The surer, the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    Stage,
    Path,
    /// A Compose file or `skaffold.yaml` says how to build an image of that name.
    Stated,
}

pub fn recipes(survey: &Survey) -> Vec<Recipe> {
    let (stated, mut recipes) = (stated(survey), Vec::new());
    let source_roots = survey.named(|name| is_among(name, SOURCE_ROOTS)).map(folder);
    let source_roots = source_roots.dedup().collect_vec();
    for file in survey.named(|name| variant(name).is_some()) {
        let Some(text) = read(file).map(|text| dockerfile::parsable(&text)) else { continue };
        let bases = dockerfile::images(&text, &[]).unwrap_or_default();
        // One in a dialect of its own is still a Dockerfile, and a `dockerfile.go` is not.
        if bases.is_empty() && FinalStage::of(&text, None).is_none() {
            continue;
        }
        let purpose = Purpose::of(survey.relative(file));
        let recipe = |label: &str, evidence, context: &Path, target: Option<String>| Recipe {
            dockerfile: file.to_owned(),
            context: context.to_owned(),
            label: label.to_owned(),
            evidence,
            purpose,
            missing: missing(&text, &target, context).unwrap_or_default(),
            bases: bases.clone(),
            is_main: file == survey.root.join("Dockerfile"),
            stage: FinalStage::of(&text, target.as_deref()).unwrap_or_default(),
            target,
        };
        let own = stated.iter().filter(|it| it.dockerfile == file).collect_vec();
        let label = label(file, survey);
        let context = match own.first() {
            Some(stated) => &stated.context,
            None => context(file, &text, &label, &source_roots, survey),
        };
        recipes.push(recipe(&label, Evidence::Path, context, None));
        for it in own {
            recipes.push(recipe(&it.name, Evidence::Stated, &it.context, it.target.clone()));
        }
        for name in stage::names(&text) {
            recipes.push(recipe(&name, Evidence::Stage, context, Some(name.clone())));
        }
    }
    recipes
}

impl Recipe {
    /// `after_sync` are the steps that a live update of it would end with.
    pub fn write(&self, image: &str, root: &Path, after_sync: Option<&[&str]>) -> String {
        let mut args = self.args(image, root);
        let update =
            after_sync.and_then(|after| self.stage.live_update(&self.context, root, after));
        args.extend(update.map(|update| comment(&update)));
        let note = self.missing.first().map(|file| {
            comment(&format!("This copies {}, which you must make first.", quote(file))) + "\n"
        });
        note.unwrap_or_default() + &call("docker_build", &args)
    }

    pub fn args(&self, image: &str, root: &Path) -> Vec<String> {
        let mut args = vec![quote(image), text::path(&self.context, root)];
        if self.dockerfile != self.context.join("Dockerfile") {
            args.push(format!("dockerfile={}", text::path(&self.dockerfile, root)));
        }
        args.extend(self.target.iter().map(|target| format!("target={}", quote(target))));
        args
    }

    /// Recipes with the same subject are variants, such as `Dockerfile` and `Dockerfile.dev`.
    pub fn subject(&self) -> (&Path, &str) {
        (&self.context, &self.label)
    }

    /// Among variants, the best is the smallest.
    pub fn preference(&self) -> impl Ord + use<> {
        let length = self.dockerfile.as_os_str().len();
        (!self.missing.is_empty(), self.purpose, Reverse(self.evidence), length)
    }
}

/// For a Dockerfile's name, what it adds to `Dockerfile`.
fn variant(name: &str) -> Option<Vec<String>> {
    let mut words = words(name);
    let is_marker = |word: &String| is_among(word, "dockerfile containerfile");
    let is_other_file =
        |word: &String| is_among(word, "dockerignore md txt j2 tmpl tpl template bak");
    let at = words.iter().position(is_marker).filter(|at| *at == 0 || at + 1 == words.len())?;
    words.remove(at);
    (!words.last().is_some_and(is_other_file)).then_some(words)
}

fn label(file: &Path, survey: &Survey) -> String {
    let is_telling =
        |word: &String| !is_among(word, GENERIC) && Purpose::of(word) == Purpose::General;
    let own = variant(name(file)).into_iter().flatten().filter(is_telling).join("-");
    let folders = survey.above(file).map(name).filter(|name| words(name).iter().any(is_telling));
    let mut names = [&*own].into_iter().filter(|own| !own.is_empty()).chain(folders);
    names.next().unwrap_or(name(&survey.root)).to_owned()
}

/// The likeliest of the folders in which it finds the most of what it copies.
fn context<'a>(
    file: &'a Path,
    text: &str,
    label: &str,
    source_roots: &[&'a Path],
    survey: &'a Survey,
) -> &'a Path {
    // A wider context would only cause needless builds.
    if BuildOptions::default().reads(text).is_ok_and(|reads| reads.is_empty()) {
        return folder(file);
    }
    let is_namesake = |dir: &&Path| Likeness::of(name(dir), label) >= Some(Likeness::Nearly);
    let is_source = |file: &Path| variant(name(file)).is_none() && yaml_stem(name(file)).is_none();
    let is_code = |dir: &&Path| !is_among(name(dir), GENERIC) && survey.under(dir).any(is_source);
    let namesakes = source_roots.iter().copied().filter(is_namesake);
    let nearest = survey.above(file).take(1).filter(is_namesake).filter(is_code);
    let folders = (nearest.chain(namesakes))
        .chain(survey.above(file).filter(is_code))
        .chain(survey.above(file))
        .chain(source_roots.iter().copied());
    let lacks = |dir: &Path| missing(text, &None, dir).map_or(0, |all| all.len());
    let folders = folders.unique().map(|dir| (lacks(dir), dir)).take_while_inclusive(|it| it.0 > 0);
    folders.min_by_key(|(lacks, _)| *lacks).map_or(&survey.root, |(_, dir)| dir)
}

/// `None` if the Dockerfile cannot be parsed.
fn missing(text: &str, target: &Option<String>, context: &Path) -> Option<Vec<String>> {
    let reads =
        BuildOptions { target: target.clone(), ..BuildOptions::default() }.reads(text).ok()?;
    // A final star is how a Dockerfile says that a file is optional.
    let patterns = reads.into_iter().map(|read| read.pattern).filter(|it| !it.ends_with('*'));
    Some(patterns.filter(|pattern| matching(context, pattern).is_empty()).collect())
}

/// What a source of a `COPY` stands for.
pub fn matching(context: &Path, pattern: &str) -> Vec<PathBuf> {
    let step = |found: Vec<PathBuf>, part: &str| match Glob::new(part) {
        Ok(glob) if part.contains(['*', '?', '[']) => {
            let glob = glob.compile_matcher();
            let entries = found.iter().filter_map(|dir| dir.read_dir().ok()).flatten().flatten();
            entries
                .filter(|it| glob.is_match(it.file_name()))
                .map(|it| it.path())
                .sorted()
                .collect()
        }
        _ => found.iter().map(|dir| dir.join(part)).filter(|path| path.exists()).collect(),
    };
    let parts = pattern.split('/').filter(|part| !matches!(*part, "" | "." | ".."));
    parts.fold(vec![context.to_owned()], step)
}

/// A build that another tool's file describes.
struct Stated {
    name: String,
    dockerfile: PathBuf,
    context: PathBuf,
    target: Option<String>,
}

fn stated(survey: &Survey) -> Vec<Stated> {
    let mut all = Vec::new();
    let mut add = |file: &Path, name: &str, context: &Value, options: &Value| {
        let context = clean(&folder(file).join(context.as_str().unwrap_or(".")));
        let dockerfile =
            clean(&context.join(options["dockerfile"].as_str().unwrap_or("Dockerfile")));
        let name = Reference::parse(name).map_or(name.to_owned(), |it| last_part(&it).to_owned());
        let target = options["target"].as_str().filter(|it| !it.contains('$')).map(str::to_owned);
        if context.starts_with(&survey.root) {
            all.push(Stated { name, dockerfile, context, target });
        }
    };
    for file in survey.named(|name| yaml_stem(name) == Some("skaffold")) {
        for it in items(&read_yaml(file)["build"]["artifacts"]) {
            add(file, it["image"].as_str().unwrap_or_default(), &it["context"], &it["docker"]);
        }
    }
    for file in compose::files(survey) {
        for (name, service) in read_yaml(file)["services"].as_object().into_iter().flatten() {
            let Some(build) = service.get("build") else { continue };
            let image = service["image"].as_str().filter(|image| !image.contains('$'));
            for name in image.into_iter().chain([&**name]) {
                add(file, name, build.get("context").unwrap_or(build), build);
            }
        }
    }
    all
}
