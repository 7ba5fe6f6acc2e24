//! A local resource's command and its server.

use std::{collections::HashMap, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::world::World;
use crate::{
    dirs,
    engine::{Event, Job},
    model::{Cmd, Health, Kind, Local, Name, Probe, RunId, Workload},
    process::{self, Canceled, Child, Keyboard, Scope},
    watch,
};

/// How long a server with no probe must stay up to count as ready. Most that are going to fail, on a
/// port in use or a bad flag, do so sooner.
const SURVIVAL: Duration = Duration::from_millis(300);

pub async fn update(
    world: &World,
    job: &Job,
    local: &Local,
    first: bool,
    scope: &Scope,
) -> Result<()> {
    let Some(cmd) = &local.cmd else { return Ok(()) };
    let receipt = match job.own_settings().cache {
        true => Receipt::take(world, job, local, cmd).await,
        false => None,
    };
    if let Some(receipt) = receipt.as_ref().filter(|receipt| first && receipt.was_kept) {
        scope.log.info("Skipped: its command, environment and deps match the last success");
        receipt.keep();
        return Ok(());
    }
    scope.log.info(format!("Running cmd: {cmd}"));
    let child = scope.command(cmd).tty(job.own_settings().tty).spawn()?;
    let _typing = world.keyboards.attach(job, &child);
    let exit = child.wait().await;
    ensure!(!scope.cancel.is_cancelled(), Canceled);
    ensure!(exit.status.success(), "Command {:?} failed: {exit}", cmd.to_string());
    // Deps that changed meanwhile may have been read in either state.
    if let Some(receipt) = receipt
        && Receipt::digest(local, cmd).await.as_ref() == Some(&receipt.digest)
    {
        receipt.keep();
    }
    Ok(())
}

/// The record, for `cache: true`, that a command last succeeded on these very inputs.
struct Receipt {
    path: PathBuf,
    digest: String,
    was_kept: bool,
}

impl Receipt {
    const VERSION: u32 = 1;

    /// Takes any record off the disk, since a run that fails may spoil what an earlier one made.
    async fn take(world: &World, job: &Job, local: &Local, cmd: &Cmd) -> Option<Self> {
        let row = world.workspace.project.tiltfile.join(&*job.resource.name);
        let path = dirs::cache("commands").ok()?.join(dirs::key(&row));
        let kept = fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok());
        let digest = Self::digest(local, cmd).await?;
        Some(Self { was_kept: kept.as_ref() == Some(&digest), path, digest })
    }

    async fn digest(local: &Local, cmd: &Cmd) -> Option<String> {
        let deps = local.deps.clone();
        let files =
            tokio::task::spawn_blocking(move || watch::fingerprint(&deps)).await.ok()?.ok()?;
        Some(format!("{} {}", Self::VERSION, blake3::hash(format!("{cmd:?} {files}").as_bytes())))
    }

    /// If it cannot be written, the command merely runs again next time.
    fn keep(&self) {
        let _ = fs::write(&self.path, &self.digest);
    }
}

/// Runs the row's server, if it has one, until it exits or the scope is cancelled.
pub async fn serve(world: Arc<World>, job: Job, scope: Scope) {
    let Kind::Local(local) = &job.resource.kind else { return };
    let Some(cmd) = local.serve_cmd.as_ref().filter(|_| !scope.cancel.is_cancelled()) else {
        return;
    };
    scope.log.info(format!("Running cmd: {cmd}"));
    let (success, message) = match scope.command(cmd).server().tty(job.own_settings().tty).spawn() {
        Err(error) => (false, format!("{error:#}")),
        Ok(child) => {
            let _typing = world.keyboards.attach(&job, &child);
            let pid = child.pid();
            let report = |ready| {
                let (health, state) =
                    if ready { (Health::Ready, "ready") } else { (Health::Starting, "not ready") };
                let message = format!("process {pid} {state}");
                let workload = Workload { health, message, pid: Some(pid), ..Workload::default() };
                world.report(Event::WorkloadChanged { row: job.row(), run: job.run, workload });
            };
            report(false);
            tokio::select! {
                biased;
                exit = child.wait() => (exit.status.success(), format!("Server ended: {exit}")),
                never = readiness(local.readiness_probe.as_ref(), &scope, report) => match never {},
            }
        }
    };
    if !scope.cancel.is_cancelled() {
        scope.log.error(&message);
        world.report(Event::ServerExited { row: job.row(), run: job.run, success, message });
    }
}

async fn readiness(
    probe: Option<&Probe>,
    scope: &Scope,
    report: impl Fn(bool) + Send,
) -> std::convert::Infallible {
    let Some(probe) = probe else {
        tokio::time::sleep(SURVIVAL).await;
        report(true);
        return std::future::pending().await;
    };
    process::probe(probe, scope, report).await
}

/// The pseudo-terminals that can be typed into. A row's newest process gets the keys.
#[derive(Default)]
pub struct Keyboards(Mutex<HashMap<Name, Terminals>>);

#[derive(Default)]
struct Terminals {
    size: Option<(u16, u16)>,
    open: Vec<(RunId, Keyboard)>,
}

struct Attached<'a>(&'a Keyboards, &'a Job);

impl Keyboards {
    fn attach<'a>(&'a self, job: &'a Job, child: &Child) -> Option<Attached<'a>> {
        let keyboard = child.keyboard()?;
        let mut rows = self.0.lock();
        let terminals = rows.entry(job.row()).or_default();
        terminals.size.into_iter().for_each(|(columns, rows)| keyboard.resize(columns, rows));
        terminals.open.push((job.run, keyboard));
        Some(Attached(self, job))
    }

    pub fn send(&self, name: &Name, keys: Vec<u8>) -> Result<(), String> {
        let rows = self.0.lock();
        let newest = rows.get(name).and_then(|terminals| terminals.open.last());
        let (_, keyboard) =
            newest.ok_or_else(|| format!("{name} has no running process with a tty"))?;
        keyboard.send(keys);
        Ok(())
    }

    pub fn resize(&self, name: Name, columns: u16, rows: u16) {
        let mut all = self.0.lock();
        let terminals = all.entry(name).or_default();
        terminals.size = Some((columns, rows));
        terminals.open.iter().for_each(|(_, keyboard)| keyboard.resize(columns, rows));
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        let Self(keyboards, job) = self;
        keyboards.0.lock().entry(job.row()).or_default().open.retain(|(run, _)| *run != job.run);
    }
}
