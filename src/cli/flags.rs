//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tokio::sync::SetOnce;

use super::{output::to_stdout, say};
use crate::{
    api::{self, Client},
    handle::Handle,
    logs::{Level, Query, Source},
    model::Isolation,
    runtime::{Isolate, Project},
};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// A number that tells instances of one Tiltfile apart. No port is opened. An instance that is
    /// started with 0 has no socket, so commands such as `status` cannot reach it.
    #[arg(long, env = "TILT_PORT", global = true, hide_env_values = true)]
    pub port: Option<u16>,
    /// Where port-forwards listen, instead of loopback.
    #[arg(long, env = "TILT_HOST", global = true, hide_env_values = true)]
    pub host: Option<String>,
    /// Log what each waiting resource waits for, and which instance a command talks to.
    #[arg(
        short,
        long,
        short_alias = 'd',
        alias = "debug",
        global = true,
        overrides_with = "verbose"
    )]
    pub verbose: bool,
    #[arg(long, hide = true, global = true)]
    pub klog: Option<String>,
    /// The instance that the command talks to, once it does.
    #[arg(skip)]
    pub talks_to: SetOnce<api::InstanceRecord>,
}

impl Global {
    pub fn instance(&self) -> Result<api::InstanceRecord> {
        let found = api::find(self.port)?;
        if self.verbose {
            say(format!("Talking to {} at {}", found.tiltfile.display(), found.socket.display()));
        }
        Ok(found)
    }

    pub async fn client(&self) -> Result<Client> {
        self.connect(&self.instance()?).await
    }

    pub async fn connect(&self, instance: &api::InstanceRecord) -> Result<Client> {
        let _ = self.talks_to.set(instance.clone());
        Client::connect(instance).await
    }

    /// Ends a command with an error if the instance that it talks to stops answering.
    pub async fn while_answered<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = command => result,
            silence = async { api::silence(self.talks_to.wait().await).await } => Err(silence),
        }
    }

    pub async fn handle(&self) -> Result<Handle> {
        self.client().await?.follow().await
    }
}

#[derive(Args, Clone, Default)]
pub struct ProjectFlags {
    /// The resources to enable, or after `--`, arguments for the Tiltfile's `config.parse()`.
    #[arg(value_name = "RESOURCES|ARGS")]
    pub args: Vec<String>,
    /// The Tiltfile [default: ./Tiltfile].
    #[arg(short, long, value_name = "PATH")]
    pub file: Option<PathBuf>,
    /// Enable only the resources of this profile in kilter.yaml.
    #[arg(long)]
    pub profile: Option<String>,
    /// Enable only the resources that have one of these labels.
    #[arg(short, long, value_name = "LABEL", value_delimiter = ',')]
    pub labels: Vec<String>,
    /// The Kubernetes context, instead of the kubeconfig's current one.
    #[arg(long)]
    pub context: Option<String>,
    /// The namespace of objects that name none, instead of the context's.
    #[arg(long)]
    pub namespace: Option<String>,
    /// Give this checkout a namespace, a Compose project and ports of its own, so that it can run beside
    /// others. The name comes from its folder by default. `--isolate=false` overrides kilter.yaml.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "NAME", value_parser = parse_isolate)]
    pub isolate: Option<Isolate>,
}

fn parse_isolate(value: &str) -> Result<Isolate, String> {
    match value {
        "true" => Ok(Isolate::On),
        "false" => Ok(Isolate::Off),
        name => Isolation::check_name(name).map(|()| Isolate::As(name.into())),
    }
}

impl ProjectFlags {
    pub fn project(&self) -> Result<Project> {
        let Self { args, file, profile, labels, context, namespace, isolate } = self.clone();
        let file = std::path::absolute(file.unwrap_or("Tiltfile".into()))
            .context("cannot find the Tiltfile")?;
        let mut tiltfile = PathBuf::new();
        for part in file.components() {
            match part {
                std::path::Component::ParentDir => drop(tiltfile.pop()),
                part => tiltfile.push(part),
            }
        }
        let given = |flag: Option<String>| flag.filter(|value| !value.is_empty());
        Ok(Project {
            tiltfile,
            args,
            profile,
            labels,
            context: given(context),
            namespace: given(namespace),
            isolate,
        })
    }
}

/// What `up` and `ci` share.
#[derive(Args, Clone, Default)]
pub struct RunFlags {
    #[command(flatten)]
    pub project: ProjectFlags,
    /// Forward no ports.
    #[arg(long)]
    pub disable_port_forwards: bool,
    /// Do what `kilter down` does on quitting.
    #[arg(long)]
    pub down_on_exit: bool,
    /// Print only lines of this level or worse.
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LevelFlag>,
    /// Print only the lines of these resources.
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',')]
    log_resource: Vec<String>,
    /// Print only the lines of updates, or of what they leave running.
    #[arg(long, value_name = "SOURCE")]
    log_source: Option<SourceFlag>,
    /// On ending, for whatever reason, save a snapshot that `kilter snapshot view` opens.
    #[arg(long, value_name = "FILE")]
    pub output_snapshot_on_exit: Option<std::ffi::OsString>,
    #[arg(long, hide = true)]
    web_mode: Option<String>,
    #[arg(long, hide = true)]
    webdev_port: Option<String>,
}

impl RunFlags {
    pub fn query(&self) -> Query {
        Query { follow: true, ..query(&self.log_resource, self.log_level, self.log_source) }
    }

    pub fn filters_logs(&self) -> bool {
        self.log_level.is_some() || self.log_source.is_some() || !self.log_resource.is_empty()
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        let flags = [("web-mode", &self.web_mode), ("webdev-port", &self.webdev_port)];
        let given = flags.into_iter().filter(|(_, value)| value.is_some());
        given.map(|(flag, _)| format!("--{flag} has no effect: kilter has no web UI"))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LevelFlag {
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SourceFlag {
    All,
    Build,
    Runtime,
}

pub fn query(resources: &[String], level: Option<LevelFlag>, source: Option<SourceFlag>) -> Query {
    Query {
        resources: resources.iter().map(|name| name.as_str().into()).collect(),
        min_level: level.map(|level| match level {
            LevelFlag::Warn => Level::Warn,
            LevelFlag::Error => Level::Error,
        }),
        source: source.and_then(|source| match source {
            SourceFlag::All => None,
            SourceFlag::Build => Some(Source::Build),
            SourceFlag::Runtime => Some(Source::Runtime),
        }),
        ..to_stdout()
    }
}
