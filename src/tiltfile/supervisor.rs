//! kilter's side of one load: it keeps what the worker reports, and does what the worker asks.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use serde::Serialize;
use serde_bytes::ByteBuf;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Loader,
    output::{DelayedOutput, LineKind},
    wire::{CommandRequest, LoadRequest, LoadResult, Stdouts, WorkerMessage},
    worker::Worker,
};
use crate::{
    chart_values, compose,
    formats::text,
    k8s::Cluster,
    logs::error_line,
    model::{Cmd, FileRead, Name, Seen},
    process::{Canceled, Scope, Sink},
    support::checkout::calls_cluster,
};

/// The limit on what a load and its commands print, and all else that kilter keeps until the load
/// ends.
const MAX_KEPT_BYTES: usize = 1 << 30;
/// What keeping a message costs, beyond its own bytes.
const BYTES_PER_MESSAGE: usize = 64;

pub struct Supervisor<'a> {
    loader: &'a Loader,
    scope: &'a Scope,
    output: &'a Arc<DelayedOutput>,
    reads: IndexMap<PathBuf, Seen>,
    kept_bytes: usize,
    has_namespace: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(loader: &'a Loader, scope: &'a Scope, output: &'a Arc<DelayedOutput>) -> Self {
        Self { loader, scope, output, reads: IndexMap::new(), kept_bytes: 0, has_namespace: false }
    }

    /// Fails if the worker does not get to the end. Once the scope is cancelled, only a running
    /// command is waited for.
    pub async fn evaluate(&mut self, request: &LoadRequest) -> Result<LoadResult> {
        let Self { loader, scope, output, .. } = *self;
        let mut worker = scope.unless_canceled(loader.workers.start(request)).await?;
        loop {
            let (message, size) = scope.unless_canceled(worker.receive()).await?;
            if !matches!(message, WorkerMessage::Run(_) | WorkerMessage::Finished(_)) {
                self.kept_bytes += size + BYTES_PER_MESSAGE;
            }
            ensure!(
                self.kept_bytes <= MAX_KEPT_BYTES,
                "the load and its commands printed more than the limit of 1 GiB"
            );
            match message {
                WorkerMessage::Info(text) => output.info(&text),
                WorkerMessage::Warning(text) => output.warn(text),
                WorkerMessage::Secrets(secrets) => output.add_secrets(secrets),
                WorkerMessage::DisableScrub(disabled) => output.disable_scrub(disabled),
                WorkerMessage::Read(read) => self.note(read),
                WorkerMessage::SetVars(vars) => {
                    vars.iter().for_each(|(key, value)| scope.host.put_var(key, value.as_deref()))
                }
                WorkerMessage::Run(run) => answer(&mut worker, self.run(run).await).await?,
                WorkerMessage::Compose(mut project) => {
                    if let Some(isolation) = &loader.checkout.isolation {
                        Arc::make_mut(&mut project).name = isolation.compose_project(&project);
                    }
                    answer(&mut worker, compose::config(project, scope).await).await?
                }
                WorkerMessage::Checkout(repo, wanted) => {
                    answer(&mut worker, loader.repos.checkout(&repo, &wanted, scope).await).await?
                }
                WorkerMessage::Finished(finished) => {
                    // `ci` watches nothing, so it has no use for an idle worker's memory.
                    if &*loader.subcommand != "ci" {
                        loader.workers.release(worker);
                    }
                    return Ok(*finished);
                }
            }
        }
    }

    pub fn into_reads(self) -> Vec<FileRead> {
        self.reads.into_iter().map(|(path, seen)| FileRead { path, seen }).collect()
    }

    /// Keeps the first state in which a file was seen, so that an edit between two reads causes a
    /// reload. A missing file is the exception, since the load may create it and then read it.
    fn note(&mut self, FileRead { path, seen }: FileRead) {
        let known = self.reads.entry(path).or_insert(seen);
        if *known == Seen::Missing {
            *known = seen;
        }
    }

    async fn run(&mut self, run: CommandRequest) -> Result<Stdouts> {
        self.loader.checkout.check_reach(&Name::tiltfile(), &run.cmd)?;
        if let Some(kubeconfig) = self.loader.kubeconfig.as_ref().filter(|_| calls_cluster(&run.cmd))
            && !std::mem::replace(&mut self.has_namespace, true)
            // If the cluster is out of reach, the command will say so.
            && let Ok(cluster) = self.scope.unless_canceled(Cluster::connect(kubeconfig)).await
        {
            self.scope.unless_canceled(cluster.enter_namespace()).await?;
        }
        let mut others = None;
        if let Some(chart) = run.generating_chart.clone() {
            let again = tokio::spawn(quiet_stdout(run.cmd.clone(), self.scope.clone()));
            let pinned = tokio::spawn(render_pinned(run.cmd.clone(), chart, self.scope.clone()));
            others = Some([again, pinned].map(AbortOnDropHandle::new));
        }
        let own = self.run_once(run).await?;
        let Some([again, pinned]) = others else {
            return Ok(Stdouts { own, again: None, pinned: None });
        };
        Ok(Stdouts { own, again: again.await?, pinned: pinned.await? })
    }

    async fn run_once(&mut self, run: CommandRequest) -> Result<Arc<ByteBuf>> {
        let stdout = if run.is_result_used { LineKind::Result } else { LineKind::Stdout };
        let (CommandRequest { cmd, announcement, shown, stdin, .. }, output) = (run, self.output);
        let [stdout, stderr] = [stdout, LineKind::Stderr].map(|kind| output.capture(kind, shown));
        let scope = Scope { cancel: self.scope.cancel.child_token(), ..self.scope.clone() };
        let [out, err] = [&stdout, &stderr].map(|capture| capture.sink(scope.cancel.clone()));
        let mut launch = scope.command(&cmd).allow_background().stdout(out).stderr(err);
        if let Some(bytes) = stdin {
            launch = launch.stdin(bytes.into_vec());
        }
        output.command_started(announcement);
        let exit = async { anyhow::Ok(launch.spawn()?.wait().await) }.await;
        let (stdout, stderr) = (Arc::new(ByteBuf::from(stdout.finish())), stderr.finish());
        output.command_ended(stdout.clone());
        self.kept_bytes += stdout.len() + stderr.len();
        ensure!(!self.scope.cancel.is_cancelled(), Canceled);
        ensure!(
            !scope.cancel.is_cancelled(),
            "command \"{cmd}\" printed more than the limit of 256 MiB"
        );
        let problem = match exit {
            Ok(exit) if exit.status.success() => return Ok(stdout),
            Ok(exit) => exit.status.to_string().replace(": ", " "),
            Err(error) => format!("{error:#}"),
        };
        // Front ends show only the first line, so that is the tool's own.
        let complaints = String::from_utf8_lossy(&stderr);
        let cause =
            error_line(complaints.lines()).map(|line| format!("{line}\n")).unwrap_or_default();
        let mut message = format!("{cause}command \"{cmd}\" failed.\nerror: {problem}");
        for (name, bytes) in [("stdout", &stdout[..]), ("stderr", &stderr)] {
            if !shown && !bytes.is_empty() {
                message += &format!("\n{name}:\n{}", text::from_bytes(bytes).trim_end());
            }
        }
        bail!(message)
    }
}

async fn quiet_stdout(cmd: Cmd, scope: Scope) -> Option<Arc<ByteBuf>> {
    let exit = scope.command(&cmd).stdout(Sink::Capture).stderr(Sink::Capture).run().await.ok()?;
    Some(Arc::new(exit.stdout.into()))
}

/// The copy is made here and not in the worker, which would leave it behind if it were killed.
async fn render_pinned(cmd: Cmd, chart: PathBuf, scope: Scope) -> Option<Arc<ByteBuf>> {
    let copy = move || {
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().ok()?;
        Some((chart_values::pinned_command(&cmd, &chart, folder.path()).ok()?, folder))
    };
    let (cmd, _folder) = tokio::task::spawn_blocking(copy).await.ok()??;
    quiet_stdout(cmd, scope).await
}

async fn answer(worker: &mut Worker, result: Result<impl Serialize + Sync>) -> Result<()> {
    worker.send(&result.map_err(|error| format!("{error:#}"))).await
}
