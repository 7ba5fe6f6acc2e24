//! Matches the images that workloads name to the Dockerfiles that build them.

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::{
    dockerfile::{Evidence, Recipe},
    names::{Likeness, is_third_party, is_unreleased, last_part, slug, words},
    text::{call, section, suggestions},
};
use crate::formats::reference::Reference;

/// The last step of a live update under Compose.
pub const RESTART: &str = "restart_container()";

const LOOSE: &str = "# The names match only in part: check that this is the image's Dockerfile.";
const LAST: &str = "# This is the only image that the Dockerfile can be for.";

pub struct Wanted {
    pub image: Reference,
    /// The workload or service that runs it. A base image has none.
    pub user: Option<String>,
}

#[derive(Default)]
pub struct Builds<'a>(Vec<Build<'a>>);

#[derive(Clone)]
struct Build<'a> {
    image: Reference,
    recipe: &'a Recipe,
    is_base: bool,
    /// A comment, if the names alone do not show that the two belong together.
    doubt: Option<&'static str>,
}

impl<'a> Builds<'a> {
    pub fn of(wanted: &[Wanted], recipes: &'a [Recipe]) -> Self {
        let mut this = Self::default();
        this.pair(wanted, recipes);
        let mut seen = 0;
        while seen < this.0.len() {
            let bases = this.0[seen..].iter().flat_map(Build::own_bases);
            let bases = bases.map(|base| Wanted { image: base.clone(), user: None }).collect_vec();
            seen = this.0.len();
            this.pair(&bases, recipes);
        }
        this.0.extend(this.by_elimination(wanted, recipes));
        this
    }

    /// The closest pairs go first, so that a loose match takes nothing from a better one.
    fn pair(&mut self, wanted: &[Wanted], recipes: &'a [Recipe]) {
        let pairs = wanted
            .iter()
            .cartesian_product(recipes)
            .filter_map(|(wanted, recipe)| Some((likeness(wanted, recipe)?, wanted, recipe)));
        let pairs = pairs.sorted_by_cached_key(|(likeness, wanted, recipe)| {
            // This tells `users/api` from `orders/api`.
            let path = words(&recipe.dockerfile.to_string_lossy());
            let shared = words(last_part(&wanted.image)).into_iter().filter(|it| path.contains(it));
            let is_stage = recipe.evidence == Evidence::Stage;
            (is_stage, Reverse((*likeness, shared.count())), recipe.preference())
        });
        for (likeness, Wanted { image, user }, recipe) in pairs {
            let is_twin = |other: &Recipe| {
                other.subject() == recipe.subject()
                    || (&other.dockerfile, &other.target) == (&recipe.dockerfile, &recipe.target)
            };
            let is_taken = likeness < Likeness::Same && self.0.iter().any(|it| is_twin(it.recipe));
            let is_base = user.is_none();
            let is_user = |it: &Build| it.recipe.is_built_on(image);
            let is_cycle = self.0.iter().any(|it| is_user(it) && recipe.is_built_on(&it.image));
            if !is_taken && !is_cycle && self.find(image).is_none() {
                let image = image.clone();
                let doubt = (likeness == Likeness::Part).then_some(LOOSE);
                self.0.push(Build { image, recipe, is_base, doubt });
            }
        }
    }

    /// Pairs the one Dockerfile that is left, or else the main one, with the one image that it can be for.
    /// Once others are paired, their account shows which images are the project's own.
    fn by_elimination(&self, wanted: &[Wanted], recipes: &'a [Recipe]) -> Option<Build<'a>> {
        let left = unused(recipes, &self.dockerfiles().collect_vec());
        let recipe = left.iter().copied().find(|it| it.is_main || left.len() == 1)?;
        let is_own = |image: &&Reference| {
            self.is_empty() || self.0.iter().any(|it| account(&it.image) == account(image))
        };
        let images = wanted.iter().map(|it| &it.image).filter(is_own);
        let images = images
            .filter(|it| is_unreleased(it) && self.find(it).is_none() && !recipe.is_built_on(it));
        let image = images.unique_by(|it| it.name()).exactly_one().ok()?.clone();
        let is_certain = self.0.iter().all(|build| build.doubt.is_none());
        is_certain.then_some(Build { image, recipe, is_base: false, doubt: Some(LAST) })
    }

    fn find(&self, image: &Reference) -> Option<&Build<'a>> {
        self.0.iter().find(|build| build.image.same_name(image))
    }

    /// Those of these images that none of the builds makes.
    pub fn lacking(&self, wanted: Vec<Wanted>) -> Vec<Reference> {
        let images = wanted.into_iter().map(|it| it.image);
        images.filter(|it| self.find(it).is_none()).unique_by(Reference::name).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn dockerfiles(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|build| build.recipe.dockerfile.clone())
    }

    pub fn exposed(&self, image: &Reference) -> Vec<u16> {
        self.find(image).map(|build| build.recipe.stage.exposed.clone()).unwrap_or_default()
    }

    /// `after_sync` are the steps that each suggested live update ends with.
    fn statements(&self, root: &Path, after_sync: &[&str]) -> Vec<String> {
        let write = |build: &Build| {
            let after_sync = (!build.is_base).then_some(after_sync);
            let statement = build.recipe.write(&build.image.name(), root, after_sync);
            build.doubt.into_iter().chain([&*statement]).join("\n")
        };
        let builds = self.0.iter().sorted_by_key(|build| (!build.is_base, build.image.name()));
        builds.map(write).collect()
    }
}

pub fn write(root: &Path, in_cluster: &Builds, in_compose: &Builds) -> String {
    let mut lines = in_cluster.statements(root, &[]);
    // An image that both run is declared once, and only Compose can restart a container.
    let rest = in_compose.0.iter().filter(|it| in_cluster.find(&it.image).is_none());
    lines.extend(Builds(rest.cloned().collect()).statements(root, &[RESTART]));
    let mut heading = "# Build images, and again when their files change.".to_owned();
    if lines.iter().any(|line| line.contains("# live_update=")) {
        heading += " If a program picks up changed files\n\
            # while it runs, uncomment its `live_update` to copy them in, which is much quicker.";
    }
    section(&heading, lines)
}

impl Build<'_> {
    /// Those that the project may build too: they have no account, or that of this image.
    fn own_bases(&self) -> impl Iterator<Item = &Reference> {
        let is_own = move |base: &&Reference| {
            account(base).is_none() || account(base) == account(&self.image)
        };
        self.recipe
            .bases
            .iter()
            .filter(is_own)
            .filter(|it| is_unreleased(it) && !is_third_party(it))
    }
}

impl Recipe {
    fn is_built_on(&self, image: &Reference) -> bool {
        self.bases.iter().any(|base| base.same_name(image))
    }
}

fn likeness(wanted: &Wanted, recipe: &Recipe) -> Option<Likeness> {
    let by_image = Likeness::of(&recipe.label, last_part(&wanted.image));
    let by_user = wanted.user.as_ref().and_then(|user| Likeness::of(&recipe.label, user));
    let by_user = by_user.filter(|it| *it >= Likeness::Nearly).map(|_| Likeness::Part);
    let needed = match (recipe.evidence, &wanted.user) {
        (Evidence::Stage, _) | (_, None) => Likeness::Ending,
        _ => Likeness::Part,
    };
    by_image.max(by_user).filter(|it| *it >= needed && !recipe.is_built_on(&wanted.image))
}

fn account(image: &Reference) -> Option<String> {
    Some(image.name().rsplit_once('/')?.0.to_owned())
}

/// The best variant of each thing that the project has a Dockerfile for.
pub fn distinct(recipes: &[Recipe]) -> Vec<&Recipe> {
    let whole = recipes.iter().filter(|recipe| recipe.evidence == Evidence::Path);
    whole.sorted_by_key(|it| it.preference()).unique_by(|it| it.subject()).collect()
}

fn unused<'a>(recipes: &'a [Recipe], built: &[PathBuf]) -> Vec<&'a Recipe> {
    let used = recipes.iter().filter(|it| built.contains(&it.dockerfile));
    let used = used.map(Recipe::subject).collect_vec();
    distinct(recipes).into_iter().filter(|it| !used.contains(&it.subject())).collect()
}

pub fn write_unused(root: &Path, recipes: &[Recipe], built: &[PathBuf]) -> String {
    let unused = unused(recipes, built).into_iter();
    suggestions(
        "No workload seems to use these. If one does, put its `image:` as the first argument:",
        unused.map(|it| call("docker_build", &it.args(&slug(&it.label), root))),
    )
}
