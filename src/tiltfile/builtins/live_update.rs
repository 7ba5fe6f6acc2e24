//! Live update steps.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use starlark::values::Value;

use crate::{
    model::{Cmd, LiveUpdate, RunStep, SyncStep},
    tiltfile::{
        language::{Arg, Builtin, Call, Record, Site, repr},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::function("initial_sync", "", |c| step(c, Step::InitialSync)),
    Builtin::function("fall_back_on", "paths", |c| {
        step(c, Step::FallBackOn(c.arg("paths").paths()?))
    }),
    Builtin::function("sync", "local_path remote_path", |c| {
        let local = paths::clean(&c.arg("local_path").path()?);
        step(c, Step::Sync(SyncStep { local, remote: c.arg("remote_path").str()? }))
    }),
    Builtin::function("run", "cmd | trigger echo_off", |c| {
        let cmd = Cmd::new(c.arg("cmd").argv()?.unwrap_or_default());
        step(
            c,
            Step::Run {
                cmd,
                triggers: c.arg("trigger").many(Arg::str)?,
                echo_off: c.arg("echo_off").bool()?,
            },
        )
    }),
    Builtin::function("restart_container", "", |c| step(c, Step::RestartContainer)),
];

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
