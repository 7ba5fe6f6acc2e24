//! What the builtins have been told so far, not yet resolved against each other.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::{Result, bail};
use indexmap::IndexMap;

use super::{
    builtins::Config,
    language::{Site, SiteKey},
    manifest::{Locator, Manifest, Selector},
};
use crate::{generated::Difference, model::*, reference::Reference};

#[derive(Default)]
pub struct Declared {
    pub names: Names,
    pub locals: Vec<Draft>,

    /// By the reference in its short form.
    pub image_sites: HashMap<String, Site>,
    pub images: Vec<DeclaredImage>,
    pub unused_steps: IndexMap<SiteKey, (String, Site)>,
    pub unused_images_allowed: Vec<String>,

    pub manifests: Vec<Manifest>,
    pub first_declared: HashMap<ObjectId, Site>,
    pub custom_deploys: Vec<DeclaredDeploy>,
    pub k8s_resources: Vec<K8sResource>,
    /// By the text of their selectors.
    pub kinds: IndexMap<[String; 4], KindRule>,
    /// Where `workload_to_resource_function` was called.
    pub namer: Option<Site>,
    /// For each chart that was rendered twice, what differed.
    pub generated: Vec<Vec<Difference>>,
    pub allowed_contexts: Vec<String>,

    pub compose: IndexMap<String, DeclaredProject>,
    pub compose_blobs: usize,

    /// By kind and name.
    pub api_objects: IndexMap<(v1alpha1::ObjectKind, String), DeclaredObject>,

    pub config: Config,
    pub options: Options,
    pub trigger_mode: Option<TriggerMode>,
    pub watch_ignores: Vec<IgnoreRules>,
    /// The builtins that may be called only once, and where they were.
    pub called_once: HashMap<&'static str, Site>,
}

/// Resources of every kind share one set of names. Each maps to the builtin that it belongs to.
#[derive(Default)]
pub struct Names(HashMap<String, &'static str>);

impl Names {
    pub fn claim(&mut self, name: &str, builtin: &'static str) -> Result<()> {
        match self.0.insert(name.into(), builtin) {
            Some(owner) => bail!("{owner} named {name:?} already exists"),
            None => Ok(()),
        }
    }

    pub fn release(&mut self, name: &str) {
        self.0.remove(name);
    }
}

/// A resource in the making.
pub struct Draft {
    pub name: String,
    pub row: RowOptions,
    pub images: Vec<Arc<Image>>,
    pub kind: Kind,
}

/// What can be set on a resource of any kind.
#[derive(Clone, Default)]
pub struct RowOptions {
    pub trigger_mode: Option<TriggerMode>,
    pub auto_init: Option<bool>,
    pub resource_deps: Vec<(String, Site)>,
    pub links: Vec<Link>,
    pub labels: Vec<String>,
}

impl RowOptions {
    pub fn merge(&mut self, later: Self) {
        self.trigger_mode = later.trigger_mode.or(self.trigger_mode);
        self.auto_init = later.auto_init.or(self.auto_init);
        self.resource_deps.extend(later.resource_deps);
        self.links.extend(later.links);
        self.labels.extend(later.labels);
    }
}

pub struct DeclaredImage {
    pub reference: Reference,
    pub site: Site,
    /// With its `watch` paths, but no ignore rules or bases yet.
    pub image: Image,
    /// The file that was running.
    pub tiltfile: PathBuf,
    pub ignore: Vec<String>,
    pub only: Vec<String>,
    pub image_deps: Vec<Reference>,
    pub match_in_env_vars: bool,
}

pub struct DeclaredDeploy {
    pub name: String,
    pub site: Site,
    pub deploy: CustomDeploy,
    pub image_deps: Vec<Reference>,
    pub sync_only: Option<Image>,
}

/// One call of `k8s_resource`.
pub struct K8sResource {
    pub site: Site,
    pub workload: Option<String>,
    pub new_name: Option<String>,
    pub row: RowOptions,
    pub port_forwards: Vec<PortForward>,
    pub pod_selectors: Vec<PodSelector>,
    pub objects: Vec<String>,
    pub pod_readiness: Option<PodReadiness>,
    pub selectors_only: Option<bool>,
}

/// What makes more objects into workloads, and says where their images are.
pub struct KindRule {
    pub selector: Selector,
    pub locators: Vec<Locator>,
    pub pod_readiness: Option<PodReadiness>,
}

pub struct DeclaredProject {
    pub project: Arc<ComposeProject>,
    pub site: Site,
    pub services: Vec<DeclaredService>,
}

pub struct DeclaredService {
    pub name: String,
    pub service: ComposeService,
    pub published: Vec<Link>,
    pub options: ServiceOptions,
}

/// What `dc_resource` sets.
#[derive(Default)]
pub struct ServiceOptions {
    pub row: RowOptions,
    pub image: Option<Reference>,
    pub infer_links: Option<bool>,
}

pub struct DeclaredObject {
    pub declaration: v1alpha1::Declaration,
    pub site: Site,
    /// An extension that `ext://` has loaded, so that it does not run as a Tiltfile of its own.
    pub is_loaded: bool,
}
