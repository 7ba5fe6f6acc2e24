//! Image builds.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use starlark::values::Value;

use super::phrases::{DIR, ENV, LIVE_UPDATE, WINDOWS};
use crate::{
    formats::{reference::Reference, text::decode_commented},
    model::{Build, Cmd, ContainerSelector, CustomBuild, DockerBuild, FileSet, IgnoreRules, Image},
    tiltfile::{
        declared::DeclaredImage,
        language::{Arg, Builtin, Call, Record, builtins},
        paths,
    },
};

const REF: &str =
    "The image's name, as your manifests write it. Without a tag, it matches any tag.";
const IN_ENV: &str = "Also puts the image into each container variable whose whole value names it.";
const ENTRYPOINT: &str = "Replaces the `command` of the Kubernetes containers that run the image.";
const ARGS: &str = "Replaces the `args` of the Kubernetes containers that run the image.";

pub static BUILTINS: &[Builtin] = builtins! {
    /// Builds an image from a Dockerfile, and puts it into every workload or service that names it.
    ///
    /// A change in the context builds it again. An image that nothing uses is not built.
    ///
    /// ```python
    /// docker_build('shop/web', 'web', live_update=[sync('web/src', '/app/src')])
    /// ```
    action "docker_build" (
        "ref": STRING + BLOB => REF,
        "context": PATH => "The folder whose files the build can use.",
        "build_args": MAP = None => "Values for the Dockerfile's `ARG`s. An empty one leaves the default.",
        "dockerfile": PATH | NONE = None => "The Dockerfile, from the Tiltfile's folder. By default, `Dockerfile` in the context.",
        "dockerfile_contents": TEXT = _ => "The text of a Dockerfile, in place of a file.",
        "cache": ANY = _ => "Obsolete. It only gives a warning.",
        "live_update": STEPS = [] => LIVE_UPDATE,
        "match_in_env_vars": BOOL = False => IN_ENV,
        "ignore": STRINGS = [] => "Patterns, as in `.dockerignore`, for files of the context that are neither sent nor watched.",
        "only": STRINGS = [] => "The only paths of the context that are sent and watched. They cannot hold `*`.",
        "entrypoint": COMMAND = _ => ENTRYPOINT,
        "container_args": SEQUENCE = _ => ARGS,
        "target": STRING = "" => "The stage of the Dockerfile to build. By default, the last.",
        "ssh": TEXTS = [] => "SSH agents or keys that the build may use, as `default` or `id=PATH`.",
        "secret": TEXTS = [] => "Secrets that the build may mount, as `id=NAME,src=FILE` or `id=NAME,env=VARIABLE`.",
        "network": TEXT = "" => "The network of the `RUN` steps, such as `host`.",
        "extra_tag": TEXTS = [] => "More names for the image in Docker. They are not pushed.",
        "cache_from": TEXTS = [] => "Images whose layers the build may reuse.",
        "pull": BOOL = False => "Fetches the newest base images for each build.",
        "platform": TEXT = "" => "Such as `linux/amd64`. By default, `DOCKER_DEFAULT_PLATFORM`, or else that of the cluster's nodes.",
        "extra_hosts": TEXTS = [] => "Names for the build to resolve, each as `host:address`.",
    ) = docker_build;
    /// Builds an image with a command of your own, which must tag it as `$EXPECTED_REF`.
    ///
    /// ```python
    /// custom_build('shop/api', 'pack build $EXPECTED_REF --path api', deps=['api'])
    /// ```
    function "custom_build" (
        "ref": STRING => REF,
        "command": COMMAND => "What builds the image.",
        "deps": PATHS + REPO => "The files and folders whose changes build it again.",
        "tag": STRING = "" => "A fixed tag that the command gives the image, if it cannot use `$EXPECTED_REF`.",
        "disable_push": BOOL = False => "Skips the push, for a command that delivers the image itself.",
        "skips_local_docker": BOOL = False => "Says that the image never reaches your Docker, so kilter neither looks for it there nor pushes it.",
        "live_update": STEPS = [] => LIVE_UPDATE,
        "match_in_env_vars": BOOL = False => IN_ENV,
        "ignore": STRINGS = [] => "Patterns, as in `.dockerignore`, for files whose changes do not count. They start from each folder of `deps`.",
        "entrypoint": COMMAND = _ => ENTRYPOINT,
        "container_args": SEQUENCE = _ => ARGS,
        "command_bat_val": ANY = _ => WINDOWS,
        "outputs_image_ref_to": PATH = _ => "A file to which the command writes the full name of what it built. It cannot be given with `tag`.",
        "command_bat": ANY = _ => WINDOWS,
        "image_deps": TEXT_LIST = [] => "Images of this Tiltfile to build first. The command gets them as `$TILT_IMAGE_0` and so on.",
        "env": MAP = None => ENV,
        "dir": PATH | NONE = None => DIR,
    ) -> "custom_build" = custom_build;
};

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
            is_passed_on: false,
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
