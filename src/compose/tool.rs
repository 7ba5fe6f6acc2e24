//! Finding and calling the Compose program.

use std::{path::Path, sync::OnceLock};

use anyhow::{Result, bail, ensure};

use crate::{
    image::engine_env,
    model::{Cmd, ComposeProject},
    process::{Canceled, Exit, Launch, Scope, Sink},
};

type Program = &'static [&'static str];

const PROGRAMS: [Program; 2] = [&["docker", "compose"], &["docker-compose"]];

/// The first of [`PROGRAMS`] that works, once one has.
static FOUND: OnceLock<Program> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
#[error("kilter needs Compose 2 or later, and found {0}. Install the Compose plugin for Docker")]
struct TooOld(String);

/// Runs Compose on a project, with the output going where `wire` sends it.
///
/// Compose is slow to start, so the likeliest program is tried on the real job, and the others are
/// looked for only if that fails.
pub async fn run(
    project: &ComposeProject,
    args: &[&str],
    scope: &Scope,
    wire: impl Fn(Launch) -> Launch,
) -> Result<Exit> {
    let call = |program: &[&str]| {
        let words = program.iter().map(|word| word.to_string()).chain(flags(project));
        let mut cmd = Cmd::new(words.chain(args.iter().map(|word| word.to_string())));
        cmd.env.extend(engine_env(&scope.host));
        wire(scope.command(&cmd)).spawn()
    };
    let exit = match (named(scope), FOUND.get()) {
        (Some(name), _) => {
            let exit = call(&[&name])?.wait().await;
            if !exit.status.success()
                && let Err(error) = version_of(&[&name], scope).await
                && error.is::<TooOld>()
            {
                return Err(error);
            }
            exit
        }
        (None, Some(found)) => call(found)?.wait().await,
        (None, None) => {
            let first = async { Some(call(PROGRAMS[0]).ok()?.wait().await) }.await;
            let worked = first.as_ref().is_some_and(|exit| exit.status.success());
            let found = if worked { PROGRAMS[0] } else { find(scope).await?.0 };
            FOUND.get_or_init(|| found);
            match first {
                Some(exit) if found == PROGRAMS[0] => exit,
                _ => call(found)?.wait().await,
            }
        }
    };
    if scope.cancel.is_cancelled() {
        return Err(Canceled.into());
    }
    if !exit.status.success() {
        let said = String::from_utf8_lossy(&exit.stderr);
        let cause = if said.trim().is_empty() { &exit.status.to_string() } else { said.trim() };
        bail!("`docker compose {}` failed: {cause}", args.join(" "));
    }
    Ok(exit)
}

pub fn capture(launch: Launch) -> Launch {
    launch.stdout(Sink::Capture).stderr(Sink::Capture)
}

/// What the Compose that would be used says of itself.
pub async fn version(scope: &Scope) -> Result<String> {
    match named(scope) {
        Some(name) => version_of(&[&name], scope).await,
        None => Ok(find(scope).await?.1),
    }
}

fn named(scope: &Scope) -> Option<String> {
    scope.host.var("TILT_DOCKER_COMPOSE_CMD").filter(|name| !name.is_empty())
}

async fn version_of(program: &[&str], scope: &Scope) -> Result<String> {
    let version = Cmd::new(program.iter().copied().chain(["version"]));
    let exit = capture(scope.command(&version)).run().await?;
    let said = String::from_utf8_lossy(&exit.stdout);
    let said = said.trim().lines().next().unwrap_or_default().to_owned();
    ensure!(!said.starts_with("docker-compose version 1."), TooOld(said));
    Ok(said)
}

async fn find(scope: &Scope) -> Result<(Program, String)> {
    for program in PROGRAMS {
        match version_of(program, scope).await {
            Ok(version) => return Ok((program, version)),
            Err(error) if error.is::<Canceled>() || error.is::<TooOld>() => return Err(error),
            Err(_) => {}
        }
    }
    bail!(
        "neither `docker compose` nor `docker-compose` works: install Docker Compose, or name it \
         in TILT_DOCKER_COMPOSE_CMD"
    )
}

fn flags(project: &ComposeProject) -> Vec<String> {
    let path = |flag: &str, path: &Path| [flag.to_owned(), path.display().to_string()];
    let mut flags = vec!["--project-name".to_owned(), project.name.clone()];
    flags.extend(path("--project-directory", &project.dir));
    flags.extend(project.env_file.iter().flat_map(|file| path("--env-file", file)));
    flags.extend(project.files.iter().flat_map(|file| path("-f", file)));
    flags.extend(project.profiles.iter().flat_map(|name| ["--profile".to_owned(), name.clone()]));
    flags
}
