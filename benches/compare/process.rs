//! A tool while it runs, and what it uses. Usage is read from `/proc`, so only on Linux.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};

pub const PATIENCE: Duration = Duration::from_mins(2);
const TIME_TO_QUIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_micros(500);

/// Dropping it ends the process.
pub struct Running {
    pub child: Child,
    /// Holds both of its output streams.
    pub log: PathBuf,
    pub started: Instant,
}

impl Running {
    /// Fails if it exits first.
    pub fn until(&mut self, what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
        let began = Instant::now();
        while !condition() {
            if self.child.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                bail!("gave up waiting until {what}:\n{}", self.last_lines());
            }
            sleep(POLL);
        }
        Ok(())
    }

    /// Waits for it to succeed, and says how long it ran.
    pub fn finish(mut self) -> Result<Duration> {
        let status = self.wait_or_kill(PATIENCE)?;
        let took = self.started.elapsed();
        ensure!(status.success(), "{status}:\n{}", self.last_lines());
        Ok(took)
    }

    /// A tool that hangs must not hold up the other jobs.
    fn wait_or_kill(&mut self, patience: Duration) -> io::Result<ExitStatus> {
        let (id, (_waiting, ended)) = (Pid::from_child(&self.child), mpsc::channel::<()>());
        thread::spawn(move || {
            if ended.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                kill_process(id, Signal::KILL).ok();
            }
        });
        self.child.wait()
    }

    pub fn last_lines(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default())
            .lines()
            .tail(15)
            .join("\n")
    }

    pub fn usage(&self) -> Usage {
        Usage(format!("/proc/{}", self.child.id()).into())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            kill_process(Pid::from_child(&self.child), Signal::TERM).ok();
            self.wait_or_kill(TIME_TO_QUIT).ok();
        }
    }
}

/// Of a tool and its helpers: the descendants that run the same program, unlike a user's commands.
pub struct Usage(PathBuf);

impl Usage {
    /// In MB: the tool's high-water mark, plus its helpers' present share of the pages that they
    /// map. `None` once it has exited.
    pub fn peak_memory(&self) -> Option<f64> {
        let helpers = self.helpers().filter_map(|it| kilobytes(&it.join("smaps_rollup"), "Pss:"));
        let helpers: f64 = helpers.sum();
        Some((kilobytes(&self.0.join("status"), "VmHWM:")? + helpers) / 1024.0)
    }

    /// The most that `peak_memory` gives until the tool exits.
    pub fn watch_memory(&self) -> Option<f64> {
        let samples = std::iter::from_fn(|| self.peak_memory());
        samples.inspect(|_| sleep(Duration::from_millis(20))).reduce(f64::max)
    }

    /// Milliseconds of CPU per second, over `period`.
    pub fn cpu_over(&self, period: Duration) -> Option<f64> {
        let before = self.cpu_since(0.0)?;
        sleep(period);
        Some(self.cpu_since(before)? / period.as_secs_f64())
    }

    /// Milliseconds of CPU, less an `earlier` reading.
    pub fn cpu_since(&self, earlier: f64) -> Option<f64> {
        let helpers: Duration = self.helpers().filter_map(|helper| cpu_time(&helper)).sum();
        Some(((cpu_time(&self.0)? + helpers).as_secs_f64() * 1e3 - earlier).max(0.0))
    }

    fn helpers(&self) -> impl Iterator<Item = PathBuf> {
        let program = |process: &Path| fs::read_link(process.join("exe")).ok();
        let own = program(&self.0);
        descendants(&self.0).into_iter().filter(move |it| program(it) == own)
    }
}

fn descendants(process: &Path) -> Vec<PathBuf> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children = lists.collect::<String>();
    let children = children.split_whitespace().map(|id| Path::new("/proc").join(id));
    children.flat_map(|child| descendants(&child).into_iter().chain([child])).collect()
}

/// The process's clock is exact, and also counts the threads that have ended.
#[cfg(target_os = "linux")]
fn cpu_time(process: &Path) -> Option<Duration> {
    let id = process.file_name()?.to_str()?.parse().ok()?;
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only writes to the local that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(id, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(not(target_os = "linux"))]
fn cpu_time(_: &Path) -> Option<Duration> {
    None
}

fn kilobytes(file: &Path, key: &str) -> Option<f64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// What another program prints, if it succeeds.
pub fn output(program: &str, args: &[&str]) -> Result<String> {
    let output = Command::new(program)
        .args(args)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
