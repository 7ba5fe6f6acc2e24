//! Shell completion and man pages, both made from the commands' definitions. The shell calls kilter
//! back for each word, so it can offer resource names.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, Args, CommandFactory};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, env::Shells};

use super::{Cli, flags::Global, print};
use crate::api::objects::KINDS;

const VARIABLE: &str = "KILTER_COMPLETE";

/// Print a completion script: `source <(kilter completion bash)`.
#[derive(Args)]
pub struct Completion {
    /// The shell that will read the script.
    #[arg(value_parser = ["bash", "zsh", "fish"])]
    shell: String,
}

impl Completion {
    pub fn run(self) -> Result<()> {
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell).context("unknown shell")?;
        shell.write_registration(VARIABLE, "kilter", "kilter", "kilter", &mut std::io::stdout())?;
        if self.shell == "zsh" {
            // From its `fpath`, zsh runs the script at the first Tab, which must complete as well.
            print(r#"if [[ $funcstack[1] == _kilter ]]; then "$_comps[kilter]" "$@"; fi"#)?;
        }
        Ok(())
    }
}

/// Write a man page for each command.
#[derive(Args)]
pub struct ManPages {
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<()> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}

/// If the shell is calling back, answers it and exits.
pub fn answer_shell() {
    CompleteEnv::with_factory(|| Cli::in_full().mut_subcommands(|it| it.mut_args(with_candidates)))
        .var(VARIABLE)
        .complete();
}

fn with_candidates(arg: Arg) -> Arg {
    let types = || {
        KINDS
            .iter()
            .map(|it| CompletionCandidate::new(it.plural))
            .chain(resources("uiresource/"))
            .collect()
    };
    match arg.get_value_names().and_then(|names| names.first()).map(|name| name.as_str()) {
        Some("RESOURCE" | "RESOURCES|ARGS") => arg.add(ArgValueCandidates::new(|| resources(""))),
        Some("TYPE|NAME") => arg.add(ArgValueCandidates::new(types)),
        _ => arg,
    }
}

/// Those of the running instance, if there is one. A key press must not run the Tiltfile's commands.
fn resources(prefix: &str) -> Vec<CompletionCandidate> {
    let port = std::env::var("TILT_PORT").ok().and_then(|port| port.parse().ok());
    let global = Global { port, ..Global::default() };
    let ask = global.while_answered(async { global.client().await?.snapshot().await });
    let snapshot = tokio::runtime::Runtime::new().ok().and_then(|it| it.block_on(ask).ok());
    snapshot
        .unwrap_or_default()
        .resources
        .iter()
        .map(|resource| CompletionCandidate::new(format!("{prefix}{}", resource.name)))
        .collect()
}
