//! Patching an image: the last full build, with one more layer that holds all changes since.
//!
//! A full build leaves a *basis*, which is the listing of its context. Before the first patch, the
//! image is read once ([`saved`]) and compared with what [`copy`] predicts for each step at the end
//! of the Dockerfile. That [`survey`] says which steps are understood. A patch then plays those steps
//! with the old files and with the new ([`replay`]), packs the difference ([`assemble`]), and sends
//! it ([`send`]). Whatever is in doubt is an error, whose text is the reason to build.

mod assemble;
mod copy;
mod errands;
mod replay;
mod saved;
mod send;
mod sources;
mod survey;
#[cfg(test)]
mod tests;
mod tree;

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use prost::Message;
use tokio::task::spawn_blocking;

use self::{assemble::PatchedImage, sources::Changes, survey::Survey, tree::Tree};
pub use self::{errands::Errands, send::deliver, sources::ReadsChange};
use super::{
    Docker,
    context::Made,
    delivery::{self, Route},
    docker::Builder,
    docker_build::Building,
    progress, registry, store,
};
use crate::{
    formats::{dockerfile::Tail, reference::Reference},
    model::BuiltImage,
};

/// Reading a larger image takes longer than most builds, so no edit waits for that.
const WORTH_WAITING_FOR: i64 = 1_000_000_000;
/// The deploy of a full build has the machine to itself for this long.
const HEAD_START: Duration = Duration::from_millis(300);

/// What is known about a full build.
#[derive(Message)]
struct Basis {
    /// What the builder asked for, and what it was shown.
    #[prost(string, repeated, tag = 1)]
    sources: Vec<String>,
    #[prost(btree_map = "string, message", tag = 2)]
    files: Tree,
    /// Why it can never be patched, or empty.
    #[prost(string, tag = 3)]
    obstacle: String,
    #[prost(message, optional, tag = 4)]
    survey: Option<Survey>,
}

pub enum Patched {
    /// The changes leave the image as the full build made it.
    Needless(Made),
    Image(Made, Box<PatchedImage>),
}

/// Records the context of a build that has just ended, and returns the record's name. `readers` are
/// the steps that BuildKit let read it, and those that a base added.
pub async fn record_basis(building: &Building<'_>, readers: &[String]) -> Option<String> {
    let Building { docker, request, recipe, context, .. } = building;
    if !request.may_patch || docker.builder != Builder::BuildKit || context.changed_while_read() {
        return None;
    }
    let (tail, sources) = (recipe.tail().ok()?, context.sources_asked()?);
    let written = tail.steps.iter().chain(&tail.earlier).filter(|step| !step.reads.is_empty());
    // Only newer builders mark the steps that a base has added.
    let are_known = (1..=written.count()).contains(&readers.len())
        && !readers.iter().any(|name| name.contains("] ONBUILD "));
    let obstacle = if are_known { "" } else { "an ONBUILD of a base image adds steps" };
    let context = context.clone();
    let record = move || {
        let files = tree::of_listing(&context.list(&sources).ok()?);
        let name = format!("{:032x}.basis", fastrand::u128(..));
        store::save(&name, &Basis { sources, files, obstacle: obstacle.into(), survey: None });
        Some(name)
    };
    spawn_blocking(record).await.ok()?
}

/// Surveys a full build in the background, if a patch may follow.
pub fn prepare(building: &Building<'_>, made: Made) {
    let Building { docker, request, recipe, .. } = building;
    if request.is_watched
        && request.may_patch
        && !made.basis.is_empty()
        && check_whereabouts(building).is_ok()
        && let Some(tail) = recipe.tail().ok().filter(|tail| !tail.steps.is_empty())
    {
        let (engine, name) = ((*docker).clone(), request.image.name.clone());
        docker.errands.survey_later(&request.image.name, async move {
            tokio::time::sleep(HEAD_START).await;
            let _alone = engine.errands.in_background.lock().await;
            let _ = surveyed(&engine, &name, &made, &tail).await;
        });
    }
}

fn is_pushed_elsewhere(building: &Building<'_>, built: &BuiltImage) -> bool {
    delivery::route_of(building.docker, built, building.request) == Some(Route::Push)
        && !is_in_local_registry(built)
}

fn is_in_local_registry(built: &BuiltImage) -> bool {
    Reference::parse(&built.local).is_ok_and(|image| registry::local::holds(&image))
}

/// Whether the image stays on this machine, so that a deleted file may remain in a lower layer.
pub fn may_hide_files(building: &Building<'_>) -> bool {
    building.name_of("0").is_ok_and(|built| !is_pushed_elsewhere(building, &built))
}

/// Fails if the full build could leave the machine as a part of another image, or under a user's tag.
/// Nothing would then check that its registry already has the content that a patch replaces.
pub fn check_whereabouts(building: &Building<'_>) -> Result<()> {
    let Building { docker, request, .. } = building;
    ensure!(
        !request.image.is_passed_on,
        "an extra_tag or a custom_build could take the earlier content of its files elsewhere"
    );
    if let Some(cluster) = request.cluster.filter(|_| request.is_base) {
        let built = building.name_of("0")?;
        // With no registry for all images, its own name does not say where the others go.
        let stays = delivery::route(cluster, &docker.endpoint, &built) != Route::Push
            || request.registry().is_some() && is_in_local_registry(&built);
        ensure!(stays, "it is the base of an image that may leave this machine");
    }
    Ok(())
}

/// Whether pushing this patch would also take its full build off the machine for the first time, with
/// the content that edits have replaced since.
pub async fn would_leak(building: &Building<'_>, made: &Made) -> bool {
    let Building { docker, scope, .. } = building;
    let Ok(full) = building.name_of(&made.full) else { return true };
    let Ok(name) = Reference::parse(&full.local) else { return true };
    made.is_patch()
        && is_pushed_elsewhere(building, &full)
        && docker.remote_digest(&name, scope).await.is_none()
}

/// Patches the last full build that had this recipe.
pub async fn make(building: &Building<'_>, recipe: &str) -> Result<Patched> {
    let Building { docker, request, context, .. } = building;
    ensure!(docker.builder == Builder::BuildKit, "only BuildKit's images are patched");
    check_whereabouts(building)?;
    let last = context.last_made(recipe).context("it, an option or a base image has changed")?;
    let full = building.image(&last.full).await?;
    let size = full.context("its last full build is no longer in Docker")?.size.unwrap_or_default();
    let (tail, may_hide) = (building.recipe.tail()?, may_hide_files(building));

    let (name, files) = (last.basis.clone(), context.clone());
    let compare = move || {
        let basis = load_basis(&name)?;
        let now = tree::of_listing(&files.list(&basis.sources)?);
        let changes = Changes::between(&basis.files, &now);
        tail.earlier.iter().try_for_each(|step| changes.check_unread_by(step))?;
        let deleted = changes.deleted_from(&tail.steps).map(str::to_owned);
        anyhow::Ok((tail, basis, now, deleted))
    };
    let (tail, mut basis, now, deleted) = spawn_blocking(compare).await??;
    if let Some(path) = deleted.as_ref().filter(|_| !may_hide) {
        return Err(anyhow!("{path} is gone, and must not leave this machine in a lower layer"));
    }
    let made = Made { image: last.full.clone(), hides_files: deleted.is_some(), ..last.clone() };
    if tail.steps.is_empty() {
        return Ok(Patched::Needless(made));
    }
    if basis.survey.is_none() {
        let is_quick = size <= WORTH_WAITING_FOR;
        ensure!(is_quick, "its last build ({}) has not been read yet", progress::size(size as u64));
        basis = surveyed(docker, &request.image.name, last, &tail).await?;
    }

    let context = context.clone();
    let pack = move || {
        let survey = basis.survey.context("its last build could not be read")?;
        let layer = replay::changed_layer(&tail.steps, &survey, &basis.files, &now)?;
        if layer.is_empty() {
            return Ok(Patched::Needless(made));
        }
        let image = PatchedImage::new(survey.image, &made.full, &layer, &context)?;
        ensure!(!context.changed_while_read(), "a file changed while it was read");
        Ok(Patched::Image(Made { image: image.id.clone(), ..made }, image.into()))
    };
    spawn_blocking(pack).await?
}

fn load_basis(name: &str) -> Result<Basis> {
    let basis: Option<Basis> = store::find(name);
    let basis = basis.context("there is no record of its last full build")?;
    ensure!(basis.obstacle.is_empty(), "{}", basis.obstacle);
    Ok(basis)
}

/// Reads the full build, unless that has been done.
async fn surveyed(docker: &Docker, image: &str, made: &Made, tail: &Tail) -> Result<Basis> {
    let _turn = docker.errands.turn_to_survey(image).await;
    let name = made.basis.clone();
    let mut basis = spawn_blocking(move || load_basis(&name)).await??;
    if basis.survey.is_some() {
        return Ok(basis);
    }
    let saved = saved::read(docker, &made.full).await.context("its last build cannot be read")?;
    let (name, steps) = (made.basis.clone(), tail.steps.clone());
    let survey = move || {
        match Survey::new(saved, &steps, &basis.files) {
            Ok(survey) => basis.survey = Some(survey),
            Err(obstacle) => basis.obstacle = format!("{obstacle:#}"),
        }
        store::save(&name, &basis);
        ensure!(basis.obstacle.is_empty(), "{}", basis.obstacle);
        Ok(basis)
    };
    spawn_blocking(survey).await?
}
