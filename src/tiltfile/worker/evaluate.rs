//! One load from start to end: find the Tiltfile, run it with the builtins, assemble its plan, and
//! send kilter the result.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    model::{Origin, Plan},
    tiltfile::{
        assembly, builtins,
        connection::Connection,
        extensions,
        ignores::ignore_rules,
        language::Interpreter,
        paths,
        reads::Reads,
        session::Session,
        wire::{LoadRequest, LoadResult, WorkerMessage},
    },
};

/// Fails only if the result cannot be sent.
pub fn evaluate(request: LoadRequest, kilter: &Connection) -> Result<()> {
    let session = start(request, kilter);
    let (plan, watch_ignores) = match &session {
        Ok(session) => {
            let explain = |error: anyhow::Error| session.with_binary_sources(format!("{error:#}"));
            let plan = plan(session).map(Arc::new).map_err(explain);
            (plan, std::mem::take(&mut session.declared().watch_ignores))
        }
        Err(error) => (Err(format!("{error:#}")), Vec::new()),
    };
    // The session is freed only after this, so kilter need not wait for that.
    kilter.send(&WorkerMessage::Finished(LoadResult { plan, watch_ignores }.into()))
}

fn start(request: LoadRequest, kilter: &Connection) -> Result<Session> {
    let mut reads = Reads { kilter: kilter.clone(), main_dir: PathBuf::new() };
    let main = locate(&request.tiltfile.origin, kilter, &reads)?;
    reads.main_dir = paths::parent(&main);
    let interpreter =
        Interpreter::new(&main, builtins::predeclared(&request, &main, kilter.host()));
    Ok(Session::new(request, reads, interpreter))
}

fn locate(origin: &Origin, kilter: &Connection, reads: &Reads) -> Result<PathBuf> {
    match origin {
        Origin::Main(path) => {
            ensure!(
                reads.find(path)?.is_some(),
                "No Tiltfile found at {}. `kilter init` writes one from what the project holds",
                path.display()
            );
            let real = path.canonicalize()?;
            ensure!(real.to_str().is_some(), "the path {real:?} is not valid UTF-8");
            Ok(real)
        }
        Origin::Extension { name, repo_name, repo, path } => {
            let missing = || format!("extension {name}: no extension_repo is named {repo_name:?}");
            extensions::locate(repo.as_ref().with_context(missing)?, path, kilter, reads)
                .with_context(|| format!("extension {name}"))
        }
    }
}

fn plan(session: &Session) -> Result<Plan> {
    let main_dir = &session.reads.main_dir;
    let tiltignore = session.reads.find_patterns(&main_dir.join(".tiltignore"))?;
    let ignores = ignore_rules(main_dir, tiltignore.unwrap_or_default());
    session.declared().watch_ignores.extend(ignores.context(".tiltignore")?);
    session.interpreter.run_main(session)?;
    let plan = assembly::assemble(session)?;
    let would_run = session.is_main() && matches!(&*session.request.subcommand, "up" | "ci");
    if would_run
        && plan.resources.is_empty()
        && plan.objects.iter().all(|object| object.is_about_extensions())
    {
        let name = session.show(&session.interpreter.current_file());
        bail!(
            "{name}:1: No resources found. Declare one, such as local_resource('hello', 'echo hello')"
        );
    }
    Ok(plan)
}
