//! Local resources and their probes.

use anyhow::{Result, bail, ensure};
use starlark::values::Value;

use super::phrases::*;
use crate::{
    model::{FileSet, Kind, Local, Probe, ProbeAction},
    tiltfile::{
        declared::{DraftResource, probe_url},
        ignores::{git_ignores, ignore_rules},
        language::{Arg, Builtin, Call, Param, Record, builtins, params},
        paths,
    },
};

const PARAMS: &[Param] = params! {(
    "name": TEXT => "The resource's name.",
    "cmd": COMMAND = "" => "A command that runs to its end on each update, such as a build.",
    "deps": PATHS + REPO = [] => "The files and folders whose changes update the resource.",
    "trigger_mode": MODE = _ => TRIGGER_MODE,
    "resource_deps": SEQUENCE = [] => RESOURCE_DEPS,
    "ignore": STRINGS = [] => "Patterns, as in `.dockerignore`, for files whose changes do not count. They start from the Tiltfile's folder.",
    "auto_init": BOOL + NONE = True => AUTO_INIT,
    "serve_cmd": COMMAND = "" => "A command that keeps running, such as a server. Each update starts it anew, once `cmd` has succeeded.",
    "cmd_bat": ANY = _ => WINDOWS,
    "serve_cmd_bat": ANY = _ => WINDOWS,
    "allow_parallel": BOOL = _ => "Lets `cmd` run while other resources update. By default it runs alone.",
    "links": LINKS = [] => LINKS,
    "labels": LABELS + BLOB = [] => LABELS,
    "env": MAP = None => "Variables to add to the environment of `cmd`.",
    "serve_env": MAP = None => "Variables to add to the environment of `serve_cmd`.",
    "readiness_probe": PROBE = None => "A `probe()` that tells when the server is ready.",
    "dir": PATH | NONE = _ => "The folder in which `cmd` runs. By default, the Tiltfile's.",
    "serve_dir": PATH | NONE = _ => "The folder in which `serve_cmd` runs. By default, the Tiltfile's.",
)};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Makes a resource that runs a command, a server, or both, on this machine.
    ///
    /// ```python
    /// local_resource('api', cmd='go build -o bin/api', serve_cmd='bin/api', deps=['src'])
    /// ```
    action "local_resource" PARAMS = |c| local_resource(c, false);
    /// An old name for `local_resource`, with `allow_parallel` on by default. It gives a warning.
    action "test" PARAMS = |c| {
        c.session()
            .output
            .warn("test() is deprecated: use local_resource(..., allow_parallel=True)");
        local_resource(c, true)
    };
    /// Describes how to tell that a local server is ready. It needs exactly one of the three actions.
    ///
    /// ```python
    /// ready = probe(http_get=http_get_action(3000, path='/health'))
    /// local_resource('web', serve_cmd='npm start', readiness_probe=ready)
    /// ```
    function "probe" (
        "initial_delay_secs": INT = 0 => FIRST_TRY,
        "timeout_secs": INT = 1 => ONE_TRY,
        "period_secs": INT = 10 => BETWEEN_TRIES,
        "success_threshold": INT = 1 => SUCCESSES,
        "failure_threshold": INT = 3 => FAILURES,
        "exec": ACTION = None => "An `exec_action()`.",
        "http_get": ACTION = None => "An `http_get_action()`.",
        "tcp_socket": ACTION = None => "A `tcp_socket_action()`.",
    ) -> "Probe" = probe;
    /// A probe's action that passes when a command exits with 0.
    function "exec_action" ("command": SEQUENCE => WORDS) -> "ExecAction" = |c| {
        c.give(record(c, "ExecAction").carrying(ProbeAction::Exec(c.arg("command").strings()?)))
    };
    /// A probe's action that passes when a GET request has a status from 200 to 399.
    function "http_get_action" (
        "port": INT => SERVER_PORT,
        "host": STRING = "localhost" => SERVER_HOST,
        "scheme": STRING = "http" => SCHEME,
        "path": STRING = "/" => URL_PATH,
    ) -> "HTTPGetAction" = http_get_action;
    /// A probe's action that passes when a TCP connection opens.
    function "tcp_socket_action" (
        "port": INT => SERVER_PORT,
        "host": STRING = "localhost" => SERVER_HOST,
    ) -> "TCPSocketAction" = |c| {
        let action = ProbeAction::TcpSocket { host: host(c)?, port: c.arg("port").int()? };
        c.give(record(c, "TCPSocketAction").carrying(action))
    };
};

fn local_resource(call: &Call, parallel_by_default: bool) -> Result<()> {
    let name = call.arg("name").required_name()?;
    let cmd = call.arg("cmd").command(call.arg("dir"), call.arg("env"))?;
    let serve_cmd = call.arg("serve_cmd").command(call.arg("serve_dir"), call.arg("serve_env"))?;
    match (&cmd, &serve_cmd) {
        (None, None) => bail!("must have a cmd and/or a serve_cmd, but both were empty"),
        (None, _) if call.arg("dir").is_given() => {
            bail!("'dir' only affects 'cmd', not 'serve_cmd'. Did you mean 'serve_dir'?")
        }
        (_, None) if call.arg("serve_dir").is_given() => {
            bail!("'serve_dir' specified but 'serve_cmd' is empty")
        }
        _ => {}
    }
    let mut readiness_probe = (call.arg("readiness_probe").or_none())
        .optional(|probe| probe.payload::<Probe>().ok_or_else(|| probe.mismatch("Probe")))?;
    if readiness_probe.take_if(|_| serve_cmd.is_none()).is_some() {
        call.session().output.warn(format!(
            "Ignoring readiness probe for local resource {name:?}, which has no serve_cmd"
        ));
    }
    let parallel = call.arg("allow_parallel").optional(Arg::bool)?.unwrap_or(parallel_by_default);
    let allow_parallel = parallel || cmd.is_none();
    let local = Local { cmd, serve_cmd, readiness_probe, deps: deps(call)?, allow_parallel };
    let (options, kind) = (call.resource_options()?, Kind::Local(local.into()));
    let mut declared = call.session().declared();
    declared.names.claim(&name, "local_resource")?;
    declared.locals.push(DraftResource { name, options, images: Vec::new(), kind });
    Ok(())
}

fn deps(call: &Call) -> Result<FileSet> {
    let paths: Vec<_> = call.arg("deps").paths()?.iter().map(|path| paths::clean(path)).collect();
    let dir = call.session().dir();
    let own = ignore_rules(&dir, call.arg("ignore").patterns()?)?;
    if paths.is_empty() {
        return Ok(FileSet::default());
    }
    let ignores = git_ignores(paths.iter().chain([&dir])).into_iter().chain(own).collect();
    Ok(FileSet { paths, ignores })
}

/// Shows each argument as an attribute.
fn record<'v>(call: &Call<'v, '_>, type_name: &'static str) -> Record<'v> {
    let default = |name: &str| match name {
        "host" | "scheme" | "path" => call.heap.alloc(""),
        "exec" | "http_get" | "tcp_socket" => Value::new_none(),
        _ => call.heap.alloc(0),
    };
    let field = |name| (name, call.arg(name).value.unwrap_or_else(|| default(name)));
    Record::new(type_name, call.builtin.param_names().map(field))
}

fn host(call: &Call) -> Result<String> {
    Ok(call.arg("host").filled_str()?.unwrap_or("localhost".into()))
}

fn http_get_action<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let url = probe_url(
        &call.arg("scheme").str()?,
        &host(call)?,
        call.arg("port").int()?,
        &call.arg("path").str()?,
    );
    call.give(
        record(call, "HTTPGetAction").carrying(ProbeAction::HttpGet { url, headers: Vec::new() }),
    )
}

fn probe<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let mut actions = Vec::new();
    for (name, type_name) in
        [("exec", "ExecAction"), ("http_get", "HTTPGetAction"), ("tcp_socket", "TCPSocketAction")]
    {
        let read = |arg: Arg| {
            arg.payload()
                .filter(|_| arg.type_name() == type_name)
                .ok_or_else(|| arg.mismatch(type_name))
        };
        actions.extend(call.arg(name).or_none().optional(read)?);
    }
    ensure!(actions.len() == 1, "exactly one of exec, http_get, or tcp_socket must be specified");
    let numbers: Vec<_> = call
        .builtin
        .param_names()
        .take(5)
        .map(|name| call.arg(name).int())
        .collect::<Result<_>>()?;
    let probe =
        Probe::with_defaults(actions.remove(0), std::array::from_fn(|index| numbers[index]));
    call.give(record(call, "Probe").carrying(probe))
}
