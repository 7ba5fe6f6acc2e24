//! Arguments and wiring: one file per command, or per group of small ones.

mod check;
mod ci;
mod completion;
mod control;
mod demo;
mod detach;
mod docker;
mod doctor;
mod down;
mod env;
mod exec;
mod flags;
mod help;
mod init;
mod instance;
mod logs;
mod ls;
mod lsp;
mod mcp;
mod names;
mod objects;
mod oidc_token;
mod output;
mod plan;
mod press;
mod remains;
mod restart;
mod snapshot;
mod status;
mod trigger;
mod up;
mod wait;

use std::{ffi::OsString, io, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail};
use clap::{
    Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand,
    builder::BoolishValueParser, error::ErrorKind,
};
use flags::Global;

use crate::support::diagnostics::crash;

/// Runs your Tiltfile, unmodified, from the terminal.
///
/// With no command, kilter does what `kilter up` does, and `kilter --ci` is `kilter ci`.
/// Commands that talk to a running kilter find it by the folder that you are in.
#[derive(Parser)]
#[command(name = "kilter", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    /// With the flags of every command, and not only of the one that is given.
    fn in_full() -> clap::Command {
        let mut cli = Self::command();
        cli.build();
        cli
    }
}

// Defining the flags of every command would take a quarter of a short command's time.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    Up(up::Up),
    Ci(ci::Ci),
    Down(down::Down),
    Demo(demo::Demo),
    Plan(plan::Plan),
    /// Show the UI of a kilter that runs in the background. Leaving it stops nothing.
    Attach,
    /// End the running kilter, and wait until it and all its processes are gone.
    Stop,
    Status(status::Status),
    Why(status::Why),
    Logs(logs::Logs),
    Trigger(trigger::Trigger),
    Cancel(control::Cancel),
    Enable(control::Enable),
    Disable(control::Disable),
    Args(control::Args),
    Restart(restart::Restart),
    Exec(exec::Exec),
    Snapshot(snapshot::Snapshot),
    Env(env::Env),
    Ls(ls::Ls),
    Lsp(lsp::Lsp),
    Check(check::Check),
    Init(init::Init),
    Mcp(mcp::Mcp),
    Press(press::Press),
    #[command(flatten)]
    Objects(objects::Command),
    Completion(completion::Completion),
    #[command(hide = true)]
    ManPages(completion::ManPages),
    Doctor(doctor::Doctor),
    Docker(docker::Docker),
    DockerPrune(docker::DockerPrune),
    /// Print the version of Tilt that kilter stands in for, then its own.
    Version,
    /// Tilt's experimental commands.
    #[command(subcommand)]
    Alpha(Alpha),
    #[command(name = crate::k8s::oidc::COMMAND, hide = true)]
    OidcToken(oidc_token::OidcToken),
    #[command(hide = true, aliases = ["analytics", "verify-install"])]
    Explain {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _words: Vec<String>,
    },
}

#[derive(Subcommand)]
enum Alpha {
    TiltfileResult(plan::TiltfileResult),
}

/// A failure that has been reported already, or needs no words.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
struct Exit(u8);

/// The commands that start with a load, which is prepared for even before their flags are read.
const LOADERS: [&str; 6] = ["up", "ci", "--ci", "down", "plan", "alpha"];

pub fn main() -> ExitCode {
    completion::answer_shell();
    let words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_none_or(|first| LOADERS.iter().any(|command| first == command)) {
        crate::tiltfile::warm_up();
    }
    let cli = match parse(words) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    #[allow(deprecated, reason = "the alternative provider needs CMake and a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let result = tokio::runtime::Runtime::new().context("cannot start").and_then(|runtime| {
        let command = cli.global.while_answered(run(cli.command, &cli.global));
        let result = runtime.block_on(crash::contain(command));
        // A blocked write to a stalled terminal must not keep the process alive.
        runtime.shutdown_background();
        result.map_err(|panic| anyhow!(panic.report()))?
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    if let Some(Exit(code)) = error.downcast_ref() {
        return ExitCode::from(*code);
    }
    if error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    say(format!("Error: {error:#}"));
    ExitCode::FAILURE
}

/// A message on stderr. It holds users' text, which must stay text, and stderr may be closed.
fn say(message: impl AsRef<str>) {
    let lines = message.as_ref().lines().map(|line| crate::logs::plain(line) + "\n");
    let _ = io::Write::write_all(
        &mut output::inert(io::stderr()),
        lines.collect::<String>().as_bytes(),
    );
}

/// Takes what Tilt takes: flags before the command, and `--flag=false`. Flags with no command belong
/// to `up`, or with `--ci` among them, to `ci`.
fn parse(mut words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let parse = |words: &[OsString]| {
        let strict = Cli::command().try_get_matches_from(words);
        let matches = match strict {
            Err(error) if error.kind() == ErrorKind::TooManyValues => {
                with_valued_switches(Cli::in_full()).try_get_matches_from(words)
            }
            Err(error) if error.kind() == ErrorKind::DisplayHelp => {
                help::grouped(Cli::in_full()).try_get_matches_from(words)
            }
            matches => matches,
        };
        Cli::from_arg_matches(&matches?)
    };
    let starts_with_flag =
        words.get(1).is_none_or(|first| first.as_encoded_bytes().starts_with(b"-"));
    match parse(&words) {
        Err(error) if starts_with_flag && error.use_stderr() => {
            let command = find_command(&words).map_or("up".into(), |at| words.remove(at));
            words.insert(words.len().min(1), if command == "--ci" { "ci".into() } else { command });
            parse(&words)
        }
        parsed => parsed,
    }
}

/// Where the word is that names the command. A flag's value does not: `--namespace ci`.
fn find_command(words: &[OsString]) -> Option<usize> {
    let cli = Cli::in_full();
    let flags =
        [&cli].into_iter().chain(cli.find_subcommand("up")).chain(cli.find_subcommand("ci"));
    let valued = flags
        .flat_map(clap::Command::get_arguments)
        .filter(|it| it.get_action().takes_values() && !it.is_require_equals_set());
    let spellings = |flag: &Arg| {
        let short = flag.get_short().map(|short| format!("-{short}"));
        flag.get_long().map(|long| format!("--{long}")).into_iter().chain(short)
    };
    let valued: Vec<OsString> = valued.flat_map(spellings).map(Into::into).collect();
    let names =
        |word: &OsString| word == "--ci" || word.to_str().is_some_and(Command::has_subcommand);
    let mut pairs = words.windows(2).take_while(|pair| pair[1] != "--");
    Some(1 + pairs.position(|pair| names(&pair[1]) && !valued.contains(&pair[0]))?)
}

/// Lets each switch take `=true` or `=false`. It is used only after strict parsing has failed, so
/// that the help still shows switches with no value.
fn with_valued_switches(command: clap::Command) -> clap::Command {
    let valued = |arg: Arg| match arg.get_action() {
        ArgAction::SetTrue => {
            arg.num_args(0..=1).require_equals(true).value_parser(BoolishValueParser::new())
        }
        _ => arg,
    };
    command.mut_args(valued).mut_subcommands(with_valued_switches)
}

async fn run(command: Command, global: &Global) -> Result<()> {
    if global.klog.is_some() {
        say("--klog has no effect: kilter does not use klog");
    }
    match command {
        Command::Up(up) => up.run(global).await,
        Command::Ci(ci) => ci.run(global).await,
        Command::Down(down) => down.run().await,
        Command::Demo(demo) => demo.run(global).await,
        Command::Plan(plan) => plan.run().await,
        Command::Attach => detach::attach(global).await,
        Command::Stop => detach::stop(global).await,
        Command::Status(status) => status.run(global).await,
        Command::Why(why) => why.run(global).await,
        Command::Logs(logs) => logs.run(global).await,
        Command::Trigger(trigger) => trigger.run(global).await,
        Command::Cancel(cancel) => cancel.run(global).await,
        Command::Enable(enable) => enable.run(global).await,
        Command::Disable(disable) => disable.run(global).await,
        Command::Args(args) => args.run(global).await,
        Command::Objects(command) => command.run(global).await,
        Command::Completion(completion) => completion.run(),
        Command::ManPages(pages) => pages.run(),
        Command::Explain { .. } => {
            bail!("kilter does not have Tilt's explain, analytics and verify-install commands")
        }
        Command::Restart(restart) => restart.run(global).await,
        Command::Exec(exec) => exec.run(global).await,
        Command::Snapshot(snapshot) => snapshot.run(global).await,
        Command::Env(env) => env.run(global).await,
        Command::Ls(ls) => ls.run(global).await,
        Command::Lsp(lsp) => lsp.run(global).await,
        Command::Check(check) => check.run().await,
        Command::Init(init) => init.run().await,
        Command::Mcp(mcp) => mcp.run(global).await,
        Command::Press(press) => press.run(global).await,
        Command::Doctor(doctor) => doctor.run().await,
        Command::Docker(docker) => docker.run().await,
        Command::DockerPrune(prune) => prune.run().await,
        Command::OidcToken(token) => token.run().await,
        Command::Version => print(version()),
        Command::Alpha(Alpha::TiltfileResult(result)) => result.run().await,
    }
}

/// Extensions read what comes before the comma as Tilt's version.
fn version() -> String {
    format!("v{}, kilter {}", crate::model::TILT_VERSION, env!("CARGO_PKG_VERSION"))
}

/// A line on stdout. Unlike `println!`, it does not panic when the reader has gone.
fn print(line: impl std::fmt::Display) -> Result<()> {
    Ok(io::Write::write_all(&mut output::inert(io::stdout()), format!("{line}\n").as_bytes())?)
}

/// How printing the log went. A reader that has gone is no failure, but a full disk is.
fn printed(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}
