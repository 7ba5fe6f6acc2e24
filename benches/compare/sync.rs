//! Live updates of a pod on the rig, nearby and far away.

use std::{fs, io::Read, time::Instant};

use anyhow::{Result, ensure};

use crate::{
    relay,
    site::{Site, page},
    table::Figure,
    trial::Trial,
};

const SYNC: &str = "sync('web', '/www')";

pub fn one_file(trial: &mut Trial) -> Result<()> {
    let mut site = Site::up(trial, &format!("[{SYNC}]"))?;
    for run in 0..trial.runs {
        trial.time(Figure::time("live update: save until the pod serves it", 15.0), |trial| {
            site.edit(trial, run)
        })?;
    }
    for _ in 0..trial.runs * 10 {
        let began = Instant::now();
        ensure!(page(site.port).is_some(), "the forward dropped a request");
        trial.record_time(Figure::time("one request through a port-forward", 1.5), began.elapsed());
    }
    trial.record(
        Figure::new("peak memory with one deployed service", "MB", 4.0),
        site.up.usage().peak_memory(),
    );
    Ok(())
}

pub fn bulk(trial: &mut Trial) -> Result<()> {
    const FILES: usize = 5000;
    let site = Site::up(trial, &format!("[{SYNC}]"))?;
    for run in 0..trial.runs {
        let path = |file: usize| format!("many-{run}/{:02}/{file:04}.js", file / 100);
        let write = |trial: &Trial, text: &str| {
            let content = format!("{text}\n{:1000}\n", "");
            (0..FILES).try_for_each(|file| trial.write(&format!("web/{}", path(file)), &content))
        };
        let (last, all) = (format!("/www/{}", path(FILES - 1)), format!("/www/many-{run}/*/*"));
        let exist = format!("[ -s {last} ] && set -- {all} && [ $# = {FILES} ]");
        let new = Figure::time("sync 5,000 new files", 2.0);
        site.time_arrival(trial, new, &exist, |trial| write(trial, "new"))?;

        let differ = format!("grep -q changed {last} && ! grep -q new {all}");
        let changed = Figure::plain("sync 5,000 changed files");
        site.time_arrival(trial, changed, &differ, |trial| write(trial, "changed"))?;

        program(trial, &site, run, Figure::time("sync a 34 MB program", 2.0))?;
    }
    Ok(())
}

pub fn far(trial: &mut Trial) -> Result<()> {
    relay::move_cluster_away(trial)?;
    let mut site = Site::up(trial, &format!("[{SYNC}, run('cat /www/page', trigger='web/page')]"))?;
    let log = site.up.log.clone();
    for run in 0..trial.runs * 3 {
        trial.time(Figure::time("far cluster: sync one file and run a step", 7.0), |trial| {
            let content = format!("edit {run} of {}", trial.name);
            trial.write("web/page", format!("{content}\n"))?;
            let is_shown = || fs::read_to_string(&log).is_ok_and(|it| it.contains(&content));
            site.up.until("the step's output shows", is_shown)
        })?;
    }
    for run in 0..trial.runs {
        program(trial, &site, run, Figure::time("far cluster: sync a 34 MB program", 2.5))?;
    }
    Ok(())
}

/// The program is kilter's own, so that it compresses as real ones do. Each run's is a byte longer.
fn program(trial: &mut Trial, site: &Site, run: usize, figure: Figure) -> Result<()> {
    let (size, mut bytes) = (34_000_000 + run, Vec::new());
    while bytes.len() < size {
        let missing = (size - bytes.len()) as u64;
        fs::File::open(&trial.kilter)?.take(missing).read_to_end(&mut bytes)?;
    }
    trial.write("../program", bytes)?;
    let is_whole = format!(r#"[ "$(stat -c %s /www/program 2>/dev/null)" = {size} ]"#);
    site.time_arrival(trial, figure, &is_whole, |trial| {
        Ok(fs::rename(trial.path("../program"), trial.path("web/program"))?)
    })
}
