//! The byte stream to a pod's node that SPDY is spoken on.

use std::{future::ready, io};

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt};
use http::{Request, header};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::k8s::api::{self, Api};

pub type Halves = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

/// Every cluster speaks plain SPDY, but many proxies let only WebSockets through.
pub async fn connect(api: &Api, namespace: &str, pod: &str) -> api::Result<Halves> {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/portforward");
    match plain(api, &path).await {
        Err(error) => in_websocket(api, &path).await.map_err(|_| error),
        connected => connected,
    }
}

async fn plain(api: &Api, path: &str) -> api::Result<Halves> {
    let (reader, writer) = tokio::io::split(api.open_spdy(path, "portforward.k8s.io").await?);
    Ok((Box::new(reader), Box::new(writer)))
}

/// SPDY inside a WebSocket, which Kubernetes speaks from 1.31 on.
async fn in_websocket(api: &Api, path: &str) -> api::Result<Halves> {
    let request = Request::get(path)
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, generate_key())
        .header(header::SEC_WEBSOCKET_PROTOCOL, "SPDY/3.1+portforward.k8s.io");
    let socket = WebSocketStream::from_raw_socket(api.upgrade(request).await?, Role::Client, None);
    let (sink, messages) = socket.await.split();
    let data = messages.try_filter(|message| ready(message.is_binary())).map_ok(Message::into_data);
    let sink = sink.sink_map_err(io::Error::other);
    let sink = sink.with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
    Ok((
        Box::new(StreamReader::new(data.map_err(io::Error::other))),
        Box::new(SinkWriter::new(CopyToBytes::new(sink))),
    ))
}
