//! Processes in containers: a command goes in, and its pipes come out. (kube's own version moves
//! 4 KiB at a time, and its writes hang once the process ends.)

mod channels;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{FutureExt, SinkExt, StreamExt};
use itertools::Itertools;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    sync::oneshot,
    time::sleep,
};
use tokio_util::{
    io::{InspectReader, InspectWriter},
    task::AbortOnDropHandle,
};

use self::channels::{Channels, Outgoing, STATUS, STDERR, STDOUT};
use super::{
    Cluster,
    api::{Probe, escape},
    manifest::{items, text},
};
use crate::{model::Container, process::Pipes};

const BUFFER: usize = 256 * 1024;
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
        let channels = Channels::open(&self.api, &path).await;
        let channels = channels.with_context(|| format!("cannot run a command in pod {pod}"))?;

        let [(stdin, input), (stdout, output), (stderr, errors)] = [(); 3].map(|()| duplex(BUFFER));
        let (exited, exit) = oneshot::channel();
        let probe = Probe::new(self.api.severed.clone());
        let task = tokio::spawn(async move {
            let _ = exited.send(carry(channels, probe, input, [output, errors]).await);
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
    Channels { mut outgoing, mut incoming }: Channels,
    mut probe: Probe,
    mut input: DuplexStream,
    mut outputs: [DuplexStream; 2],
) -> Result<i32> {
    let ping = probe.ping.clone();
    let send = async {
        let mut is_open = true;
        loop {
            let mut bytes = Vec::with_capacity(BUFFER / 4);
            let next = tokio::select! {
                read = input.read_buf(&mut bytes), if is_open => {
                    is_open = matches!(read, Ok(1..));
                    if is_open { Outgoing::Input(bytes.into()) } else { Outgoing::EndOfInput }
                }
                () = ping.notified() => Outgoing::Ping,
                // No bytes are only a sign of life.
                () = sleep(KEEP_ALIVE) => Outgoing::Input(<_>::default()),
            };
            if outgoing.send(next).await.is_err() {
                return;
            }
        }
    };
    let receive = async {
        let lost = "the connection to the cluster was lost";
        while let Some(message) = probe.unless_dead(incoming.next()).await.context(lost)? {
            match message? {
                Some((stream @ (STDOUT | STDERR), bytes)) => {
                    // A reader that has gone does not care.
                    let _ = outputs[usize::from(stream - STDOUT)].write_all(&bytes).await;
                }
                Some((STATUS, status)) if !status.is_empty() => return exit_code(&status),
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
