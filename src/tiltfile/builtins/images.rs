//! Image builds.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use starlark::values::Value;

use crate::{
    formats::{reference::Reference, text::decode_commented},
    model::{Build, Cmd, ContainerSelector, CustomBuild, DockerBuild, FileSet, IgnoreRules, Image},
    tiltfile::{
        declared::DeclaredImage,
        language::{Arg, Builtin, Call, Record},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::action(
        "docker_build",
        "ref context | build_args dockerfile dockerfile_contents cache live_update match_in_env_vars ignore \
         only entrypoint container_args target ssh secret network extra_tag cache_from pull platform extra_hosts",
        docker_build,
    ),
    Builtin::function(
        "custom_build",
        "ref command deps | tag disable_push skips_local_docker live_update match_in_env_vars ignore \
         entrypoint container_args command_bat_val outputs_image_ref_to command_bat image_deps env dir",
        custom_build,
    ),
];

impl Arg<'_, '_> {
    pub fn reference(self) -> Result<Reference> {
        Reference::parse(&self.text()?).map_err(|error| self.invalid(error))
    }
}

fn docker_build(call: &Call) -> Result<()> {
    let session = call.session();
    let context = paths::clean(&call.arg("context").path()?);
    let given_path = call.arg("dockerfile").or_none().optional(Arg::path)?;
    let (dockerfile, dockerfile_path) =
        match (call.arg("dockerfile_contents").optional(Arg::bytes)?, given_path) {
            (Some(_), Some(_)) => bail!("Cannot specify both dockerfile and dockerfile_contents"),
            (Some(bytes), None) => (decode_commented(&bytes, "dockerfile_contents")?, None),
            (None, path) => {
                let path = paths::clean(&path.unwrap_or_else(|| context.join("Dockerfile")));
                let bytes = session.reads.bytes(&path).context("error reading dockerfile")?;
                (decode_commented(&bytes, &session.show(&path))?, Some(path))
            }
        };
    if call.arg("cache").is_given() {
        session
            .output
            .warn("docker_build(cache=...) is obsolete and does nothing: use live_update");
    }
    let only = call.arg("only").patterns()?;
    if let Some(glob) = only.iter().find(|path| path.contains('*')) {
        bail!("'only' does not support '*' file globs. Must be a real path: {glob}");
    }
    call.arg("extra_tag").one_or_list(Arg::reference)?;
    let filled = |text: &String| !text.is_empty();
    let platform = Some(call.arg("platform").text()?).filter(filled);
    let build = DockerBuild {
        context: context.clone(),
        context_ignores: Vec::new(),
        dockerfile,
        dockerfile_path,
        build_args: call.arg("build_args").map()?.into_iter().collect(),
        target: call.arg("target").filled_str()?,
        ssh: call.arg("ssh").texts()?,
        secrets: call.arg("secret").texts()?,
        network: Some(call.arg("network").text()?).filter(filled),
        extra_tags: call.arg("extra_tag").texts()?,
        cache_from: call.arg("cache_from").texts()?,
        pull: call.arg("pull").bool()?,
        platform: platform.or_else(|| session.host.var("DOCKER_DEFAULT_PLATFORM").filter(filled)),
        extra_hosts: call.arg("extra_hosts").texts()?,
    };
    declare(call, Build::Docker(build.into()), vec![context], only, Vec::new())
}

fn custom_build<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let build = CustomBuild {
        cmd: call.arg("command").required_command(call.arg("dir"), call.arg("env"))?,
        tag: call.arg("tag").filled_str()?,
        disable_push: call.arg("disable_push").bool()?,
        skips_local_docker: call.arg("skips_local_docker").bool()?,
        outputs_image_ref_to: call.arg("outputs_image_ref_to").optional(Arg::path)?,
    };
    if let Some(file) = &build.outputs_image_ref_to {
        ensure!(build.tag.is_none(), "Cannot specify both tag= and outputs_image_ref_to=");
        call.session()
            .declared()
            .watch_ignores
            .push(IgnoreRules { base: paths::clean(file), patterns: Vec::new() });
    }
    let deps = call.arg("deps").paths()?.iter().map(|path| paths::clean(path)).collect();
    declare(
        call,
        Build::Custom(build.into()),
        deps,
        Vec::new(),
        call.arg("image_deps").list(Arg::reference)?,
    )?;
    call.give(Record::opaque(
        "custom_build",
        format!("custom_build({:?})", call.arg("ref").str()?),
        (),
    ))
}

/// Reads the arguments that both kinds of build take.
fn declare(
    call: &Call,
    build: Build,
    paths: Vec<PathBuf>,
    only: Vec<String>,
    image_deps: Vec<Reference>,
) -> Result<()> {
    let reference = call.arg("ref").reference()?;
    let name = reference.to_string();
    let live_update = call.arg("live_update").live_update()?;
    let build = match build {
        // Tilt's way to say that an image is only synced into, which `file_sync_only` uses.
        Build::Custom(custom)
            if custom.cmd.argv == Cmd::shell(":").argv && live_update.is_some() =>
        {
            Build::SyncOnly(ContainerSelector::Image(name.clone()))
        }
        build => build,
    };
    let declared = DeclaredImage {
        image: Image {
            name: name.clone(),
            build,
            bases: Vec::new(),
            deployed: true,
            watch: FileSet { paths, ignores: Vec::new() },
            live_update,
            entrypoint: call.arg("entrypoint").argv()?,
            container_args: call.arg("container_args").optional(Arg::strings)?,
        },
        reference,
        site: call.site(),
        tiltfile: call.session().interpreter.current_file(),
        ignore: call.arg("ignore").patterns()?,
        only,
        image_deps,
        match_in_env_vars: call.arg("match_in_env_vars").bool()?,
    };
    call.claim_image(&name)?;
    call.session().declared().images.push(declared);
    Ok(())
}

impl Call<'_, '_> {
    pub fn claim_image(&self, name: &str) -> Result<()> {
        match self.session().declared().image_sites.insert(name.into(), self.site()) {
            Some(first) => bail!("Image for ref {name:?} has already been defined at {first}"),
            None => Ok(()),
        }
    }
}
