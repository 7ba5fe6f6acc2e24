//! The reply to `POST /build`: one JSON message on each line.

use std::io;

use anyhow::{Context, Result};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

/// The builder's own error, as opposed to a broken connection.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildFailed(pub String);

pub enum BuildProgress<'a> {
    /// The classic builder's output.
    Text(&'a str),
    /// BuildKit's progress, as a base64 `StatusResponse`.
    Trace(&'a str),
}

#[derive(Deserialize)]
struct BuildMessage {
    stream: Option<String>,
    error: Option<String>,
    #[serde(rename = "errorDetail", default)]
    error_detail: Value,
    #[serde(default)]
    aux: Value,
}

/// Reads it to its end, and returns the image's ID.
pub async fn follow_build(
    reply: Response<Incoming>,
    mut on: impl FnMut(BuildProgress),
) -> Result<String> {
    let mut lines = StreamReader::new(reply.map_err(io::Error::other).into_data_stream()).lines();
    let mut id = None;
    while let Some(line) = lines.next_line().await.context("Docker stopped answering")? {
        let Ok(message) = serde_json::from_str::<BuildMessage>(&line) else { continue };
        if let Some(error) = message.error_detail["message"].as_str().or(message.error.as_deref()) {
            return Err(BuildFailed(error.to_owned()).into());
        }
        message.stream.iter().for_each(|text| on(BuildProgress::Text(text)));
        message.aux.as_str().into_iter().for_each(|trace| on(BuildProgress::Trace(trace)));
        id = message.aux["ID"].as_str().map(str::to_owned).or(id);
    }
    id.context("Docker ended the build without an image")
}
