//! The `oidc` auth provider, as a credential plugin: a user's name goes in, and a valid token comes out.
//!
//! Many issuers take a refresh token only once, so it must live in one place: the user's own
//! kubeconfig. A `kubectl` that refreshed the copy that kilter gives it would log the user out. So
//! that copy names this plugin instead, and kilter's own client uses it too.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode, Kubeconfig as File};
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::{Value, json};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::stored::Stored;
use crate::{
    k8s::{kubeconfig::read_file, manifest::text},
    support::proxy::Proxies,
};

/// The command of kilter's that prints [`credential`].
pub const COMMAND: &str = "oidc-token";
const API_VERSION: &str = "client.authentication.k8s.io/v1beta1";
/// A token with less time left than this is renewed.
const EARLY: Duration = Duration::from_secs(10);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// Gives each OIDC user of `file`, which was read from `path`, the plugin in place of their tokens.
pub fn delegate(file: &mut File, path: &Path) {
    for named in &mut file.auth_infos {
        if let Some(user) = &mut named.auth_info
            && user.auth_provider.as_ref().is_some_and(|provider| provider.name == "oidc")
            // A pipe cannot be read again, so its token is used as it is.
            && path.is_file()
            && let Ok(kilter) = std::env::current_exe()
        {
            let args = [COMMAND, "--", &path.to_string_lossy(), &named.name].map(String::from);
            user.auth_provider = None;
            // `kubectl` runs no plugin for a user with a certificate, so the plugin gives that too.
            (user.client_certificate, user.client_certificate_data) = (None, None);
            (user.client_key, user.client_key_data) = (None, None);
            user.exec = Some(ExecConfig {
                api_version: Some(API_VERSION.into()),
                command: Some(kilter.to_string_lossy().into()),
                args: Some(args.into()),
                interactive_mode: Some(ExecInteractiveMode::Never),
                ..ExecConfig::default()
            });
        }
    }
}

/// What the plugin prints. `warn` is told if new tokens could not be saved.
pub async fn credential(kubeconfig: &Path, user: &str, warn: impl Fn(String)) -> Result<Value> {
    let stored = Stored::open(kubeconfig, user)?;
    let provider = stored.provider()?;
    let mut token = text(&provider, "/id-token").to_owned();
    if end_of(&token).is_none_or(|end| end < Timestamp::now() + EARLY) {
        stored.await_writable()?;
        let issuer = text(&provider, "/idp-issuer-url");
        let new = refresh(&provider).await;
        let new = new.with_context(|| format!("cannot renew the login of {user} at {issuer}"))?;
        token = text(&new, "/id_token").to_owned();
        let tokens = [("id-token", &*token), ("refresh-token", text(&new, "/refresh_token"))];
        if let Err(error) = stored.save(tokens.into_iter().filter(|(_, new)| !new.is_empty())) {
            warn(format!("Cannot save the new tokens in {}: {error:#}", kubeconfig.display()));
        }
        ensure!(!token.is_empty(), "{issuer} sent no ID token. Log in with the scope `openid`");
    }
    let named = read_file(kubeconfig)?.auth_infos.into_iter().find(|named| named.name == user);
    let own = json!(named.and_then(|named| named.auth_info));
    let status = json!({
        "token": token,
        "expirationTimestamp": end_of(&token),
        "clientCertificateData": pem(&own, "client-certificate")?,
        "clientKeyData": pem(&own, "client-key")?,
    });
    Ok(json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}))
}

fn end_of(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('='));
    let claims: Value = serde_json::from_slice(&claims.ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}

/// Returns the issuer's answer, which holds the new tokens.
async fn refresh(provider: &Value) -> Result<Value> {
    let [issuer, id, secret, token] =
        ["/idp-issuer-url", "/client-id", "/client-secret", "/refresh-token"]
            .map(|key| text(provider, key));
    ensure!(!token.is_empty(), "it has expired, and there is no refresh-token. Log in again");
    let client = client(provider)?;
    let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let found = answer(client.get(discovery)).await??;
    let post = |more: &[(&str, &str)]| {
        let form = Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", token)])
            .extend_pairs(more.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        let post = client.post(text(&found, "/token_endpoint")).body(form);
        post.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
    };
    // Some issuers want the client named in a header, and others in the form.
    let escaped = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
    match answer(post(&[]).basic_auth(escaped(id), Some(escaped(secret)))).await? {
        Err(_) => answer(post(&[("client_id", id), ("client_secret", secret)])).await?,
        accepted => accepted,
    }
}

fn client(provider: &Value) -> Result<Client> {
    let client = Proxies::from_env().client().timeout(ANSWER_WITHIN);
    let client = match pem(provider, "idp-certificate-authority")? {
        Some(roots) => client.tls_certs_only(Certificate::from_pem_bundle(roots.as_bytes())?),
        None => client,
    };
    Ok(client.build()?)
}

/// What `settings` hold as `KEY-data`, or else in the file that `KEY` names.
fn pem(settings: &Value, key: &str) -> Result<Option<String>> {
    let bytes = match ["-data", ""].map(|end| text(settings, &format!("/{key}{end}"))) {
        ["", ""] => return Ok(None),
        ["", file] => fs::read(file).with_context(|| format!("cannot read {file}"))?,
        [data, _] => BASE64_STANDARD.decode(data).context(format!("{key}-data is not base64"))?,
    };
    Ok(Some(String::from_utf8_lossy(&bytes).into()))
}

/// The outer error says that the issuer gave no answer. The inner one is its refusal.
async fn answer(request: RequestBuilder) -> Result<Result<Value>> {
    let reply = request.send().await?;
    let (status, body) = (reply.status(), reply.bytes().await?);
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let accepted = || {
        if !status.is_success() {
            let said =
                [&status.to_string(), text(&body, "/error"), text(&body, "/error_description")];
            bail!("{}", Vec::from_iter(said.into_iter().filter(|it| !it.is_empty())).join(": "));
        }
        Ok(body)
    };
    Ok(accepted())
}
