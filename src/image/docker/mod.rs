//! The connection to a Docker engine.

mod endpoint;
pub mod podman;
mod raw;
mod reply;
mod silence;
mod transport;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bollard::{
    API_DEFAULT_VERSION as NEWEST_API, BollardRequest, ClientVersion,
    errors::Error as ApiError,
    models::ImageInspect,
    query_parameters::{InspectImageOptions, TagImageOptions},
};
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::timeout};

use self::transport::Transport;
pub use self::{
    endpoint::{Endpoint, engine_env},
    reply::{BuildFailed, BuildProgress, follow_build},
    silence::WentSilent,
};
use super::{
    bases::Looks,
    credentials,
    patch::Errands,
    registry::{self, Repository},
};
use crate::{
    formats::reference::Reference,
    model::ClusterInfo,
    process::{Host, Scope},
};

const OLDEST_API: ClientVersion = ClientVersion { major_version: 1, minor_version: 41 };
/// Docker Desktop takes several seconds to wake from its resource saver.
const ANSWER_WITHIN: Duration = Duration::from_secs(20);
/// The seconds that any other reply may take to start. A busy engine is slow to delete or list
/// images.
const REPLY_WITHIN: u64 = 600;
/// If a registry takes longer than this to answer, it is quicker to build or push again.
const REGISTRY_WITHIN: Duration = Duration::from_secs(5);

type SharedDigest = Arc<OnceCell<Option<String>>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Builder {
    BuildKit,
    Classic,
    /// The engine is Podman, whose builder takes the classic one's requests.
    Podman,
}

/// A connected Docker engine. Cheap to clone.
#[derive(Clone)]
pub struct Docker {
    api: bollard::Docker,
    transport: Transport,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) builder: Builder,
    base_digests: Arc<Mutex<HashMap<Reference, SharedDigest>>>,
    pub(super) base_looks: Arc<Looks>,
    pub(super) errands: Arc<Errands>,
}

impl Docker {
    /// The engine that the `docker` command would use, or with `cluster`, the one that builds for
    /// it (minikube's own). An error says what is wrong and what to try.
    pub async fn connect(host: &Host, cluster: Option<&ClusterInfo>) -> Result<Self> {
        let endpoint = Arc::new(Endpoint::find(host, cluster).await?);
        let transport = Transport::new(&endpoint, host)?;
        // Unlike `/version`, which starts other programs, this answers at once.
        let ping = http::Request::get(format!("{}/_ping", transport.origin()));
        let pong =
            answer(&endpoint, transport.send(ping.body(bollard::body_full(Default::default()))?))
                .await?;
        let version = api_version(pong.headers())
            .with_context(|| format!("what answers at {} is not Docker", endpoint.address))?;
        ensure!(
            version >= OLDEST_API,
            "Docker at {} speaks API {version}, and kilter needs {OLDEST_API} or later. \
             Upgrade to Docker 20.10 or later.",
            endpoint.address
        );
        let builder = match host.var("DOCKER_BUILDKIT").as_deref() {
            _ if pong.headers().contains_key("Libpod-Api-Version") => Builder::Podman,
            Some("0" | "false") => Builder::Classic,
            _ => Builder::BuildKit,
        };
        let shared = transport.clone();
        let send = move |request: BollardRequest| match builder {
            Builder::Podman => podman::send(&shared, request),
            _ => shared.send(request),
        };
        let api = bollard::Docker::connect_with_custom_transport(
            send,
            Some(transport.origin()),
            REPLY_WITHIN,
            if version < *NEWEST_API { &version } else { NEWEST_API },
        )?;
        let (base_digests, base_looks, errands) = Default::default();
        Ok(Self { api, transport, endpoint, builder, base_digests, base_looks, errands })
    }

    pub fn api(&self) -> &bollard::Docker {
        &self.api
    }

    pub fn address(&self) -> &str {
        &self.endpoint.address
    }

    pub fn is_podman(&self) -> bool {
        self.builder == Builder::Podman
    }

    pub fn product(&self) -> &'static str {
        if self.is_podman() { "Podman" } else { "Docker" }
    }

    /// Names the engine's version, address and builder.
    pub async fn describe(&self) -> Result<String> {
        let version = answer(&self.endpoint, self.api.version()).await?.version.unwrap_or_default();
        let builder = match self.builder {
            Builder::BuildKit => "BuildKit",
            Builder::Classic => "the classic builder",
            Builder::Podman => "Buildah",
        };
        let (address, api) = (&self.endpoint.address, self.api.client_version());
        Ok(format!("{version} at {address}, API {api}, with {builder}"))
    }

    /// See [`Endpoint::env`].
    pub fn env(&self) -> Vec<(String, String)> {
        self.endpoint.env()
    }

    /// Fails if the engine does not answer now.
    pub async fn ping(&self) -> Result<()> {
        answer(&self.endpoint, self.api.ping()).await.map(drop)
    }

    pub(super) async fn image(&self, name: &str) -> Result<Option<ImageInspect>> {
        self.inspect_image(name, None).await
    }

    /// With containerd's image store and Docker 28 or later, this lists its manifests too.
    pub(super) async fn image_in_full(&self, name: &str) -> Result<Option<ImageInspect>> {
        let options = InspectImageOptions { manifests: true, ..Default::default() };
        self.inspect_image(name, Some(options)).await
    }

    async fn inspect_image(
        &self,
        name: &str,
        options: Option<InspectImageOptions>,
    ) -> Result<Option<ImageInspect>> {
        self.errands.until_loaded(name).await;
        match self.api.inspect_image(name, options).await {
            Err(ApiError::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            image => Ok(Some(image.with_context(|| format!("cannot inspect {name}"))?)),
        }
    }

    pub(super) async fn tag(&self, id: &str, name: &str) -> Result<()> {
        let parsed = Reference::parse(name)?;
        let options = TagImageOptions { repo: Some(parsed.name()), tag: parsed.tag };
        self.api.tag_image(id, Some(options)).await.with_context(|| format!("cannot tag {name}"))
    }

    /// The digest that the image's registry has under this name now.
    pub(super) async fn remote_digest(&self, image: &Reference, scope: &Scope) -> Option<String> {
        if self.endpoint.address.starts_with("unix://")
            && let Some(digest) = registry::local::digest_of(image).await
        {
            return Some(digest);
        }
        // Podman has no call that asks a registry.
        if self.is_podman() {
            let repository = Repository::new(image.clone(), Some(scope.clone()));
            let digest = repository.digest_of(image.tag.as_deref().unwrap_or("latest"));
            return timeout(REGISTRY_WITHIN, digest).await.ok()?.ok()?;
        }
        let (name, login) = (image.to_string(), credentials::login(&image.domain, scope).await);
        let found = timeout(REGISTRY_WITHIN, self.api.inspect_registry_image(&name, login)).await;
        found.ok()?.ok()?.descriptor.digest
    }

    /// Asks for [`Self::remote_digest`] only once, so that an edit never waits for a faraway
    /// registry.
    pub(super) async fn base_digest(&self, image: &Reference, scope: &Scope) -> Option<String> {
        let digest = self.base_digests.lock().entry(image.clone()).or_default().clone();
        digest.get_or_init(|| self.remote_digest(image, scope)).await.clone()
    }
}

fn api_version(headers: &HeaderMap) -> Option<ClientVersion> {
    let (major, minor) = headers.get("Api-Version")?.to_str().ok()?.split_once('.')?;
    Some(ClientVersion { major_version: major.parse().ok()?, minor_version: minor.parse().ok()? })
}

async fn answer<T>(
    endpoint: &Endpoint,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T> {
    let cause = match timeout(ANSWER_WITHIN, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => anyhow!(error).root_cause().to_string(),
        Err(_) => format!("no answer in {ANSWER_WITHIN:?}"),
    };
    let advice = match cause.contains("Permission denied") {
        true => "Add yourself to the `docker` group, or use rootless Docker",
        false => "Start Docker or Podman's socket, or check DOCKER_HOST and `docker context ls`",
    };
    bail!("nothing answers at {}: {cause}. {advice}.", endpoint.address)
}
