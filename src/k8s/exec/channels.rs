//! The connection to a process in a container, as numbered channels over either of two protocols.
//!
//! SPDY comes first. The API server passes it on as it is, while it translates a WebSocket, which
//! halves the speed. But many proxies let only WebSockets through.

use std::{future::ready, io, pin::Pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::{Sink, SinkExt, StreamExt, TryStreamExt, sink, stream::BoxStream};
use http::Request;
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_tungstenite::tungstenite::Message;

use crate::k8s::api::{
    self, Api,
    spdy::{self, FIN, GOAWAY, Opener, PING, PING_ID, SYN_REPLY, SYN_STREAM},
};

const STDIN: u8 = 0;
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;
pub const STATUS: u8 = 3;
const CLOSE: u8 = 255;
/// What SPDY calls each channel, in the order of their numbers.
const STREAM_TYPES: [&str; 4] = ["stdin", "stdout", "stderr", "error"];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(12);

pub enum Outgoing {
    Input(Bytes),
    EndOfInput,
    Ping,
}

pub struct Channels {
    pub outgoing: Pin<Box<dyn Sink<Outgoing, Error = io::Error> + Send>>,
    /// A channel's number and bytes, or `None` for a mere sign of life.
    pub incoming: BoxStream<'static, io::Result<Option<(u8, Bytes)>>>,
}

impl Channels {
    pub async fn open(api: &Api, path: &str) -> Result<Self> {
        let first = timeout(CONNECT_TIMEOUT, Self::over_spdy(api, path)).await;
        let first = match first.context("no answer").flatten() {
            Ok(channels) => return Ok(channels),
            Err(error) => error,
        };
        let second = timeout(CONNECT_TIMEOUT, Self::over_websocket(api, path)).await;
        match second.context("no answer")? {
            // A WebSocket opens with a GET, which a role written for SPDY lacks.
            Err(error) if error.is(403) && !is_forbidden(&first) => {
                bail!("{first}, and a WebSocket needs get as well as create on pods/exec: {error}")
            }
            second => second.map_err(|_| first),
        }
    }

    /// A client's streams have odd ids, so channel `n` gets `2n + 1`.
    async fn over_spdy(api: &Api, path: &str) -> Result<Self> {
        let id_of = |channel: u8| u32::from(channel) * 2 + 1;
        let (reader, mut writer) =
            tokio::io::split(api.open_spdy(path, "v4.channel.k8s.io").await?);
        let (mut opener, mut openings) = (Opener::default(), Vec::new());
        for (channel, kind) in (0..).zip(STREAM_TYPES) {
            let opening = opener.opening(id_of(channel), &["streamtype", kind])?;
            spdy::frame(&mut openings, SYN_STREAM, 0, &opening);
        }
        writer.write_all(&openings).await?;
        writer.flush().await?;

        // Data that is sent before its stream has been accepted is thrown away.
        let (mut frames, mut accepted) = (spdy::frames(reader), 0);
        while accepted < STREAM_TYPES.len() {
            let (kind, ..) = frames.next().await.context("the connection was closed")??;
            ensure!(matches!(kind, SYN_REPLY | PING), "the node refused a stream");
            accepted += usize::from(kind == SYN_REPLY);
        }
        let outgoing = sink::unfold(writer, move |mut writer, outgoing: Outgoing| async move {
            let mut bytes = Vec::new();
            match outgoing {
                Outgoing::Input(input) => spdy::frame(&mut bytes, id_of(STDIN), 0, &input),
                Outgoing::EndOfInput => spdy::frame(&mut bytes, id_of(STDIN), FIN, &[]),
                Outgoing::Ping => spdy::frame(&mut bytes, PING, 0, &PING_ID),
            }
            writer.write_all(&bytes).await?;
            writer.flush().await.map(|()| writer)
        });
        let frames = frames.try_take_while(|(kind, ..)| ready(Ok(*kind != GOAWAY)));
        let incoming = frames.map_ok(move |(kind, _, bytes)| {
            (STDOUT..=STATUS).find(|channel| id_of(*channel) == kind).zip(Some(bytes))
        });
        Ok(Self { outgoing: Box::pin(outgoing), incoming: incoming.boxed() })
    }

    /// Each message's first byte is its channel.
    async fn over_websocket(api: &Api, path: &str) -> api::Result<Self> {
        let connection = api.client.connect(Request::get(path).body(Vec::new())?).await?;
        let can_close_stdin = connection.supports_stream_close();
        let (sink, messages) = connection.into_stream().split();
        let outgoing = sink.sink_map_err(io::Error::other).with(move |outgoing: Outgoing| {
            ready(io::Result::Ok(match outgoing {
                Outgoing::Input(input) => [&[STDIN], &input[..]].concat().into(),
                Outgoing::EndOfInput if can_close_stdin => vec![CLOSE, STDIN].into(),
                // Before Kubernetes 1.30, nothing else says "no more".
                Outgoing::EndOfInput => Message::Close(None),
                Outgoing::Ping => Message::Ping(Bytes::new()),
            }))
        });
        let incoming = messages.map_err(io::Error::other).map_ok(|message| {
            let bytes = message.is_binary().then(|| message.into_data())?;
            Some((*bytes.first()?, bytes.slice(1..)))
        });
        Ok(Self { outgoing: Box::pin(outgoing), incoming: incoming.boxed() })
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref::<api::Error>().is_some_and(|error| error.is(403))
}
