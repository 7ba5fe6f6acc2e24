//! Taking a patched image to where it runs, and into Docker, without the layers that are there.
//!
//! If a registry or a node will not take it that way, it goes into Docker first, and from there as
//! any built image does.

use std::{
    io::Cursor,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    assemble::{Part, PatchedImage},
    saved::Blob,
};
use crate::{
    formats::reference::Reference,
    image::{
        Docker,
        context::Made,
        delivery::{self, Age, Route},
        docker_build::Building,
        kind,
        registry::Repository,
    },
    model::BuiltImage,
};

/// A registry that takes this long to prove unreachable is not tried again.
const COSTLY_FAILURE: Duration = Duration::from_secs(2);
/// The apply has the machine to itself for this long.
const HEAD_START: Duration = Duration::from_millis(100);
/// Builds on the image wait for its load, so a connection that has gone silent must not hold it.
const LOAD_WITHIN: Duration = Duration::from_mins(1);

/// The inner error is a reason to build instead.
pub async fn deliver(
    building: &Building<'_>,
    made: &Made,
    image: PatchedImage,
) -> Result<Result<BuiltImage>> {
    let Building { docker, request, scope, .. } = building;
    let built = building.name_of(&image.id)?;
    let name = Reference::parse(&built.local)?;
    let archive = image.archive(&name)?;
    scope.log.info(format!("Patched {} with {}", request.image.name, image.summary));

    let sent = match delivery::route_of(docker, &built, *request).zip(request.cluster) {
        Some((Route::Push, _)) => Some(Box::pin(push(building, made, &image, &name)).await),
        Some((Route::KindLoad, cluster)) => {
            scope.log.info(format!("Loading the patch into kind, as {name}"));
            Some(kind::import(docker, cluster, &name, &archive).await)
        }
        _ => None,
    };
    match sent {
        Some(Ok(())) => {
            (request.steps_done)();
            let (engine, log) = ((*docker).clone(), scope.log.clone());
            let nothing_waits = request.is_watched && !request.is_base;
            docker.errands.load_later([image.id, built.local.clone()], request.loads, async move {
                if nothing_waits {
                    tokio::time::sleep(HEAD_START).await;
                }
                let loading = timeout(LOAD_WITHIN, load(&engine, &name, archive));
                if let Err(error) = loading.await.context("it gave no answer").flatten() {
                    log.warn(format!("Cannot put {name} into Docker: {error:#}"));
                }
            });
            return Ok(Ok(built));
        }
        _ if super::would_leak(building, made).await => {
            return Ok(Err(anyhow!("its registry lacks the last full build")));
        }
        Some(Err(error)) => scope.log.info(format!("Sending it through Docker instead: {error:#}")),
        None => {}
    }
    if let Err(error) = load(docker, &name, archive).await {
        return Ok(Err(error.context("Docker did not take the patch")));
    }
    building.deliver(&image.id, &[built.local], Age::New).await.map(Ok)
}

async fn push(
    building: &Building<'_>,
    made: &Made,
    image: &PatchedImage,
    name: &Reference,
) -> Result<()> {
    let Building { docker, scope, .. } = building;
    let repository = docker
        .errands
        .repository(name, scope)
        .context("kilter cannot reach the registry itself")?;
    let full = Reference::parse(&building.name_of(&made.full)?.local)?;
    scope.log.info(format!("Pushing the patch, as {name}"));
    let began = Instant::now();
    if let Err(error) = repository.is_plain_http().await {
        docker.errands.hang_up(name, began.elapsed() < COSTLY_FAILURE);
        return Err(error);
    }
    let pushed = push_on(&repository, image, &made.full, &full, name).await;
    pushed.inspect_err(|_| docker.errands.hang_up(name, true))
}

async fn push_on(
    repository: &Repository,
    image: &PatchedImage,
    full_id: &str,
    full: &Reference,
    name: &Reference,
) -> Result<()> {
    let upload =
        async |part: &Part| repository.push_blob(&part.id, Cursor::new(part.bytes.clone())).await;
    let (found, (), ()) = tokio::try_join!(
        Box::pin(repository.manifest(full.tag.as_deref().unwrap_or_default())),
        Box::pin(upload(&image.layer)),
        Box::pin(upload(&image.config)),
    )?;
    let (text, digest) = found.context("the registry lacks the last full build")?;
    let manifest: Value = serde_json::from_slice(&text)?;
    // The classic store compresses layers as it pushes, so their digests are the registry's to tell.
    // An index, which only containerd's store pushes, has them as they are in Docker.
    let lower = match manifest["config"]["digest"] == *image.full_config {
        true => layers_of(&manifest).filter(|layers| layers.len() == image.lower.len()),
        false => (digest == full_id).then(|| image.lower.clone()),
    };
    let lower = lower.context("the registry has the last full build in another form")?;
    repository
        .push_manifest(name.tag.as_deref().unwrap_or_default(), image.manifest(&lower).bytes)
        .await
}

fn layers_of(manifest: &Value) -> Option<Vec<Blob>> {
    let blob = |layer: &Value| {
        let media_type = layer["mediaType"].as_str().filter(|_| layer.get("urls").is_none())?;
        let (digest, size) = (layer["digest"].as_str()?.into(), layer["size"].as_u64()?);
        let is_gzip = media_type.ends_with("gzip");
        (is_gzip || media_type.ends_with("tar")).then_some(Blob { digest, size, is_gzip })
    };
    manifest["layers"].as_array()?.iter().map(blob).collect()
}

async fn load(docker: &Docker, name: &Reference, archive: Bytes) -> Result<()> {
    let request = docker
        .post("/images/load", &[("quiet", "true".into())])
        .header("Content-Type", "application/x-tar");
    let reply = docker.send(request.body(bollard::body_full(archive))?).await?;
    let reply = reply.into_body().collect().await?.to_bytes();
    let updates =
        serde_json::Deserializer::from_slice(&reply).into_iter::<Value>().map_while(Result::ok);
    let text = |update: Value| {
        Some(
            update["errorDetail"]["message"]
                .as_str()
                .or(update["stream"].as_str())?
                .trim()
                .to_owned(),
        )
    };
    let said: Vec<_> = updates.filter_map(text).collect();
    // With containerd's store, an image that cannot be unpacked keeps its name and is no error.
    let is_loaded = !said.is_empty() && said.iter().all(|line| line.starts_with("Loaded image"));
    if !is_loaded {
        let options = None::<bollard::query_parameters::RemoveImageOptions>;
        let _ = docker.api().remove_image(&name.to_string(), options, None).await;
    }
    ensure!(is_loaded, "{}", said.join(". "));
    Ok(())
}
