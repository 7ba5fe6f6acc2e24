//! The connections under the client. kube's own speak only HTTP/1, leave Nagle's algorithm on, and
//! never notice a peer that has gone silent.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response, header::UPGRADE};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName,
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tower::BoxError;

use crate::support::proxy::{self, Dialer};

/// A connection with open streams is pinged after this much silence, and dropped after as much again.
const SILENCE: Duration = Duration::from_secs(10);
/// An API server allows 100 streams on a connection by default, and the next would wait forever.
const STREAMS_PER_CONNECTION: usize = 80;

type Http = Client<HttpsConnector<Dialer>, Body>;
type Reply = Response<UnsyncBoxBody<bytes::Bytes, hyper::Error>>;

pub struct Connections {
    /// Exec and port-forward take a whole HTTP/1 connection each.
    upgrades: Http,
    /// Everything else shares HTTP/2 connections. Each open stream holds a clone of its `Arc`.
    shared: Mutex<Vec<Arc<Http>>>,
    http2: HttpsConnector<Dialer>,
}

impl Connections {
    pub fn new(config: &Config) -> kube::Result<Self> {
        let tls = config.rustls_client_config()?;
        let dialer = dialer(config, &tls).map_err(kube::Error::Service)?;
        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match &config.tls_server_name {
            Some(name) => Arc::new(FixedServerNameResolver::new(
                name.clone().try_into().map_err(|error| kube::Error::Service(Box::new(error)))?,
            )),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let speaking = |protocols: &[&str]| {
            let mut tls = tls.clone();
            tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            HttpsConnector::new(dialer.clone(), tls, false, server_name.clone())
        };
        let upgrades = http(speaking(&["http/1.1"]));
        Ok(Self { upgrades, shared: Mutex::default(), http2: speaking(&["h2", "http/1.1"]) })
    }

    pub fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> BoxFuture<'static, Result<Reply, BoxError>> {
        let http = match request.headers().contains_key(UPGRADE) {
            true => Arc::new(self.upgrades.clone()),
            false => self.with_room(),
        };
        let response = http.request(request);
        let counted = move |frame| {
            let _until_the_body_is_dropped = &http;
            frame
        };
        async { Ok(response.await?.map(|body| body.map_frame(counted).boxed_unsync())) }.boxed()
    }

    fn with_room(&self) -> Arc<Http> {
        let mut shared = self.shared.lock();
        let found = shared.iter().find(|http| Arc::strong_count(http) <= STREAMS_PER_CONNECTION);
        found
            .cloned()
            .unwrap_or_else(|| shared.push_mut(Arc::new(http(self.http2.clone()))).clone())
    }
}

fn http(connector: HttpsConnector<Dialer>) -> Http {
    Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(SILENCE)
        .http2_keep_alive_timeout(SILENCE)
        .build(connector)
}

fn dialer(config: &Config, tls: &rustls::ClientConfig) -> Result<Dialer, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(SILENCE));
    tcp.set_keepalive(Some(SILENCE * 3));
    tcp.set_keepalive_interval(Some(SILENCE));
    tcp.set_keepalive_retries(Some(3));
    let proxy = config.proxy_url.as_ref().and_then(|url| proxy::parse(&url.to_string()));
    proxy::dialer(tcp, proxy.as_ref(), Some(tls))
}
