//! Local jobs that have no goal, at ten times the usual size.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{process::output, table::Figure, trial::Trial};

pub fn many_servers(trial: &mut Trial) -> Result<()> {
    const SERVERS: usize = 200;
    let serve = "'touch ../started/%d; exec sleep 600' % n";
    let tiltfile =
        format!("[local_resource('s%d' % n, serve_cmd={serve}) for n in range({SERVERS})]");
    trial.write("Tiltfile", tiltfile)?;
    let started = trial.path("../started");
    for _ in 0..trial.runs {
        fs::create_dir(&started)?;
        let mut up = trial.up()?;
        up.until("all have started", || started.read_dir().is_ok_and(|it| it.count() == SERVERS))?;
        trial.record_time(Figure::plain("200 servers: start"), up.started.elapsed());
        std::thread::sleep(Duration::from_secs(1));
        let began = Instant::now();
        drop(up);
        trial.record_time(Figure::plain("200 servers: quit"), began.elapsed());
        fs::remove_dir_all(&started)?;
    }
    Ok(())
}

pub fn checkout(trial: &mut Trial) -> Result<()> {
    let project = trial.path("").display().to_string();
    let git = |words: &str| {
        let identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost"];
        let args = ["-C", &project].into_iter().chain(identity).chain(words.split(' '));
        output("git", &args.collect::<Vec<_>>()).map(drop)
    };
    trial.write("Tiltfile", "local_resource('build', 'cp src/last ../out', deps=['src'])")?;
    git("init")?;
    for branch in ["one", "two"] {
        git(&format!("checkout -b {branch}"))?;
        for file in 0..20_000 {
            trial.write(
                &format!("src/{}/{file}.js", file / 50),
                format!("{branch} {file}\n").repeat(99),
            )?;
        }
        trial.write("src/last", branch)?;
        git("add .")?;
        git("commit -m files")?;
    }
    let mut up = trial.up()?;
    up.until("the first run", || trial.holds("../out", "two"))?;
    for branch in ["one", "two"].into_iter().cycle().take(trial.runs) {
        std::thread::sleep(Duration::from_secs(2));
        trial.time(Figure::plain("`git checkout` of 20,000 files, until the run"), |trial| {
            git(&format!("checkout {branch}"))?;
            up.until("the command has run", || trial.holds("../out", branch))
        })?;
    }
    Ok(())
}
