//! A local resource's command and its server.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{cause, command_cache::CacheEntry, shared::Shared};
use crate::{
    engine::{Event, Job, RunReport, WorkloadReport},
    logs::Source,
    model::{Health, Kind, Local, Probe, Process, Workload},
    process::{self, Canceled, Child, Exit, Scope},
    support::diagnostics::crash,
};

/// How long a server with no probe must stay up to count as ready. Most that are going to fail, on a
/// port in use or a bad flag, do so sooner.
const SURVIVAL: Duration = Duration::from_millis(300);

pub async fn update(
    shared: &Shared,
    job: &Job,
    local: &Local,
    first: bool,
    scope: &Scope,
) -> Result<()> {
    let Some(cmd) = &local.cmd else { return Ok(()) };
    let cmd = &shared.workspace.checkout.with_own_ports(cmd);
    let cached = match job.own_settings().cache {
        true => CacheEntry::take(shared, job, local, cmd).await,
        false => None,
    };
    if let Some(cached) = cached.as_ref().filter(|cached| first && cached.is_hit) {
        scope.log.info("Skipped: its command, env and deps match the last success");
        cached.store();
        return Ok(());
    }
    scope.log.info(format!("Running cmd: {cmd}"));
    let child = scope.command(cmd).tty(job.own_settings().tty).spawn()?;
    let report = |process| shared.report_run(job, RunReport::CommandChanged(process));
    let exit = attend(shared, job, child, report).await;
    ensure!(!scope.cancel.is_cancelled(), Canceled);
    ensure!(exit.status.success(), "Command {:?} failed: {exit}", cmd.to_string());
    if let Some(cached) = cached
        && cached.is_current(shared, local, cmd).await
    {
        cached.store();
    }
    Ok(())
}

/// Waits for a process, while it can be typed into and its id is known.
async fn attend(shared: &Shared, job: &Job, child: Child, report: impl Fn(Process)) -> Exit {
    let _typing = shared.keyboards.attach(job, &child);
    let process = Process { pid: child.pid(), started: Timestamp::now(), exit: None };
    report(process);
    let exit = child.wait().await;
    report(Process { exit: Some((Timestamp::now(), exit.code())), ..process });
    exit
}

/// Runs the resource's server, if it has one, until it exits or the scope is cancelled.
pub async fn serve(shared: Arc<Shared>, job: Job, scope: Scope) {
    let Kind::Local(local) = &job.resource.kind else { return };
    let Some(cmd) = local.serve_cmd.as_ref().filter(|_| !scope.cancel.is_cancelled()) else {
        return;
    };
    let cmd = &shared.workspace.checkout.with_own_ports(cmd);
    scope.log.info(format!("Running cmd: {cmd}"));
    let tell =
        |report| shared.report(Event::Workload { resource: job.name(), run: job.run, report });
    // A `Cmd` object may as well be a task: it may end, and leave a daemon behind.
    let (what, launch) = match job.object {
        Some(_) => (&*job.resource.name, scope.command(cmd)),
        None => ("Server", scope.command(cmd).server()),
    };
    let (success, message) = match launch.tty(job.own_settings().tty).spawn() {
        Err(error) => (false, format!("{error:#}")),
        Ok(child) => {
            let pid = child.pid();
            let report = |found: Result<(), String>| {
                let (health, message) = match found {
                    Ok(()) => (Health::Ready, format!("process {pid} ready")),
                    Err(why) if why.is_empty() => {
                        (Health::Starting, format!("process {pid} not ready"))
                    }
                    Err(why) => {
                        let why = shared.workspace.store.scrub(&why);
                        (Health::Starting, format!("probe failed: {why:.300} (process {pid})"))
                    }
                };
                let workload = Workload { health, message, pid: Some(pid), ..Workload::default() };
                tell(WorkloadReport::Changed(workload));
            };
            report(Err(String::new()));
            crash::test_point("server");
            tokio::select! {
                biased;
                exit = attend(&shared, &job, child, |process| tell(WorkloadReport::ServerChanged(process))) => (exit.status.success(), format!("{what} ended: {exit}")),
                never = readiness(local.readiness_probe.as_ref(), &scope, report) => match never {},
            }
        }
    };
    if !scope.cancel.is_cancelled() {
        let explained = match success {
            true => message.clone(),
            false => cause::put_first(&shared, &job, Source::Runtime, message.clone()).await,
        };
        if !success || job.object.is_none() {
            scope.log.error(message);
        }
        tell(WorkloadReport::ServerExited { success, message: explained });
    }
}

async fn readiness(
    probe: Option<&Probe>,
    scope: &Scope,
    report: impl Fn(Result<(), String>) + Send,
) -> Infallible {
    let Some(probe) = probe else {
        tokio::time::sleep(SURVIVAL).await;
        report(Ok(()));
        return std::future::pending().await;
    };
    process::probe(probe, scope, report).await
}
