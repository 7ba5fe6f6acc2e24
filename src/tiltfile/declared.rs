//! What the builtins have been told so far, in the order of their calls. Nothing here has been
//! resolved against anything else: that is left to the assembly.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use super::{
    language::{Site, SiteKey},
    manifest::{Locator, Manifest, Selector},
};
use crate::{chart_values::Difference, formats::reference::Reference, model::*};

#[derive(Default)]
pub struct Declared {
    pub names: ResourceNames,
    pub locals: Vec<DraftResource>,

    /// Where each image was declared, by its reference in the short form.
    pub image_sites: HashMap<String, Site>,
    pub images: Vec<DeclaredImage>,
    /// The text of each live update step that no `live_update` has taken yet.
    pub unused_steps: IndexMap<SiteKey, (String, Site)>,
    pub unused_images_allowed: Vec<String>,

    pub manifests: Vec<Manifest>,
    pub first_declared: HashMap<ObjectId, Site>,
    pub custom_deploys: Vec<DeclaredDeploy>,
    pub k8s_resources: Vec<K8sResource>,
    /// The rules of `k8s_kind` and `k8s_image_json_path`, by the text of their selectors.
    pub kinds: IndexMap<[String; 4], KindRule>,
    /// Where `workload_to_resource_function` was called.
    pub naming_function: Option<Site>,
    /// For each chart that was rendered twice, what differed.
    pub generated: Vec<Vec<Difference>>,
    /// For each chart that has hooks, the objects that it rendered.
    pub charts: Vec<Vec<ObjectId>>,
    pub allowed_contexts: Vec<String>,

    pub compose: IndexMap<String, DeclaredProject>,
    /// How many blobs have been stored as Compose files.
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
pub struct ResourceNames(HashMap<String, &'static str>);

impl ResourceNames {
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

pub fn check_name(name: &str) -> Result<()> {
    let valid = !matches!(name, "." | "..") && !name.contains(['/', '%']);
    ensure!(valid, "invalid value {name:?}: a name may not be '.' or '..', or contain '/' or '%'");
    Ok(())
}

/// A resource whose dependencies and default options have not been resolved yet.
pub struct DraftResource {
    pub name: String,
    pub options: ResourceOptions,
    pub images: Vec<Arc<Image>>,
    pub kind: Kind,
}

/// What can be set on a resource of any kind.
#[derive(Clone, Default)]
pub struct ResourceOptions {
    pub trigger_mode: Option<TriggerMode>,
    pub auto_init: Option<bool>,
    pub resource_deps: Vec<(String, Site)>,
    pub links: Vec<Link>,
    pub labels: Vec<String>,
}

impl ResourceOptions {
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
    /// The image has its `watch` paths, but no ignore rules or bases yet.
    pub image: Image,
    /// The file that was running when the image was declared.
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
    pub options: ResourceOptions,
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
    pub resource: ResourceOptions,
    pub image: Option<Reference>,
    pub infer_links: Option<bool>,
}

pub struct DeclaredObject {
    pub declaration: v1alpha1::Declaration,
    pub site: Site,
    /// An extension that `ext://` has loaded, so that it does not run as a Tiltfile of its own.
    pub is_loaded: bool,
}

/// What the `config` builtins have defined and chosen.
#[derive(Default)]
pub struct Config {
    pub settings: IndexMap<String, Setting>,
    /// The setting that takes the positional args.
    pub positional: Option<String>,
    /// The folder from which `config.parse` was called.
    pub parsed_in: Option<PathBuf>,
    pub enabled: Option<(Vec<String>, Site)>,
}

impl Config {
    /// The resources to enable, or `None` for all.
    pub fn requested(self, args: &[String]) -> Option<(Vec<String>, Site)> {
        let args_are_names = self.parsed_in.is_none() && !args.is_empty();
        self.enabled.or_else(|| args_are_names.then(|| (args.into(), Site::default())))
    }
}

pub struct Setting {
    pub of_type: SettingType,
    pub usage: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SettingType {
    String,
    List,
    Bool,
    Object,
}

pub fn probe_url(scheme: &str, host: &str, port: u16, path: &str) -> String {
    let scheme = if scheme.is_empty() { "http".into() } else { scheme.to_lowercase() };
    let host = if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]")
    } else {
        host.into()
    };
    format!("{scheme}://{host}:{port}/{}", path.strip_prefix('/').unwrap_or(path))
}
