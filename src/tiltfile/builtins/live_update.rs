//! Live update steps.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use starlark::values::Value;

use crate::{
    model::{Cmd, LiveUpdate, RunStep, SyncStep},
    tiltfile::{
        language::{Arg, Builtin, Call, Record, Site, builtins, repr},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// A live update step that copies every `sync` source, whole, into each container as it starts.
    ///
    /// It must be the first step.
    function "initial_sync" () -> "step" = |c| step(c, Step::InitialSync);
    /// A live update step that names the files whose changes need a new image.
    ///
    /// It must come before the `sync` steps.
    function "fall_back_on" ("paths": PATHS + REPO => "The files and folders.") -> "step" = |c| {
        step(c, Step::FallBackOn(c.arg("paths").paths()?))
    };
    /// A live update step that mirrors changed files into the container.
    ///
    /// ```python
    /// docker_build('web', '.', live_update=[
    ///     fall_back_on('package.json'),
    ///     sync('src', '/app/src'),
    ///     run('npm run styles', trigger='src/styles'),
    /// ])
    /// ```
    function "sync" (
        "local_path": STRING + REPO => "A file or folder inside the image's context or `deps`.",
        "remote_path": STRING => "Its absolute path in the container.",
    ) -> "step" = |c| {
        let local = paths::clean(&c.arg("local_path").path()?);
        step(c, Step::Sync(SyncStep { local, remote: c.arg("remote_path").str()? }))
    };
    /// A live update step that runs a command in the container, once the files have arrived.
    ///
    /// It must come after the `sync` steps.
    function "run" (
        "cmd": COMMAND => "What to run, in the container's working directory.",
        "trigger": STRINGS = [] => "Runs it only for a change at or under one of these local paths. By default, for any change.",
        "echo_off": BOOL = False => "Keeps the command itself out of the log.",
    ) -> "step" = |c| {
        let cmd = Cmd::new(c.arg("cmd").argv()?.unwrap_or_default());
        let (triggers, echo_off) = (c.arg("trigger").many(Arg::str)?, c.arg("echo_off").bool()?);
        step(c, Step::Run { cmd, triggers, echo_off })
    };
    /// A live update step that restarts a Compose container. It must be the last step.
    ///
    /// On Kubernetes, use the `restart_process` extension instead.
    function "restart_container" () -> "step" = |c| step(c, Step::RestartContainer);
};

#[derive(Clone)]
enum Step {
    InitialSync,
    FallBackOn(Vec<PathBuf>),
    Sync(SyncStep),
    /// Its triggers are relative to the file that declares the build.
    Run {
        cmd: Cmd,
        triggers: Vec<String>,
        echo_off: bool,
    },
    RestartContainer,
}

impl Step {
    /// The step's rank in the order that steps must keep, the name of its builtin, and the name of
    /// its type.
    fn kind(&self) -> (u8, &'static str, &'static str) {
        match self {
            Self::InitialSync => (0, "initial_sync", "live_update_initial_sync_step"),
            Self::FallBackOn(_) => (1, "fall_back_on", "live_update_fall_back_on_step"),
            Self::Sync(_) => (2, "sync", "live_update_sync_step"),
            Self::Run { .. } => (3, "run", "live_update_run_step"),
            Self::RestartContainer => {
                (4, "restart_container", "live_update_restart_container_step")
            }
        }
    }
}

fn step<'v>(call: &Call<'v, '_>, step: Step) -> Result<Value<'v>> {
    let (_, name, type_name) = step.kind();
    // Extensions take the text of a sync step apart.
    let text = match &step {
        Step::Sync(sync) => format!("sync step: '{}'->'{}'", sync.local.display(), sync.remote),
        Step::Run { cmd, triggers, .. } => {
            let text = format!("run step: {}", repr(call.heap.alloc(cmd.to_string()), call.heap));
            if triggers.is_empty() {
                text
            } else {
                format!("{text} (triggers: {})", triggers.join("; "))
            }
        }
        Step::FallBackOn(files) => {
            format!("fall_back_on step: [{}]'", files.iter().map(|file| file.display()).join(" "))
        }
        _ => format!("{name} step"),
    };
    let site = call.site();
    call.session().declared().unused_steps.insert(site.key(), (text.clone(), site.clone()));
    call.give(Record::opaque(type_name, text, (step, site)))
}

impl Arg<'_, '_> {
    pub fn live_update(self) -> Result<Option<Arc<LiveUpdate>>> {
        let steps = self.many(|step| {
            step.payload::<(Step, Site)>().ok_or_else(|| step.mismatch("a live update step"))
        })?;
        for ((earlier, _), (later, _)) in steps.iter().zip(steps.iter().skip(1)) {
            let ((earlier_place, earlier, _), (later_place, later, _)) =
                (earlier.kind(), later.kind());
            ensure!(
                earlier_place <= later_place,
                "all {later} steps must precede all {earlier} steps"
            );
            ensure!(
                earlier != later || !matches!(later, "initial_sync" | "restart_container"),
                "{later} can only be used once"
            );
        }
        if steps.is_empty() {
            return Ok(None);
        }
        let mut update = LiveUpdate::default();
        for (step, site) in steps {
            self.session().declared().unused_steps.swap_remove(&site.key());
            match step {
                Step::InitialSync => update.initial_sync = true,
                Step::FallBackOn(files) => {
                    update.fall_back_on.extend(files.iter().map(|path| paths::clean(path)))
                }
                Step::Sync(sync) if sync.remote.starts_with('/') => update.syncs.push(sync),
                Step::Sync(sync) => {
                    bail!("sync destination {:?} must be an absolute path", sync.remote)
                }
                Step::Run { cmd, triggers, echo_off } => {
                    let triggers = triggers
                        .iter()
                        .map(|path| paths::clean(&self.session().absolute(path)))
                        .collect();
                    update.runs.push(RunStep { cmd, triggers, echo_off });
                }
                Step::RestartContainer => update.restart_container = true,
            }
        }
        ensure!(
            !update.syncs.is_empty() || !update.runs.is_empty(),
            self.invalid("needs a sync or run step")
        );
        update.runs.retain(|run| !run.cmd.argv.is_empty());
        Ok(Some(update.into()))
    }
}
