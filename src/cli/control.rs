//! The commands that steer a running instance.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;

use super::{
    flags::{Global, query},
    print, printed,
};
use crate::{
    ci::{self, Standing},
    handle::Handle,
    logs::{self, Query},
    model::{
        Command, Hold, Moment, Name, Outcome, ResourceStatus, ResourceType, RunId, Snapshot,
        Update, Uptime, Verdict,
    },
};

/// Update a resource now.
#[derive(clap::Args)]
pub struct Trigger {
    #[arg(value_name = "RESOURCE")]
    name: String,
    /// Print the run's log, and exit with its result.
    #[arg(long)]
    wait: bool,
}

impl Trigger {
    pub async fn run(self, global: &Global) -> Result<()> {
        let name = Name::from(self.name);
        if self.wait {
            return trigger_and_wait(global.handle().await?, name).await;
        }
        global.client().await?.command(Command::Trigger(name.clone())).await?;
        print(format!("Successfully triggered update for resource: {:?}", &*name))
    }
}

async fn trigger_and_wait(mut handle: Handle, name: Name) -> Result<()> {
    handle.send(Command::Flush).await?;
    let asked = Moment::now();
    let snapshot = handle.snapshot();
    let earlier =
        snapshot.resource(&name).and_then(|resource| resource.runs.last()).map(|run| run.id);
    handle.send(Command::Trigger(name.clone())).await?;

    // The printer gets a signal of its own, which ends with the run.
    let (growth, grown) = tokio::sync::watch::channel(());
    let reader = handle.logs.with_signal(grown);
    let query = Query {
        since: Some(asked.wall),
        follow: true,
        bare: true,
        ..query(&[name.to_string()], None, None)
    };
    let printer =
        tokio::task::spawn_blocking(move || logs::print(&reader, &query, std::io::stdout()));
    let mut grown = handle.logs.grown();
    let relay = async move {
        while grown.changed().await.is_ok() {
            growth.send_replace(());
        }
        std::future::pending().await
    };
    let mut result = Err(anyhow!("kilter has stopped"));
    let is_over = |snapshot: &Arc<Snapshot>| {
        let Some(ended) = result_of(snapshot, &name, earlier, asked.uptime) else { return false };
        result = ended;
        true
    };
    tokio::select! {
        _ = handle.snapshots.wait_for(is_over) => {}
        () = relay => {}
    }
    result.and(printed(printer.await?))
}

/// `None` until the run that the trigger asked for is over, with any retries, and a local server that
/// it started is ready. `earlier` is the last run before the trigger.
fn result_of(
    snapshot: &Snapshot,
    name: &Name,
    earlier: Option<RunId>,
    asked: Uptime,
) -> Option<Result<()>> {
    let Some(resource) =
        snapshot.resource(name).filter(|resource| resource.update != Update::Disabled)
    else {
        return Some(Err(anyhow!("{name} was disabled or removed")));
    };
    if let Update::Held(Hold::Dependency(_)) = &resource.update {
        let cause = snapshot.chain(resource).pop()?;
        let verdict = cause.verdict();
        let lasts = matches!(
            verdict,
            Verdict::Disabled | Verdict::Idle | Verdict::Crashed(_) | Verdict::UpdateFailed(..)
        );
        return lasts.then(|| Err(anyhow!("{name} waits for {}, which {verdict}", cause.name)));
    }
    let mut runs = resource.runs.iter().filter(|run| Some(run.id) > earlier && !run.ahead);
    let succeeded = runs.any(|run| run.outcome() == Some(Outcome::Succeeded));
    let is_server = matches!(resource.kind, ResourceType::Local { server: true, .. });
    // A later edit is no concern of this run's.
    let is_up =
        matches!(resource.verdict(), Verdict::Ready(_) | Verdict::Behind(_) | Verdict::Outdated(_));
    match ci::standing(resource, snapshot.ci, asked, Uptime::now()) {
        _ if is_up || succeeded && !is_server => Some(Ok(())),
        Standing::Failed(why) => Some(Err(anyhow!(why))),
        _ => None,
    }
}

/// Stop a resource's current update, or a Tiltfile's load.
#[derive(clap::Args)]
pub struct Cancel {
    #[arg(value_name = "RESOURCE")]
    name: String,
}

impl Cancel {
    pub async fn run(self, global: &Global) -> Result<()> {
        global.client().await?.command(Command::Cancel(self.name.into())).await
    }
}

#[derive(clap::Args)]
struct Selection {
    #[arg(value_name = "RESOURCE", required_unless_present_any = ["all", "labels"])]
    names: Vec<String>,
    /// Every resource.
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// The resources that have one of these labels.
    #[arg(short, long, value_delimiter = ',')]
    labels: Vec<String>,
}

impl Selection {
    /// What is selected, and the rest.
    fn split(&self, snapshot: &Snapshot) -> Result<(Vec<Name>, Vec<Name>)> {
        let resources =
            || snapshot.resources.iter().filter(|resource| resource.kind != ResourceType::Tiltfile);
        if let Some(label) =
            self.labels.iter().find(|it| !resources().any(|resource| resource.labels.contains(it)))
        {
            bail!("no resource has the label {label:?}");
        }
        let labelled = |resource: &ResourceStatus| {
            self.all || self.labels.iter().any(|label| resource.labels.contains(label))
        };
        let named = self.names.iter().map(|name| Name::from(name.as_str()));
        let matched =
            resources().filter(|resource| labelled(resource)).map(|resource| resource.name.clone());
        let selected: indexmap::IndexSet<_> = named.chain(matched).collect();
        let rest = resources()
            .map(|resource| resource.name.clone())
            .filter(|name| !selected.contains(name))
            .collect();
        Ok((selected.into_iter().collect(), rest))
    }
}

/// Enable resources, and what they depend on.
#[derive(clap::Args)]
pub struct Enable {
    #[command(flatten)]
    selection: Selection,
    /// Disable all others.
    #[arg(long, conflicts_with = "all")]
    only: bool,
}

impl Enable {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let (enable, mut disable) = self.selection.split(&client.snapshot().await?)?;
        disable.retain(|_| self.only);
        client.command(Command::SetEnabled { enable, disable }).await
    }
}

/// Disable resources: stop their servers, and delete what they deployed but for its volumes.
#[derive(clap::Args)]
pub struct Disable {
    #[command(flatten)]
    selection: Selection,
}

impl Disable {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let (disable, _) = self.selection.split(&client.snapshot().await?)?;
        client.command(Command::SetEnabled { enable: Vec::new(), disable }).await
    }
}

/// Replace the Tiltfile's arguments. With none, edit them in $TILT_EDITOR or $EDITOR.
#[derive(clap::Args)]
pub struct Args {
    /// Resources, or after `--`, arguments for `config.parse()`.
    #[arg(value_name = "RESOURCES|ARGS")]
    args: Vec<String>,
    /// Go back to no arguments.
    #[arg(long, conflicts_with = "args")]
    clear: bool,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let current = client.snapshot().await?.args;
        let args = if self.clear || !self.args.is_empty() {
            self.args
        } else {
            let words = shlex::try_join(current.iter().map(String::as_str))?;
            let edited = edit(
                &format!("# Edit the Tiltfile's arguments, quoted as in a shell.\n{words}\n"),
                "txt",
            )?;
            shlex::split(&edited).context("the arguments have an unclosed quote")?
        };
        if args == current {
            return print("The arguments are unchanged");
        }
        let shown = args.iter().join(" ");
        client.command(Command::SetArgs(args)).await?;
        print(format!("Changed the arguments to [{shown}]"))
    }
}

/// Lets the user change some text in their editor.
pub fn edit(text: &str, extension: &str) -> Result<String> {
    let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let editor = set("TILT_EDITOR").or(set("EDITOR")).unwrap_or("vi".into());
    let file =
        tempfile::Builder::new().prefix("kilter-").suffix(&format!(".{extension}")).tempfile()?;
    std::fs::write(&file, text)?;
    let mut shell = std::process::Command::new("sh");
    let status = shell.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path()).status()?;
    ensure!(status.success(), "the editor ({editor}) failed with {status}");
    Ok(std::fs::read_to_string(&file)?)
}
