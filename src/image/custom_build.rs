//! `custom_build`: the user's command makes the image.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use bollard::models::{ImageInspect, ImageManifestSummaryKindEnum as ManifestKind};

use super::{
    BuildRequest, Docker,
    delivery::{self, Age},
    naming::{ImageNames, content_tag},
    store,
};
use crate::{formats::reference::Reference, model::*, process::Scope};

pub async fn run(
    docker: Option<&Docker>,
    build: &CustomBuild,
    request: BuildRequest<'_>,
    names: &ImageNames,
    scope: &Scope,
) -> Result<BuiltImage> {
    let name = &request.image.name;
    let output = match (&build.outputs_image_ref_to, &build.tag) {
        (Some(file), _) => {
            // A reference that an earlier build wrote must not be taken for this build's.
            let _ = fs::remove_file(file);
            OutputReference::NamedIn(file)
        }
        (None, Some(tag)) => OutputReference::Expected(ImageNames::new(name, None)?.tagged(tag)?),
        (None, None) => OutputReference::Expected(names.tagged(&fresh_tag(names))?),
    };

    scope.log.info(format!("Building {name} with: {}", build.cmd));
    let mut cmd = build.cmd.clone();
    for (key, value) in environment(&output, docker, request)? {
        scope.log.info(format!("  {key}={value}"));
        cmd.env.push((key, value));
    }
    scope.command(&cmd).run().await?;
    if let Some(docker) = docker {
        docker.base_looks.forget();
    }

    let made = match &output {
        OutputReference::Expected(expected) => expected.clone(),
        OutputReference::NamedIn(file) => read_reference(file, request).with_context(|| {
            format!("the command must write a tagged image reference to {}", file.display())
        })?,
    };
    let Some(docker) = docker.filter(|_| !build.skips_local_docker) else { return Ok(made) };
    let finish = async {
        let image = docker.image_in_full(&made.local).await?.with_context(|| {
            format!(
                "the command left no image {} in Docker. Make it produce that reference, or set \
                 skips_local_docker=True if it builds somewhere else.",
                made.local
            )
        })?;
        let (built, age) = match output {
            OutputReference::NamedIn(_) => (made, Age::New),
            OutputReference::Expected(_) => {
                let built = names.tagged(&content_tag(&content_id(&image)))?;
                if docker.image(&built.local).await?.is_some() {
                    (built, Age::Reused)
                } else {
                    docker.tag(&image.id.unwrap_or(made.local), &built.local).await?;
                    (built, Age::New)
                }
            }
        };
        if !build.disable_push {
            delivery::deliver(docker, &built, age, request, scope).await?;
        }
        Ok(built)
    };
    scope.unless_canceled(finish).await
}

enum OutputReference<'a> {
    Expected(BuiltImage),
    NamedIn(&'a Path),
}

/// With containerd's image store, an image's own ID covers its attestations, which record when the
/// build ran. This one covers only what can be run.
fn content_id(image: &ImageInspect) -> String {
    let manifests = image.manifests.iter().flatten();
    let runnable = manifests.filter(|it| it.kind == Some(ManifestKind::IMAGE));
    match &runnable.map(|it| &*it.id).collect::<Vec<_>>()[..] {
        [] => image.id.clone().unwrap_or_default(),
        [only] => (*only).to_owned(),
        several => blake3::hash(several.concat().as_bytes()).to_string(),
    }
}

/// The tag holds the time in seconds, but is never repeated, since that would cause no rollout.
fn fresh_tag(names: &ImageNames) -> String {
    let record = format!("{}.tag", crate::support::dirs::key(names.local.name().as_ref()));
    let stamp = jiff::Timestamp::now().as_second().max(store::load::<i64>(&record) + 1);
    store::save(&record, &stamp);
    format!("tilt-build-{stamp}")
}

fn environment(
    output: &OutputReference,
    docker: Option<&Docker>,
    request: BuildRequest<'_>,
) -> Result<Vec<(String, String)>> {
    let mut env = docker.map(Docker::env).unwrap_or_default();
    let mut set = |key: &str, value: &str| env.push((key.to_owned(), value.to_owned()));
    if let OutputReference::Expected(expected) = output {
        let parsed = Reference::parse(&expected.local)?;
        set("EXPECTED_REF", &expected.local);
        set("EXPECTED_IMAGE", &parsed.path);
        set("EXPECTED_TAG", &parsed.tag.unwrap_or_default());
    }
    if let Some(registry) = request.registry() {
        set("EXPECTED_REGISTRY", &registry.host);
        set("REGISTRY_HOST", &registry.host);
    }
    for (index, base) in request.bases()?.into_iter().enumerate() {
        set(&format!("TILT_IMAGE_{index}"), &base.local);
        set(&format!("TILT_IMAGE_MAP_{index}"), &base.name.replace('/', "_"));
    }
    Ok(env)
}

fn read_reference(file: &Path, request: BuildRequest<'_>) -> Result<BuiltImage> {
    let written =
        Reference::parse(fs::read_to_string(file)?.trim_start_matches('\u{feff}').trim())?;
    ensure!(written.tag.is_some(), "{written} has no tag");
    let local = written.to_string();
    let in_cluster = match request.registry() {
        Some(Registry { host, host_from_cluster: Some(inside), .. })
            if local.starts_with(&format!("{host}/")) =>
        {
            local.replacen(host, inside, 1)
        }
        _ => local.clone(),
    };
    Ok(BuiltImage { name: request.image.name.clone(), local, in_cluster })
}
