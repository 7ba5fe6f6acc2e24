//! A command from its start to its exit, and the steps of stopping it.

use std::{fmt, os::unix::process::ExitStatusExt, pin::pin, process::ExitStatus};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Keyboard, Scope,
    keeper::{Ending, Keeper},
    output::OutputPump,
};
use crate::{
    model::{Cmd, brief},
    support::diagnostics::crash,
};

/// A running command. Dropping it kills its tree.
pub struct Child {
    pid: u32,
    keyboard: Option<Keyboard>,
    supervisor: AbortOnDropHandle<Exit>,
}

#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Child {
    pub(super) fn new(
        keeper: Keeper,
        scope: Scope,
        cmd: Cmd,
        stdout: OutputPump,
        stderr: Option<OutputPump>,
        keyboard: Option<Keyboard>,
    ) -> Self {
        let pid = keeper.pid();
        let supervisor = tokio::spawn(crash::inherit(async move {
            let ended = CancellationToken::new();
            let status = supervise(keeper, &scope, &cmd).inspect(|_| ended.cancel());
            let stderr = OptionFuture::from(stderr.map(|stderr| stderr.deliver(&ended)));
            let (status, stdout, stderr) = tokio::join!(status, stdout.deliver(&ended), stderr);
            Exit { status, stdout, stderr: stderr.unwrap_or_default() }
        }));
        Self { pid, keyboard, supervisor: AbortOnDropHandle::new(supervisor) }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn keyboard(&self) -> Option<Keyboard> {
        self.keyboard.clone()
    }

    /// Waits until it has exited and its output has been delivered. If the scope is cancelled first, the
    /// whole tree is stopped gracefully, and this returns once none of it is left.
    pub async fn wait(self) -> Exit {
        // The task only fails to finish when it panics or the runtime shuts down, and either kills the tree.
        let killed = Exit { status: Ending::KILLED.status(), stdout: vec![], stderr: vec![] };
        self.supervisor.await.unwrap_or(killed)
    }
}

/// `exit status 3`, or `signal: 9 (SIGKILL)`.
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status.code() {
            Some(code) => write!(f, "exit status {code}"),
            None => self.status.fmt(f),
        }
    }
}

impl Exit {
    /// As a shell counts it: 128 plus the signal, if one ended it.
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| 128 + self.status.signal().unwrap_or_default())
    }
}

async fn supervise(keeper: Keeper, scope: &Scope, cmd: &Cmd) -> ExitStatus {
    let ending = {
        let mut ending = pin!(keeper.ending().shared());
        if scope.cancel.run_until_cancelled(ending.as_mut().clone()).await.is_none() {
            let gracefully = async {
                keeper.spare();
                run_stop_cmd(scope, cmd).await;
                keeper.signal();
                timeout(scope.stop.grace, ending.as_mut().clone()).await
            };
            let stopped = scope.host.hurried.run_until_cancelled(gracefully).await;
            if let Some(Err(_)) = stopped {
                scope
                    .log
                    .warn(format!("Not stopped after {}: killing it", brief(scope.stop.grace)));
            }
            keeper.kill();
        }
        ending.as_mut().await
    };
    if ending.survivors > 0 {
        scope.log.warn(format!("{} of its processes could not be killed", ending.survivors));
    }
    tracing::debug!(pid = keeper.pid(), "ended with {}", ending.status());
    keeper.release(ending);
    ending.status()
}

/// Boxed, since the stop command has a supervisor of its own.
fn run_stop_cmd<'a>(scope: &'a Scope, stopped: &'a Cmd) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        let Some(script) = &scope.stop.cmd else { return };
        let cmd = Cmd { argv: Cmd::shell(script).argv, ..stopped.clone() };
        let (grace, scope) = (scope.stop.grace, Scope::new(scope.host.clone(), scope.log.clone()));
        match timeout(grace, scope.command(&cmd).run()).await {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => scope.log.warn(format!("{error:#}")),
            Err(_) => {
                scope.log.warn(format!("stop.cmd did not end in {}: killing it", brief(grace)))
            }
        }
    })
}
