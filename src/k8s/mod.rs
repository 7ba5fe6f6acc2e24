//! The Kubernetes cluster.
//!
//! A [`Kubeconfig`] is read once, at the start. A [`Cluster`] connects with it, and then mends its
//! own connections for as long as it lives. Each of its verbs has a module:
//!
//! - `checkouts` keeps one checkout from touching what is another's;
//! - `deploy` prepares manifests and applies them, or runs a custom deploy;
//! - `delete` removes objects, and knows which ones hold data;
//! - `finalizers` waits for the objects that an operator must clean up after;
//! - `follow` finds what a deploy started, judges its health and streams its logs;
//! - `forward` carries local connections to a pod;
//! - `rerun` runs a Job, a CronJob or a bare Pod again;
//! - `inspect` reads or deletes one object for the pod view;
//! - `exec` starts a process in a container;
//! - `secrets` hides the cluster's own Secrets from the log;
//! - `synced` marks the pods that a live update has changed, and replaces them.

pub mod api;
mod checkouts;
mod cluster;
mod credentials;
mod delete;
mod deploy;
mod exec;
mod finalizers;
mod follow;
mod forward;
mod inspect;
mod kubeconfig;
pub mod manifest;
mod registry;
mod rerun;
mod secrets;
mod synced;

pub use checkouts::pins;
pub use cluster::Cluster;
pub use credentials::{Prompts, oidc};
pub use delete::{Deletion, Doomed, Guard, asks_to_be_kept};
pub use deploy::{Deployment, configs_read_at_start};
pub use follow::{ContainerFilter, ContainerLog, FollowTarget, LogPart};
pub use kubeconfig::Kubeconfig;
pub use manifest::is_built_in;
