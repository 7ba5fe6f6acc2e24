//! Commands as arguments, and those that run during the load.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use starlark::values::Value;

use crate::{
    model::Cmd,
    process::{Canceled, Scope, Sink},
    tiltfile::{
        language::{Arg, Blob, Builtin, Call},
        output::Kind,
        session::{Session, block_on},
    },
};

pub static BUILTINS: &[Builtin] =
    &[Builtin::function("local", "command | quiet command_bat echo_off env dir stdin", local)];

impl Arg<'_, '_> {
    /// A shell script, or a sequence of words. `None` if it is empty.
    pub fn argv(self) -> Result<Option<Vec<String>>> {
        let argv = match self.any().unpack_str() {
            Some("") => Vec::new(),
            Some(script) => Cmd::shell(script.trim()).argv,
            None => self.strings()?,
        };
        Ok(Some(argv).filter(|argv| !argv.is_empty()))
    }

    /// A command for this machine. `None` if it is empty.
    pub fn command(self, dir: Self, env: Self) -> Result<Option<Cmd>> {
        let dir = dir.or_none().path()?;
        let variables = env.map()?;
        ensure!(!variables.contains_key(""), env.invalid("a variable has an empty name"));
        Ok(self.argv()?.map(|argv| Cmd { argv, dir, env: variables.into_iter().collect() }))
    }

    pub fn required_command(self, dir: Self, env: Self) -> Result<Cmd> {
        self.command(dir, env)?.ok_or_else(|| self.invalid("the command cannot be empty"))
    }
}

fn local<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let cmd = call.arg("command").required_command(call.arg("dir"), call.arg("env"))?;
    let stdin = call.arg("stdin").optional(|stdin| match stdin.blob() {
        Some(blob) => Ok(blob.bytes.to_vec()),
        None => stdin.str().map(Vec::from),
    })?;
    if let Some(context) = call.session.unsafe_context() {
        bail!(
            "Refusing to run 'local' because {context} might be a production kube context.\n\
             If it is safe, add allow_k8s_contexts('{context}') above this call. Otherwise, switch contexts."
        );
    }
    let announcement = (!call.arg("echo_off").bool()?).then(|| format!("local: {cmd}"));
    let run = Run { announcement, shown: !call.arg("quiet").bool()?, stdin };
    call.give(Blob::named(format!("the output of `{cmd}`"), call.session.run(&cmd, run)?.to_vec()))
}

#[derive(Default)]
pub struct Run {
    announcement: Option<String>,
    shown: bool,
    stdin: Option<Vec<u8>>,
}

impl Run {
    /// For a tool that prints manifests.
    pub fn announced(cmd: &Cmd) -> Self {
        Self { announcement: Some(format!("Running: {cmd}")), ..Self::default() }
    }
}

impl Session {
    /// The stdout of a tool that prints manifests, and if `twice`, that of a second run beside it.
    pub fn render(&self, cmd: &Cmd, twice: bool) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let silent = self.scope.command(cmd).stdout(Sink::Capture).stderr(Sink::Capture);
        let second = twice.then(|| tokio::spawn(silent.run()));
        let first = self.run(cmd, Run::announced(cmd))?.to_vec();
        Ok((first, second.and_then(|run| Some(block_on(run).ok()?.ok()?.stdout))))
    }

    /// Gives the command's stdout.
    pub fn run(&self, cmd: &Cmd, Run { announcement, shown, stdin }: Run) -> Result<Arc<Vec<u8>>> {
        let output = &self.output;
        let [stdout, stderr] = [Kind::Stdout, Kind::Stderr].map(|kind| output.tap(kind, shown));
        let scope = Scope { cancel: self.scope.cancel.child_token(), ..self.scope.clone() };
        let [out, err] = [&stdout, &stderr].map(|tap| tap.sink(scope.cancel.clone()));
        let mut launch = scope.command(cmd).allow_background().stdout(out).stderr(err);
        if let Some(bytes) = stdin {
            launch = launch.stdin(bytes);
        }
        output.command_started(announcement);
        let exit = launch.spawn().map(|child| block_on(child.wait()));
        let (stdout, stderr) = (Arc::new(stdout.finish()), stderr.finish());
        output.command_ended(stdout.clone());
        ensure!(!self.scope.cancel.is_cancelled(), Canceled);
        ensure!(
            !scope.cancel.is_cancelled(),
            "command \"{cmd}\" printed more than the limit of 256 MiB"
        );
        let problem = match exit {
            Ok(exit) if exit.status.success() => return Ok(stdout),
            Ok(exit) => exit.status.to_string().replace(": ", " "),
            Err(error) => format!("{error:#}"),
        };
        let mut message = format!("command \"{cmd}\" failed.\nerror: {problem}");
        for (name, bytes) in [("stdout", &*stdout), ("stderr", &stderr)] {
            if !shown && !bytes.is_empty() {
                message += &format!("\n{name}:\n{}", String::from_utf8_lossy(bytes).trim_end());
            }
        }
        bail!(message)
    }
}
