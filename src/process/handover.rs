//! A command that takes over the user's terminal, with the environment of a running instance.

use std::{env, process::Command};

use anyhow::{Context, Result};

use crate::{formats::text::to_os, model::Cmd};

/// These describe the terminal, which is this process's and not the instance's.
const OF_THE_TERMINAL: [&str; 5] = ["TERM", "COLORTERM", "TERMINFO", "LINES", "COLUMNS"];

/// `prepared` is the answer to a `Command::PrepareExec`.
pub fn foreground_command(prepared: &str) -> Result<Command> {
    let Cmd { argv, dir, env } = serde_json::from_str(prepared)?;
    let (program, args) = argv.split_first().context("the command is empty")?;
    let mut command = Command::new(to_os(program));
    command.args(args.iter().map(|arg| to_os(arg))).current_dir(dir).env_clear();
    let theirs = env.iter().filter(|(key, _)| !OF_THE_TERMINAL.contains(&&**key));
    command.envs(theirs.map(|(key, value)| (to_os(key), to_os(value))));
    command.envs(OF_THE_TERMINAL.iter().filter_map(|key| Some((key, env::var_os(key)?))));
    Ok(command)
}
