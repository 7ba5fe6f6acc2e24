//! Times kilter beside another Tilt-compatible tool, through the same command line.
//!
//! `cargo bench -- --against tilt [--kilter PATH] [--runs N] [JOB...]`

mod cluster;
mod compose;
mod evaluation;
mod local;
mod process;
mod scale;
mod table;
mod trial;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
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
    /// [default: all]
    #[arg(value_name = "JOB", value_parser = JOBS.map(|job| job.name))]
    jobs: Vec<String>,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Job {
    name: &'static str,
    runs: usize,
    needs_rig: bool,
    run: fn(&mut Trial) -> Result<()>,
}

const JOBS: [Job; 15] = [
    Job { name: "ci", runs: 5, needs_rig: false, run: local::trivial_ci },
    Job { name: "loop", runs: 9, needs_rig: false, run: local::edit_loop },
    Job { name: "chains", runs: 2, needs_rig: false, run: local::chains },
    Job { name: "monorepo", runs: 3, needs_rig: false, run: local::monorepo },
    Job { name: "flood", runs: 3, needs_rig: false, run: local::log_flood },
    Job { name: "evaluate", runs: 7, needs_rig: false, run: evaluation::small_and_large },
    Job { name: "servers", runs: 3, needs_rig: false, run: scale::many_servers },
    Job { name: "checkout", runs: 4, needs_rig: false, run: scale::checkout },
    Job { name: "sync", runs: 9, needs_rig: true, run: cluster::live_update },
    Job { name: "bulk-sync", runs: 3, needs_rig: true, run: cluster::bulk_live_update },
    Job { name: "rebuild", runs: 9, needs_rig: true, run: cluster::rebuild },
    Job { name: "context", runs: 5, needs_rig: true, run: cluster::large_context },
    Job { name: "services", runs: 3, needs_rig: true, run: cluster::ten_services },
    Job { name: "hundred", runs: 1, needs_rig: true, run: cluster::hundred_services },
    Job { name: "compose", runs: 2, needs_rig: true, run: compose::ten_services },
];

fn main() -> ExitCode {
    let options = Options::parse();
    let tools = [&options.kilter].into_iter().chain(&options.against).collect_vec();
    let is_wanted =
        |job: &&Job| options.jobs.is_empty() || options.jobs.iter().any(|it| it == job.name);
    let mut table = Table::default();
    let mut outcome = ExitCode::SUCCESS;
    for job in JOBS.iter().filter(is_wanted) {
        if job.needs_rig
            && let Err(why) = check_rig()
        {
            eprintln!("{}: skipped, as it needs the rig (`.ci/rig up`): {why:#}", job.name);
            continue;
        }
        for (column, tool) in tools.iter().enumerate() {
            eprintln!("{}: {}", job.name, tool.display());
            let run = |mut trial: Trial| {
                let result = (job.run)(&mut trial);
                table.add(column, &trial.samples);
                result
            };
            if let Err(error) = Trial::new(tool, options.runs.unwrap_or(job.runs)).and_then(run) {
                eprintln!("{}: failed: {error:#}", job.name);
                outcome = ExitCode::FAILURE;
            }
        }
    }
    print!("\n{}", table.render(&tools));
    outcome
}

/// No job ever deploys to a cluster of the user's own.
fn check_rig() -> Result<()> {
    let context = process::output("kubectl", &["config", "current-context"])?;
    ensure!(context.trim() == "rig", "the current context is {}", context.trim());
    process::output("docker", &["image", "inspect", cluster::BASE]).map(drop)
}
