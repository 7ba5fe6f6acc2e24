//! The commands that Tilt shares with kubectl. They read and change API objects over the socket.

mod create;
mod describe;
mod get;
mod output;
mod selection;
mod selector;
mod wait;
mod write;

use anyhow::{Result, bail};
use clap::Subcommand;
use serde_json::Value;

use super::{flags::Global, print};
use crate::api::objects::KINDS;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Get(get::Get),
    Describe(describe::Describe),
    Wait(wait::Wait),
    Apply(write::Apply),
    Create(create::Create),
    Patch(write::Patch),
    Edit(write::Edit),
    Delete(write::Delete),
    /// List the types of object that `get` knows.
    ApiResources,
    /// Print the resources and their dependencies. Extensions read them from `tilt dump engine`.
    Dump {
        /// Only `engine`.
        what: String,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Get(get) => get.run(global).await,
            Self::Describe(describe) => describe.run(global).await,
            Self::Wait(wait) => wait.run(global).await,
            Self::Apply(apply) => apply.run(global).await,
            Self::Create(create) => create.run(global).await,
            Self::Patch(patch) => patch.run(global).await,
            Self::Edit(edit) => edit.run(global).await,
            Self::Delete(delete) => delete.run(global).await,
            Self::ApiResources => {
                let kinds = KINDS.iter().map(|it| {
                    format!(
                        "{}\t{}\ttilt.dev/v1alpha1\tfalse\t{}",
                        it.plural,
                        it.short.join(","),
                        it.kind
                    )
                });
                output::table(
                    ["NAME\tSHORTNAMES\tAPIVERSION\tNAMESPACED\tKIND".into()]
                        .into_iter()
                        .chain(kinds),
                )
            }
            Self::Dump { what } if what == "engine" => {
                print(format!("{:#}", global.client().await?.dump_engine().await?))
            }
            Self::Dump { what } => bail!(
                "kilter has no `dump {what}`. Try `dump engine`, `status --json` or `logs --json`."
            ),
        }
    }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// `cmd.tilt.dev/NAME`.
fn full_name(object: &Value) -> String {
    format!(
        "{}.tilt.dev/{}",
        object["kind"].as_str().unwrap_or_default().to_lowercase(),
        name(object)
    )
}
