//! `kilter exec`. It becomes the command, so input, signals and the exit code need no passing on.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
};

use anyhow::{Context, Error, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;

use super::flags::Global;
use crate::{
    formats::text::from_os,
    model::{Command, ContainerState, PartId, ResourceStatus, ResourceType},
    process::foreground_command,
};

/// Run a command in a resource's pod or container.
///
/// For a local resource it runs on this machine, with that resource's folder and environment.
/// Standard input and the exit code pass through. In a terminal the command gets one too, so
/// `kilter exec api -- sh` is a shell. Pods need kubectl on the PATH, and containers need docker.
#[derive(Args)]
pub struct Exec {
    /// The resource, by name.
    #[arg(value_name = "RESOURCE")]
    name: String,
    /// The pod, by its name or the end of it [default: the newest that is ready].
    #[arg(short, long)]
    pod: Option<String>,
    /// The pod's container, or one of a Compose service's by its name or the end of it.
    #[arg(short, long)]
    container: Option<String>,
    /// The program and its arguments. No shell reads them.
    #[arg(value_name = "COMMAND", trailing_var_arg = true, required = true)]
    command: Vec<OsString>,
}

impl Exec {
    pub async fn run(self, global: &Global) -> Result<()> {
        let handle = global.handle().await?;
        let snapshot = handle.snapshot();
        let resource = snapshot.find(&self.name).map_err(Error::msg)?;
        let request = Command::PrepareExec {
            resource: resource.name.clone(),
            part: self.place_in(resource)?,
            argv: self.command.iter().map(from_os).collect(),
            tty: io::stdin().is_terminal() && io::stdout().is_terminal(),
        };
        let mut command = foreground_command(&handle.ask(request).await?)?;
        Err(command.exec())
            .with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    /// `None` for this machine.
    fn place_in(&self, resource: &ResourceStatus) -> Result<Option<PartId>> {
        let name = &resource.name;
        if matches!(resource.kind, ResourceType::Local { .. } | ResourceType::Tiltfile) {
            ensure!(
                self.pod.is_none() && self.container.is_none(),
                "{name} has no pods or containers"
            );
            return Ok(None);
        }
        let running =
            resource.workload.containers.iter().filter(|it| it.state == ContainerState::Running);
        let running = running.sorted_by_key(|it| !it.ready).collect_vec();
        if running.is_empty() {
            let verdict = resource.verdict();
            ensure!(verdict.is_ready(), "{name} has no running container: it {verdict}");
            bail!("{name} has no running container");
        }
        let fits = |wanted: &Option<String>, name: &str| {
            wanted.as_ref().is_none_or(|it| name == it || name.ends_with(&format!("-{it}")))
        };
        let mut fitting = running.iter().filter(|it| match &it.pod {
            Some((_, pod)) => {
                fits(&self.pod, pod) && self.container.as_ref().is_none_or(|name| *name == it.name)
            }
            None => self.pod.is_none() && fits(&self.container, &it.name),
        });
        let found = fitting.next().with_context(|| {
            let all = running.iter().map(|it| it.full_name()).join(", ");
            format!("{name} runs no such pod or container. It has {all}")
        })?;
        // Left to itself, kubectl heeds the pod's choice of a default container.
        let part = PartId::from(*found);
        Ok(Some(PartId { container: part.container.filter(|_| self.container.is_some()), ..part }))
    }
}
