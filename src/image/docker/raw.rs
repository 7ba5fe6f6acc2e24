//! The requests that bollard cannot make, or whose answers it cannot read.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use base64::prelude::*;
use bollard::{BollardRequest, models::ContainerInspectResponse};
use http::{Method, Response, StatusCode, request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use super::{Docker, REPLY_WITHIN, podman};

type Query<'a> = &'a [(&'a str, String)];

impl Docker {
    /// The start of a request for [`Self::send`].
    pub(in crate::image) fn post(&self, path: &str, query: Query) -> request::Builder {
        self.request(Method::POST, path, query)
    }

    pub(in crate::image) async fn send(
        &self,
        request: BollardRequest,
    ) -> Result<Response<Incoming>> {
        self.accepted(self.transport.send(request).await.context("cannot reach Docker")?).await
    }

    /// `None` if it is gone.
    pub async fn container(&self, id: &str) -> Result<Option<ContainerInspectResponse>> {
        let response = self.ask(Method::GET, &format!("/containers/{id}/json"), &[]).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let body = self.accepted(response).await?.into_body().collect().await?.to_bytes();
        let mut container: Value = serde_json::from_slice(&body)?;
        podman::translate_health(&mut container);
        Ok(Some(serde_json::from_slice(&serde_json::to_vec(&container)?)?))
    }

    /// Where a symlink in a container leads. If that is nowhere, Podman tells it with a 404.
    pub async fn link_target(&self, id: &str, link: &Path) -> Option<String> {
        let (path, query) =
            (format!("/containers/{id}/archive"), [("path", link.display().to_string())]);
        let response = self.ask(Method::HEAD, &path, &query).await.ok()?;
        let stat = response.headers().get("X-Docker-Container-Path-Stat")?;
        let stat = BASE64_STANDARD.decode(stat).or_else(|_| BASE64_URL_SAFE.decode(stat)).ok()?;
        serde_json::from_slice::<Value>(&stat).ok()?["linkTarget"].as_str().map(str::to_owned)
    }

    async fn ask(
        &self,
        method: Method,
        path: &str,
        query: Query<'_>,
    ) -> Result<Response<Incoming>> {
        let request = self.request(method, path, query).body(bollard::body_full(<_>::default()))?;
        Ok(timeout(Duration::from_secs(REPLY_WITHIN), self.transport.send(request)).await??)
    }

    fn request(&self, method: Method, path: &str, query: Query) -> request::Builder {
        let (origin, version) = (self.transport.origin(), self.api.client_version());
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        request::Builder::new().method(method).uri(format!("{origin}/v{version}{path}?{query}"))
    }

    async fn accepted(&self, response: Response<Incoming>) -> Result<Response<Incoming>> {
        let status = response.status();
        if status.is_client_error() || status.is_server_error() {
            let body = response.into_body().collect().await?.to_bytes();
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            let body = String::from_utf8_lossy(&body);
            let message = reply["message"].as_str().unwrap_or(body.trim());
            bail!("{} answered {status}: {message}", self.product());
        }
        Ok(response)
    }
}
