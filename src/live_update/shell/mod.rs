//! A shell that stays open in a container, since opening one costs far more than using it.

mod code;
mod link;
mod session;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
pub use code::Code;
use futures::{TryFutureExt, future::OptionFuture};
use session::Session;
use tempfile::SpooledTempFile;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{logs::Log, model::Container, process::Transport};

const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// A stream that has not acknowledged a request by then went dead unseen, as over a laptop's sleep.
const ACK_TIMEOUT: Duration = Duration::from_secs(3);
/// A stream that dies younger than this is not replaced until it is needed.
const SHORT_LIFE: Duration = Duration::from_secs(1);

/// Commands that run in order until one fails. All of them together take one round trip.
#[derive(Default)]
pub struct ShellRequest {
    pub commands: Vec<ShellCommand>,
    /// The bytes that the first command takes with `k_receive`.
    pub input: Option<SpooledTempFile>,
}

#[derive(Default)]
pub struct ShellCommand {
    pub code: Code,
    /// Where its output goes, and that of whatever it leaves running. Without, into the [`ShellReply`].
    pub log: Option<Log>,
    /// A line for the log when it begins.
    pub heading: Option<String>,
}

pub struct ShellReply {
    pub status: i32,
    pub output: String,
}

/// One for each command that has run. Dropping it sooner closes the stream, which ends the command.
pub struct Replies(mpsc::UnboundedReceiver<Result<ShellReply>>);

impl Replies {
    pub async fn next(&mut self) -> Result<ShellReply> {
        self.0.recv().await.context("its shell was closed")?
    }
}

type ReplySender = mpsc::UnboundedSender<Result<ShellReply>>;
type Exchange = (ShellRequest, ReplySender);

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

    pub fn start(&self, request: ShellRequest) -> Replies {
        let (sender, replies) = mpsc::unbounded_channel();
        if !request.commands.is_empty() {
            self.jobs.send(Some((request, sender))).ok();
        }
        Replies(replies)
    }

    /// Runs code that holds no text of a user's.
    pub async fn run(&self, code: &str) -> Result<ShellReply> {
        let mut command = ShellCommand::default();
        command.code.raw(code);
        self.start(ShellRequest { commands: vec![command], input: None }).next().await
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
                    Some(Some((request, replies))) => tokio::select! {
                        done = self.run(request, &replies) => if let Err(error) = done {
                            replies.send(Err(error)).ok();
                        },
                        () = replies.closed() => {}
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

    async fn run(&mut self, mut request: ShellRequest, replies: &ReplySender) -> Result<()> {
        if let Some(kept) = self.session.take()
            && self.ask(kept, &mut request, replies, ACK_TIMEOUT).await?
        {
            return Ok(());
        }
        let new = self.open().await?;
        let is_heard = self.ask(new, &mut request, replies, OPEN_TIMEOUT).await?;
        ensure!(is_heard, "its shell does not answer");
        Ok(())
    }

    /// False if it was not acknowledged. The session is kept only if it is ready for another request.
    async fn ask(
        &mut self,
        mut session: Session,
        request: &mut ShellRequest,
        replies: &ReplySender,
        patience: Duration,
    ) -> Result<bool> {
        let succeeded = session.exchange(request, replies, patience).await?;
        // If the first command failed, there is no telling how much of the input it took.
        let is_ready = succeeded.is_some_and(|count| count > 0 || request.input.is_none());
        self.session = is_ready.then_some(session);
        Ok(succeeded.is_some())
    }
}
