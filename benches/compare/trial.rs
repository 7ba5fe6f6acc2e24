//! One tool doing one job, in a generated project and with no memory of earlier runs.

use std::{
    ffi::OsString,
    fs::{self, File},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{process::Running, table::Figure};

pub struct Trial {
    pub runs: usize,
    /// Unique, and fit for a namespace, an image or a Compose project.
    pub name: String,
    pub samples: Vec<(Figure, f64)>,
    pub tool: PathBuf,
    /// The same for both tools, as a sample of a real program.
    pub kilter: PathBuf,
    /// The variables that the tool gets besides the benchmark's own.
    pub env: Vec<(&'static str, OsString)>,
    dir: TempDir,
    port: u16,
}

impl Trial {
    pub fn new(tool: &Path, kilter: &Path, runs: usize) -> Result<Self> {
        let is_bare_name = tool.components().count() == 1;
        let tool = if is_bare_name { tool.into() } else { std::path::absolute(tool)? };
        let name = format!("bench-{:08x}", fastrand::u32(..));
        let dir = TempDir::new()?;
        let folders = [
            "XDG_STATE_HOME",
            "XDG_CACHE_HOME",
            "XDG_DATA_HOME",
            "XDG_CONFIG_HOME",
            "TILT_DEV_DIR",
        ];
        let mut env = Vec::from(folders.map(|var| (var, OsString::from(dir.path().join(var)))));
        env.push(("TILT_DISABLE_ANALYTICS", "1".into()));
        env.push(("TILT_CLOUD_ADDRESS", "localhost:9".into()));
        let (kilter, port) = (kilter.to_owned(), free_port()?);
        Ok(Self { runs, name, samples: Vec::new(), tool, kilter, env, dir, port })
    }

    /// Paths are relative to the project. Its parent is the trial's too, and is not watched.
    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(&self.name).join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(path);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, content)?)
    }

    pub fn holds(&self, path: &str, content: &str) -> bool {
        fs::read(self.path(path)).is_ok_and(|found| found == content.as_bytes())
    }

    /// Starts the tool. Only commands that serve or contact an instance take a port.
    pub fn start(&self, args: &[&str]) -> Result<Running> {
        let log = self.dir.path().join(format!("{:016x}.log", fastrand::u64(..)));
        let file = File::create(&log)?;
        let mut command = Command::new(&self.tool);
        command.args(args).current_dir(self.path("")).envs(self.env.iter().cloned());
        if !["down", "alpha"].contains(&args[0]) {
            command.arg(format!("--port={}", self.port));
        }
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let started = Instant::now();
        let child =
            command.spawn().with_context(|| format!("cannot run {}", self.tool.display()))?;
        Ok(Running { child, log, started })
    }

    pub fn up(&self) -> Result<Running> {
        self.start(&["up", "--stream"])
    }

    /// Runs the tool to its end, and says how long that took.
    pub fn run(&self, args: &[&str]) -> Result<Duration> {
        self.start(args)?.finish()
    }

    pub fn record(&mut self, figure: Figure, value: Option<f64>) {
        self.samples.extend(value.map(|value| (figure, value)));
    }

    pub fn record_time(&mut self, figure: Figure, took: Duration) {
        self.record(figure, Some(took.as_secs_f64() * 1e3));
    }

    /// Times `work`, once what came before has died down.
    pub fn time(&mut self, figure: Figure, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        sleep(Duration::from_millis(400));
        let began = Instant::now();
        work(self)?;
        self.record_time(figure, began.elapsed());
        Ok(())
    }

    /// Times a command, once for each run.
    pub fn time_command(&mut self, figure: Figure, args: &[&str]) -> Result<()> {
        for _ in 0..self.runs {
            self.record_time(figure, self.run(args)?);
        }
        Ok(())
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
