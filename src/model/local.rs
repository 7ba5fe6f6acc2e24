use std::{fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::FileSet;

/// A `local_resource`: a command, a server, or a command and then a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Local {
    pub cmd: Option<Cmd>,
    pub serve_cmd: Option<Cmd>,
    pub readiness_probe: Option<Probe>,
    pub deps: FileSet,
    pub allow_parallel: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cmd {
    pub argv: Vec<String>,
    /// Absolute. Empty for kilter's own directory, or the container's for a live update step.
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Cmd {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn shell(script: &str) -> Self {
        Self::new(["sh", "-c", script])
    }

    pub fn in_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), ..self }
    }
}

/// A shell script as it was written; anything else as its words.
impl fmt::Display for Cmd {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let [shell, flag, script] = &self.argv[..]
            && (shell.as_str(), flag.as_str()) == ("sh", "-c")
        {
            return f.write_str(script);
        }
        let word = |word: &String| match word.contains(char::is_whitespace) {
            true => format!("{word:?}"),
            false => word.clone(),
        };
        f.write_str(&self.argv.iter().map(word).collect::<Vec<_>>().join(" "))
    }
}

/// A readiness probe, with Tilt's defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub action: ProbeAction,
    pub initial_delay: Duration,
    pub timeout: Duration,
    pub period: Duration,
    pub success_threshold: u32,
    pub failure_threshold: u32,
}

impl Probe {
    /// The numbers are in the order of the fields, and in seconds. Zero means the default.
    pub fn with_defaults(
        action: ProbeAction,
        [delay, timeout, period, successes, failures]: [i32; 5],
    ) -> Self {
        let number = |given: i32, default| if given > 0 { given as u32 } else { default };
        let seconds = |given, default| Duration::from_secs(number(given, default).into());
        Self {
            action,
            initial_delay: seconds(delay, 0),
            timeout: seconds(timeout, 1),
            period: seconds(period, 10),
            success_threshold: number(successes, 1),
            failure_threshold: number(failures, 3),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProbeAction {
    Exec(Vec<String>),
    HttpGet { url: String, headers: Vec<(String, String)> },
    TcpSocket { host: String, port: u16 },
}
