//! Talking to the API server, in JSON.

mod connections;
mod kinds;
mod login;
mod probe;
pub mod spdy;
mod watch;

use std::{iter::successors, mem::replace, sync::Arc, time::Duration};

use http::{Method, Request, Response, header};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use kube::client::Body;
use serde_json::Value;
use tokio::sync::Notify;

pub use kinds::{Found, ObjectPaths, escape};
pub use probe::Probe;
pub use watch::Selector;

use super::{
    Prompts,
    manifest::{items, set, text},
};
use crate::{logs::Log, model::backoff};

/// How many requests one deploy or deletion has in flight.
pub const PARALLEL_REQUESTS: usize = 16;

/// Cheap to clone.
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    /// Notified when a watch's connection breaks, which is the cue for each [`Probe`].
    pub severed: Arc<Notify>,
    kinds: Arc<kinds::Discovered>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// `None` if the server gave no answer.
    pub code: Option<u16>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Reply {
    pub object: Value,
    /// Such as an unknown field that was dropped.
    pub warnings: Vec<String>,
}

impl Api {
    pub async fn log_in(config: kube::Config, prompts: Prompts) -> Result<Self> {
        login::client(config, prompts).await.map(Self::over)
    }

    pub fn over(client: kube::Client) -> Self {
        Self { client, severed: Arc::default(), kinds: Arc::default() }
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The path of the objects of one kind in the context's namespace.
    pub fn collection(&self, api_version: &str, plural: &str) -> String {
        format!("{}/namespaces/{}/{plural}", kinds::root(api_version), escape(self.namespace()))
    }

    /// The server's time, to the second, and its version.
    pub async fn time_and_version(&self) -> Result<(Timestamp, String)> {
        let response = self.send(Request::get("/version").body(Body::empty())?).await?;
        let date = response.headers().get(header::DATE);
        let date = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let body = response.into_body().collect_bytes().await?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        Ok((date.unwrap_or_else(Timestamp::now), text(&body, "/gitVersion").into()))
    }

    /// `None` if it is not there.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        match self.call(Request::get(path).body(Body::empty())?).await {
            Err(error) if error.is(404) => Ok(None),
            reply => Ok(Some(reply?.object)),
        }
    }

    /// In another form than the usual, if the server has it. `form` has the media type's parameters.
    pub async fn get_as(&self, path: &str, form: &str) -> Result<Value> {
        let accept = format!("application/json;{form},application/json");
        let request = Request::get(path).header(header::ACCEPT, accept);
        Ok(self.call(request.body(Body::empty())?).await?.object)
    }

    /// The items of a collection, each with the `kind` that the server leaves out.
    pub async fn list(&self, collection: &str) -> Result<Vec<Value>> {
        let list = self.get(collection).await?.unwrap_or_default();
        let mut all = items(&list["items"]).to_vec();
        for item in &mut all {
            set(item, &["kind"], text(&list, "/kind").trim_end_matches("List"));
        }
        Ok(all)
    }

    /// `format` is the end of the body's media type: `json`, `merge-patch+json`.
    pub async fn write(
        &self,
        method: Method,
        path: &str,
        format: &str,
        body: &Value,
    ) -> Result<Reply> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, format!("application/{format}"));
        self.call(request.body(body.to_string().into_bytes().into())?).await
    }

    /// Reads an object until `done` likes it. The caller sets the time limit.
    pub async fn wait_for(&self, path: &str, done: impl Fn(Option<&Value>) -> bool) -> Result<()> {
        let mut polls = 0;
        while !done(self.get(path).await?.as_ref()) {
            pause_after_poll(polls).await;
            polls += 1;
        }
        Ok(())
    }

    /// Any status from 400 up is an error.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>> {
        let response = self.client.send(request).await?;
        let status = response.status();
        if status.as_u16() < 400 {
            return Ok(response);
        }
        let body = response.into_body().collect_bytes().await?;
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = said["message"].as_str().map_or_else(|| status.to_string(), str::to_owned);
        Err(Error { code: Some(status.as_u16()), message })
    }

    async fn call(&self, request: Request<Body>) -> Result<Reply> {
        let (head, body) = self.send(request).await?.into_parts();
        let object = serde_json::from_slice(&body.collect_bytes().await?);
        // Each reads `299 - "text"`.
        let warnings = (head.headers.get_all(header::WARNING).iter()).filter_map(|line| {
            serde_json::from_str(line.to_str().ok()?.splitn(3, ' ').last()?).ok()
        });
        Ok(Reply { object: object.map_err(kube::Error::SerdeError)?, warnings: warnings.collect() })
    }
}

/// The wait before a stream is opened again. It stays short, so that the end of an outage shows soon.
pub async fn pause_after(failures: u32) {
    tokio::time::sleep(backoff(failures.min(2))).await;
}

/// The wait before asking again about what often takes only milliseconds: from 5 ms up to 200 ms.
pub async fn pause_after_poll(polls: u32) {
    tokio::time::sleep((backoff(polls) / 200).min(Duration::from_millis(200))).await;
}

/// Repeats a call for as long as its failure may pass, and warns of each new cause. The call must
/// be safe to repeat. The caller sets the time limit.
pub async fn retry<T, F: Future<Output = Result<T>>>(
    what: &str,
    log: &Log,
    call: impl Fn() -> F,
) -> Result<T> {
    let (mut failures, mut cause) = (0, String::new());
    loop {
        match call().await {
            Err(error) if error.may_pass() => {
                if replace(&mut cause, error.message) != cause {
                    log.warn(format!("Cannot {what}: {cause}. Trying again."));
                }
            }
            result => return result,
        }
        pause_after(failures).await;
        failures += 1;
    }
}

impl Error {
    /// A refusal that kilter has worked out itself.
    pub fn invalid(message: String) -> Self {
        Self { code: Some(400), message }
    }

    /// Whether it comes from an admission webhook or policy, which chooses its own code and words.
    pub fn is_denial(&self) -> bool {
        ["denied the request", "denied request"].iter().any(|words| self.message.contains(words))
    }

    /// Whether the server was out of reach, busy or broken, so that the same request may yet
    /// succeed.
    pub fn may_pass(&self) -> bool {
        self.code.is_none_or(|code| code == 429 || code >= 500)
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    /// The innermost cause is the one that a person can act on: `Connection refused`.
    pub fn from_cause(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self { code: None, message: cause.to_string() }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let message = match error {
            kube::Error::Api(status) => {
                return Self { code: Some(status.code), message: status.message };
            }
            kube::Error::Auth(kube::client::AuthError::AuthExecRun { cmd, out }) => {
                let said = String::from_utf8_lossy(&out.stderr);
                format!("the credential plugin {cmd} failed: {}", said.trim())
            }
            kube::Error::Auth(error) => format!("cannot get credentials: {error}"),
            error => return Self::from_cause(&error),
        };
        Self { code: None, message }
    }
}

impl From<http::Error> for Error {
    fn from(error: http::Error) -> Self {
        Self::from_cause(&error)
    }
}
