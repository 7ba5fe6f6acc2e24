//! Reaching a Compose container for a live update.

use std::io;

use anyhow::{Context, Result, bail};
use bollard::{
    exec::StartExecResults, models::ExecConfig, query_parameters::RestartContainerOptions,
};
use futures::{FutureExt, TryStreamExt, future::BoxFuture};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::{
    Compose,
    containers::{PROJECT_LABEL, SERVICE_LABEL},
    events::ANSWER_TIMEOUT,
};
use crate::{
    model::Container,
    process::{Mark, Pipes, Transport},
};

impl Transport for Compose {
    /// Docker sends both output streams as one, so all of it comes as `stdout`.
    fn exec<'a>(
        &'a self,
        container: &'a Container,
        argv: &'a [String],
    ) -> BoxFuture<'a, Result<Pipes>> {
        Box::pin(async {
            let config = ExecConfig {
                cmd: Some(argv.to_vec()),
                attach_stdin: Some(true),
                attach_stdout: Some(true),
                attach_stderr: Some(true),
                ..ExecConfig::default()
            };
            let docker = self.api().clone();
            let id = docker.create_exec(&container.id, config).await?.id;
            let StartExecResults::Attached { output, input } = docker.start_exec(&id, None).await?
            else {
                bail!("Docker did not attach to the command");
            };
            let output = output.map_ok(|chunk| chunk.into_bytes()).map_err(io::Error::other);
            let exit = async move {
                Ok(docker.inspect_exec(&id).await?.exit_code.context("it has not ended")? as i32)
            };
            Ok(Pipes {
                stdin: input,
                stdout: Box::pin(StreamReader::new(output)),
                stderr: Box::pin(tokio::io::empty()),
                exit: exit.boxed(),
            })
        })
    }

    fn mark<'a>(&'a self, container: &'a Container, mark: &'a Mark) -> BoxFuture<'a, Result<()>> {
        async {
            timeout(ANSWER_TIMEOUT, self.write_mark(container, mark)).await.context("no answer")?
        }
        .boxed()
    }

    /// With no grace period, as in Tilt.
    fn restart<'a>(&'a self, container: &'a Container) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let config = self.engine.container(&container.id).await?.and_then(|it| it.config);
            let labels = config.and_then(|config| config.labels).unwrap_or_default();
            let label = |key| labels.get(key).map_or("", String::as_str);
            let _replacing = self.events.replacing(label(PROJECT_LABEL), label(SERVICE_LABEL));
            let at_once = RestartContainerOptions { t: Some(0), signal: None };
            Ok(self.api().restart_container(&container.id, Some(at_once)).await?)
        })
    }
}
