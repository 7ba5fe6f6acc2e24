//! A client that logs in again when its credentials stop working.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, Response, StatusCode, header::USER_AGENT};
use kube::{
    Client, Config,
    client::{Body, ConfigExt, retry::RetryPolicy},
};
use tokio::{sync::Mutex, time::Instant};
use tower::{BoxError, ServiceBuilder};

use super::{Result, connections::Connections};

/// Credentials that a plugin gave this recently are not asked for again.
const FRESH: Duration = Duration::from_secs(1);

struct Login {
    config: Config,
    /// The client, and when it got its credentials.
    current: Mutex<(Client, Instant)>,
}

pub async fn client(mut config: Config) -> Result<Client> {
    let agent = concat!("kilter/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, http::HeaderValue::from_static(agent)));
    let namespace = config.default_namespace.clone();
    let current = Mutex::new((authenticate(config.clone()).await?, Instant::now()));
    let login = Arc::new(Login { config, current });
    Ok(Client::new(tower::service_fn(move |request| login.clone().send(request)), namespace))
}

impl Login {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let request = || Request::from_parts(head.clone(), Body::from(body.clone()));
        let client = self.current.lock().await.0.clone();
        match client.send(request()).await {
            Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                self.renew().await?.send(request()).await
            }
            // A pooled connection may have died unnoticed, and a read is safe to repeat.
            Err(kube::Error::Service(_)) if head.method == Method::GET => {
                client.send(request()).await
            }
            result => result,
        }
    }

    /// kube renews a token that states its expiry, but neither a certificate nor a revoked token.
    async fn renew(&self) -> kube::Result<Client> {
        let mut current = self.current.lock().await;
        if current.1.elapsed() > FRESH {
            *current = (authenticate(self.config.clone()).await?, Instant::now());
        }
        Ok(current.0.clone())
    }
}

/// On a thread of its own, since kube blocks while a credential plugin runs.
async fn authenticate(mut config: Config) -> kube::Result<Client> {
    let build = move || {
        let token = config.auth_layer()?;
        if token.is_some() {
            // Otherwise the plugin runs again, in case it has a certificate too.
            config.auth_info.exec = None;
        }
        let when_busy =
            RetryPolicy::new(Duration::from_millis(20), Duration::from_secs(2), 5, true);
        let connections = Arc::new(Connections::new(&config)?);
        let service = ServiceBuilder::new()
            .map_err(BoxError::from)
            .layer(config.base_uri_layer())
            .retry(when_busy.expect("the delays are in order"))
            .option_layer(token)
            .layer(config.extra_headers_layer()?)
            .service_fn(move |request| connections.clone().send(request));
        Ok(Client::new(service, config.default_namespace))
    };
    tokio::task::spawn_blocking(build).await.map_err(|error| kube::Error::Service(error.into()))?
}
