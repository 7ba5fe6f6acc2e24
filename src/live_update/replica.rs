//! One container, and what it lacks.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;

use super::{
    NeedsRebuild,
    audit::{Audit, Finding},
    lasting,
    patch::Patch,
    record::SyncRecord,
    restart::{Restart, Restarted, count_listeners},
    shell::{Replies, Shell, ShellCommand, ShellRequest},
    target::ImageSync,
};
use crate::{logs::Log, model::*, process::Transport};

pub struct Replica {
    pub container: Container,
    pub target: Arc<ImageSync>,
    pub shell: Shell,
    pub record: Arc<SyncRecord>,
    /// The latest restart, until the new process answers.
    pub restart: Mutex<Option<Restart>>,
    transport: Arc<dyn Transport>,
    lacks: Mutex<Backlog>,
}

/// Each part is cleared once it has been done, so that a failed or cancelled sync is taken up by
/// the next.
#[derive(Default)]
struct Backlog {
    paths: BTreeSet<PathBuf>,
    /// Indexes of `run` steps.
    runs: BTreeSet<usize>,
    restart: bool,
}

impl Replica {
    pub fn new(
        container: Container,
        target: Arc<ImageSync>,
        transport: Arc<dyn Transport>,
        audit: &Audit,
    ) -> Self {
        let journal = audit.journals.open(&container, &target.image);
        let mut paths: Vec<_> = journal.paths().iter().cloned().collect();
        paths.retain(|path| target.covers(path));
        let (marks, is_whole) = match audit.verdict(&container) {
            Finding::Accounted(marks) => (marks, target.steps.initial_sync),
            Finding::Borrowed | Finding::Stale => {
                paths.extend(lasting::sources(&container, &target));
                (Vec::new(), true)
            }
        };
        if is_whole {
            paths.extend(target.roots());
        }
        let shell = Shell::new(transport.clone(), container.clone());
        let record = Arc::new(SyncRecord::new(
            container.clone(),
            target.clone(),
            transport.clone(),
            journal,
            &marks,
        ));
        let (restart, lacks) = Default::default();
        let replica = Self { container, target, shell, record, restart, transport, lacks };
        replica.lack(&paths);
        replica
    }

    /// Notes that these paths changed, with all that follows from that.
    pub fn lack<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        let steps = &self.target.steps;
        let mut lacks = self.lacks.lock();
        for path in paths {
            let is_due = |run: &RunStep| {
                run.triggers.is_empty() || run.triggers.iter().any(|it| fires(it, path))
            };
            lacks.runs.extend((0..steps.runs.len()).filter(|index| is_due(&steps.runs[*index])));
            lacks.paths.insert(path.clone());
            lacks.restart = steps.restart_container;
        }
    }

    pub fn is_behind(&self) -> bool {
        self.lacks_changes() || self.lacks.lock().restart
    }

    /// It lacks more than a restart, which a container that has just begun to run has had.
    pub fn lacks_changes(&self) -> bool {
        let lacks = self.lacks.lock();
        !lacks.paths.is_empty() || !lacks.runs.is_empty()
    }

    fn name(&self) -> String {
        self.container.full_name()
    }

    /// With `shares_log`, others write to the log at the same time.
    pub async fn catch_up(&self, log: &Log, shares_log: bool) -> Result<()> {
        let (patch, mut request) = self.prepare(log).await?;
        let runs = self.lacks.lock().runs.clone();
        let own_log = if shares_log { &log.prefixed(&format!("[{}] ", self.name())) } else { log };
        request.commands.extend((1..).zip(&runs).map(|(number, index)| {
            self.command(*index, &format!("{number}/{}", runs.len()), own_log)
        }));
        let mut replies = self.shell.start(request);

        if !patch.is_empty() {
            match replies.next().await {
                Ok(reply) if reply.status == 0 => {}
                Ok(reply) => return Err(self.failure(anyhow!(patch.explain(&reply.output)))),
                Err(error) => return Err(self.failure(error)),
            }
        }
        self.lacks.lock().paths.clear();
        for index in runs {
            self.await_step(index, &mut replies).await?;
            self.lacks.lock().runs.remove(&index);
        }

        if self.lacks.lock().restart {
            log.info(format!("Restarting {}", self.name()));
            // In the middle of an earlier restart, it has not opened all its ports yet.
            let earlier = self.restart.lock().map(|restart| restart.of);
            let listeners = match earlier {
                Some(Restarted::Container(listeners)) => listeners,
                _ => count_listeners(&self.shell).await,
            };
            self.transport.restart(&self.container).await.map_err(|error| self.failure(error))?;
            self.note_restart(Restarted::Container(listeners));
            self.lacks.lock().restart = false;
            self.shell.warm();
        }
        Ok(())
    }

    fn note_restart(&self, of: Restarted) {
        *self.restart.lock() = Some(Restart { began: Instant::now(), of });
    }

    /// Reads what it lacks from the disk, and records that this is about to be sent.
    async fn prepare(&self, log: &Log) -> Result<(Patch, ShellRequest)> {
        let paths = self.lacks.lock().paths.clone();
        let (target, volumes) = (self.target.clone(), self.container.volumes.clone());
        let prepare = move || {
            let mut patch = Patch::new(&target, &paths, &volumes)?;
            anyhow::Ok((patch.pack()?, patch, paths))
        };
        let (request, patch, paths) = tokio::task::spawn_blocking(prepare).await??;
        // With the files of a folder, so that one that is deleted later is missed.
        self.record.add(paths.iter().chain(patch.sources()), log);
        if !patch.is_empty() {
            log.info(format!("Syncing to {}:\n{}", self.name(), patch.summary()));
        }
        Ok((patch, request))
    }

    fn restarts_process(&self, step: usize) -> bool {
        self.target.restarts_process && step + 1 == self.target.steps.runs.len()
    }

    /// `place` is the step's among those that run now, as in `1/2`.
    fn command(&self, index: usize, place: &str, log: &Log) -> ShellCommand {
        let step = &self.target.steps.runs[index];
        let heading = (!step.echo_off).then(|| format!("[CMD {place}] {}", step.cmd));
        let mut command = ShellCommand { log: Some(log.clone()), heading, ..Default::default() };
        if self.restarts_process(index) {
            command.code.raw("k_before_restart; ");
        }
        command.code.raw("k_step").words(&step.cmd.argv);
        command
    }

    async fn await_step(&self, index: usize, replies: &mut Replies) -> Result<()> {
        let step = &self.target.steps.runs[index];
        if self.restarts_process(index) {
            self.note_restart(Restarted::Process);
        }
        let what = if step.echo_off {
            "A run step".into()
        } else {
            format!("Command {:?}", step.cmd.to_string())
        };
        let failed = format!("{what} failed in {}", self.name());
        let status = replies.next().await.context(failed.clone())?.status;
        ensure!(status == 0, "{failed}: exit code {status}");
        Ok(())
    }

    fn failure(&self, cause: anyhow::Error) -> anyhow::Error {
        NeedsRebuild(format!("cannot sync to {}: {cause:#}", self.name())).into()
    }
}

/// A changed folder fires the triggers that are in it.
fn fires(trigger: &Path, changed: &Path) -> bool {
    changed.starts_with(trigger) || trigger.starts_with(changed) && trigger.exists()
}
