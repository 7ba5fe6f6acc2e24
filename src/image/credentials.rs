//! Docker's `config.json`, and the registry logins that it or `DOCKER_AUTH_CONFIG` holds or points to.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::*;
use bollard::auth::DockerCredentials;
use serde::Deserialize;

use crate::process::{Host, Scope};

/// What Docker Hub's login is stored under.
const HUB: &str = "https://index.docker.io/v1/";
/// Docker's other registries, which take the Hub's login if they have none of their own.
const BACKED_BY_HUB: [&str; 2] = ["dhi.io", "registry.scout.docker.com"];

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
    let found = match look_up(server, scope).await {
        Ok(None) if BACKED_BY_HUB.contains(&domain) => look_up(HUB, scope).await,
        found => found,
    };
    match found {
        Ok(login) => Some(DockerCredentials { serveraddress: Some(server.into()), ..login? }),
        Err(error) => {
            scope.log.warn(format!("Going on without a login for {domain}: {error:#}"));
            None
        }
    }
}

async fn look_up(server: &str, scope: &Scope) -> Result<Option<DockerCredentials>> {
    match from_variable(server, &scope.host) {
        Ok(None) => {}
        Err(error) => scope.log.warn(format!("Ignoring DOCKER_AUTH_CONFIG: {error:#}")),
        found => return found,
    }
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
        login = with_auth(login, &auth)?;
    }
    Ok(Some(login).filter(|login| *login != DockerCredentials::default()))
}

/// As in `docker`, the variable holds nothing but passwords, each under its server's exact name.
fn from_variable(server: &str, host: &Host) -> Result<Option<DockerCredentials>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Variable {
        #[serde(default)]
        auths: BTreeMap<String, Entry>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Entry {
        auth: String,
    }

    let Some(text) = host.var("DOCKER_AUTH_CONFIG").filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    // The parser's message could quote a secret.
    let Variable { auths } = serde_json::from_str(&text).map_err(|error| {
        let shape = r#"{"auths": {"SERVER": {"auth": "BASE64"}}}"#;
        anyhow!("line {}, column {}: it must look like {shape}", error.line(), error.column())
    })?;
    auths.get(server).map(|entry| with_auth(DockerCredentials::default(), &entry.auth)).transpose()
}

fn with_auth(login: DockerCredentials, auth: &str) -> Result<DockerCredentials> {
    // The `base64` command breaks its output into lines.
    let decoded = BASE64_STANDARD.decode(auth.replace(['\r', '\n'], ""));
    let decoded = decoded.ok().context("its `auth` is not base64")?;
    let decoded = String::from_utf8(decoded).ok().context("its `auth` is not UTF-8")?;
    let (user, password) = decoded.split_once(':').context("its `auth` has no password")?;
    Ok(DockerCredentials { username: Some(user.into()), password: Some(password.into()), ..login })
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

    let exit = scope.ask(&[helper, "get"], server).await?;
    if !exit.status.success() {
        let said = [&exit.stdout[..], &exit.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        ensure!(said.contains("credentials not found"), "{helper} failed: {}", said.trim());
        return Ok(None);
    }
    // The parser's message could quote the secret.
    let answer = serde_json::from_slice(&exit.stdout).ok();
    let Answer { username, secret } = answer.context(format!("{helper} did not print a login"))?;
    let mut login = DockerCredentials::default();
    match &*username {
        _ if secret.is_empty() => return Ok(None),
        "<token>" => login.identitytoken = Some(secret),
        _ => (login.username, login.password) = (Some(username), Some(secret)),
    }
    Ok(Some(login))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use serde_json::{Value, json};

    use super::*;
    use crate::logs::{Source, Store};

    fn auths(users: &[(&str, &str)]) -> Value {
        let entry = |user| json!({"auth": BASE64_STANDARD.encode(format!("{user}:password"))});
        json!({"auths": Value::from_iter(users.iter().map(|(server, user)| (*server, entry(user))))})
    }

    fn scope_with(config: &Value, variable: &str) -> (Scope, tempfile::TempDir) {
        let (dir, host) = (tempfile::tempdir().unwrap(), Host::from_env());
        fs::write(dir.path().join("config.json"), config.to_string()).unwrap();
        host.set_var("DOCKER_CONFIG", dir.path().to_str());
        host.set_var("DOCKER_AUTH_CONFIG", Some(variable));
        host.lead_path_with(dir.path());
        (Scope::new(host, Store::temporary().unwrap().log(&"app".into(), Source::Build)), dir)
    }

    async fn user(domain: &str, scope: &Scope) -> String {
        login(domain, scope).await.and_then(|login| login.username).unwrap_or_default()
    }

    #[tokio::test]
    async fn the_variable_comes_before_the_file_unless_it_is_malformed() {
        let config = auths(&[("a.test", "file"), ("b.test", "file")]);
        let variable = auths(&[("a.test", "variable"), (HUB, "hub")]).to_string();
        let (scope, _dir) = scope_with(&config, &variable);
        for (domain, name) in [("a.test", "variable"), ("b.test", "file"), ("docker.io", "hub")] {
            assert_eq!(user(domain, &scope).await, name);
        }
        for bad in ["{", r#"{"auths": "secret"}"#, r#"{"auths": {"a.test": {"auth": "secret"}}}"#] {
            let (scope, _dir) = scope_with(&config, bad);
            assert_eq!(user("a.test", &scope).await, "file");
            let error = from_variable("a.test", &scope.host).unwrap_err();
            assert!(!format!("{error:#}").contains("secret"), "{error:#}");
        }
    }

    #[tokio::test]
    async fn only_dockers_own_registries_fall_back_on_the_hubs_login() {
        let mut config = auths(&[(HUB, "hub"), ("registry.scout.docker.com", "own")]);
        config["auths"]["dhi.io"] = json!({});
        let (scope, _dir) = scope_with(&config, "");
        for (domain, name) in
            [("dhi.io", "hub"), ("registry.scout.docker.com", "own"), ("dhi.io.test", "")]
        {
            assert_eq!(user(domain, &scope).await, name);
        }
        assert_eq!(login("dhi.io", &scope).await.unwrap().serveraddress.unwrap(), "dhi.io");
    }

    #[tokio::test]
    async fn a_helper_is_asked_once_for_each_registry_in_each_run() {
        let (scope, dir) = scope_with(&json!({"credsStore": "test"}), "");
        let helper = dir.path().join("docker-credential-test");
        let script = r#"#!/bin/sh
            echo >>"$0.runs"; echo '{"Username": "'$(cat)$(grep -c '' "$0.runs")'", "Secret": "s"}'"#;
        fs::write(&helper, script).unwrap();
        fs::set_permissions(&helper, fs::Permissions::from_mode(0o700)).unwrap();
        let clone = scope.clone();
        assert_eq!(tokio::join!(user("a", &scope), user("a", &clone)), ("a1".into(), "a1".into()));
        assert_eq!(user("b", &scope).await, "b2");
        assert_eq!(user("a", &Scope::new(scope.host, scope.log)).await, "a3");
    }
}
