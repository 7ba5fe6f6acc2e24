//! Times kilter beside another Tilt-compatible tool, through the same command line.
//!
//! `cargo bench -- --against tilt [--kilter PATH] [--runs N] [JOB...]`

mod cluster;
mod compose;
mod evaluation;
mod keys;
mod local;
mod multiplying;
mod process;
mod relay;
mod scale;
mod site;
mod sync;
mod table;
mod trial;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    process::ExitCode,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use itertools::Itertools;
use table::Table;
use trial::Trial;

#[derive(Parser)]
#[command(about = "Times kilter beside another Tilt-compatible tool")]
struct Options {
    /// The other tool. Without it, only kilter is timed
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_kilter"))]
    kilter: PathBuf,
    /// Samples of each figure [default: fewer for slower jobs]
    #[arg(long, value_name = "N")]
    runs: Option<usize>,
    /// [default: all but `hundred`]
    #[arg(value_name = "JOB", value_parser = JOBS.map(|job| job.name))]
    jobs: Vec<String>,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Job {
    name: &'static str,
    runs: usize,
    needs: Needs,
    run: fn(&mut Trial) -> Result<()>,
    /// The other tool does it too.
    compares: bool,
    by_default: bool,
}

#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    Rig,
    Kind,
}

const fn job(
    name: &'static str,
    runs: usize,
    needs: Needs,
    run: fn(&mut Trial) -> Result<()>,
) -> Job {
    Job { name, runs, needs, run, compares: true, by_default: true }
}

const fn kilter_only(job: Job) -> Job {
    Job { compares: false, ..job }
}

const JOBS: [Job; 26] = [
    job("ci", 5, Needs::Nothing, local::trivial_ci),
    job("loop", 9, Needs::Nothing, local::edit_loop),
    job("chains", 1, Needs::Nothing, local::chains),
    job("monorepo", 2, Needs::Nothing, local::monorepo),
    job("flood", 3, Needs::Nothing, local::log_flood),
    job("evaluate", 5, Needs::Nothing, evaluation::small_and_large),
    job("servers", 2, Needs::Nothing, scale::many_servers),
    job("checkout", 3, Needs::Nothing, scale::checkout),
    job("sync", 9, Needs::Rig, sync::one_file),
    job("bulk-sync", 3, Needs::Rig, sync::bulk),
    job("far-sync", 3, Needs::Rig, sync::far),
    job("rebuild", 5, Needs::Rig, cluster::rebuild),
    job("one-copy", 5, Needs::Rig, cluster::one_large_copy),
    job("context", 5, Needs::Rig, cluster::two_copies),
    job("kind", 3, Needs::Kind, cluster::rebuild_on_kind),
    job("services", 3, Needs::Rig, cluster::ten_services),
    job("far-services", 3, Needs::Rig, cluster::far_services),
    Job { by_default: false, ..job("hundred", 1, Needs::Rig, cluster::hundred_services) },
    job("compose", 2, Needs::Rig, compose::ten_services),
    kilter_only(job("isolate", 2, Needs::Rig, cluster::second_checkout)),
    kilter_only(job("ignores", 2, Needs::Nothing, multiplying::ignores_in_a_watch)),
    kilter_only(job("image-ignores", 3, Needs::Rig, multiplying::ignores_in_an_image)),
    kilter_only(job("shared-dep", 1, Needs::Nothing, multiplying::shared_dep)),
    kilter_only(job("watchers", 1, Needs::Nothing, multiplying::watching_clients)),
    kilter_only(job("keys", 40, Needs::Nothing, keys::many_resources_and_a_flood)),
    kilter_only(job("size", 1, Needs::Nothing, local::binary_size)),
];

fn main() -> ExitCode {
    let options = Options::parse();
    let tools = [&options.kilter].into_iter().chain(&options.against).collect_vec();
    let is_wanted = |job: &&Job| {
        options.jobs.is_empty() && job.by_default || options.jobs.iter().any(|it| it == job.name)
    };
    let (mut table, mut failed) = (Table::default(), Vec::new());
    for job in JOBS.iter().filter(is_wanted) {
        if let Err(why) = job.needs.check() {
            eprintln!("{}: skipped, as {why:#}", job.name);
            continue;
        }
        let mut own = Table::default();
        for (column, tool) in tools.iter().enumerate().take(if job.compares { 2 } else { 1 }) {
            let (began, what) = (Instant::now(), format!("{} with {}", job.name, tool.display()));
            let run = |mut trial: Trial| {
                let result = catch_unwind(AssertUnwindSafe(|| (job.run)(&mut trial)));
                own.add(column, &trial.samples);
                result.unwrap_or_else(|_| Err(anyhow!("the benchmark panicked")))
            };
            let runs = options.runs.unwrap_or(job.runs);
            match Trial::new(tool, &options.kilter, runs).and_then(run) {
                Ok(()) => eprintln!("{what}: took {} s", began.elapsed().as_secs()),
                Err(error) => eprintln!("{}: failed: {error:#}", failed.push_mut(what)),
            }
        }
        // Shown at once, so that an interrupted benchmark keeps what it has measured.
        eprintln!("{}", own.render(&tools));
        table.append(own);
    }
    print!("{}", table.render(&tools));
    if failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("Failed: {}", failed.join(", "));
    ExitCode::FAILURE
}

impl Needs {
    fn check(self) -> Result<()> {
        let is_kind = std::env::var("RIG_ENGINE").is_ok_and(|engine| engine == "kind");
        match self {
            Self::Nothing => Ok(()),
            Self::Kind if !is_kind => bail!("it needs the rig's kind (`.ci/rig up kind`)"),
            Self::Rig | Self::Kind => check_rig().context("it needs the rig (`.ci/rig up`)"),
        }
    }
}

/// No job ever deploys to a cluster of the user's own.
fn check_rig() -> Result<()> {
    let context = process::output("kubectl", &["config", "current-context"])?;
    ensure!(context.trim() == "rig", "the current context is {}", context.trim());
    process::output("docker", &["image", "inspect", site::BASE]).map(drop)
}
