//! Just enough SPDY/3 for Kubernetes' port-forward protocol.
//!
//! The WebSocket version that kube speaks dials the pod as soon as it opens, carries one connection
//! and cannot half-close. One SPDY session carries any number, and dials for each when asked.
//! A connection is a pair of streams: one for an error message, then one for data.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use bytes::{Buf, Bytes};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::{Notify, mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::upgrade;
use crate::k8s::api::{
    self, Api, Probe,
    spdy::{FIN, GOAWAY, Opener, PING, PING_ID, RST_STREAM, SYN_REPLY, SYN_STREAM, frame, frames},
};

const CANCEL: u32 = 5;

/// Kubernetes' SPDY has no flow control, so a full queue holds up the whole session.
const QUEUED_FRAMES: usize = 256;
/// Load balancers drop a connection that is idle for a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// What the pod's side of a connection does. The channel closes when it has no more to say.
pub enum Incoming {
    /// Once for each of its two streams.
    Accepted,
    Data(Bytes),
    /// No more data, though an error may follow.
    Finished,
    Error(String),
}

enum Outgoing {
    Open { port: u16, incoming: mpsc::Sender<Incoming>, id: oneshot::Sender<u32> },
    Data(u32, Bytes),
    Finish(u32),
}

/// By the id of each stream that may still say something.
type Streams = Mutex<HashMap<u32, mpsc::Sender<Incoming>>>;

/// A connection to one pod's node. Dropping it and its [`Tunnel`]s closes it.
pub struct Session {
    outgoing: mpsc::Sender<Outgoing>,
    abandoned: mpsc::UnboundedSender<u32>,
    streams: Arc<Streams>,
    _task: AbortOnDropHandle<()>,
}

/// The sending side of one connection to a port.
pub struct Tunnel {
    session: Arc<Session>,
    /// The id of the data stream. The error stream's is the one before.
    id: u32,
}

impl Session {
    pub async fn open(api: &Api, namespace: &str, pod: &str) -> api::Result<Self> {
        let (reader, writer) = upgrade::connect(api, namespace, pod).await?;
        let (outgoing, to_send) = mpsc::channel(QUEUED_FRAMES);
        let (abandoned, to_reset) = mpsc::unbounded_channel();
        let streams = Arc::<Streams>::default();
        let (open, probe) = (streams.clone(), Probe::new(api.severed.clone()));
        let ping = probe.ping.clone();
        let task = tokio::spawn(async move {
            tokio::select! {
                _ = receive(reader, probe, &open) => {}
                _ = send(writer, to_send, to_reset, &ping, &open) => {}
            }
            open.lock().clear();
        });
        Ok(Self { outgoing, abandoned, streams, _task: AbortOnDropHandle::new(task) })
    }

    /// False once it has ended, and while a slow reader on either side holds it up.
    pub fn is_usable(&self) -> bool {
        !self.outgoing.is_closed()
            && self.outgoing.capacity() > 0
            && self.streams.lock().values().all(|incoming| incoming.capacity() > 0)
    }

    /// Has the node dial that port of the pod. `None` if the session has ended.
    pub async fn dial(self: Arc<Self>, port: u16) -> Option<(Tunnel, mpsc::Receiver<Incoming>)> {
        let (incoming, mut received) = mpsc::channel(QUEUED_FRAMES);
        let (id, assigned) = oneshot::channel();
        self.outgoing.send(Outgoing::Open { port, incoming, id }).await.ok()?;
        let tunnel = Tunnel { id: assigned.await.ok()?, session: self };
        // Data that is sent before its stream has been accepted is thrown away. And if the node never
        // gets to the error stream, it neither dials nor says so.
        for _stream in ["error", "data"] {
            matches!(received.recv().await?, Incoming::Accepted).then_some(())?;
        }
        Some((tunnel, received))
    }
}

impl Tunnel {
    pub fn is_in(&self, session: &Arc<Session>) -> bool {
        Arc::ptr_eq(&self.session, session)
    }

    pub async fn send(&self, bytes: Bytes) -> io::Result<()> {
        self.queue(Outgoing::Data(self.id, bytes)).await
    }

    /// Closes this direction only.
    pub async fn finish(&self) -> io::Result<()> {
        self.queue(Outgoing::Finish(self.id)).await
    }

    async fn queue(&self, outgoing: Outgoing) -> io::Result<()> {
        self.session.outgoing.send(outgoing).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        for id in [self.id, self.id - 2] {
            self.session.streams.lock().remove(&id);
            let _ = self.session.abandoned.send(id);
        }
    }
}

/// A client's ids are odd, so in pairs they come as 1 and 3, 5 and 7, and so on.
fn carries_data(id: u32) -> bool {
    id % 4 == 3
}

async fn receive(
    reader: impl AsyncRead + Unpin,
    mut probe: Probe,
    streams: &Streams,
) -> io::Result<()> {
    let mut frames = frames(reader);
    while let Some(frame) = probe.unless_dead(frames.next()).await.flatten() {
        let (kind, flags, mut frame) = frame?;
        let (id, event) = match kind {
            GOAWAY => break,
            SYN_REPLY => (frame.try_get_u32()?, Some(Incoming::Accepted)),
            RST_STREAM => (frame.try_get_u32()?, None),
            _ if kind >> 31 == 1 => continue,
            id if frame.is_empty() => (id, None),
            id if carries_data(id) => (id, Some(Incoming::Data(frame))),
            id => (id, Some(Incoming::Error(String::from_utf8_lossy(&frame).into_owned()))),
        };
        let ended = kind == RST_STREAM || flags & FIN != 0;
        let Some(incoming) = streams.lock().get(&id).cloned() else { continue };
        let finished = (ended && carries_data(id)).then_some(Incoming::Finished);
        for event in event.into_iter().chain(finished) {
            let _ = incoming.send(event).await;
        }
        if ended {
            streams.lock().remove(&id);
        }
    }
    Ok(())
}

async fn send(
    writer: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<Outgoing>,
    mut abandoned: mpsc::UnboundedReceiver<u32>,
    ping: &Notify,
    streams: &Streams,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    let mut opener = Opener::default();
    let mut next_id = 1;
    loop {
        let mut bytes = Vec::new();
        tokio::select! {
            biased;
            () = ping.notified() => frame(&mut bytes, PING, 0, &PING_ID),
            next = timeout(KEEP_ALIVE, outgoing.recv()) => match next {
                Ok(None) => return Ok(()),
                Ok(Some(Outgoing::Data(id, data))) => frame(&mut bytes, id, 0, &data),
                Ok(Some(Outgoing::Finish(id))) => frame(&mut bytes, id, FIN, &[]),
                Ok(Some(Outgoing::Open { port, incoming, id })) => {
                    let (errors, data) = (next_id, next_id + 2);
                    if id.send(data).is_ok() {
                        next_id += 4;
                        streams.lock().extend([(errors, incoming.clone()), (data, incoming)]);
                        let (port, pair) = (port.to_string(), data.to_string());
                        for (id, kind) in [(errors, "error"), (data, "data")] {
                            let headers = ["streamtype", kind, "port", &port, "requestid", &pair];
                            let opening = opener.opening(id, &headers)?;
                            frame(&mut bytes, SYN_STREAM, if id == errors { FIN } else { 0 }, &opening);
                        }
                    }
                }
                Err(_idle) => frame(&mut bytes, PING, 0, &PING_ID),
            },
            Some(id) = abandoned.recv() => {
                frame(&mut bytes, RST_STREAM, 0, [id, CANCEL].map(u32::to_be_bytes).as_flattened());
            }
        }
        writer.write_all(&bytes).await?;
        if outgoing.is_empty() {
            writer.flush().await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_dial_needs_both_its_streams_to_be_accepted() {
        for replies in [1, 2] {
            let (outgoing, mut to_send) = mpsc::channel(1);
            let _task = AbortOnDropHandle::new(tokio::spawn(async move {
                let Some(Outgoing::Open { incoming, id, .. }) = to_send.recv().await else {
                    return;
                };
                id.send(3).unwrap();
                for _ in 0..replies {
                    assert!(incoming.send(Incoming::Accepted).await.is_ok());
                }
            }));
            let (abandoned, streams) = (mpsc::unbounded_channel().0, Arc::default());
            let session = Arc::new(Session { outgoing, abandoned, streams, _task });
            assert_eq!(session.dial(80).await.is_some(), replies == 2);
        }
    }

    #[tokio::test]
    async fn data_reaches_its_connection_among_any_other_frames() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut bytes, mut sent) = (Vec::new(), Vec::<u8>::new());
            for _ in 0..10 {
                let payload: Vec<_> = (0..rng.usize(..9)).map(|_| rng.u8(4..)).collect();
                let kind = rng.choice([3, 3, 7, PING, rng.clone().u32(GOAWAY + 1..)]).unwrap();
                sent.extend(payload.iter().filter(|_| kind == 3));
                frame(&mut bytes, kind, 0, &payload);
            }
            // A control frame that is too short, or bytes that are no frame, end the session.
            frame(&mut bytes, rng.choice([SYN_REPLY, RST_STREAM, PING]).unwrap(), 0, &[9]);
            bytes.extend((0..rng.usize(..20)).map(|_| rng.u8(4..)));

            let (incoming, mut received) = mpsc::channel(QUEUED_FRAMES);
            let probe = Probe::new(Arc::default());
            let _ = receive(&bytes[..], probe, &Mutex::new([(3, incoming)].into())).await;
            let mut got: Vec<u8> = Vec::new();
            while let Some(Incoming::Data(data)) = received.recv().await {
                got.extend(data);
            }
            assert_eq!(got, sent);
        }
    }
}
