//! Questions about a declared resource that several modules ask.

use std::{mem::discriminant, path::Path, sync::Arc};

use super::{Build, Cmd, CustomDeploy, Deploy, FileSet, Image, Kind, Object, Resource};

impl Resource {
    /// A local resource's `cmd`.
    pub fn cmd(&self) -> Option<&Cmd> {
        let Kind::Local(local) = &self.kind else { return None };
        local.cmd.as_ref()
    }

    /// A local resource's `serve_cmd`.
    pub fn server(&self) -> Option<&Cmd> {
        let Kind::Local(local) = &self.kind else { return None };
        local.serve_cmd.as_ref()
    }

    /// Where the paths in its output start: its command's folder, or its image's context.
    pub fn source_dir(&self) -> Option<&Path> {
        let context = self.images.iter().rev().find_map(|image| match &image.build {
            Build::Docker(build) => Some(&*build.context),
            Build::Custom(build) => Some(&*build.cmd.dir),
            Build::SyncOnly(_) => None,
        });
        context.or_else(|| match &self.kind {
            Kind::Compose(service) => service.config["build"]["context"].as_str().map(Path::new),
            _ => Some(&*self.cmd().or(self.server())?.dir),
        })
    }

    pub fn custom_deploy(&self) -> Option<&CustomDeploy> {
        let Kind::Kubernetes(kubernetes) = &self.kind else { return None };
        let Deploy::Custom(custom) = &kubernetes.deploy else { return None };
        Some(custom)
    }

    /// The manifests that it applies.
    pub fn objects(&self) -> &[Arc<Object>] {
        match &self.kind {
            Kind::Kubernetes(it) if let Deploy::Objects(objects) = &it.deploy => objects,
            _ => &[],
        }
    }

    pub fn configs_read_at_start(&self) -> &[Arc<Object>] {
        let Kind::Kubernetes(kubernetes) = &self.kind else { return &[] };
        &kubernetes.configs_read_at_start
    }

    /// It runs the user's commands on this machine, which may write files.
    pub fn runs_commands(&self) -> bool {
        matches!(self.kind, Kind::Tiltfile(_) | Kind::Local(_))
            || self.custom_deploy().is_some()
            || self.images.iter().any(|image| matches!(image.build, Build::Custom(_)))
    }

    /// Otherwise one can take the other's place only after that has been taken down.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::Compose(a), Kind::Compose(b)) => {
                (&a.project.name, &a.service) == (&b.project.name, &b.service)
            }
            (a, b) => discriminant(a) == discriminant(b),
        }
    }

    /// They differ at most in what calls for no update: labels, links, dependencies, watched paths.
    pub fn runs_like(&self, other: &Self) -> bool {
        let same = match (&self.kind, &other.kind) {
            (Kind::Local(a), Kind::Local(b)) => {
                (&a.cmd, &a.serve_cmd, &a.readiness_probe)
                    == (&b.cmd, &b.serve_cmd, &b.readiness_probe)
            }
            (Kind::Compose(a), Kind::Compose(b)) => {
                self.is_same_kind(other) && a.config == b.config
            }
            (a, b) => a == b,
        };
        same && self
            .images
            .iter()
            .map(|it| it.essence())
            .eq(other.images.iter().map(|it| it.essence()))
    }
}

impl Image {
    /// Without what has no bearing on the result of a build.
    pub fn essence(&self) -> Self {
        let mut image = Self { watch: FileSet::default(), ..self.clone() };
        if let Build::Docker(build) = &mut image.build {
            build.cache_from.clear();
        }
        image
    }
}
