//! Builds a command, connects its standard streams, and hands it to a keeper.

use std::{
    env,
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{io::AsyncWriteExt, net::unix::pipe};

use super::{
    Canceled, Child, Exit, Keyboard, Scope, Sink,
    keeper::{CommandSpec, Keeper, Leftovers},
    output::{CAPTURE_LIMIT, OutputPump},
    terminal,
};
use crate::model::Cmd;

/// A command that is about to start.
pub struct Launch {
    scope: Scope,
    cmd: Cmd,
    stdin: Option<Vec<u8>>,
    stdout: Sink,
    stderr: Sink,
    tty: bool,
    leftovers: Leftovers,
}

/// Both ends of a child's standard streams.
struct Streams {
    theirs: [OwnedFd; 3],
    stdout: OutputPump,
    stderr: Option<OutputPump>,
    keyboard: Option<Keyboard>,
}

impl Launch {
    pub(super) fn new(scope: Scope, cmd: Cmd) -> Self {
        let (stdout, stderr) = (Sink::Log, Sink::Log);
        Self {
            scope,
            cmd,
            stdin: None,
            stdout,
            stderr,
            tty: false,
            leftovers: Leftovers::GroupKilled,
        }
    }

    pub fn stdin(self, bytes: Vec<u8>) -> Self {
        Self { stdin: Some(bytes), ..self }
    }

    pub fn stdout(self, stdout: Sink) -> Self {
        Self { stdout, ..self }
    }

    pub fn stderr(self, stderr: Sink) -> Self {
        Self { stderr, ..self }
    }

    /// A pseudo-terminal instead of pipes. All output then counts as standard output.
    pub fn tty(self, tty: bool) -> Self {
        Self { tty, ..self }
    }

    /// A server: when it ends, for any reason, so does all that it started, daemons too.
    pub fn server(self) -> Self {
        Self { leftovers: Leftovers::AllKilled, ..self }
    }

    /// What it leaves running in the background goes on until kilter ends, not only until it does.
    pub fn allow_background(self) -> Self {
        Self { leftovers: Leftovers::GroupKilledAtExit, ..self }
    }

    /// Call it within a Tokio runtime.
    pub fn spawn(self) -> Result<Child> {
        ensure!(!self.scope.cancel.is_cancelled(), Canceled);
        let cmd = self.cmd.clone();
        self.start().with_context(|| format!("Command {:?} failed to start", cmd.to_string()))
    }

    /// Spawns and waits. Fails with `Command "exit 3" failed: exit status 3` (and any captured
    /// stderr), or with [`Canceled`].
    pub async fn run(self) -> Result<Exit> {
        let (cmd, cancel) = (self.cmd.to_string(), self.scope.cancel.clone());
        let exit = self.spawn()?.wait().await;
        ensure!(!cancel.is_cancelled(), Canceled);
        let captured = exit.stdout.len().max(exit.stderr.len());
        let limit = CAPTURE_LIMIT >> 20;
        ensure!(captured <= CAPTURE_LIMIT, "Command {cmd:?} printed more than {limit} MiB");
        if !exit.status.success() {
            let stderr = String::from_utf8_lossy(&exit.stderr);
            bail!(format!("Command {cmd:?} failed: {exit}\n{stderr}").trim_end().to_owned());
        }
        Ok(exit)
    }

    fn start(self) -> Result<Child> {
        let spec = self.spec()?;
        let Self { scope, cmd, stdin, stdout, stderr, .. } = self;
        let streams = match spec.tty {
            true => Streams::terminal(stdout, &scope)?,
            false => Streams::pipes(stdin, stdout, stderr, &scope)?,
        };
        let keeper = Keeper::start(spec, streams.theirs.each_ref().map(AsFd::as_fd))?;
        tracing::debug!(pid = keeper.pid(), "started {:?}", cmd.to_string());
        Ok(Child::new(keeper, scope, cmd, streams.stdout, streams.stderr, streams.keyboard))
    }

    fn spec(&self) -> Result<CommandSpec> {
        let Self { scope: Scope { host, stop, .. }, cmd, .. } = self;
        let dir = match cmd.dir.is_absolute() {
            true => cmd.dir.clone(),
            false => env::current_dir()?.join(&cmd.dir).components().collect(),
        };
        ensure!(dir.is_dir(), "there is no folder {}", dir.display());
        let mut vars = host.vars_for(cmd, &dir);
        if self.tty {
            // These would override the terminal's real size.
            vars.retain(|key, _| key != "LINES" && key != "COLUMNS");
            vars.entry("TERM".into()).or_insert("xterm-256color".into());
        }
        let name = cmd.argv.first().context("it is empty")?;
        Ok(CommandSpec {
            program: host.find_program(name, &dir, &vars)?,
            argv: cmd.argv.clone(),
            dir,
            vars,
            tty: self.tty,
            leftovers: self.leftovers,
            stop_signal: stop.signal,
        })
    }
}

impl Streams {
    fn terminal(sink: Sink, scope: &Scope) -> Result<Self> {
        let (screen, keyboard, theirs) = terminal::open().context("cannot open a terminal")?;
        Ok(Self {
            theirs: [theirs.try_clone()?, theirs.try_clone()?, theirs],
            stdout: OutputPump::new(screen, sink, &scope.log)?,
            stderr: None,
            keyboard: Some(keyboard),
        })
    }

    fn pipes(stdin: Option<Vec<u8>>, stdout: Sink, stderr: Sink, scope: &Scope) -> Result<Self> {
        let connect = |sink| -> io::Result<(OutputPump, OwnedFd)> {
            let (ours, theirs) = io::pipe()?;
            Ok((OutputPump::new(ours.into(), sink, &scope.log)?, theirs.into()))
        };
        // One pipe for both keeps their lines in the order written.
        let merged = matches!((&stdout, &stderr), (Sink::Log, Sink::Log));
        let (stdout, their_stdout) = connect(stdout)?;
        let (stderr, their_stderr) = match merged {
            true => (None, their_stdout.try_clone()?),
            false => connect(stderr).map(|(ours, theirs)| (Some(ours), theirs))?,
        };
        let their_stdin = match stdin {
            Some(bytes) => feed(bytes)?,
            None => File::open("/dev/null")?.into(),
        };
        let theirs = [their_stdin, their_stdout, their_stderr];
        Ok(Self { theirs, stdout, stderr, keyboard: None })
    }
}

/// A pipe that yields `bytes` and then ends. The child is free not to read them.
fn feed(bytes: Vec<u8>) -> io::Result<OwnedFd> {
    let (mut ours, theirs) = pipe::pipe()?;
    tokio::spawn(async move { ours.write_all(&bytes).await });
    theirs.into_blocking_fd()
}
