//! Costs that could be the product of two sizes. Each job holds one fixed, and takes the other small
//! and then large.

use std::{fs, thread::sleep, time::Duration};

use anyhow::Result;
use itertools::Itertools;

use crate::{
    process::Running,
    site::{BASE, Namespace, write_tiltfile},
    table::Figure,
    trial::Trial,
};

/// None matches any file of these jobs.
fn patterns(count: usize) -> String {
    let pattern = |n| match n % 3 {
        0 => format!("**/generated-{n}\n"),
        1 => format!("**/*.out{n}\n"),
        _ => format!("**/cache{n}/*.js\n"),
    };
    (0..count).map(pattern).collect()
}

/// Writes files under a folder, and then `last` beside them.
fn write_files(trial: &Trial, folder: &str, count: usize, content: &str) -> Result<()> {
    for file in 0..count {
        trial.write(&format!("{folder}/{}/{file}.js", file / 100), content)?;
    }
    trial.write(&format!("{folder}/last"), content)
}

pub fn ignores_in_a_watch(trial: &mut Trial) -> Result<()> {
    let sizes = [
        (50, "50 ignore patterns: CPU to start, and for 10,000 changed files"),
        (5000, "5,000 ignore patterns: the same"),
    ];
    trial.write("Tiltfile", "local_resource('build', 'cp src/last ../out', deps=['src'])")?;
    for (run, (count, label)) in (0..trial.runs).cartesian_product(sizes) {
        let [before, after] = ["before", "after"].map(|word| format!("{word} {run} {count}"));
        trial.write(".tiltignore", patterns(count))?;
        trial.write("src/last", &before)?;
        let mut up = trial.up()?;
        up.until("the first run", || trial.holds("../out", &before))?;
        write_files(trial, "src", 10_000, &after)?;
        up.until("the next run", || trial.holds("../out", &after))?;
        trial.record(Figure::plain(label), up.usage().cpu_since(0.0));
    }
    Ok(())
}

pub fn ignores_in_an_image(trial: &mut Trial) -> Result<()> {
    let sizes = [
        (20, "20 ignore patterns: `ci` with an unchanged image of 30,000 files"),
        (2000, "2,000 ignore patterns: the same"),
    ];
    let _namespace = Namespace::new(trial)?;
    write_files(trial, "web/src", 30_000, &trial.name)?;
    trial.write("web/Dockerfile", format!("FROM {BASE}\nCOPY src /src\n"))?;
    write_tiltfile(trial, "deploy('web', replicas=0, pod_readiness='ignore')")?;
    for (count, label) in sizes {
        trial.write("web/.dockerignore", patterns(count))?;
        trial.run(&["ci"])?;
        trial.time_command(Figure::plain(label), &["ci"])?;
    }
    Ok(())
}

pub fn shared_dep(trial: &mut Trial) -> Result<()> {
    let sizes = [
        (20, ["20 resources share a dep, 5,000 files change: CPU", "20 resources: peak memory"]),
        (200, ["200 resources share a dep, 5,000 files change: CPU", "200 resources: peak memory"]),
    ];
    for (run, (count, [cpu, memory])) in (0..trial.runs).cartesian_product(sizes) {
        let tiltfile = format!(
            "[local_resource('r%d' % n, 'cp shared/last ../out/%d' % n, allow_parallel=True,
                             deps=['shared', 'own/%d' % n]) for n in range({count})]"
        );
        let [before, after] = ["before", "after"].map(|word| format!("{word} {run} {count}"));
        trial.write("Tiltfile", tiltfile)?;
        trial.write("../out/0", "")?;
        write_files(trial, "shared", 5000, &before)?;
        let mut up = trial.up()?;
        await_outputs(trial, &mut up, 0..count, &before)?;
        sleep(Duration::from_secs(1));
        let earlier = up.usage().cpu_since(0.0).unwrap_or_default();
        write_files(trial, "shared", 5000, &after)?;
        await_outputs(trial, &mut up, 0..count, &after)?;
        sleep(Duration::from_millis(500));
        trial.record(Figure::plain(cpu), up.usage().cpu_since(earlier));
        trial.record(Figure::size(memory), up.usage().peak_memory());
    }
    Ok(())
}

pub fn watching_clients(trial: &mut Trial) -> Result<()> {
    const RESOURCES: usize = 500;
    let sizes = [
        (1, ["1 `get -w` client on 500 resources: CPU for ten edits", "1 client: peak memory"]),
        (100, ["100 `get -w` clients: CPU for ten edits", "100 clients: peak memory"]),
    ];
    let tiltfile = format!(
        "[local_resource('r%d' % n, 'cp in/%d ../out' % n, deps=['in/%d' % n], allow_parallel=True)
          for n in range({RESOURCES})]"
    );
    trial.write("Tiltfile", tiltfile)?;
    trial.write("../out/0", "")?;
    let watch = ["get", "uiresources", "--watch", "--output=name"];
    for (run, (count, [cpu, memory])) in (0..trial.runs).cartesian_product(sizes) {
        let [before, after] = ["before", "after"].map(|word| format!("{word} {run} {count}"));
        (0..RESOURCES).try_for_each(|n| trial.write(&format!("in/{n}"), &before))?;
        let mut up = trial.up()?;
        await_outputs(trial, &mut up, 0..RESOURCES, &before)?;
        trial.run(&["wait"])?;
        let mut clients: Vec<_> = (0..count).map(|_| trial.start(&watch)).try_collect()?;
        await_mentions(&mut clients, RESOURCES - 1, 1)?;
        let earlier = up.usage().cpu_since(0.0).unwrap_or_default();
        for n in 0..10 {
            trial.write(&format!("in/{n}"), &after)?;
            await_outputs(trial, &mut up, n..n + 1, &after)?;
            await_mentions(&mut clients, n, 2)?;
            sleep(Duration::from_millis(200));
        }
        trial.record(Figure::plain(cpu), up.usage().cpu_since(earlier));
        trial.record(Figure::size(memory), up.usage().peak_memory());
    }
    Ok(())
}

fn await_outputs(
    trial: &Trial,
    up: &mut Running,
    mut resources: impl Iterator<Item = usize>,
    content: &str,
) -> Result<()> {
    resources
        .try_for_each(|n| up.until("all have run", || trial.holds(&format!("../out/{n}"), content)))
}

/// Waits until each client has printed this resource so many times.
fn await_mentions(clients: &mut [Running], resource: usize, times: usize) -> Result<()> {
    let line = format!("/r{resource}\n");
    clients.iter_mut().try_for_each(|client| {
        let log = client.log.clone();
        let has = || fs::read_to_string(&log).is_ok_and(|it| it.matches(&line).count() >= times);
        client.until("it has printed the change", has)
    })
}
