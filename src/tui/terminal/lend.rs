//! Runs an editor or a shell as the terminal's foreground job, so that Ctrl-C reaches it alone.

use std::{os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result, ensure};
use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, WaitStatus, getpgrp, kill_process_group, waitpid},
    termios::tcsetpgrp,
};

pub async fn run(mut command: Command, stopping: impl Future) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    command.process_group(0);
    // SAFETY: the closure only makes system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            take_foreground();
            Ok(())
        });
    }
    let outcome = async {
        let pid = Pid::from_child(&command.spawn()?);
        let (ended, status) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().spawn(move || ended.send(wait(pid)))?;
        tokio::select! {
            status = status => anyhow::Ok(status??.exit_status()),
            _ = stopping => Ok(kill_process_group(pid, Signal::HUP).map(|()| None)?),
        }
    };
    let outcome = outcome.await;
    take_foreground();
    let code = outcome.with_context(|| format!("cannot run {program}"))?.unwrap_or(0);
    ensure!(code == 0, "{program} ended with exit status {code}");
    Ok(())
}

/// Ctrl-Z is undone: there is no prompt to come back from.
fn wait(pid: Pid) -> Result<WaitStatus, Errno> {
    loop {
        match waitpid(Some(pid), WaitOptions::UNTRACED) {
            Ok(Some((_, status))) if status.stopped() => kill_process_group(pid, Signal::CONT)?,
            Ok(Some((_, status))) => return Ok(status),
            Ok(None) | Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
}

fn take_foreground() {
    // SAFETY: the signal's disposition is put back at once. Unless it is ignored, it stops a
    // background job that asks for the terminal.
    let usual = unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    // It fails on a terminal that controls no session, where Ctrl-C sends no signal anyway.
    let _ = tcsetpgrp(rustix::stdio::stdin(), getpgrp());
    unsafe { libc::signal(libc::SIGTTOU, usual) };
}
