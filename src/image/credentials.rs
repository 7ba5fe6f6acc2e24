//! Docker's `config.json`, and the registry logins that it holds or points to.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use bollard::auth::DockerCredentials;
use serde::Deserialize;

use crate::{
    model::Cmd,
    process::{Host, Scope, Sink},
};

/// What Docker Hub's login is stored under.
const HUB: &str = "https://index.docker.io/v1/";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub current_context: Option<String>,
    auths: Option<BTreeMap<String, DockerCredentials>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

impl Config {
    pub fn dir(host: &Host) -> PathBuf {
        match host.var("DOCKER_CONFIG").filter(|dir| !dir.is_empty()) {
            Some(dir) => dir.into(),
            None => PathBuf::from(host.var("HOME").unwrap_or_default()).join(".docker"),
        }
    }

    pub fn read(host: &Host) -> Result<Self> {
        let path = Self::dir(host).join("config.json");
        let read = || match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            text => match text?.trim_start_matches('\u{feff}').trim() {
                "" => Ok(Self::default()),
                text => anyhow::Ok(serde_json::from_str(text)?),
            },
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

/// The user's login for a registry. Trouble is a warning, since the registry may need none.
pub async fn login(domain: &str, scope: &Scope) -> Option<DockerCredentials> {
    let on_hub = matches!(domain, "docker.io" | "index.docker.io" | "registry-1.docker.io");
    let server = if on_hub { HUB } else { domain };
    match look_up(server, scope).await {
        Ok(login) => Some(DockerCredentials { serveraddress: Some(server.into()), ..login? }),
        Err(error) => {
            scope.log.warn(format!("Going on without a login for {domain}: {error:#}"));
            None
        }
    }
}

async fn look_up(server: &str, scope: &Scope) -> Result<Option<DockerCredentials>> {
    let config = Config::read(&scope.host)?;
    let helper = config.cred_helpers.unwrap_or_default().remove(server).or(config.creds_store);
    if let Some(helper) = helper.filter(|helper| !helper.is_empty()) {
        return ask_helper(&format!("docker-credential-{helper}"), server, scope).await;
    }
    let mut auths = config.auths.unwrap_or_default();
    let exact = auths.remove(server);
    let by_host = || auths.into_iter().find(|(key, _)| host_of(key) == host_of(server));
    let Some(mut login) = exact.or_else(|| Some(by_host()?.1)) else { return Ok(None) };
    if let Some(auth) = login.auth.take().filter(|auth| !auth.is_empty()) {
        let decoded = BASE64_STANDARD.decode(auth).context("its `auth` is not base64")?;
        let decoded = String::from_utf8(decoded).ok().context("its `auth` is not UTF-8")?;
        let (user, password) = decoded.split_once(':').context("its `auth` has no password")?;
        (login.username, login.password) = (Some(user.into()), Some(password.into()));
    }
    Ok(Some(login))
}

fn host_of(server: &str) -> &str {
    let address = server.split_once("://").map_or(server, |(_, address)| address);
    address.split('/').next().unwrap_or_default()
}

async fn ask_helper(
    helper: &str,
    server: &str,
    scope: &Scope,
) -> Result<Option<DockerCredentials>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }

    let launch = scope.command(&Cmd::new([helper, "get"])).stdin(server.into());
    let exit = launch.stdout(Sink::Capture).stderr(Sink::Capture).spawn()?.wait().await;
    if !exit.status.success() {
        let said = [exit.stdout, exit.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        ensure!(said.contains("credentials not found"), "{helper} failed: {}", said.trim());
        return Ok(None);
    }
    // The parser's message could quote the secret.
    let answer = serde_json::from_slice(&exit.stdout).ok();
    let Answer { username, secret } = answer.context(format!("{helper} did not print a login"))?;
    let mut login = DockerCredentials::default();
    match &*username {
        "<token>" => login.identitytoken = Some(secret),
        _ => (login.username, login.password) = (Some(username), Some(secret)),
    }
    Ok(Some(login))
}
