use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use super::{
    detach::stop_instance,
    flags::{Global, ProjectFlags},
    instance::with_workspace,
};
use crate::{
    api,
    formats::go::parse_duration,
    runtime::{self, DownOptions, Isolate},
    support::checkout::Record,
};

/// Delete what the Tiltfile deploys.
///
/// Dependents go first, and objects with finalizers before their operator. Objects annotated
/// `tilt.dev/down-policy: keep` are left. It needs no running kilter.
///
/// An isolated checkout is stopped first, and loses all that it has: its namespace, and its Compose
/// projects with their volumes.
#[derive(Args)]
pub struct Down {
    #[command(flatten)]
    project: ProjectFlags,
    /// Delete its Namespaces too.
    #[arg(long)]
    delete_namespaces: bool,
    /// Delete Compose's volumes too.
    #[arg(long)]
    delete_volumes: bool,
    /// Stop, and leave the rest in place, if finalizers take longer; 0 waits forever [default: 1m].
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

impl Down {
    pub async fn run(self) -> Result<()> {
        let options = DownOptions {
            namespaces: self.delete_namespaces,
            volumes: self.delete_volumes,
            timeout: self.timeout.unwrap_or(DownOptions::default().timeout),
        };
        take_down(&self.project, options).await
    }
}

pub async fn take_down(flags: &ProjectFlags, options: DownOptions) -> Result<()> {
    let checkout = flags.project()?.checkout(false)?;
    let own = Record::all().into_iter().filter(|record| record.tiltfile == checkout.tiltfile);
    let names: Vec<_> = own.map(|record| record.name).collect();
    match (&checkout.isolation, names.first()) {
        // With the flag forgotten, this would delete what the main checkout has deployed.
        (None, Some(name)) if flags.isolate.is_none() => bail!(
            "this checkout is isolated. Take it down with `kilter down --isolate={name}`, or add \
             --isolate=false to delete what it deploys when it is not isolated"
        ),
        (Some(isolation), Some(name))
            if !names.contains(&isolation.name)
                && !matches!(flags.isolate, Some(Isolate::As(_))) =>
        {
            bail!("this checkout is isolated under a name. Use `kilter down --isolate={name}`")
        }
        (Some(isolation), _) if !flags.project()?.selects() => {
            for instance in api::running() {
                if instance.isolation.as_ref() == Some(&isolation.name) {
                    stop_instance(&Global::default(), &instance).await?;
                }
            }
        }
        _ => {}
    }
    let down = async |workspace, cancel| runtime::down(workspace, options, cancel).await;
    with_workspace(flags, "down", std::io::stdout(), down).await
}
