//! A shell that stays open in a container, since opening one costs far more than using it.

use std::{
    io::{self, Read, Seek},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use bytes::BytesMut;
use futures::{StreamExt, future::OptionFuture};
use memchr::{memchr, memmem};
use tempfile::SpooledTempFile;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
    time::{Instant, timeout},
};
use tokio_util::{
    codec::{Decoder, FramedRead},
    task::AbortOnDropHandle,
};

use super::{Pipes, Transport};
use crate::{logs::Stream, model::Container};

const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// A stream that has not acknowledged a request by then went dead unseen, as over a laptop's sleep.
const ACK_TIMEOUT: Duration = Duration::from_secs(3);
/// A stream that dies younger than this is not replaced until it is needed.
const SHORT_LIFE: Duration = Duration::from_secs(1);
/// Of output, what is kept for an error message, and what is held back for want of a line end.
const HELD_BYTES: usize = 4096;

/// One line of code for `agent.sh`.
#[derive(Default)]
pub struct Code(Vec<u8>);

impl Code {
    /// Adds code. Never pass it a user's text.
    pub fn raw(&mut self, code: &str) -> &mut Self {
        self.0.extend(code.as_bytes());
        self
    }

    /// Adds arguments, which the shell takes byte for byte.
    pub fn words(&mut self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        for word in words {
            self.raw(" '");
            for byte in word.as_ref() {
                match byte {
                    b'\'' => self.0.extend(br"'\''"),
                    b'\n' => self.0.extend(br#"'"$k_nl"'"#),
                    _ => self.0.push(*byte),
                }
            }
            self.raw("'");
        }
        self
    }
}

#[derive(Default)]
pub struct Request {
    pub code: Code,
    /// The bytes that the code takes from its input.
    pub input: Option<SpooledTempFile>,
    /// Where its output goes, and that of whatever it leaves running. Without, into the [`Reply`].
    pub log: Option<Stream>,
}

pub struct Reply {
    pub status: i32,
    pub output: String,
}

type Job = (Request, oneshot::Sender<Result<Reply>>);

/// Dropping it closes the stream.
pub struct Shell {
    /// `None` only asks for the stream to be open.
    jobs: mpsc::UnboundedSender<Option<Job>>,
    _task: AbortOnDropHandle<()>,
}

impl Shell {
    pub fn new(transport: Arc<dyn Transport>, container: Container) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let keeper = Keeper { transport, container, session: None };
        Self { jobs, _task: AbortOnDropHandle::new(tokio::spawn(keeper.serve(queue))) }
    }

    /// Opens the stream in the background, unless it is open.
    pub fn warm(&self) {
        self.jobs.send(None).ok();
    }

    /// Dropping the future closes the stream, which ends the command.
    pub async fn run(&self, request: Request) -> Result<Reply> {
        let (answer, reply) = oneshot::channel();
        self.jobs.send(Some((request, answer))).ok();
        reply.await?
    }
}

/// Owns the session, and replaces it when it dies.
struct Keeper {
    transport: Arc<dyn Transport>,
    container: Container,
    session: Option<Session>,
}

impl Keeper {
    async fn serve(mut self, mut queue: mpsc::UnboundedReceiver<Option<Job>>) {
        loop {
            let closed = OptionFuture::from(self.session.as_mut().map(Session::until_closed));
            tokio::select! {
                biased;
                job = queue.recv() => match job {
                    Some(Some((request, mut answer))) => tokio::select! {
                        reply = self.run(request) => drop(answer.send(reply)),
                        () = answer.closed() => {}
                    },
                    Some(None) => self.warm().await,
                    None => return,
                },
                Some(lived) = closed => {
                    self.session = None;
                    if lived > SHORT_LIFE {
                        self.warm().await;
                    }
                }
            }
        }
    }

    /// A failure is met again, and reported, by the next request.
    async fn warm(&mut self) {
        if self.session.is_none() {
            self.session = self.open().await.ok();
        }
    }

    async fn open(&mut self) -> Result<Session> {
        let open = async {
            Session::start(self.transport.exec(&self.container, &["sh".into()]).await?).await
        };
        timeout(OPEN_TIMEOUT, open).await.context("no shell opened in time")?
    }

    async fn run(&mut self, mut request: Request) -> Result<Reply> {
        let mut kept = self.session.take();
        loop {
            let is_new = kept.is_none();
            let mut session = match kept.take() {
                Some(session) => session,
                None => self.open().await?,
            };
            match session
                .exchange(&mut request, if is_new { OPEN_TIMEOUT } else { ACK_TIMEOUT })
                .await?
            {
                Some(reply) => {
                    // After a failure, there is no telling how much of the input was taken.
                    let is_in_step = reply.status == 0 || request.input.is_none();
                    self.session = is_in_step.then_some(session);
                    return Ok(reply);
                }
                None if is_new => bail!("the shell in the container does not answer"),
                None => {}
            }
        }
    }
}

struct Session {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: Output,
    mark: String,
    opened: Instant,
    /// Some transports close the connection when any part of it is dropped.
    _rest: Box<dyn Send>,
}

impl Session {
    async fn start(Pipes { mut stdin, stdout, mut stderr, exit }: Pipes) -> Result<Self> {
        let mark = format!("kilter{:032x}", fastrand::u128(..));
        let frames = FramedRead::new(stdout, Marks(mark.clone()));
        let mut output = Output { frames, log: None };
        let agent = format!("k_mark={mark}\n{}", include_str!("agent.sh"));
        // If `sh` did not start, its output tells more than the failed write.
        let send = async { stdin.write_all(agent.as_bytes()).await.and(stdin.flush().await) };
        let mut said = Vec::new();
        if while_sending(send, output.until_mark(Some(&mut said))).await.is_some() {
            let _rest = Box::new((stderr, exit));
            return Ok(Self { input: stdin, output, mark, opened: Instant::now(), _rest });
        }
        stderr.read_to_end(&mut said).await.ok();
        match String::from_utf8_lossy(&said).trim() {
            "" => bail!("`sh` ended at once with exit code {}", exit.await?),
            said => Err(anyhow!("{said}")),
        }
    }

    /// `None` if the request was not acknowledged within `patience`.
    async fn exchange(
        &mut self,
        request: &mut Request,
        patience: Duration,
    ) -> Result<Option<Reply>> {
        let Self { input, output, mark, .. } = self;
        let send = async {
            input.write_all(&[mark.as_bytes(), b"\n", &request.code.0, b"\n"].concat()).await?;
            if let Some(bytes) = &mut request.input {
                copy(bytes, input).await?;
            }
            input.flush().await
        };
        let receive = async {
            let Ok(Some(_)) = timeout(patience, output.until_mark(None)).await else {
                return Ok(None);
            };
            let mut said = Vec::new();
            let keep = request.log.is_none().then_some(&mut said);
            output.log = request.log.take().or(output.log.take());
            let status = output.until_mark(keep).await;
            let status = status.context("the connection to the container was lost")?.parse()?;
            Ok(Some(Reply { status, output: String::from_utf8_lossy(&said).into_owned() }))
        };
        while_sending(send, receive).await
    }

    /// Passes on the output of what steps have left running, and then says how long it lived.
    async fn until_closed(&mut self) -> Duration {
        while self.output.until_mark(None).await.is_some() {}
        self.opened.elapsed()
    }
}

/// A write can hang once the far end is gone, so only `receive` decides when it is over.
async fn while_sending<T>(send: impl Future, receive: impl Future<Output = T>) -> T {
    tokio::pin!(receive);
    tokio::select! {
        biased;
        _ = send => receive.await,
        received = &mut receive => received,
    }
}

async fn copy(from: &mut SpooledTempFile, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    from.rewind()?;
    let mut chunk = vec![0; 256 << 10];
    while let length @ 1.. = from.read(&mut chunk)? {
        to.write_all(&chunk[..length]).await?;
    }
    Ok(())
}

struct Output {
    frames: FramedRead<Pin<Box<dyn AsyncRead + Send>>, Marks>,
    log: Option<Stream>,
}

impl Output {
    /// What follows the next mark on its line, or `None` if the stream ends first.
    async fn until_mark(&mut self, mut keep: Option<&mut Vec<u8>>) -> Option<String> {
        loop {
            match (self.frames.next().await?.ok()?, &mut keep) {
                (Frame::Mark(rest), _) => return Some(rest),
                (Frame::Text(text), Some(kept)) if kept.len() < HELD_BYTES => kept.extend(&text),
                (Frame::Text(_), Some(_)) => {}
                (Frame::Text(text), None) => self.log.iter_mut().for_each(|log| log.write(&text)),
            }
        }
    }
}

#[derive(Debug, PartialEq)]
enum Frame {
    Text(BytesMut),
    Mark(String),
}

/// Splits output at a mark, which may follow text that has no line end.
struct Marks(String);

impl Decoder for Marks {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        let Some(end) = memchr(b'\n', bytes) else {
            let spare = bytes.len().checked_sub(HELD_BYTES).filter(|spare| *spare > 0);
            return Ok(spare.map(|spare| Frame::Text(bytes.split_to(spare))));
        };
        Ok(Some(match memmem::find(&bytes[..end], self.0.as_bytes()) {
            None => Frame::Text(bytes.split_to(end + 1)),
            Some(0) => {
                let line = bytes.split_to(end + 1);
                Frame::Mark(String::from_utf8_lossy(&line[self.0.len()..end]).into_owned())
            }
            Some(at) => {
                let mut text = bytes.split_to(at);
                text.extend(b"\n");
                Frame::Text(text)
            }
        }))
    }

    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        Ok(self.decode(bytes)?.or_else(|| (!bytes.is_empty()).then(|| Frame::Text(bytes.split()))))
    }
}
