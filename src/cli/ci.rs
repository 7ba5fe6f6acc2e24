use std::{io::stdout, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use itertools::Itertools;

use super::{
    flags::{Global, RunFlags},
    instance::Instance,
    output::{inert, on_github},
    print, printed, say,
};
use crate::{
    ci::{self, Conclusion, Waiter},
    formats::go::parse_duration,
    logs::Reader,
    model::{ResourceStatus, brief},
    runtime,
};

pub const TIMEOUT: Duration = Duration::from_mins(30);

/// Run everything once, headless.
///
/// Exits 0 once every task has succeeded and every server is ready, and 1 at the first failure or
/// as soon as it can never finish. It watches no files, and leaves what it deployed running.
#[derive(Args, Default)]
pub struct Ci {
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    patience: Patience,
    /// After a failure, finish everything that does not depend on it.
    #[arg(long)]
    keep_going: bool,
    /// Write a JUnit report, with one test case per resource.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write each resource's log to a file in this folder.
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct Patience {
    /// Fail if not all is healthy by then; 0 waits forever. `ci_settings(timeout=)` overrides it
    /// [default: 30m].
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    pub timeout: Option<Duration>,
}

impl Patience {
    pub fn options(&self, keep_going: bool) -> ci::Options {
        let timeout = Some(self.timeout.unwrap_or(TIMEOUT)).filter(|it| !it.is_zero());
        ci::Options { waiter: Waiter::Ci, names: Vec::new(), timeout, keep_going }
    }
}

impl Ci {
    pub fn with(flags: RunFlags) -> Self {
        Self { flags, ..Self::default() }
    }

    pub async fn run(self, global: &Global) -> Result<()> {
        let options = runtime::Options { ci: true, ..Default::default() };
        let mut instance = Instance::start(global, &self.flags, options)?;
        instance.print(self.flags.query());
        let conclusion =
            ci::judge(&instance.handle, self.patience.options(self.keep_going), remind).await;
        let logs = instance.handle.logs.clone();
        instance.remains.capture(conclusion.snapshot.clone());
        if let Err(why) = &conclusion.result {
            instance.remains.failure.get_or_init(|| format!("ci failed: {why}"));
        }
        // One that fails must neither prevent nor hide another.
        let results = [
            instance.stop().await,
            self.log_dir.as_ref().map_or(Ok(()), |dir| ci::save_logs(&conclusion, &logs, dir)),
            self.save_junit(&conclusion, &logs),
            announce(conclusion, &logs),
        ];
        let mut errors = results.into_iter().filter_map(Result::err).collect_vec();
        errors.dedup_by_key(|error| error.to_string());
        let last = errors.pop();
        errors.iter().for_each(|error| say(format!("Error: {error:#}")));
        last.map_or(Ok(()), Err)
    }

    fn save_junit(&self, conclusion: &Conclusion, logs: &Reader) -> Result<()> {
        let Some(path) = &self.junit else { return Ok(()) };
        let report = ci::junit(conclusion, logs)?;
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        made.and_then(|()| std::fs::write(path, report))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Says what a long wait is for, starting with the resources that hold up the others.
pub fn remind(waited: Duration, open: &[&ResourceStatus]) {
    const LISTED: usize = 10;
    let mut text = format!("Still waiting after {}:", brief(waited));
    for resource in open.iter().sorted_by_key(|it| it.verdict().blocker().is_some()).take(LISTED) {
        text += &format!("\n  {} {}", resource.name, resource.verdict());
    }
    if open.len() > LISTED {
        text += &format!("\n  and {} more", open.len() - LISTED);
    }
    // On its own thread, since the terminal may be stalled.
    tokio::task::spawn_blocking(|| say(text));
}

/// The exit code follows the conclusion, even if nobody reads stdout.
pub fn announce(conclusion: Conclusion, logs: &Reader) -> Result<()> {
    let mut summary = ci::summary(&conclusion, logs, &mut inert(stdout()));
    if on_github() {
        let repository = std::env::var_os("GITHUB_WORKSPACE").map(PathBuf::from);
        let annotated = ci::annotations(&conclusion, logs, repository.as_deref(), &mut stdout());
        summary = summary.and(annotated);
    }
    conclusion.result.map_err(|why| anyhow!(why)).and(printed(summary))?;
    let _ = print("SUCCESS. All workloads are healthy.");
    Ok(())
}
