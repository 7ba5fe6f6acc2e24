//! Setting up `oci-client` for one registry, with the right scheme and the user's login.
//!
//! That crate can neither delete nor use the identity token that some logins consist of, so the
//! requests for those two are made here.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use bollard::auth::DockerCredentials;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use oci_client::{
    Client, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    manifest::ImageIndexEntry,
    secrets::RegistryAuth,
    token_cache::{RegistryToken, RegistryTokenType},
};
use reqwest::RequestBuilder;
use url::{Url, form_urlencoded};

use super::ANSWER_WITHIN;
use crate::{
    formats::reference::Reference, image::credentials, process::Scope, support::proxy::Proxies,
};

const USER_AGENT: &str = "kilter";

pub struct Connection {
    client: Client,
    http: reqwest::Client,
    /// The registry's `/v2/`.
    root: Url,
    /// The registry's `WWW-Authenticate` header, if that asks for a token.
    token_challenge: Option<String>,
    login: RegistryAuth,
    identity_token: Option<String>,
}

impl Connection {
    /// Uses HTTPS, or else plain HTTP if the registry is on this machine or a private network.
    pub async fn open(image: &Reference, scope: Option<&Scope>) -> Result<Self> {
        let root = |scheme| Url::parse(&format!("{scheme}://{}/v2/", host(image)));
        let is_private = is_private(root("https")?.host_str().unwrap_or_default());
        let proxies = if is_private { Proxies::default() } else { Proxies::from_env() };
        let http = proxies.client().user_agent(USER_AGENT).timeout(ANSWER_WITHIN).build()?;
        let ping = async |root: Url| anyhow::Ok((http.get(root.clone()).send().await?, root));
        let (pong, root) = match ping(root("https")?).await {
            // A bad certificate is the error to show, since that registry does not speak HTTP.
            Err(error) if is_private && !format!("{error:#}").contains("certificate") => {
                ping(root("http")?).await?
            }
            secure => secure?,
        };

        let challenge = pong.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
        let DockerCredentials { username, password, identitytoken, .. } = match scope {
            Some(scope) if challenge.is_some() => {
                credentials::login(&image.domain, scope).await.unwrap_or_default()
            }
            _ => DockerCredentials::default(),
        };
        let login = match username.zip(password) {
            Some((user, password)) => RegistryAuth::Basic(user, password),
            None => RegistryAuth::Anonymous,
        };
        let client = Client::try_from(client_config(&root, &proxies))?;
        if challenge.is_some() {
            client.store_auth_if_needed(host(image), &login).await;
        }
        let token_challenge =
            challenge.filter(|it| it.to_lowercase().starts_with("bearer")).map(str::to_owned);
        let identity_token =
            identitytoken.filter(|token| !token.is_empty() && token_challenge.is_some());
        Ok(Self { client, http, root, token_challenge, login, identity_token })
    }

    pub fn is_plain_http(&self) -> bool {
        self.root.scheme() == "http"
    }

    /// What a call of `oci-client` takes to act on this version.
    pub async fn prepare(
        &self,
        repository: &Reference,
        operation: RegistryOperation,
        version: &str,
    ) -> Result<(&Client, &RegistryAuth, oci_client::Reference)> {
        let (host, path) = (host(repository).to_owned(), repository.path.clone());
        let image = match version.contains(':') {
            true => oci_client::Reference::with_digest(host, path, version.into()),
            false => oci_client::Reference::with_tag(host, path, version.into()),
        };
        if self.identity_token.is_some() {
            let actions = if operation == RegistryOperation::Pull { "pull" } else { "pull,push" };
            let token = RegistryTokenType::Bearer(self.token(repository, actions).await?);
            self.client.tokens.insert(&image, operation, token).await;
        }
        Ok((&self.client, &self.login, image))
    }

    /// `path` is `manifests/VERSION` or `blobs/DIGEST`.
    pub async fn delete(&self, repository: &Reference, path: &str) -> Result<()> {
        let request = self.http.delete(format!("{}{}/{path}", self.root, repository.path));
        let request = match self.token_challenge {
            Some(_) => {
                request.bearer_auth(self.token(repository, "pull,push,delete").await?.token())
            }
            None => self.with_password(request),
        };
        let status = request.send().await?.status();
        ensure!(status.is_success(), "the registry answered {status}");
        Ok(())
    }

    async fn token(&self, repository: &Reference, actions: &str) -> Result<RegistryToken> {
        let Reference { domain, path, .. } = repository;
        let challenge = self.token_challenge.as_deref().unwrap_or_default();
        let field = |key| challenge.split_once(&format!("{key}=\""))?.1.split('"').next();
        let realm = field("realm").context("the registry named no token server")?;
        let scope = format!("repository:{path}:{actions}");
        let wanted = [("service", field("service").unwrap_or_default()), ("scope", &scope)];
        let request = match &self.identity_token {
            Some(token) => {
                let form = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(wanted)
                    .extend_pairs([("grant_type", "refresh_token"), ("client_id", USER_AGENT)])
                    .append_pair("refresh_token", token)
                    .finish();
                let post = self.http.post(realm).body(form);
                post.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            }
            None => self.with_password(self.http.get(realm).query(&wanted)),
        };
        let reply = request.send().await?;
        let status = reply.status();
        ensure!(
            status.is_success(),
            "{domain} refused the login ({status}). Try `docker login {domain}`."
        );
        Ok(reply.json().await?)
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.login {
            RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }
}

fn client_config(root: &Url, proxies: &Proxies) -> ClientConfig {
    let first_for_linux = |images: &[ImageIndexEntry]| {
        let is_linux = |image: &&ImageIndexEntry| {
            image.platform.as_ref().is_some_and(|platform| platform.os.to_string() == "linux")
        };
        Some(images.iter().find(is_linux)?.digest.clone())
    };
    let is_plain = root.scheme() == "http";
    let config = ClientConfig {
        protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        user_agent: USER_AGENT,
        connect_timeout: Some(ANSWER_WITHIN),
        use_monolithic_push: true,
        platform_resolver: Some(Box::new(first_for_linux)),
        http_proxy: proxies.http.as_ref().map(Url::to_string),
        https_proxy: proxies.https.as_ref().map(Url::to_string),
        no_proxy: Some(proxies.curl_exemptions(root)),
        ..ClientConfig::default()
    };
    if config.http_proxy.is_some() || config.https_proxy.is_some() {
        return config;
    }
    // A client with no proxy would read the variables itself, so it gets one that no address uses.
    let no_proxy = Some("*,0.0.0.0/0,::/0".into());
    ClientConfig { http_proxy: Some(root.to_string()), no_proxy, ..config }
}

fn host(image: &Reference) -> &str {
    if image.is_on_hub() { "registry-1.docker.io" } else { &image.domain }
}

pub(super) fn is_private(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_loopback(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
