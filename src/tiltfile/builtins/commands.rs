//! Commands as arguments, and those that run during the load.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail, ensure};
use starlark::values::Value;

use super::phrases::{DIR, ENV, WINDOWS};
use crate::{
    model::Cmd,
    tiltfile::{
        language::{Arg, Builtin, Call, builtins},
        session::Session,
        wire::{CommandRequest, Stdouts, WorkerMessage},
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Runs a command while the Tiltfile loads, and gives what it printed on stdout.
    ///
    /// It runs on every load, also under `kilter down`, and the load fails if it does. kilter does not
    /// know which files it reads, so name them with `watch_file`. It is refused in a Kubernetes
    /// context that might be production: see `allow_k8s_contexts`.
    ///
    /// ```python
    /// commit = str(local('git rev-parse HEAD', quiet=True)).strip()
    /// ```
    function "local" (
        "command": COMMAND => "What to run.",
        "quiet": BOOL = False => "Keeps its output out of the log, unless it fails.",
        "command_bat": ANY = _ => WINDOWS,
        "echo_off": BOOL = False => "Keeps the command itself out of the log.",
        "env": MAP = None => ENV,
        "dir": PATH | NONE = None => DIR,
        "stdin": TEXT = _ => "What the command reads as its input.",
    ) -> "blob" = local;
};

impl Arg<'_, '_> {
    /// A shell script, or a sequence of words. `None` if it is empty.
    pub fn argv(self) -> Result<Option<Vec<String>>> {
        self.argv_by(Self::str)
    }

    fn argv_by(self, read: fn(Self) -> Result<String>) -> Result<Option<Vec<String>>> {
        let argv = match self.byte_string() {
            Ok(script) if script.is_empty() => Vec::new(),
            Ok(_) => Cmd::shell(read(self)?.trim()).argv,
            Err(_not_a_string) => self.sequence(read)?,
        };
        Ok(Some(argv).filter(|argv| !argv.is_empty()))
    }

    /// A command for this machine, whose words and variables may be any bytes. `None` if it is empty.
    pub fn command(self, dir: Self, env: Self) -> Result<Option<Cmd>> {
        let dir = dir.or_none().path()?;
        let mut variables = BTreeMap::new();
        for (name, value) in env.or_none().entries()? {
            ensure!(!name.is_empty(), env.invalid("a variable has an empty name"));
            variables.insert(name, value.content()?);
        }
        let argv = self.argv_by(Self::byte_string)?;
        Ok(argv.map(|argv| Cmd { argv, dir, env: variables.into_iter().collect() }))
    }

    pub fn required_command(self, dir: Self, env: Self) -> Result<Cmd> {
        self.command(dir, env)?.ok_or_else(|| self.invalid("the command cannot be empty"))
    }
}

fn local<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let cmd = call.arg("command").required_command(call.arg("dir"), call.arg("env"))?;
    let stdin = call.arg("stdin").optional(Arg::bytes)?;
    if let Some(context) = call.session().unsafe_context() {
        bail!(
            "Refusing to run 'local' because {context} might be a production kube context.\n\
             If it is safe, add allow_k8s_contexts('{context}') above this call. Otherwise, switch contexts."
        );
    }
    let announcement = (!call.arg("echo_off").bool()?).then(|| format!("local: {cmd}"));
    // `echo_off` may keep a secret out of the log, and an error's first line must stay one line.
    let source = match announcement.as_ref().filter(|line| !line.contains('\n')) {
        Some(_) => format!("the output of `{cmd}`"),
        None => "local's output".into(),
    };
    let shown = !call.arg("quiet").bool()?;
    let (stdin, is_result_used) = (stdin.map(Into::into), call.is_result_used());
    let run = CommandRequest { cmd, announcement, shown, is_result_used, stdin, ..<_>::default() };
    let stdouts: Stdouts = call.session().kilter.ask(WorkerMessage::Run(run))?;
    call.give(call.session().blob(source, stdouts.into_own()))
}

impl Session {
    /// Runs a tool that prints manifests.
    pub fn render(&self, cmd: &Cmd, generating_chart: Option<PathBuf>) -> Result<Stdouts> {
        let (cmd, announcement) = (cmd.clone(), Some(format!("Running: {cmd}")));
        let run = CommandRequest { cmd, announcement, generating_chart, ..<_>::default() };
        self.kilter.ask(WorkerMessage::Run(run))
    }
}
