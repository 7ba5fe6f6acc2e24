//! Reading and writing one repository of an image registry, without Docker.
//!
//! Blobs and manifests go in and come out, each named by a *version*: a tag or a digest. The first
//! request connects. A manifest must be pushed after the blobs that it names.

mod connection;
mod digest;
pub mod local;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::TryStreamExt;
use http::StatusCode;
use oci_client::{
    RegistryOperation::{Pull, Push},
    errors::OciDistributionError as OciError,
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
        OCI_IMAGE_MEDIA_TYPE,
    },
};
use serde_json::Value;
use tokio::{io::AsyncRead, sync::OnceCell, time::timeout};
use tokio_util::io::ReaderStream;

use self::connection::Connection;
pub use self::digest::{BlobId, DigestWriter};
use crate::{formats::reference::Reference, process::Scope};

const ANY_MANIFEST: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];
/// The limit of every request but the upload of a blob.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub struct Repository {
    image: Reference,
    /// Finds the user's Docker login. Without a scope, requests are anonymous.
    scope: Option<Scope>,
    connection: Arc<OnceCell<Connection>>,
}

impl Repository {
    pub fn new(image: Reference, scope: Option<Scope>) -> Self {
        Self { image, scope, connection: Arc::default() }
    }

    /// Another repository of the same registry, on the same connection.
    pub fn beside(&self, image: Reference, scope: Option<Scope>) -> Self {
        Self { image, scope, connection: self.connection.clone() }
    }

    /// Fails if the registry does not answer.
    pub async fn is_plain_http(&self) -> Result<bool> {
        Ok(self.connect().await?.is_plain_http())
    }

    /// `None` if the registry lacks this version, or will not show it.
    pub async fn digest_of(&self, version: &str) -> Result<Option<String>> {
        let (client, login, image) =
            self.connect().await?.prepare(&self.image, Pull, version).await?;
        Ok(self.answer(client.fetch_manifest_digest(&image, login)).await?.ok())
    }

    /// The manifest's text and digest. `None` if the registry lacks this version.
    pub async fn manifest(&self, version: &str) -> Result<Option<(Bytes, String)>> {
        let (client, login, image) =
            self.connect().await?.prepare(&self.image, Pull, version).await?;
        match self.answer(client.pull_manifest_raw(&image, login, &ANY_MANIFEST)).await? {
            Err(OciError::ServerError { code: 404, .. }) => Ok(None),
            Err(OciError::RegistryError { envelope, .. }) if is_absence(&envelope) => Ok(None),
            found => Ok(Some(found.map_err(|error| self.explain("read", error))?)),
        }
    }

    /// An image's configuration. Of an image for several platforms, it is the first for Linux.
    pub async fn config(&self, version: &str) -> Result<Value> {
        let (client, login, image) =
            self.connect().await?.prepare(&self.image, Pull, version).await?;
        let pulled = self.answer(client.pull_manifest_and_config(&image, login)).await?;
        let (.., config) = pulled.map_err(|error| self.explain("read", error))?;
        Ok(serde_json::from_str(&config)?)
    }

    pub async fn push_blob(
        &self,
        id: &BlobId,
        content: impl AsyncRead + Send + 'static,
    ) -> Result<()> {
        let (client, _, image) =
            self.connect().await?.prepare(&self.image, Push, &id.digest).await?;
        let chunks = ReaderStream::with_capacity(content, 1 << 20).map_err(OciError::from);
        let pushed = client.push_blob_stream(&image, chunks, &id.digest, Some(id.size)).await;
        pushed.map(drop).map_err(|error| self.explain("push to", error))
    }

    /// The text is sent as it is, so that it keeps its digest.
    pub async fn push_manifest(&self, tag: &str, text: Bytes) -> Result<()> {
        let manifest: Value = serde_json::from_slice(&text)?;
        // Only OCI's own two types may go unstated.
        let is_index = manifest["manifests"].is_array();
        let implied = if is_index { OCI_IMAGE_INDEX_MEDIA_TYPE } else { OCI_IMAGE_MEDIA_TYPE };
        let media_type = manifest["mediaType"].as_str().unwrap_or(implied).parse()?;
        let (client, _, image) = self.connect().await?.prepare(&self.image, Push, tag).await?;
        let pushed = self.answer(client.push_manifest_raw(&image, text, media_type)).await?;
        pushed.map(drop).map_err(|error| self.explain("push to", error))
    }

    pub async fn tag(&self, digest: &str, tag: &str) -> Result<()> {
        let (text, _) = self.manifest(digest).await?.context("the registry lacks the image")?;
        self.push_manifest(tag, text).await
    }

    pub async fn delete_manifest(&self, version: &str) -> Result<()> {
        self.connect().await?.delete(&self.image, &format!("manifests/{version}")).await
    }

    pub async fn delete_blob(&self, digest: &str) -> Result<()> {
        self.connect().await?.delete(&self.image, &format!("blobs/{digest}")).await
    }

    async fn connect(&self) -> Result<&Connection> {
        let open = || Box::pin(Connection::open(&self.image, self.scope.as_ref()));
        self.connection.get_or_try_init(open).await.with_context(|| self.unreachable())
    }

    /// The outer error says that the registry gave no answer. The inner one is its refusal.
    async fn answer<T>(
        &self,
        request: impl Future<Output = Result<T, OciError>>,
    ) -> Result<Result<T, OciError>> {
        match timeout(ANSWER_WITHIN, request).await.with_context(|| self.unreachable())? {
            Err(error @ OciError::RequestError(_)) => Err(self.explain("reach", error)),
            answer => Ok(answer),
        }
    }

    fn unreachable(&self) -> String {
        format!("cannot reach the registry {}", self.image.domain)
    }

    /// Leaves out the request's URL, which for an upload is long and may hold a signature.
    fn explain(&self, verb: &str, error: OciError) -> anyhow::Error {
        let failed = format!("cannot {verb} {}", self.image.name());
        let (code, body) = match error {
            OciError::RequestError(error) => {
                return anyhow!(error.without_url()).context(self.unreachable());
            }
            OciError::UnauthorizedError { .. } => (401, String::new()),
            OciError::ServerError { code, message, .. } => (code, message),
            other => return anyhow!("{failed}: {other}"),
        };
        let body: Value = serde_json::from_str(&body).unwrap_or_default();
        let said = body["errors"][0]["message"].as_str().map(|text| format!(": {text}"));
        let advice = matches!(code, 401 | 403)
            .then(|| format!(" Try `docker login {}`.", self.image.domain));
        let status = StatusCode::from_u16(code).unwrap_or_default();
        anyhow!("{failed}: {status}{}.{}", said.unwrap_or_default(), advice.unwrap_or_default())
    }
}

fn is_absence(envelope: &oci_client::errors::OciEnvelope) -> bool {
    use oci_client::errors::OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
    envelope.errors.iter().any(|it| matches!(it.code, ManifestUnknown | NameUnknown | NotFound))
}
