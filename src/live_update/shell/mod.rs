//! A shell that stays open in a container, since opening one costs far more than using it.

mod code;
mod session;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
pub use code::Code;
use futures::{TryFutureExt, future::OptionFuture};
use session::Session;
use tempfile::SpooledTempFile;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{logs::Stream, model::Container, process::Transport};

const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// A stream that has not acknowledged a request by then went dead unseen, as over a laptop's sleep.
const ACK_TIMEOUT: Duration = Duration::from_secs(3);
/// A stream that dies younger than this is not replaced until it is needed.
const SHORT_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ShellRequest {
    pub code: Code,
    /// The bytes that the code takes from its input.
    pub input: Option<SpooledTempFile>,
    /// Where its output goes, and that of whatever it leaves running. Without, into the [`ShellReply`].
    pub log: Option<Stream>,
}

pub struct ShellReply {
    pub status: i32,
    pub output: String,
}

type Exchange = (ShellRequest, oneshot::Sender<Result<ShellReply>>);

/// Dropping it closes the stream.
pub struct Shell {
    /// `None` only asks for the stream to be open.
    jobs: mpsc::UnboundedSender<Option<Exchange>>,
    _task: AbortOnDropHandle<()>,
}

impl Shell {
    pub fn new(transport: Arc<dyn Transport>, container: Container) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let keeper = Connection { transport, container, session: None };
        Self { jobs, _task: AbortOnDropHandle::new(tokio::spawn(keeper.serve(queue))) }
    }

    /// Opens the stream in the background, unless it is open.
    pub fn warm(&self) {
        self.jobs.send(None).ok();
    }

    /// Dropping the future closes the stream, which ends the command.
    pub async fn run(&self, request: ShellRequest) -> Result<ShellReply> {
        let (answer, reply) = oneshot::channel();
        self.jobs.send(Some((request, answer))).ok();
        reply.await?
    }
}

/// Owns the session, and replaces it when it dies.
struct Connection {
    transport: Arc<dyn Transport>,
    container: Container,
    session: Option<Session>,
}

impl Connection {
    async fn serve(mut self, mut queue: mpsc::UnboundedReceiver<Option<Exchange>>) {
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
        let argv = ["sh".to_owned()];
        let open = self.transport.exec(&self.container, &argv).and_then(Session::start);
        timeout(OPEN_TIMEOUT, open).await.context("no shell opened in time")?
    }

    async fn run(&mut self, mut request: ShellRequest) -> Result<ShellReply> {
        if let Some(kept) = self.session.take()
            && let Some(reply) = self.ask(kept, &mut request, ACK_TIMEOUT).await?
        {
            return Ok(reply);
        }
        let new = self.open().await?;
        self.ask(new, &mut request, OPEN_TIMEOUT).await?.context("its shell does not answer")
    }

    /// The session is kept only if it is ready for another request.
    async fn ask(
        &mut self,
        mut session: Session,
        request: &mut ShellRequest,
        patience: Duration,
    ) -> Result<Option<ShellReply>> {
        let reply = session.exchange(request, patience).await?;
        // After a failure, there is no telling how much of the input was taken.
        let is_ready = reply.as_ref().is_some_and(|it| it.status == 0 || request.input.is_none());
        self.session = is_ready.then_some(session);
        Ok(reply)
    }
}
