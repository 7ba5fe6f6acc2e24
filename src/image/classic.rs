//! The builder from before BuildKit, which `DOCKER_BUILDKIT=0` asks for. Podman has no other.

use std::{
    collections::HashMap,
    io::{BufWriter, Seek},
};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::*;
use tokio_util::io::ReaderStream;

use super::{
    Docker,
    context::{Archive, Context},
    credentials,
    docker::{BuildProgress, follow_build},
    recipe::DockerRecipe,
};
use crate::{formats::dockerfile, process::Scope};

pub async fn build(
    docker: &Docker,
    recipe: &DockerRecipe<'_>,
    context: &Context,
    scope: &Scope,
) -> Result<String> {
    let build = recipe.build;
    let is_plain = build.secrets.is_empty() && build.ssh.is_empty();
    ensure!(is_plain, "`secret` and `ssh` need BuildKit: use Docker, and unset DOCKER_BUILDKIT");

    let mut logins = HashMap::new();
    for image in dockerfile::images(&recipe.dockerfile, &build.build_args)? {
        let login = credentials::login(&image.domain, scope).await;
        logins.extend(login.and_then(|login| Some((login.serveraddress.clone()?, login))));
    }

    let (context, text) = (context.clone(), recipe.dockerfile.clone());
    let pack = move || {
        let out = BufWriter::new(tempfile::tempfile()?);
        let mut file = context.archive(&text, Archive::Classic, out)?.into_inner()?;
        file.rewind()?;
        anyhow::Ok(tokio::fs::File::from_std(file))
    };
    let archive = ReaderStream::with_capacity(tokio::task::spawn_blocking(pack).await??, 1 << 20);

    let own = [("dockerfile", Context::DOCKERFILE.into()), ("forcerm", "true".into())];
    let request = docker
        .post("/build", &[&recipe.query(docker.builder)[..], &own].concat())
        .header("Content-Type", "application/x-tar")
        .header("X-Registry-Config", BASE64_URL_SAFE.encode(serde_json::to_vec(&logins)?))
        .body(bollard::body_try_stream(archive))?;
    let mut log = scope.log.stream();
    let print = |update: BuildProgress| {
        if let BuildProgress::Text(text) = update {
            log.write(text.as_bytes());
        }
    };
    let build = async { follow_build(docker.send(request).await?, print).await };
    build.await.with_context(|| recipe.source())
}
