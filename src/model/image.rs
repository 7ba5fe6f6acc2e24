//! What the Tiltfile says about an image, and what a build of it is called.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Cmd, FileSet, IgnoreRules};

/// An image that the Tiltfile builds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The reference as declared, in its short form (`web`, `gcr.io/a/b:v1`). Unique in a plan.
    pub name: String,
    pub build: Build,
    /// The names of the declared images that it is built on, in `image_deps` order.
    pub bases: Vec<String>,
    /// False if the image only serves as a base for this resource, and so is never pushed.
    pub deployed: bool,
    /// It, or an image that is built on it, has an `extra_tag` or is a `custom_build`. So kilter cannot
    /// tell where its layers go.
    pub is_passed_on: bool,
    /// What causes a rebuild.
    pub watch: FileSet,
    pub live_update: Option<Arc<LiveUpdate>>,
    /// These two replace a container's `command` and `args`.
    pub entrypoint: Option<Vec<String>>,
    pub container_args: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Build {
    Docker(Box<DockerBuild>),
    Custom(Box<CustomBuild>),
    /// The image is never built. It only carries the `live_update` of a `k8s_custom_deploy`, or of
    /// a `custom_build` whose command is `:`.
    SyncOnly(ContainerSelector),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContainerSelector {
    Image(String),
    Name(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DockerBuild {
    pub context: PathBuf,
    /// What is cut from the context. The watch ignores more: see [`Image::watch`].
    pub context_ignores: Vec<IgnoreRules>,
    /// The Dockerfile's text when the Tiltfile loaded.
    pub dockerfile: String,
    /// Where that text came from, for error messages. `None` for `dockerfile_contents`.
    pub dockerfile_path: Option<PathBuf>,
    /// An empty value leaves the `ARG` its default, as in Tilt.
    pub build_args: Vec<(String, String)>,
    pub target: Option<String>,
    pub ssh: Vec<String>,
    pub secrets: Vec<String>,
    pub network: Option<String>,
    pub extra_tags: Vec<String>,
    pub cache_from: Vec<String>,
    pub pull: bool,
    pub platform: Option<String>,
    pub extra_hosts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CustomBuild {
    pub cmd: Cmd,
    pub tag: Option<String>,
    pub disable_push: bool,
    pub skips_local_docker: bool,
    pub outputs_image_ref_to: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveUpdate {
    pub initial_sync: bool,
    pub fall_back_on: Vec<PathBuf>,
    pub syncs: Vec<SyncStep>,
    pub runs: Vec<RunStep>,
    pub restart_container: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncStep {
    pub local: PathBuf,
    /// The path is absolute and kept as written, since a final `/` matters when `local` is a single
    /// file.
    pub remote: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStep {
    pub cmd: Cmd,
    /// The step runs when one of these absolute paths changes. With none, it always runs.
    pub triggers: Vec<PathBuf>,
    pub echo_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registry {
    pub host: String,
    pub host_from_cluster: Option<String>,
    pub single_name: Option<String>,
}

/// The result of building an [`Image`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuiltImage {
    /// The [`Image::name`].
    pub name: String,
    /// The reference on this machine.
    pub local: String,
    /// The reference as the cluster sees it.
    pub in_cluster: String,
}
