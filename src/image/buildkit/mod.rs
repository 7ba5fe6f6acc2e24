//! Building with the BuildKit inside a Docker engine.
//!
//! The build request carries no files. Beside it runs a *session*: a connection on which kilter is
//! the gRPC server, and BuildKit calls back for files, logins, secrets and SSH agents.

mod filesync;
mod session;
mod ssh;
mod steps;

use anyhow::{Result, anyhow};

use self::{session::Session, ssh::Agents, steps::Steps};
use super::{
    Docker,
    context::Context,
    docker::{BuildFailed, BuildProgress, follow_build},
    recipe::DockerRecipe,
    secrets,
};
use crate::process::Scope;

/// Returns the image's ID, and [`Steps::context_readers`]. Dropping it closes both connections, which
/// ends the engine's build.
pub async fn build(
    docker: &Docker,
    recipe: &DockerRecipe<'_>,
    context: &Context,
    steps_done: &(dyn Fn() + Sync),
    scope: &Scope,
) -> Result<(String, Vec<String>)> {
    let session = Session {
        dockerfile: recipe.dockerfile.clone(),
        context: context.clone(),
        secrets: secrets::read(&recipe.build.secrets, &scope.host)?,
        agents: Agents::start(&recipe.build.ssh, scope).await?,
        scope: scope.clone(),
    };
    let (id, _serving) = session.open(docker).await?;
    let own = [("version", "2".into()), ("remote", "client-session".into()), ("session", id)];
    let request = docker.post("/build", &[&recipe.query(docker.builder)[..], &own].concat());

    let mut steps = Steps::new(scope.log.clone());
    let reply = docker.send(request.body(bollard::body_full(Default::default()))?).await;
    let show = |update: BuildProgress| {
        if let BuildProgress::Trace(trace) = update {
            steps.update(trace);
            if steps.is_exporting() {
                steps_done();
            }
        }
    };
    let reply = reply.map_err(|error| error.context(recipe.source()))?;
    let id = follow_build(reply, show).await.map_err(|error| match error.downcast() {
        Ok(BuildFailed(message)) => anyhow!(explain(&message, steps.failed(), recipe)),
        Err(error) => error,
    })?;
    Ok((id, steps.context_readers()))
}

/// `Dockerfile:LINE: cause`. The engine's API gives the name of the failed step, but not its line.
fn explain(message: &str, failed_step: Option<&str>, recipe: &DockerRecipe) -> String {
    let wrappers = [
        "failed to solve: ",
        "failed to solve with frontend dockerfile.v0: ",
        "failed to create LLB definition: ",
        "failed to build LLB: ",
        "rpc error: code = Unknown desc = ",
    ];
    let cause = wrappers.iter().fold(message.to_owned(), |text, wrapper| text.replace(wrapper, ""));
    let (source, dockerfile) = (recipe.source(), recipe.parse());
    let parse_error = || {
        let rest = cause.split_once("parse error ")?.1.trim_start_matches("on ");
        let (line, cause) = rest.strip_prefix("line ")?.split_once(": ")?;
        Some(format!("{source}:{line}: {cause}"))
    };
    let step_error =
        || Some(format!("{source}:{}: {cause}", dockerfile.line_of_step(failed_step?)?));
    parse_error().or_else(step_error).unwrap_or_else(|| format!("{source}: {cause}"))
}
