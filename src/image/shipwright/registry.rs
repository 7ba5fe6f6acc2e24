//! The little of the OCI distribution API that a bundle needs.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use http::{Method, StatusCode, header};
use parking_lot::Mutex;
use reqwest::{Body, Client, RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::{Url, form_urlencoded};

use super::hashing::digest;
use crate::{dockerfile::Base, image::credentials, process::Scope, reference::Reference};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ANY_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
/// For all but uploads.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub struct Repository {
    image: Reference,
    /// For finding the user's login. Without it, requests are anonymous.
    scope: Option<Scope>,
    /// With the URL of the repository.
    connection: OnceCell<(Client, Url)>,
    authorization: Mutex<Option<String>>,
}

impl Repository {
    pub fn new(image: Reference, scope: Option<Scope>) -> Self {
        Self { image, scope, connection: OnceCell::new(), authorization: Mutex::default() }
    }

    /// Fails if the registry does not answer.
    pub async fn is_plain_http(&self) -> Result<bool> {
        Ok(self.connect().await?.1.scheme() == "http")
    }

    /// `None` if it has no such tag or digest.
    pub async fn digest_of(&self, version: &str) -> Result<Option<String>> {
        let reply = self.send(Method::HEAD, &format!("manifests/{version}"), ask).await?;
        let digest = reply.headers().get("Docker-Content-Digest").and_then(|d| d.to_str().ok());
        Ok(digest.filter(|_| reply.status().is_success()).map(str::to_owned))
    }

    /// With its digest. `None` if it has no such tag or digest.
    pub async fn manifest(&self, version: &str) -> Result<Option<(String, Value)>> {
        let reply = self.send(Method::GET, &format!("manifests/{version}"), ask).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let manifest = reply.error_for_status()?.bytes().await?;
        Ok(Some((digest(&manifest), serde_json::from_slice(&manifest)?)))
    }

    /// Of an image for several platforms, the first for Linux. `None` if it cannot be read.
    pub async fn base(&self, version: &str) -> Option<Base> {
        let (_, mut manifest) = self.manifest(version).await.ok()??;
        if let Some(all) = manifest["manifests"].as_array() {
            let linux = all.iter().find(|it| it["platform"]["os"] == "linux")?;
            manifest = self.manifest(linux["digest"].as_str()?).await.ok()??.1;
        }
        let blob = format!("blobs/{}", manifest["config"]["digest"].as_str()?);
        let reply = self.send(Method::GET, &blob, ask).await.ok()?.error_for_status().ok()?;
        let image: Value = serde_json::from_slice(&reply.bytes().await.ok()?).ok()?;
        let list = |key| serde_json::from_value(image["config"][key].clone()).unwrap_or_default();
        Some(Base { env: list("Env"), triggers: list("OnBuild") })
    }

    /// `path` is `manifests/VERSION` or `blobs/DIGEST`.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let status = self.send(Method::DELETE, path, ask).await?.status();
        ensure!(status.is_success(), "the registry answered {status}");
        Ok(())
    }

    pub async fn push_blob(
        &self,
        digest: &str,
        size: u64,
        body: impl Fn() -> Result<Body>,
    ) -> Result<()> {
        let empty = |request: RequestBuilder| Ok(request.header(header::CONTENT_LENGTH, 0));
        let begun = self.accepted(self.send(Method::POST, "blobs/uploads/", empty).await?).await?;
        let location =
            begun.headers().get(header::LOCATION).context("the registry gave no upload URL")?;
        let mut url = begun.url().join(location.to_str()?)?;
        url.query_pairs_mut().append_pair("digest", digest);
        let upload = |request: RequestBuilder| {
            let request = request.header(header::CONTENT_TYPE, "application/octet-stream");
            Ok(request.header(header::CONTENT_LENGTH, size).body(body()?))
        };
        self.accepted(self.send(Method::PUT, url.as_str(), upload).await?).await.map(drop)
    }

    pub async fn push_manifest(&self, tag: &str, manifest: &str) -> Result<()> {
        self.put_manifest(tag, MANIFEST, manifest.as_bytes()).await
    }

    pub async fn tag(&self, digest: &str, tag: &str) -> Result<()> {
        let found = self.send(Method::GET, &format!("manifests/{digest}"), ask).await?;
        let found = self.accepted(found).await?;
        let kind = found.headers().get(header::CONTENT_TYPE).context("the manifest has no type")?;
        let kind = kind.to_str()?.to_owned();
        self.put_manifest(tag, &kind, &found.bytes().await?).await
    }

    async fn put_manifest(&self, tag: &str, kind: &str, manifest: &[u8]) -> Result<()> {
        let put = |r: RequestBuilder| {
            Ok(r.header(header::CONTENT_TYPE, kind)
                .body(manifest.to_owned())
                .timeout(ANSWER_WITHIN))
        };
        self.accepted(self.send(Method::PUT, &format!("manifests/{tag}"), put).await?)
            .await
            .map(drop)
    }

    async fn accepted(&self, reply: Response) -> Result<Response> {
        let (status, Reference { domain, .. }) = (reply.status(), &self.image);
        if status.is_success() {
            return Ok(reply);
        }
        let body: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        let said = body["errors"][0]["message"].as_str().unwrap_or_default();
        let is_denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let advice =
            if is_denied { format!(" Try `docker login {domain}`.") } else { String::new() };
        bail!("cannot push to {}: {status}: {said}.{advice}", self.image.name())
    }

    /// HTTPS, or else HTTP if the registry is on this machine or a private network.
    async fn connect(&self) -> Result<&(Client, Url)> {
        let Reference { domain, path, .. } = &self.image;
        let connect = async {
            let host = if self.image.is_on_hub() { "registry-1.docker.io" } else { domain };
            let url = |scheme| Url::parse(&format!("{scheme}://{host}/v2/{path}/"));
            let is_near = is_near(url("https")?.host_str().unwrap_or_default());
            let client = Client::builder().user_agent("kilter").connect_timeout(ANSWER_WITHIN);
            let client = if is_near { client.no_proxy() } else { client }.build()?;
            let ping = async |url: Url| {
                client.get(url.join("/v2/")?).timeout(ANSWER_WITHIN).send().await?;
                anyhow::Ok((client.clone(), url))
            };
            match ping(url("https")?).await {
                // A registry that speaks TLS badly answers plain HTTP with an error, too.
                Err(error) if is_near && !format!("{error:#}").contains("certificate") => {
                    ping(url("http")?).await
                }
                secure => secure,
            }
        };
        let connected = self.connection.get_or_try_init(|| connect).await;
        connected.with_context(|| format!("cannot reach the registry {domain}"))
    }

    /// Logs in when challenged, and then sends the request again.
    async fn send(
        &self,
        method: Method,
        path: &str,
        complete: impl Fn(RequestBuilder) -> Result<RequestBuilder>,
    ) -> Result<Response> {
        let (client, base) = self.connect().await?;
        let url = base.join(path)?;
        // An upload may be handed to another host, which must not see the login.
        let is_registry = url.host() == base.host();
        let attempt = || async {
            let mut request = complete(client.request(method.clone(), url.clone()))?;
            if let Some(value) = self.authorization.lock().clone().filter(|_| is_registry) {
                request = request.header(header::AUTHORIZATION, value);
            }
            let reply = request.send().await.map_err(reqwest::Error::without_url);
            reply.with_context(|| format!("cannot reach the registry {}", self.image.domain))
        };
        let reply = attempt().await?;
        match reply.headers().get(header::WWW_AUTHENTICATE) {
            Some(challenge) if is_registry && reply.status() == StatusCode::UNAUTHORIZED => {
                let actions = match method {
                    Method::HEAD | Method::GET => "pull",
                    Method::DELETE => "pull,push,delete",
                    _ => "pull,push",
                };
                let answer = self.answer(challenge.to_str()?, actions, client).await?;
                *self.authorization.lock() = answer;
                attempt().await
            }
            _ => Ok(reply),
        }
    }

    async fn answer(
        &self,
        challenge: &str,
        actions: &str,
        client: &Client,
    ) -> Result<Option<String>> {
        let Reference { domain, path, .. } = &self.image;
        let login = match &self.scope {
            Some(scope) => credentials::login(domain, scope).await.unwrap_or_default(),
            None => Default::default(),
        };
        let basic = login.username.zip(login.password).map(|(user, password)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        if !challenge.to_lowercase().starts_with("bearer") {
            return Ok(basic);
        }
        let field = |key| challenge.split_once(&format!("{key}=\""))?.1.split('"').next();
        let realm = field("realm").context("the registry named no token server")?;
        let scope = format!("repository:{path}:{actions}");
        let asked = [("service", field("service").unwrap_or_default()), ("scope", &scope)];
        let request = match (login.identitytoken.filter(|token| !token.is_empty()), basic) {
            (Some(token), _) => {
                let grant = [
                    ("grant_type", "refresh_token"),
                    ("refresh_token", &token),
                    ("client_id", "kilter"),
                ];
                let mut form = form_urlencoded::Serializer::new(String::new());
                let form = form.extend_pairs(asked).extend_pairs(grant).finish();
                client
                    .post(realm)
                    .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(form)
            }
            (None, basic) => {
                let request = client.get(Url::parse_with_params(realm, asked)?);
                basic.into_iter().fold(request, |r, basic| r.header(header::AUTHORIZATION, basic))
            }
        };
        let reply = request.timeout(ANSWER_WITHIN).send().await?;
        let status = reply.status();
        ensure!(
            status.is_success(),
            "{domain} refused the login ({status}). Try `docker login {domain}`."
        );
        let granted: Value = serde_json::from_slice(&reply.bytes().await?)?;
        let token = granted["token"].as_str().or(granted["access_token"].as_str());
        Ok(token.map(|token| format!("Bearer {token}")))
    }
}

/// Completes a request that sends no body.
fn ask(request: RequestBuilder) -> Result<RequestBuilder> {
    Ok(request.header(header::ACCEPT, ANY_MANIFEST).timeout(ANSWER_WITHIN))
}

fn is_near(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_loopback(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
