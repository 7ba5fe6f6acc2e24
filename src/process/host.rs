//! The environment that commands get, and where their programs are found.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::RwLock;
use rustix::fs::{Access, access};
use tokio_util::sync::CancellationToken;

use super::keeper;
use crate::{
    formats::text::{from_os, to_os},
    model::Cmd,
};

pub(super) type Vars = BTreeMap<OsString, OsString>;

const DEFAULTS: [(&str, &str); 5] = [
    ("LINES", "24"),
    ("COLUMNS", "80"),
    ("PYTHONUNBUFFERED", "1"),
    ("TILT_DISABLE_ANALYTICS", "1"),
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
];

/// This machine, as kilter's children see it. Cheap to clone.
#[derive(Clone)]
pub struct Host {
    environment: Arc<RwLock<Environment>>,
    pub(super) hurried: CancellationToken,
}

struct Environment {
    vars: Vars,
    /// What Tiltfiles have set or removed.
    put: BTreeMap<String, Option<String>>,
    path_lead: Option<PathBuf>,
}

impl Host {
    /// kilter's own environment, plus `LINES`, `COLUMNS`, `PYTHONUNBUFFERED` and
    /// `TILT_DISABLE_ANALYTICS` where unset.
    pub fn from_env() -> Self {
        keeper::raise_descriptor_limit();
        let defaults = DEFAULTS.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self::new(defaults.chain(env::vars_os()).collect())
    }

    /// With exactly these variables, as [`Self::vars`] gives them.
    pub fn with_vars(vars: Vec<(String, String)>) -> Self {
        Self::new(vars.iter().map(|(key, value)| (to_os(key), to_os(value))).collect())
    }

    fn new(vars: Vars) -> Self {
        let environment =
            Arc::new(RwLock::new(Environment { vars, put: BTreeMap::new(), path_lead: None }));
        Self { environment, hurried: CancellationToken::new() }
    }

    /// Changes the environment of later children, never the real one.
    pub fn set_var(&self, key: &str, value: Option<&str>) {
        let vars = &mut self.environment.write().vars;
        match value {
            Some(value) => vars.insert(to_os(key), to_os(value)),
            None => vars.remove(&to_os(key)),
        };
    }

    /// As [`Self::set_var`], and remembers that a Tiltfile made the change.
    pub fn put_var(&self, key: &str, value: Option<&str>) {
        self.set_var(key, value);
        self.environment.write().put.insert(key.into(), value.map(Into::into));
    }

    pub fn put_vars(&self) -> BTreeMap<String, Option<String>> {
        self.environment.read().put.clone()
    }

    /// The variables that Tiltfiles have set or removed since the last call.
    pub fn take_put_vars(&self) -> BTreeMap<String, Option<String>> {
        std::mem::take(&mut self.environment.write().put)
    }

    pub fn var(&self, key: &str) -> Option<String> {
        self.environment.read().vars.get(&to_os(key)).map(from_os)
    }

    pub fn vars(&self) -> Vec<(String, String)> {
        self.environment
            .read()
            .vars
            .iter()
            .map(|(key, value)| (from_os(key), from_os(value)))
            .collect()
    }

    /// A folder that stays first on every child's `PATH`, whatever `PATH` is set to.
    pub fn lead_path_with(&self, dir: &Path) {
        self.environment.write().path_lead = Some(dir.into());
    }

    /// Ends every grace period, now and later, with SIGKILL.
    pub fn hurry(&self) {
        self.hurried.cancel();
    }

    /// `cmd` with its program's path and its whole environment, for another process to run.
    pub fn spell_out(&self, mut cmd: Cmd) -> Result<Cmd> {
        let vars = self.vars_for(&cmd, &cmd.dir);
        let program = cmd.argv.first_mut().context("the command is empty")?;
        *program = from_os(self.find_program(program, &cmd.dir, &vars)?);
        cmd.env = vars.iter().map(|(key, value)| (from_os(key), from_os(value))).collect();
        Ok(cmd)
    }

    /// The whole environment of `cmd`, when it runs in `dir`.
    pub(super) fn vars_for(&self, cmd: &Cmd, dir: &Path) -> Vars {
        let environment = self.environment.read();
        let mut vars = environment.vars.clone();
        vars.insert("PWD".into(), dir.into());
        vars.extend(cmd.env.iter().map(|(key, value)| (to_os(key), to_os(value))));
        if let Some(lead) = &environment.path_lead {
            let mut path = OsString::from(lead);
            if let Some(rest) = vars.get(OsStr::new("PATH")) {
                path.extend([":".as_ref(), rest.as_os_str()]);
            }
            vars.insert("PATH".into(), path);
        }
        vars
    }

    /// As in Tilt, kilter's own `PATH` decides, so a command that sets another still finds `sh`.
    /// The command's own, in `vars`, is the fallback.
    pub(super) fn find_program(&self, name: &str, dir: &Path, vars: &Vars) -> Result<PathBuf> {
        if name.contains('/') {
            return Ok(dir.join(name));
        }
        let environment = self.environment.read();
        let paths = [&environment.vars, vars].map(|vars| vars.get(OsStr::new("PATH")));
        let folders = paths.into_iter().flatten().flat_map(env::split_paths);
        (environment.path_lead.iter().cloned().chain(folders))
            .map(|folder| dir.join(folder).join(name))
            .find(|file| access(file, Access::EXEC_OK).is_ok() && file.is_file())
            .with_context(|| format!("{name:?}: executable file not found in $PATH"))
    }
}
