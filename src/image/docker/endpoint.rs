//! Finds the engine's address, by the rules of the `docker` command.
//!
//! bollard's own contexts do not fit: they ignore a context's TLS certificates, and read this
//! process's environment, which lacks what the Tiltfile and `minikube docker-env` have set.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::{
    image::credentials::Config,
    model::{ClusterInfo, Product},
    process::Host,
};

const DEFAULT_SOCKET: &str = "/var/run/docker.sock";
/// Where engines listen when nothing says so, in order: each a path under a variable's folder.
const SOCKETS: [(Option<&str>, &str); 7] = [
    (None, DEFAULT_SOCKET),
    (Some("XDG_RUNTIME_DIR"), "docker.sock"),
    (Some("HOME"), ".docker/run/docker.sock"),
    (Some("XDG_RUNTIME_DIR"), "podman/podman.sock"),
    (None, "/run/podman/podman.sock"),
    (Some("TMPDIR"), "podman/podman-machine-default-api.sock"),
    (Some("HOME"), ".local/share/containers/podman/machine/podman.sock"),
];

#[derive(Default)]
pub struct Endpoint {
    /// `unix://`, `tcp://` or `ssh://`.
    pub address: String,
    /// The folder of `ca.pem`, `cert.pem` and `key.pem`, if the engine speaks TLS.
    pub certificates: Option<PathBuf>,
    /// If it is minikube's own engine, the variables that lead other programs to it.
    pub minikube_env: Vec<(String, String)>,
    /// The engine is at a socket that the `docker` command does not try.
    pub is_guess: bool,
}

impl Endpoint {
    pub async fn find(host: &Host, cluster: Option<&ClusterInfo>) -> Result<Self> {
        let minikube =
            cluster.filter(|c| c.context.product == Product::Minikube && c.docker_runtime);
        if let Some(cluster) = minikube {
            let minikube_env = minikube_env(host, &cluster.context.name).await?;
            let theirs = |key: &str| Some(minikube_env.iter().find(|(k, _)| k == key)?.1.clone());
            if let Some(found) = Self::from_vars(theirs, &Config::dir(host))
                && host.var("DOCKER_HOST").is_none_or(|it| it.is_empty() || it == found.address)
            {
                return Ok(Self { minikube_env, ..found });
            }
        }
        Self::of_user(host)
    }

    fn of_user(host: &Host) -> Result<Self> {
        let var = |key: &str| host.var(key).filter(|value| !value.is_empty());
        let dir = Config::dir(host);
        if let Some(found) = Self::from_vars(var, &dir) {
            return Ok(found);
        }
        let context = match var("DOCKER_CONTEXT") {
            None => Config::read(host)?.current_context,
            chosen => chosen,
        };
        if let Some(name) = context.filter(|name| !matches!(&**name, "" | "default")) {
            return Self::from_context(&name, &dir);
        }
        let mut sockets = SOCKETS.into_iter().filter_map(|(folder, path)| match folder {
            Some(folder) => Some(format!("{}/{path}", var(folder)?.trim_end_matches('/'))),
            None => Some(path.to_owned()),
        });
        let socket = sockets.find(|socket| Path::new(socket).exists());
        let socket = socket.as_deref().unwrap_or(DEFAULT_SOCKET);
        Ok(Self {
            address: format!("unix://{socket}"),
            is_guess: socket != DEFAULT_SOCKET,
            ..Self::default()
        })
    }

    /// The variables that lead a child process to this engine, if it would not find it by itself.
    pub fn env(&self) -> Vec<(String, String)> {
        let guess = self.is_guess.then(|| ("DOCKER_HOST".to_owned(), self.address.clone()));
        self.minikube_env.iter().cloned().chain(guess).collect()
    }

    fn from_vars(var: impl Fn(&str) -> Option<String>, config: &Path) -> Option<Self> {
        let address = var("DOCKER_HOST")?;
        let address = if address.contains("://") { address } else { format!("tcp://{address}") };
        let certificates = var("DOCKER_TLS_VERIFY")
            .or_else(|| var("DOCKER_TLS"))
            .map(|_| var("DOCKER_CERT_PATH").map_or(config.into(), PathBuf::from));
        Some(Self { address, certificates, ..Self::default() })
    }

    fn from_context(name: &str, config: &Path) -> Result<Self> {
        let contexts = config.join("contexts");
        let read = |entry: fs::DirEntry| {
            let meta = fs::read(entry.path().join("meta.json")).ok()?;
            let meta: Value = serde_json::from_slice(&meta).ok()?;
            let address = meta["Endpoints"]["docker"]["Host"].as_str()?.to_owned();
            let tls = contexts.join("tls").join(entry.file_name()).join("docker");
            let certificates = tls.exists().then_some(tls);
            (meta["Name"] == name).then(|| Self { address, certificates, ..Self::default() })
        };
        let found =
            fs::read_dir(contexts.join("meta")).into_iter().flatten().flatten().find_map(read);
        found.with_context(|| {
            format!("there is no Docker context {name:?}. Choose one from `docker context ls`.")
        })
    }
}

/// [`Endpoint::env`] for the engine that runs Compose's containers, without connecting to it.
pub fn engine_env(host: &Host) -> Vec<(String, String)> {
    Endpoint::of_user(host).map(|endpoint| endpoint.env()).unwrap_or_default()
}

/// The variables of `minikube docker-env`. There are none if this minikube has no engine to share.
async fn minikube_env(host: &Host, profile: &str) -> Result<Vec<(String, String)>> {
    let mut command = tokio::process::Command::new("minikube");
    command.args(["-p", profile, "docker-env", "--shell", "sh"]).env_clear().envs(host.vars());
    let output = command.kill_on_drop(true).output().await;
    let output = output.context("cannot run `minikube docker-env`. Put minikube on your PATH")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let unsupported = [
        "ENV_DRIVER_CONFLICT",
        "ENV_MULTINODE_CONFLICT",
        "ENV_DOCKER_UNAVAILABLE",
        "only compatible",
    ];
    if !output.status.success() && !unsupported.iter().any(|sign| complaint.contains(sign)) {
        bail!("`minikube docker-env` failed. Try `minikube start`.\n{}", complaint.trim());
    }
    let export = |line: &str| {
        let (key, value) = line.strip_prefix("export ")?.split_once('=')?;
        Some((key.to_owned(), value.trim_matches('"').to_owned()))
    };
    let exports =
        crate::formats::text::decode(&output.stdout, "the output of `minikube docker-env`")?;
    Ok(exports.lines().filter_map(export).collect())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::model::KubeContext;

    #[tokio::test]
    async fn minikube_builds_in_its_own_engine_unless_another_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let script = "#!/bin/sh\necho \"export DOCKER_HOST=\\\"tcp://$2:2376\\\"\"\n\
                      echo 'export DOCKER_TLS_VERIFY=\"1\"'\necho 'export DOCKER_CERT_PATH=\"/certs\"'";
        fs::write(dir.path().join("minikube"), script).unwrap();
        fs::set_permissions(dir.path().join("minikube"), fs::Permissions::from_mode(0o755))
            .unwrap();
        let host = Host::from_env();
        host.set_var("PATH", dir.path().to_str());
        host.set_var("DOCKER_HOST", None);
        let context =
            KubeContext { name: "mini".into(), product: Product::Minikube, ..Default::default() };
        let cluster = ClusterInfo { context, docker_runtime: true, ..Default::default() };

        let own = Endpoint::find(&host, Some(&cluster)).await.unwrap();
        assert_eq!((&*own.address, own.certificates), ("tcp://mini:2376", Some("/certs".into())));
        assert_eq!(own.minikube_env.len(), 3);

        host.set_var("DOCKER_HOST", Some("unix:///other"));
        let other = Endpoint::find(&host, Some(&cluster)).await.unwrap();
        assert_eq!((&*other.address, other.minikube_env), ("unix:///other", Vec::new()));
    }
}
