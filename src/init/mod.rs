//! Writes a first Tiltfile from what a project holds. A folder comes in, and Starlark goes out.
//!
//! The `survey` lists the files. Each way to deploy them is put to a `trial` load, which tells what
//! it would make, or why it cannot be used. `images` then finds a Dockerfile for what those
//! workloads run. Whatever is a guess, or did not load, is written as a comment.

mod charts;
mod compose;
mod dockerfile;
mod images;
mod kubernetes;
mod manifests;
mod names;
mod ports;
mod processes;
mod stage;
mod survey;
mod text;
mod trial;
mod unbuilt;

use std::{collections::HashSet, path::Path};

use anyhow::Result;
use itertools::Itertools;

use self::{
    compose::Composition, images::Builds, kubernetes::Deployment, ports::Ports, survey::Survey,
    trial::Trial,
};
use crate::process::Scope;

const HEADER: &str = "\
# Written by `kilter init`, and yours to edit. It also runs in Tilt.
# `kilter up` runs it, and reloads it when you save. `kilter down` deletes what it deployed.";

const STARTER: &str = "\
# Nothing was found that could run as it is. This runs a command at the start, and again
# whenever one of its `deps` changes.
local_resource('hello', cmd='echo Hello! Edit the Tiltfile to run your own project.', deps=[])

# A server on this machine, restarted when its files change:
# local_resource('api', serve_cmd='./serve', deps=['src'])

# An image, the manifest whose `image:` names it, and a port-forward to its Deployment:
# docker_build('my-app', '.')
# k8s_yaml('k8s.yaml')
# k8s_resource('my-app', port_forwards='8000:8000')

# A Compose project:
# docker_compose('compose.yaml')";

/// `root` is absolute. It runs Helm, Kustomize and Compose only to have them read the project's files.
pub async fn tiltfile(root: &Path, scope: &Scope) -> Result<String> {
    let survey = Survey::take(root, scope)?;
    let trial = Trial::new(root, scope)?;
    let recipes = dockerfile::recipes(&survey);

    let mut deployment = Deployment::choose(manifests::find(&survey), &trial).await?;
    let mut composition = Composition::choose(&survey, &trial).await?;
    let mut in_cluster = Builds::of(&deployment.images(), &recipes);
    let mut in_compose = Builds::of(&composition.images(), &recipes);
    let composed = composition.dockerfiles().chain(in_compose.dockerfiles()).collect_vec();
    if deployment.names().next().is_some() {
        let names: HashSet<_> = deployment.names().collect();
        let overlaps = composition.names().any(|name| names.contains(name))
            || in_cluster.dockerfiles().any(|file| composed.contains(&file));
        if in_cluster.is_empty() && !composed.is_empty() {
            deployment
                .set_aside("Compose runs the project's own code, and these manifests do not.");
            in_cluster = Builds::default();
        } else if overlaps || composed.is_empty() {
            composition.set_aside("Compose looks like another way to run the same project.");
            in_compose = Builds::default();
        }
    }

    let mut ports = Ports::default();
    ports.reserve(composition.published());
    let mut sections = vec![
        images::write(root, &in_cluster, &in_compose),
        unbuilt::write(&survey, in_cluster.lacking(deployment.images())),
        deployment.write(root),
        deployment.write_forwards(&in_cluster, &mut ports),
        composition.write(root, &recipes),
    ];
    let builds = in_cluster.dockerfiles().chain(in_compose.dockerfiles());
    let built = builds.chain(composition.dockerfiles()).collect_vec();
    let mut names: HashSet<_> = deployment.names().chain(composition.names()).map_into().collect();
    sections.push(processes::write(&survey, &built, &mut names, &mut ports));
    match names.is_empty().then(|| compose::write_without_file(root, &recipes, &mut ports)) {
        Some(Some(containers)) => sections.push(containers),
        alone => {
            sections.push(images::write_unused(root, &recipes, &built));
            sections.extend(alone.map(|_| STARTER.to_owned()));
        }
    }
    Ok(text::paragraphs([HEADER.to_owned()].into_iter().chain(sections)))
}
