//! An instance in the background: `up --detach`, `attach` and `stop`.

use std::{
    fs::File,
    io::{IsTerminal, Read, stdout},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, kill_process, setsid};
use tokio::time::timeout;

use super::{
    flags::{Global, RunFlags},
    instance::{fail_if_crashed, fail_if_left_up, from_now_on, stop_signal},
    print, printed,
};
use crate::{
    api::{self, DEFAULT_PORT, InstanceRecord, how_to_reach},
    ci, logs, tui,
};

/// Marks the second of the two processes that `up --detach` is, which gets the same arguments.
pub const VARIABLE: &str = "KILTER_BACKGROUND";

pub fn is_background() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

pub async fn launch(global: &Global, flags: &RunFlags, wait: Option<ci::Options>) -> Result<()> {
    let port = global.port.unwrap_or(DEFAULT_PORT);
    ensure!(
        port != 0,
        "with --port 0, a kilter in the background could be neither seen nor stopped"
    );
    let mut child = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(VARIABLE, "1")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start kilter in the background")?;
    // It closes stderr once it listens, or says there why it cannot.
    let mut complaint = String::new();
    child.stderr.take().context("no pipe")?.read_to_string(&mut complaint)?;
    if let Some((_, error)) = complaint.split_once("Error: ") {
        child.wait()?;
        bail!("{}", error.trim());
    }
    let found = InstanceRecord::of(&flags.project.project()?.tiltfile, port)
        .context("kilter ended at once")?;
    let _ = print(format!("kilter runs in the background. {}", how_to_reach(port)));
    let Some(options) = wait else { return Ok(()) };
    let handle = global.connect(&found).await?.follow().await?;
    super::ci::announce(ci::judge(&handle, options, super::ci::remind).await, &handle.logs)
}

/// Leaves the terminal's session, and tells the waiting foreground process that all is well.
pub fn let_go() -> Result<()> {
    setsid()?;
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

pub async fn attach(global: &Global) -> Result<()> {
    let handle = global.handle().await?;
    ensure!(stdout().is_terminal(), "attach needs a terminal. Without one, use `kilter logs -f`.");
    tokio::select! {
        shown = tui::run(handle.clone(), true) => shown.and(fail_if_crashed(&handle)),
        signalled = stop_signal() => signalled,
    }
}

pub async fn stop(global: &Global) -> Result<()> {
    stop_instance(global, &global.instance()?).await
}

/// By signal, so that it also ends an instance of another version. One that takes everything down is
/// followed to its end.
pub async fn stop_instance(global: &Global, instance: &InstanceRecord) -> Result<()> {
    // A suspended one would keep the signal, and quit when it is resumed.
    api::answers(instance).await?;
    let end = instance.end()?;
    let client = global.connect(instance).await?;
    let pid = client.pid()?;
    // One that is stuck must get its signal all the same.
    let followed = timeout(Duration::from_secs(3), client.follow()).await.ok().and_then(Result::ok);
    let going_down = followed.filter(|it| it.snapshot().instance.down_on_exit);
    let query = from_now_on();
    kill_process(pid, Signal::TERM)?;
    if let Some(handle) = &going_down {
        let logs = handle.logs.clone();
        printed(tokio::task::spawn_blocking(move || logs::print(&logs, &query, stdout())).await?)?;
        handle.ended().await;
    }
    end.await?;
    going_down.as_ref().map_or(Ok(()), fail_if_left_up)?;
    print(format!("Stopped {}", instance.tiltfile.display()))
}
