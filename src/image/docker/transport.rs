//! Carries HTTP requests to an engine, over a Unix socket, TCP, TLS or SSH.
//!
//! bollard's own SSH and TLS do not fit: they carry only bollard's requests, while a build, its
//! BuildKit session and its pings are kilter's own. They also set no TCP keepalive, and take no
//! socket path in an `ssh://` address.

use std::{io, path::Path, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use bollard::{BollardRequest, errors::Error as ApiError};
use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{Request, Response, Uri, header::HOST};
use http_body_util::{BodyExt, Empty};
use hyper::{body::Incoming, client::conn::http1};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connected, Connection, HttpConnector},
    },
    rt::{TokioExecutor, TokioIo},
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::UnixStream,
};
use tower::{BoxError, Service, ServiceExt};
use url::Url;

use super::endpoint::Endpoint;
use crate::{
    process::Host,
    support::proxy::{self, Proxies},
};

/// Finds out that a remote engine's connection has died, as it does when a laptop sleeps.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// A kept connection can die unnoticed behind a proxy or a VM's port-forward. So only those that are
/// slow to make, and check their own health, are kept.
const IDLE_SSH: usize = 4;

pub type PendingResponse = BoxFuture<'static, Result<Response<Incoming>, ApiError>>;
type Dial = Arc<dyn Fn() -> BoxFuture<'static, Result<PingConnection>> + Send + Sync>;

#[derive(Clone)]
pub struct Transport {
    origin: String,
    send: Arc<dyn Fn(BollardRequest) -> PendingResponse + Send + Sync>,
    /// `None` where connections are slow to make.
    dial: Option<Dial>,
}

/// A connection that carries nothing but pings.
pub enum PingConnection {
    Own(http1::SendRequest<Empty<Bytes>>),
    /// Whichever of the kept connections is free. Those check their own health.
    Kept(Transport),
}

impl PingConnection {
    pub async fn ping(&mut self) -> Result<()> {
        let reply = match self {
            Self::Own(sender) => {
                sender.ready().await?;
                let ping = Request::get("/_ping").header(HOST, "docker");
                sender.send_request(ping.body(Empty::new())?).await?
            }
            Self::Kept(transport) => {
                let ping = Request::get(format!("{}/_ping", transport.origin));
                transport.send(ping.body(bollard::body_full(Bytes::new()))?).await?
            }
        };
        Ok(reply.into_body().collect().await.map(drop)?)
    }
}

impl Transport {
    pub fn new(endpoint: &Endpoint, host: &Host) -> Result<Self> {
        let address = &endpoint.address;
        if let Some(socket) = address.strip_prefix("unix://").map(str::to_owned) {
            return Ok(Self::piped(0, move || UnixStream::connect(socket.clone())));
        }
        let url = Url::parse(address).with_context(|| format!("bad Docker host {address:?}"))?;
        let (scheme, port) = match (url.scheme(), &endpoint.certificates) {
            ("ssh", _) => {
                let host = host.clone();
                return Ok(Self::piped(IDLE_SSH, move || dial_ssh(url.clone(), host.clone())));
            }
            ("tcp", None) => ("http", 2375),
            ("tcp", Some(_)) => ("https", 2376),
            _ => bail!("bad Docker host {address:?}: it must start with unix://, tcp:// or ssh://"),
        };
        let name = url.host_str().unwrap_or("localhost");
        let origin = format!("{scheme}://{name}:{}", url.port().unwrap_or(port));
        let tls = endpoint.certificates.as_ref().map(|dir| {
            let unreadable =
                || format!("cannot read Docker's TLS certificates in {}", dir.display());
            tls_config(dir).with_context(unreadable)
        });
        let tls = tls.transpose()?;
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        let proxy = Proxies::from_env().of(&origin.parse()?);
        let dialer = proxy::dialer(tcp, proxy.as_ref(), tls.as_ref());
        let dialer = dialer.map_err(anyhow::Error::from_boxed)?;
        Ok(match tls {
            None => Self::over(origin, 0, dialer),
            Some(tls) => Self::over(origin, 0, HttpsConnector::from((dialer, tls))),
        })
    }

    /// The scheme and host of every request.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn send(&self, request: BollardRequest) -> PendingResponse {
        (self.send)(request)
    }

    /// Connects, and sends nothing yet.
    pub async fn ping_connection(&self) -> Result<PingConnection> {
        match &self.dial {
            Some(dial) => dial().await,
            None => Ok(PingConnection::Kept(self.clone())),
        }
    }

    fn over<C>(origin: String, idle: usize, connector: C) -> Self
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: hyper::rt::Read + hyper::rt::Write + Connection + Unpin + Send + 'static,
        C::Future: Unpin + Send,
        C::Error: Into<BoxError>,
    {
        let mut builder = Client::builder(TokioExecutor::new());
        let client = builder.pool_max_idle_per_host(idle).build(connector.clone());
        let address = origin.clone();
        let dial = move || {
            let (connector, address) = (connector.clone(), address.clone());
            async move {
                let pipe = connector.oneshot(address.parse()?).map_err(Into::into).await;
                let pipe = pipe.map_err(anyhow::Error::from_boxed)?;
                let (sender, connection) = http1::handshake(pipe).await?;
                tokio::spawn(connection);
                Ok(PingConnection::Own(sender))
            }
            .boxed()
        };
        let send = move |request| client.request(request).map(|reply| Ok(reply?)).boxed();
        Self { origin, send: Arc::new(send), dial: (idle == 0).then(|| Arc::new(dial) as _) }
    }

    fn piped<P, F>(idle: usize, dial: impl Fn() -> F + Clone + Send + Sync + 'static) -> Self
    where
        P: Pipe + 'static,
        F: Future<Output = io::Result<P>> + Send + 'static,
    {
        let connect = move |_: Uri| {
            dial()
                .map(|pipe| io::Result::Ok(TokioIo::new(Box::new(pipe?) as Box<dyn Pipe>)))
                .boxed()
        };
        Self::over("http://docker".into(), idle, tower::service_fn(connect))
    }
}

trait Pipe: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Pipe for T {}

impl Connection for Box<dyn Pipe> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// The `ssh` ends when its pipes are dropped.
async fn dial_ssh(url: Url, host: Host) -> io::Result<impl Pipe> {
    let mut ssh = tokio::process::Command::new("ssh");
    // A prompt would fight the UI for the terminal.
    ssh.args(["-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15"]);
    if !url.username().is_empty() {
        ssh.args(["-l", url.username()]);
    }
    if let Some(port) = url.port() {
        ssh.args(["-p", &port.to_string()]);
    }
    ssh.args(["--", url.host_str().unwrap_or_default().trim_matches(['[', ']']), "docker"]);
    if url.path().len() > 1 {
        ssh.arg(format!("--host=unix://{}", url.path()));
    }
    ssh.args(["system", "dial-stdio"]).env_clear().envs(host.vars());
    let child = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (output, input) = child.stdout.zip(child.stdin).expect("both are piped");
    Ok(tokio::io::join(output, input))
}

fn tls_config(dir: &Path) -> Result<ClientConfig> {
    let certificates = |name| {
        let all = CertificateDer::pem_file_iter(dir.join(name)).context(name)?;
        all.collect::<Result<Vec<_>, _>>().context(name)
    };
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates("ca.pem")?);
    let config = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    if !dir.join("cert.pem").exists() {
        return Ok(config.with_no_client_auth());
    }
    let key = PrivateKeyDer::from_pem_file(dir.join("key.pem")).context("key.pem")?;
    Ok(config.with_client_auth_cert(certificates("cert.pem")?, key)?)
}
