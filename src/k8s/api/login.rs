//! A client that logs in again when its credentials expire or are refused.

use std::{sync::Arc, time::Duration};

use base64::prelude::*;
use http::{Method, Request, Response, StatusCode, header::USER_AGENT};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Client, Config,
    client::{Body, ConfigExt, retry::RetryPolicy},
};
use tokio::{sync::Mutex, time::Instant};
use tower::{BoxError, ServiceBuilder};

use super::{Error, Result, connections::Connections};
use crate::k8s::credentials::{Credentials, Prompts, plugin};

/// A login that ended this recently is not tried again.
const FRESH: Duration = Duration::from_secs(1);
/// Credentials are renewed this early, since clocks differ and a request takes time.
const EARLY: SignedDuration = SignedDuration::from_secs(10);

struct Login {
    config: Config,
    prompts: Prompts,
    state: Mutex<State>,
}

struct State {
    session: Session,
    /// When the last login ended, and how.
    last: (Instant, Result<()>),
}

/// What one set of credentials gives.
#[derive(Clone)]
struct Session {
    client: Client,
    connections: Arc<Connections>,
    credentials: Arc<Credentials>,
}

pub async fn client(mut config: Config, prompts: Prompts) -> Result<Client> {
    let agent = concat!("kilter/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, http::HeaderValue::from_static(agent)));
    let namespace = config.default_namespace.clone();
    let session = Session::open(config.clone(), &prompts, None).await?;
    let state = Mutex::new(State { session, last: (Instant::now(), Ok(())) });
    let login = Arc::new(Login { config, prompts, state });
    Ok(Client::new(tower::service_fn(move |request| login.clone().send(request)), namespace))
}

impl Login {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let request = || Request::from_parts(head.clone(), Body::from(body.clone()));
        let Session { mut client, credentials, .. } = self.state.lock().await.session.clone();
        if credentials.expires.is_some_and(|at| Timestamp::now().duration_until(at) < EARLY) {
            client = self.clone().renew().await?;
        }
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

    /// In a task of its own, since a person may take longer over a prompt than a request waits.
    async fn renew(self: Arc<Self>) -> kube::Result<Client> {
        let renewal = tokio::spawn(async move {
            let mut state = self.state.lock().await;
            if state.last.0.elapsed() > FRESH {
                let earlier = Some(state.session.clone());
                let opened = Session::open(self.config.clone(), &self.prompts, earlier).await;
                state.last = (Instant::now(), opened.map(|session| state.session = session));
            }
            state.last.1.clone().map(|()| state.session.client.clone())
        });
        let renewed = renewal.await.unwrap_or_else(|error| Err(Error::from_cause(&error)));
        renewed.map_err(|error| kube::Error::Service(error.into()))
    }
}

impl Session {
    async fn open(mut config: Config, prompts: &Prompts, earlier: Option<Self>) -> Result<Self> {
        let user = &mut config.auth_info;
        let credentials = match user.exec.take() {
            Some(exec) => plugin::run(&exec, prompts)
                .await
                .map_err(|error| Error { code: None, message: format!("{error:#}") })?,
            None => Credentials::default(),
        };
        if let Some(token) = &credentials.token {
            user.token = Some(token.clone().into());
        }
        if let Some((certificate, key)) = &credentials.identity {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        // A connection keeps the certificate that it was opened with. One in a file may be new.
        let kept = earlier.filter(|earlier| {
            earlier.credentials.identity == credentials.identity
                && user.client_certificate.is_none()
        });
        let open = move || {
            let connections = match kept {
                Some(earlier) => earlier.connections,
                None => Arc::new(Connections::new(&config)?),
            };
            let client = client_over(connections.clone(), config)?;
            Ok(Self { client, connections, credentials: credentials.into() })
        };
        // kube blocks while it reads files, and while a `gcp` provider's command runs.
        tokio::task::spawn_blocking(open).await.map_err(|error| Error::from_cause(&error))?
    }
}

fn client_over(connections: Arc<Connections>, config: Config) -> kube::Result<Client> {
    let when_busy = RetryPolicy::new(Duration::from_millis(20), Duration::from_secs(2), 5, true);
    let service = ServiceBuilder::new()
        .map_err(BoxError::from)
        .layer(config.base_uri_layer())
        .retry(when_busy.expect("the delays are in order"))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| connections.clone().send(request));
    Ok(Client::new(service, config.default_namespace))
}
