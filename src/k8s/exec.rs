//! Processes in containers, over Kubernetes' WebSocket channels. Each message's first byte names
//! its stream. (kube's own version moves 4 KiB at a time, and its writes hang once the process ends.)

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{FutureExt, SinkExt, StreamExt};
use http::Request;
use itertools::Itertools;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    sync::oneshot,
    time::timeout,
};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::{
    io::{InspectReader, InspectWriter},
    task::AbortOnDropHandle,
};

use super::{
    Cluster,
    api::{self, Probe, escape},
    manifest::{items, text},
};
use crate::{model::Container, process::Pipes};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;

const BUFFER: usize = 256 * 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Load balancers drop a connection that is idle for a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

impl Cluster {
    /// Starts a process in a pod's container.
    pub async fn exec(&self, container: &Container, argv: &[String]) -> Result<Pipes> {
        let (namespace, pod) = container.pod.as_ref().context("the container is in no pod")?;
        let path = format!(
            "/api/v1/namespaces/{namespace}/pods/{pod}/exec?container={}&stdin=1&stdout=1&stderr=1{}",
            container.name,
            argv.iter().map(|word| format!("&command={}", escape(word))).join(""),
        );
        let connect = self.api.client.connect(Request::get(path).body(Vec::new())?);
        let connection = (timeout(CONNECT_TIMEOUT, connect).await.context("no answer"))
            .and_then(|connected| match connected.map_err(api::Error::from) {
                // A WebSocket opens with a GET, which a role written for older clients lacks.
                Err(error) if error.is(403) => {
                    bail!("your role needs both get and create on pods/exec: {error}")
                }
                connected => Ok(connected?),
            })
            .with_context(|| format!("cannot run a command in pod {pod}"))?;

        let [(stdin, input), (stdout, output), (stderr, errors)] = [(); 3].map(|()| duplex(BUFFER));
        let (exited, exit) = oneshot::channel();
        let probe = Probe::new(self.api.severed.clone());
        let task = tokio::spawn(async move {
            let _ = exited.send(carry(connection, probe, input, [output, errors]).await);
        });
        // Each of the pipes holds a share of the task, which ends when the last is dropped.
        let task = Arc::new(AbortOnDropHandle::new(task));
        let share = move |_: &[u8]| _ = Arc::strong_count(&task);
        Ok(Pipes {
            stdin: Box::pin(InspectWriter::new(stdin, share.clone())),
            stdout: Box::pin(InspectReader::new(stdout, share.clone())),
            stderr: Box::pin(InspectReader::new(stderr, share.clone())),
            exit: async move { (exit.await, share).0? }.boxed(),
        })
    }
}

async fn carry(
    connection: kube::client::Connection,
    mut probe: Probe,
    mut input: DuplexStream,
    mut outputs: [DuplexStream; 2],
) -> Result<i32> {
    let can_close_stdin = connection.supports_stream_close();
    let (mut sink, mut messages) = connection.into_stream().split();
    let ping = probe.ping.clone();
    let send = async {
        let mut open = true;
        loop {
            let mut message = Vec::with_capacity(BUFFER / 4);
            message.push(STDIN);
            let read = async {
                if open { input.read_buf(&mut message).await } else { std::future::pending().await }
            };
            let read = tokio::select! {
                read = timeout(KEEP_ALIVE, read) => read,
                () = ping.notified() => match sink.send(Message::Ping(<_>::default())).await {
                    Ok(()) => continue,
                    Err(_) => return,
                },
            };
            // After a timeout the message is empty, which is only a sign of life.
            if let Ok(Ok(0) | Err(_)) = read {
                open = false;
                if !can_close_stdin {
                    // Before Kubernetes 1.30, nothing else says "no more".
                    let _ = sink.close().await;
                    return;
                }
                message = vec![CLOSE, STDIN];
            }
            if sink.send(message.into()).await.is_err() {
                return;
            }
        }
    };
    let receive = async {
        let lost = "the connection to the cluster was lost";
        while let Some(message) = probe.unless_dead(messages.next()).await.context(lost)? {
            match message?.into_data().split_first() {
                Some((&stream @ (STDOUT | STDERR), bytes)) => {
                    // A reader that has gone does not care.
                    let _ = outputs[usize::from(stream - STDOUT)].write_all(bytes).await;
                }
                Some((&STATUS, status)) if !status.is_empty() => return exit_code(status),
                _ => {}
            }
        }
        bail!("the connection to the container was closed")
    };
    tokio::select! {
        result = receive => result,
        never = send.then(|()| std::future::pending()) => never,
    }
}

fn exit_code(status: &[u8]) -> Result<i32> {
    let status: Value = serde_json::from_slice(status)?;
    let causes = items(&status["details"]["causes"]);
    match causes.iter().find(|cause| cause["reason"] == "ExitCode") {
        Some(cause) => Ok(text(cause, "/message").parse()?),
        None if status["status"] == "Success" => Ok(0),
        None => bail!("{}", text(&status, "/message")),
    }
}
