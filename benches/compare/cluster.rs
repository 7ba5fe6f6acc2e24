//! Jobs that build images and deploy them to the rig's cluster.

use std::{
    fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    process::{Running, output},
    relay,
    site::{BASE, Namespace, SERVE, Site, noise, write_server, write_tiltfile},
    table::Figure,
    trial::Trial,
};

/// Lets the engine and the cluster finish with one run before the next is timed.
const SETTLE: Duration = Duration::from_secs(1);
/// With these lines, an edit of the page leaves the layer of the large data as it is.
const TWO_COPIES: &str = "COPY data /www/data\nCOPY page /www/page";

pub fn rebuild(trial: &mut Trial) -> Result<()> {
    let site = Site::up(trial, "[]")?;
    time_rebuilds(trial, site, Figure::time("rebuild: save until the new pod serves it", 3.5))
}

pub fn rebuild_on_kind(trial: &mut Trial) -> Result<()> {
    write_large_server(trial, TWO_COPIES)?;
    let site = Site::up_as_written(trial, "[]")?;
    let label = "kind with no registry, 200 MB image: save until the new pod serves it";
    time_rebuilds(trial, site, Figure::time(label, 10.0))
}

fn time_rebuilds(trial: &mut Trial, mut site: Site, figure: Figure) -> Result<()> {
    for run in 0..trial.runs {
        sleep(SETTLE);
        trial.time(figure, |trial| site.edit(trial, run))?;
    }
    Ok(())
}

pub fn one_large_copy(trial: &mut Trial) -> Result<()> {
    let label = "200 MB in one `COPY`, one file changed: save until applied";
    large_context(trial, "COPY . /www", Figure::time(label, 30.0))
}

pub fn two_copies(trial: &mut Trial) -> Result<()> {
    let label = "200 MB, the changed file in a `COPY` of its own: save until applied";
    large_context(trial, TWO_COPIES, Figure::time(label, 20.0))
}

fn write_large_server(trial: &Trial, copies: &str) -> Result<()> {
    for file in 0..5000 {
        trial.write(&format!("web/data/{}/{file}", file / 100), noise(40_000, file))?;
    }
    trial.write("web/page", &trial.name)?;
    trial.write("web/Dockerfile", format!("FROM {BASE}\n{copies}\n{SERVE}\n"))
}

fn large_context(trial: &mut Trial, copies: &str, figure: Figure) -> Result<()> {
    let _namespace = Namespace::new(trial)?;
    write_large_server(trial, copies)?;
    // No pod is started, as that would only take the machine from the next build.
    write_tiltfile(trial, "deploy('web', replicas=0, pod_readiness='ignore')")?;

    let applied = trial.path("../applied");
    let mut watch = Command::new("kubectl");
    watch.args(["get", "deployments", "--watch", "--namespace", &trial.name]);
    watch
        .arg(r#"--output=jsonpath={.metadata.generation}{"\n"}"#)
        .stdout(fs::File::create(&applied)?);
    let _watch = Running { child: watch.spawn()?, log: applied.clone(), started: Instant::now() };
    let has_generation = |wanted: usize| {
        fs::read_to_string(&applied)
            .is_ok_and(|it| it.lines().any(|line| line.parse() == Ok(wanted)))
    };
    let mut up = trial.up()?;
    up.until("the first apply", || has_generation(1))?;
    for run in 0..trial.runs {
        sleep(SETTLE);
        trial.time(figure, |trial| {
            trial.write("web/page", format!("{} {run}", trial.name))?;
            up.until("it is applied", || has_generation(run + 2))
        })?;
    }
    Ok(())
}

pub fn ten_services(trial: &mut Trial) -> Result<()> {
    let cold = Figure::time("10 services: cold `ci`", 1.5);
    let again = Figure::time("10 services: `ci` again, nothing changed", 20.0);
    services(trial, 10, [cold, again, Figure::time("10 services, each edited: `ci`", 2.5)])
}

pub fn hundred_services(trial: &mut Trial) -> Result<()> {
    let labels = [
        "100 services: cold `ci`",
        "100 services: `ci` again, nothing changed",
        "100 services, each edited: `ci`",
    ];
    services(trial, 100, labels.map(Figure::plain))
}

fn services(trial: &mut Trial, count: usize, [cold, again, edited]: [Figure; 3]) -> Result<()> {
    let _namespace = Namespace::new(trial)?;
    for run in 0..trial.runs {
        write_services(trial, count, run)?;
        sleep(SETTLE);
        trial.record_time(cold, trial.run(&["ci"])?);
        sleep(SETTLE);
        trial.record_time(again, trial.run(&["ci"])?);
        for n in 0..count {
            trial.write(&format!("web{n}/page"), format!("edited {} {run} {n}", trial.name))?;
        }
        trial.record_time(edited, trial.run(&["ci"])?);
        trial.run(&["down"])?;
        output("kubectl", &["delete", "pods", "--all", "--namespace", &trial.name])?;
    }
    Ok(())
}

pub fn second_checkout(trial: &mut Trial) -> Result<()> {
    let _namespace = Namespace::new(trial)?;
    write_services(trial, 10, 0)?;
    trial.run(&["ci"])?;
    let [first, second] = ["", "../second"].map(|path| trial.path(path).display().to_string());
    output("cp", &["-r", &first, &second])?;
    for _ in 0..trial.runs {
        trial.run(&["down"])?;
        output("kubectl", &["delete", "pods", "--all", "--namespace", &trial.name])?;
        sleep(SETTLE);
        let floor = Figure::plain("10 services, built but not deployed: `ci`");
        trial.record_time(floor, trial.run(&["ci"])?);

        let isolated = |command| trial.run(&[command, "--isolate", "--file=../second/Tiltfile"]);
        sleep(SETTLE);
        let took = isolated("ci");
        isolated("down")?;
        trial.record_time(Figure::plain("the same in a second checkout: `ci --isolate`"), took?);
    }
    Ok(())
}

pub fn far_services(trial: &mut Trial) -> Result<()> {
    let _namespace = Namespace::new(trial)?;
    relay::move_cluster_away(trial)?;
    write_services(trial, 10, 0)?;
    trial.run(&["ci"])?;
    sleep(SETTLE);
    trial.time_command(Figure::time("far cluster: 10 services unchanged, `ci`", 15.0), &["ci"])
}

fn write_services(trial: &Trial, count: usize, run: usize) -> Result<()> {
    for n in 0..count {
        write_server(trial, &format!("web{n}"), &format!("{} {run} {n}", trial.name))?;
    }
    write_tiltfile(trial, &format!("[deploy('web%d' % n) for n in range({count})]"))
}
