//! What every command that evaluates a Tiltfile sets up first.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{Isolate, endpoints::Variables};
use crate::{
    k8s::Kubeconfig,
    logs::{Source, Store},
    model::{Isolation, KubeContext, Name, Origin, Tiltfile},
    process::{Host, Scope},
    support::{
        checkout::Checkout,
        dirs::{self, sweep},
    },
    tiltfile::Loader,
};

/// What the command line says about the project.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// Absolute.
    pub tiltfile: PathBuf,
    pub args: Vec<String>,
    pub profile: Option<String>,
    pub labels: Vec<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// `None` leaves it to `kilter.yaml`.
    pub isolate: Option<Isolate>,
}

impl Project {
    pub fn dir(&self) -> &Path {
        self.tiltfile.parent().unwrap_or(&self.tiltfile)
    }

    pub fn main(&self) -> Tiltfile {
        Tiltfile { origin: Origin::Main(self.tiltfile.clone()), args: self.args.clone() }
    }
}

pub struct Workspace {
    pub project: Project,
    pub host: Host,
    pub store: Store,
    pub checkout: Arc<Checkout>,
    /// It is `kilter ci`, or any command of a CI job.
    pub(super) is_ci: bool,
    /// What `kilter env` prints.
    pub(super) variables: Mutex<Arc<Variables>>,
    pub(super) loader: Loader,
    /// A broken or missing one matters only to a plan that needs the cluster.
    kubeconfig: Result<Kubeconfig, String>,
    pinned: Option<Pinned>,
}

impl Workspace {
    /// `subcommand` is what the Tiltfile sees as `config.tilt_subcommand`.
    pub fn open(project: Project, subcommand: &str, store: Store) -> Result<Self> {
        let tiltfile = &project.tiltfile;
        ensure!(tiltfile.to_str().is_some(), "the path {} is not valid UTF-8", tiltfile.display());
        let checkout = Arc::new(project.checkout(matches!(subcommand, "up" | "ci"))?);
        let isolation = checkout.isolation.as_ref();
        let namespace = isolation.map(Isolation::namespace).or(project.namespace.clone());
        let kubeconfig = match Kubeconfig::load(project.context.as_deref(), namespace.as_deref()) {
            Ok(Some(kubeconfig)) => Ok(kubeconfig.for_checkout(checkout.clone())),
            Ok(None) => {
                Err("no Kubernetes context is set. Choose one with `kubectl config use-context` \
                or `--context`, then start kilter again"
                    .into())
            }
            Err(error) if project.context.is_some() => return Err(error),
            Err(error) => Err(format!("{error:#}")),
        };
        let host = Host::from_env();
        Self::stale_variables()
            .iter()
            .for_each(|(name, value)| host.set_var(name, value.as_deref()));
        host.lead_path_with(&dirs::in_run_folder(self_as_tilt)?);
        let pin = |kubeconfig| dirs::in_run_folder(|dir| Pinned::write(kubeconfig, dir));
        let pinned = kubeconfig.as_ref().ok().map(pin).transpose()?;
        if let Some(Pinned { path, .. }) = &pinned {
            host.set_var("KUBECONFIG", path.to_str());
        }
        if isolation.is_some() {
            // Helm prefers it to the kubeconfig's namespace.
            host.set_var("HELM_NAMESPACE", None);
        }
        let mut variables = Variables::from([
            ("KILTER_INSTANCE".into(), isolation.map(|it| it.name.clone()).unwrap_or_default()),
            ("KILTER_PORT_OFFSET".into(), isolation.map_or(0, |it| it.port_offset).to_string()),
        ]);
        variables.iter().for_each(|(name, value)| host.set_var(name, Some(value)));
        if let Ok(kubeconfig) = &kubeconfig {
            variables.extend(kubeconfig.for_shell()?.map(|list| ("KUBECONFIG".into(), list)));
        }
        let is_ci = subcommand == "ci"
            || host.var("CI").is_some_and(|it| !["", "0", "false"].contains(&&*it));
        let loader = Loader::for_checkout(subcommand, &checkout, kubeconfig.as_ref().ok(), is_ci);
        let variables = Mutex::new(Arc::new(variables));
        Ok(Self { project, host, store, checkout, is_ci, variables, loader, kubeconfig, pinned })
    }

    /// Gives these to later commands, and to `kilter env`.
    pub(super) fn export(&self, variables: Variables) {
        variables.iter().for_each(|(name, value)| self.host.set_var(name, Some(value)));
        Arc::make_mut(&mut self.variables.lock()).extend(variables);
    }

    pub fn kubeconfig(&self) -> Result<&Kubeconfig> {
        self.kubeconfig.as_ref().map_err(|why| anyhow!("{why}"))
    }

    pub fn context(&self) -> Option<KubeContext> {
        self.kubeconfig.as_ref().ok().map(Kubeconfig::context)
    }

    pub(super) fn pinned_kubeconfig(&self) -> Option<PathBuf> {
        self.pinned.as_ref().map(|pinned| pinned.path.clone())
    }

    pub fn scope(&self, name: &Name, source: Source) -> Scope {
        Scope::new(self.host.clone(), self.store.log(name, source))
    }

    /// Nothing more runs or is logged.
    pub fn close(&self) {
        self.store.close();
        self.checkout.holdings.release_all();
        self.pinned.iter().for_each(Pinned::remove);
    }
}

/// A folder in which `tilt` and `kilter` are this very program, since Tiltfiles and extensions call
/// `tilt` by name.
fn self_as_tilt(parent: PathBuf) -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find kilter's own executable")?;
    let dir = dirs::private(parent.join(format!("bin-{}", dirs::key(&program))))?;
    for name in ["tilt", "kilter"] {
        match symlink(&program, dir.join(name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(error).with_context(|| format!("cannot write in {}", dir.display()));
            }
            _ => {}
        }
    }
    Ok(dir)
}

/// The kubeconfig that children get, which stays on one context whatever the user switches to.
struct Pinned {
    path: PathBuf,
    dir: TempDir,
    _claim: fs::File,
}

impl Pinned {
    fn write(kubeconfig: &Kubeconfig, parent: PathBuf) -> Result<Self> {
        let all = dirs::private(parent.join("kubeconfigs"))?;
        // Copies hold credentials, so those of a kilter that was killed are cleared away.
        sweep::sweep(&all);
        let dir = TempDir::with_prefix_in("copy-", all)?;
        let (_claim, path) = (sweep::claim(dir.path())?, dir.path().join("config"));
        kubeconfig.write_to(&path)?;
        Ok(Self { path, dir, _claim })
    }

    fn remove(&self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
