//! All that a `docker_build` depends on besides its context, worked out for one build.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    BuildRequest,
    docker::{Builder, podman},
};
use crate::{
    formats::{
        dockerfile::{BuildOptions, Dockerfile, Tail},
        reference::Reference,
    },
    model::*,
};

const ARCHITECTURES: [&str; 8] =
    ["amd64", "arm64", "386", "mips64", "mips64le", "ppc64le", "riscv64", "s390x"];

#[derive(Debug)]
pub struct DockerRecipe<'a> {
    pub build: &'a DockerBuild,
    /// The Dockerfile's text, in which each base that the Tiltfile builds names its latest build.
    pub dockerfile: String,
    pub platform: Option<String>,
}

impl<'a> DockerRecipe<'a> {
    /// `name_of` says what the builder calls a built base.
    pub fn new(
        build: &'a DockerBuild,
        request: BuildRequest<'_>,
        name_of: impl Fn(&BuiltImage) -> String,
    ) -> Result<Self> {
        let declared = |base: &BuiltImage| Ok((Reference::parse(&base.name)?, name_of(base)));
        let bases = request.bases()?.into_iter().map(declared).collect::<Result<Vec<_>>>()?;
        let dockerfile = Dockerfile::parse(&build.dockerfile, &build.build_args).rewrite(|image| {
            let tagged = |tag: &Option<String>| {
                bases.iter().find(|(base, _)| base.same_name(image) && base.tag == *tag)
            };
            Some(tagged(&image.tag).or_else(|| tagged(&None))?.1.clone())
        });
        let of_cluster = || match request.cluster?.architecture.as_deref()? {
            "arm" => Some("linux/arm/v7".into()),
            other => ARCHITECTURES.contains(&other).then(|| format!("linux/{other}")),
        };
        Ok(Self { build, dockerfile, platform: build.platform.clone().or_else(of_cluster) })
    }

    /// An empty value leaves the `ARG` at its default.
    pub fn build_args(&self) -> BTreeMap<&str, &str> {
        let given = self.build.build_args.iter().filter(|(_, value)| !value.is_empty());
        given.map(|(key, value)| (&**key, &**value)).collect()
    }

    pub fn parse(&self) -> Dockerfile<'_> {
        Dockerfile::parse(&self.dockerfile, &self.build.build_args)
    }

    pub fn tail(&self) -> Result<Tail> {
        let (build_args, target) = (self.build.build_args.clone(), self.build.target.clone());
        BuildOptions { build_args, target, ..BuildOptions::default() }.tail(&self.dockerfile)
    }

    /// A digest of the recipe and of the current versions of the images that it reads. `None` if
    /// some input has no known version, so that the build must always run.
    pub async fn digest<F: Future<Output = Option<String>>>(
        &self,
        version_of: impl Fn(Reference) -> F,
    ) -> Option<String> {
        if self.build.pull {
            return None;
        }
        let version = |image: Reference| {
            let (pinned, current) = (image.digest.clone(), version_of(image));
            async { if pinned.is_some() { pinned } else { current.await } }
        };
        let images: Vec<_> = self.parse().inputs()?.into_iter().cloned().collect();
        let versions = futures::future::join_all(images.into_iter().map(version)).await;
        let versions: Vec<_> = versions.into_iter().collect::<Option<_>>()?;
        // Where the context lies and what it ignores matter only through the files that are read.
        let (context, context_ignores, dockerfile_path) = Default::default();
        let build =
            &DockerBuild { context, context_ignores, dockerfile_path, ..self.build.clone() };
        // The debug form names every field, so that a new option cannot be left out.
        let all = (env!("CARGO_PKG_VERSION"), build, &self.dockerfile, &self.platform, versions);
        let all = format!("{all:?}");
        Some(blake3::hash(all.as_bytes()).to_string())
    }

    /// The Dockerfile, as an error message names it.
    pub fn source(&self) -> String {
        let Some(path) = &self.build.dockerfile_path else { return "dockerfile_contents".into() };
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).unwrap_or(path).display().to_string()
    }

    /// The `/build` parameters that say what to build.
    pub fn query(&self, builder: Builder) -> Vec<(&'static str, String)> {
        let DockerBuild { target, network, cache_from, pull, extra_hosts, .. } = self.build;
        let given = |key, value: &Option<String>| Some((key, value.clone()?));
        let mut query = vec![
            ("buildargs", serde_json::json!(self.build_args()).to_string()),
            ("labels", serde_json::json!({super::prune::LABEL: "true"}).to_string()),
            ("pull", pull.to_string()),
        ];
        query.extend(given("target", target).into_iter().chain(given("platform", &self.platform)));
        let hosts = extra_hosts.iter().map(|host| host.replacen('=', ":", 1));
        if builder == Builder::Podman {
            query.extend(podman::build_query(self.build, hosts.collect()));
        } else {
            query.push(("cachefrom", serde_json::json!(cache_from).to_string()));
            query.extend(given("networkmode", network));
            query.extend(hosts.map(|host| ("extrahosts", host)));
        }
        query
    }
}
