//! The commands that steer a running instance.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{flags::Global, names::Names, print, wait::until_loaded};
use crate::model::{Command, Hold, Name, ResourceStatus, ResourceType, Snapshot, Update};

/// Stop the current update of resources, or a Tiltfile's load.
#[derive(clap::Args)]
#[command(mut_arg("names", Names::required))]
pub struct Cancel {
    #[command(flatten)]
    names: Names,
}

impl Cancel {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let is_trying = |resource: &ResourceStatus| {
            matches!(
                resource.update,
                Update::Running | Update::Held(Hold::Backoff { file: None, .. })
            )
        };
        let mut result = Ok(());
        for name in self.names.to_act_on(&client.snapshot().await?, is_trying)? {
            result = result.and(client.command(Command::Cancel(name)).await);
        }
        result
    }
}

#[derive(clap::Args)]
#[command(mut_arg("names", |names| names.required_unless_present_any(["all", "labels"])))]
struct Selection {
    #[command(flatten)]
    names: Names,
    /// Every resource.
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

impl Selection {
    /// What is selected, and the rest.
    fn split(&self, snapshot: &Snapshot) -> Result<(Vec<Name>, Vec<Name>)> {
        let is_switchable = |resource: &ResourceStatus| resource.kind != ResourceType::Tiltfile;
        let selected = self.names.to_act_on(snapshot, is_switchable)?;
        let rest =
            snapshot.resources.iter().filter(|it| is_switchable(it)).map(|it| it.name.clone());
        Ok(match self.all {
            true => (rest.collect(), Vec::new()),
            false => {
                let taken: std::collections::HashSet<_> = selected.iter().cloned().collect();
                (selected, rest.filter(|name| !taken.contains(name)).collect())
            }
        })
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
///
/// It returns once the Tiltfile has loaded with them, and exits 1 if that load fails.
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
        let snapshot = client.snapshot().await?;
        // A command that the load itself runs cannot wait for a load.
        let waits =
            !snapshot.is_loading() || std::env::var_os(crate::api::SOCKET_VARIABLE).is_none();
        let current = snapshot.args;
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
            print("The arguments are unchanged")?;
        } else {
            let shown = args.iter().join(" ");
            client.command(Command::SetArgs(args)).await?;
            print(format!("Changed the arguments to [{shown}]"))?;
        }
        if waits { until_loaded(&client.follow().await?).await } else { Ok(()) }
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
