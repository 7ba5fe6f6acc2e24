//! Jobs of local commands alone.

use std::{fs, thread, time::Duration};

use anyhow::Result;

use crate::{
    table::{Figure, Goal},
    trial::Trial,
};

pub fn binary_size(trial: &mut Trial) -> Result<()> {
    let megabytes = fs::metadata(&trial.tool)?.len() as f64 / 1e6;
    trial
        .record(Figure { goal: Goal::AtMost(40.0), ..Figure::size("the binary") }, Some(megabytes));
    Ok(())
}

pub fn trivial_ci(trial: &mut Trial) -> Result<()> {
    trial.write("Tiltfile", "local_resource('hello', 'true')")?;
    trial.time_command(Figure::time("`ci` with one trivial command", 50.0), &["ci"])
}

pub fn edit_loop(trial: &mut Trial) -> Result<()> {
    trial.write("Tiltfile", "local_resource('copy', 'cat in | tee ../out', deps=['in'])")?;
    trial.write("in", "first")?;
    let mut up = trial.up()?;
    up.until("the first run", || trial.holds("../out", "first"))?;
    for run in 0..trial.runs {
        trial.time(Figure::time("save until its command has run", 15.0), |trial| {
            let content = format!("edit {run}\n");
            trial.write("in", &content)?;
            up.until("the command has run", || trial.holds("../out", &content))
        })?;
    }
    let wait = ["wait", "--for=condition=Ready", "uiresource/copy"];
    trial.run(&wait)?;
    trial.time_command(Figure::time("`wait` for a ready resource", 10.0), &wait)?;
    trial.time_command(
        Figure::time("`get uiresources`", 10.0),
        &["get", "uiresources", "-o", "json"],
    )?;
    trial.time_command(Figure::time("`logs`", 10.0), &["logs"])?;
    for _ in 0..trial.runs {
        trial.time(Figure::time("`trigger`", 15.0), |trial| {
            trial.run(&["trigger", "copy"]).map(drop)
        })?;
    }
    Ok(())
}

pub fn chains(trial: &mut Trial) -> Result<()> {
    let tiltfile = "
for chain in range(30):
    for link in range(10):
        local_resource('c%d-%d' % (chain, link), 'true', allow_parallel=True,
                       resource_deps=['c%d-%d' % (chain, link - 1)] if link else [])
";
    trial.write("Tiltfile", tiltfile)?;
    trial.time_command(Figure::time("`ci` with 300 commands in 30 chains", 100.0), &["ci"])
}

pub fn monorepo(trial: &mut Trial) -> Result<()> {
    const PACKAGES: usize = 40;
    let tiltfile = format!(
        "
for n in range({PACKAGES}):
    local_resource('p%d' % n, 'cp packages/%d/version ../out/%d' % (n, n),
                   deps=['packages/%d' % n], allow_parallel=True)
local_resource('all', 'echo first >../out/{PACKAGES}', deps=['packages'], allow_parallel=True)
"
    );
    trial.write("Tiltfile", tiltfile)?;
    for file in 0..90_000 {
        let path = format!("packages/{}/src/{}/{file}.js", file % PACKAGES, file / 1000);
        trial.write(&path, format!("export const value = {file};\n").repeat(8))?;
    }
    for run in 0..trial.runs {
        for n in 0..=PACKAGES {
            trial.write(&format!("../out/{n}"), "")?;
            trial.write(&format!("packages/{}/version", n % PACKAGES), "first\n")?;
        }
        let mut up = trial.up()?;
        for n in 0..=PACKAGES {
            up.until("all have run", || trial.holds(&format!("../out/{n}"), "first\n"))?;
        }
        let started = Figure::time("90,000 files, 41 resources: start until all have run", 20.0);
        trial.record_time(started, up.started.elapsed());

        thread::sleep(Duration::from_secs(2));
        for n in 0..3 {
            trial.time(Figure::time("90,000 files: save until run", 15.0), |trial| {
                let content = format!("edit {run}");
                trial.write(&format!("packages/{n}/version"), &content)?;
                up.until("the command has run", || trial.holds(&format!("../out/{n}"), &content))
            })?;
        }
        thread::sleep(Duration::from_secs(1));
        let idle = up.usage().cpu_over(Duration::from_secs(4));
        trial.record(Figure::new("90,000 files: peak memory", "MB", 4.0), up.usage().peak_memory());
        trial.record(
            Figure { label: "90,000 files: idle CPU", unit: "ms/s", goal: Goal::Zero },
            idle,
        );
    }
    Ok(())
}

pub fn log_flood(trial: &mut Trial) -> Result<()> {
    const LINES: usize = 1_000_000;
    const TEXT: &str = "of a flood that is as long as a line of a web server log";
    trial.write(
        "Tiltfile",
        format!("local_resource('flood', ['seq', '-f', 'line %.0f {TEXT}', '{LINES}'])"),
    )?;
    for _ in 0..trial.runs {
        let ci = trial.start(&["ci"])?;
        let (log, usage) = (ci.log.clone(), ci.usage());
        let memory = thread::spawn(move || usage.watch_memory());
        trial.record_time(Figure::time("1,000,000 log lines through `ci`", 4.0), ci.finish()?);
        trial.record(
            Figure::new("1,000,000 log lines: peak memory", "MB", 8.0),
            memory.join().ok().flatten(),
        );

        let mut lost = vec![true; LINES];
        for line in fs::read_to_string(&log)?.lines() {
            let number = line
                .strip_suffix(TEXT)
                .and_then(|it| it.split_whitespace().next_back()?.parse::<usize>().ok());
            number.into_iter().for_each(|number| lost[number - 1] = false);
        }
        fs::remove_file(log)?;
        let figure = Figure { label: "1,000,000 log lines: lost", unit: "lines", goal: Goal::Zero };
        trial.record(figure, Some(lost.iter().filter(|is_lost| **is_lost).count() as f64));
    }
    Ok(())
}
