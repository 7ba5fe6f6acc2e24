//! Matches references to builds, and builds to each other.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use itertools::Itertools;

use crate::{
    formats::{dockerfile, reference::Reference},
    model::{Build, IgnoreRules, Image},
    support::graph::closure,
    tiltfile::{
        declared::DeclaredImage,
        ignores::{git_ignores, ignore_rules},
        language::At,
        session::Session,
    },
};

/// A build's place among those declared.
pub type ImageId = usize;

pub struct Images<'a> {
    session: &'a Session,
    declared: Vec<DeclaredImage>,
    by_name: HashMap<String, Vec<ImageId>>,
    bases: Vec<Vec<ImageId>>,
    passed_on: Vec<ImageId>,
    used: Vec<bool>,
    /// Every name that was looked for, to suggest when a build goes unused.
    wanted: BTreeSet<String>,
    finished: HashMap<ImageId, Arc<Image>>,
}

/// What the Tiltfile deploys, which decides how an unused build is explained.
pub enum Deployed {
    Nothing,
    NoWorkloads,
    With(&'static str),
}

impl<'a> Images<'a> {
    pub fn new(session: &'a Session, declared: Vec<DeclaredImage>) -> Result<Self> {
        let mut images = Self {
            session,
            by_name: declared
                .iter()
                .enumerate()
                .map(|(id, image)| (image.reference.name(), id))
                .into_group_map(),
            bases: Vec::new(),
            passed_on: Vec::new(),
            used: vec![false; declared.len()],
            wanted: BTreeSet::new(),
            finished: HashMap::new(),
            declared,
        };
        for id in 0..images.declared.len() {
            let bases = images.find_bases(id).at(&images.declared[id].site)?;
            images.bases.push(bases);
        }
        let passed_on = images.declared.iter().positions(|it| match &it.image.build {
            Build::Docker(build) => !build.extra_tags.is_empty(),
            _ => true,
        });
        images.passed_on = closure(passed_on.collect(), |id| images.bases[*id].clone());
        Ok(images)
    }

    fn find_bases(&mut self, id: ImageId) -> Result<Vec<ImageId>> {
        let DeclaredImage { image, image_deps, .. } = &self.declared[id];
        let Build::Docker(build) = &image.build else { return self.require(&image_deps.clone()) };
        let file = || {
            build
                .dockerfile_path
                .as_ref()
                .map_or("dockerfile_contents".into(), |path| self.session.show(path))
        };
        let named = match &*build.dockerfile {
            "" => Vec::new(),
            text => dockerfile::images(text, &build.build_args).with_context(file)?,
        };
        Ok(named.iter().filter_map(|reference| self.find(reference, false)).unique().collect())
    }

    pub fn require(&mut self, references: &[Reference]) -> Result<Vec<ImageId>> {
        let find = |reference| {
            self.find(reference, false)
                .with_context(|| format!("image_deps: image build \"{reference}\" not found"))
        };
        references.iter().map(find).collect()
    }

    pub fn any_match_in_env(&self) -> bool {
        self.declared.iter().any(|image| image.match_in_env_vars)
    }

    /// The build that a reference means. One with no tag takes any tag, if no other shares its name.
    pub fn find(&mut self, reference: &Reference, in_env: bool) -> Option<ImageId> {
        let name = reference.name();
        let candidates = self.by_name.get(&name).map_or(&[][..], Vec::as_slice);
        let found = candidates.iter().copied().find(|&id| {
            let DeclaredImage { reference: declared, match_in_env_vars, .. } = &self.declared[id];
            let takes_any_tag = candidates.len() == 1 && declared.tag.is_none();
            (takes_any_tag || declared == reference) && (!in_env || *match_in_env_vars)
        });
        match found {
            Some(id) => self.used[id] = true,
            None if !in_env => _ = self.wanted.insert(name),
            None => {}
        }
        found
    }

    /// Finds a build by the name of its `ImageMap` in Tilt's API, and marks it as used.
    pub fn by_map_name(&mut self, name: &str) -> Option<ImageId> {
        let is_named =
            |image: &DeclaredImage| image.image.name.replace('/', "_") == name.replace('/', "_");
        self.declared.iter().position(is_named).inspect(|&id| self.used[id] = true)
    }

    pub fn is_built(&self, id: ImageId) -> bool {
        !matches!(self.declared[id].image.build, Build::SyncOnly(_))
    }

    pub fn declared(&self, id: ImageId) -> &DeclaredImage {
        &self.declared[id]
    }

    /// The images that one resource deploys and all that they are built on, bases first.
    pub fn closure(&mut self, deployed: &[ImageId]) -> Result<Vec<Arc<Image>>> {
        self.closure_with(&[], deployed)
    }

    /// As [`Self::closure`], with bases of an image that the Tiltfile does not build itself.
    pub fn closure_with(
        &mut self,
        bases: &[ImageId],
        deployed: &[ImageId],
    ) -> Result<Vec<Arc<Image>>> {
        let mut order = IndexSet::new();
        for &id in bases.iter().chain(deployed) {
            self.visit(id, &mut Vec::new(), &mut order)?;
        }
        let finish = |id: ImageId| {
            let image = self.finish(id).at(&self.declared[id].site)?;
            if !deployed.contains(&id) {
                return Ok(Arc::new(Image { deployed: false, ..(*image).clone() }));
            }
            let mut below = IndexSet::new();
            self.visit(id, &mut Vec::new(), &mut below)?;
            let watched: Vec<_> =
                below.iter().flat_map(|&id| &self.declared[id].image.watch.paths).collect();
            check_live_update(&image, &watched).at(&self.declared[id].site).map(|()| image)
        };
        order.into_iter().map(finish).collect()
    }

    fn visit(
        &self,
        id: ImageId,
        path: &mut Vec<ImageId>,
        order: &mut IndexSet<ImageId>,
    ) -> Result<()> {
        if path.contains(&id) {
            let cycle =
                path.iter().chain([&id]).map(|&id| &self.declared[id].image.name).join(" -> ");
            return Err(self.declared[id]
                .site
                .error(format_args!("Image dependency cycle: {cycle}")));
        }
        if !order.contains(&id) {
            path.push(id);
            self.bases[id].iter().try_for_each(|&base| self.visit(base, path, order))?;
            path.pop();
            order.insert(id);
        }
        Ok(())
    }

    fn finish(&mut self, id: ImageId) -> Result<Arc<Image>> {
        if let Some(image) = self.finished.get(&id) {
            return Ok(image.clone());
        }
        let declared = &self.declared[id];
        let mut image = declared.image.clone();
        image.bases =
            self.bases[id].iter().map(|&base| self.declared[base].image.name.clone()).collect();
        image.is_passed_on = self.passed_on.contains(&id);
        let dockerfile = match &image.build {
            Build::Docker(build) => Some(
                build.dockerfile_path.clone().unwrap_or_else(|| build.context.join("Dockerfile")),
            ),
            _ => None,
        };
        let whole = |path: &PathBuf| IgnoreRules { base: path.clone(), patterns: Vec::new() };
        let mut ignores = vec![whole(&declared.tiltfile)];
        ignores.extend(git_ignores(&image.watch.paths));
        let only = declared.only.iter().map(|path| format!("!{path}"));
        let only: Vec<_> =
            declared.only.first().map(|_| "**".into()).into_iter().chain(only).collect();
        for dir in image.watch.paths.iter().unique().filter(|path| path.is_dir()) {
            for patterns in [
                declared.ignore.clone(),
                only.clone(),
                dockerignore(self.session, dir, dockerfile.as_deref())?,
            ] {
                ignores.extend(ignore_rules(dir, patterns)?);
            }
        }
        if let Build::Docker(build) = &mut image.build {
            build.context_ignores = ignores.clone();
            // The watch ignores the Dockerfile, since a change to that reloads the Tiltfile.
            ignores.extend(build.dockerfile_path.as_ref().map(whole));
        }
        image.watch.ignores = ignores;
        Ok(self.finished.entry(id).or_insert(image.into()).clone())
    }

    pub fn warn_unused(&self, allowed: &[String], deployed: Deployed) {
        let is_allowed =
            |image: &Image| allowed.iter().any(|name| name == "*" || *name == image.name);
        let unused = self
            .declared
            .iter()
            .zip(&self.used)
            .filter(|(image, used)| !**used && !is_allowed(&image.image));
        for (DeclaredImage { image: Image { name, .. }, site, .. }, _) in unused {
            let problem = match deployed {
                Deployed::Nothing => format!(
                    "We could not find any deployment instructions, such as k8s_yaml or docker_compose, for {name}"
                ),
                Deployed::NoWorkloads => format!(
                    "No Kubernetes configs with images found for {name}. For a custom resource, call k8s_kind"
                ),
                Deployed::With(tool) => format!("Image not used in any {tool} config: {name}"),
            };
            let similarity = |wanted: &&String| (strsim::sorensen_dice(name, wanted) * 100.0) as u8;
            let near = self
                .wanted
                .iter()
                .filter(|wanted| similarity(wanted) >= 40)
                .k_largest_by_key(3, similarity)
                .join(", ");
            let hint = if near.is_empty() { near } else { format!(" Did you mean {near}?") };
            self.session.output.warn(format!(
                "{site}: {problem}. It will not be built.{hint}\n\
                 If this is deliberate: update_settings(suppress_unused_image_warnings=[{name:?}])"
            ));
        }
    }
}

/// The patterns beside the Dockerfile if there are any, or else the folder's.
fn dockerignore(session: &Session, dir: &Path, dockerfile: Option<&Path>) -> Result<Vec<String>> {
    if dockerfile.is_none() {
        // A `custom_build` most likely has Docker read this one, so it must not be unreadable.
        session.reads.find_patterns(&dir.join("Dockerfile.dockerignore"))?;
    }
    let own = dockerfile.map(|path| path.with_added_extension("dockerignore"));
    for file in own.into_iter().chain([dir.join(".dockerignore")]) {
        if let Some(patterns) = session.reads.find_patterns(&file)? {
            return Ok(patterns);
        }
    }
    Ok(Vec::new())
}

/// A live update only hears of files that its image, or one below it, watches.
pub fn check_live_update(image: &Image, watched: &[&PathBuf]) -> Result<()> {
    let Some(update) = &image.live_update else { return Ok(()) };
    let syncs = update.syncs.iter().map(|sync| ("sync step source", &sync.local));
    for (what, path) in
        syncs.chain(update.fall_back_on.iter().map(|path| ("fall_back_on path", path)))
    {
        let is_watched = watched.iter().any(|root| path.starts_with(root));
        ensure!(
            is_watched,
            "{what} '{}' is not a child of any watched filepaths ({watched:?})",
            path.display()
        );
    }
    Ok(())
}
