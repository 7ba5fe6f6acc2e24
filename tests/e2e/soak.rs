//! Half an hour of ordinary use, after which kilter must hold no more than it did early on.
//! `.ci/run` leaves it out: run it with `cargo test --test e2e soak -- --ignored --nocapture`.

use std::{
    fs,
    time::{Duration, Instant},
};

use crate::project::{Project, free_port, http_get};

const LENGTH: Duration = Duration::from_mins(30);
const MANIFEST: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: web, image: soak}]}}}}";

#[derive(Clone, Copy, Debug)]
struct Usage {
    memory_kb: usize,
    descriptors: usize,
    threads: usize,
    children: usize,
}

fn usage(pid: u32) -> Usage {
    let entries = |dir| fs::read_dir(format!("/proc/{pid}/{dir}")).unwrap().flatten();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let memory = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
    Usage {
        memory_kb: memory.unwrap().parse().unwrap(),
        descriptors: entries("fd").count(),
        threads: entries("task").count(),
        children: descendants(&pid.to_string()),
    }
}

fn descendants(pid: &str) -> usize {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|child| 1 + descendants(child)).sum()
}

#[test]
#[ignore = "needs the rig, Linux and half an hour"]
fn usage_stays_flat() {
    let port = free_port();
    let tiltfile = |round: u32| {
        format!(
            "allow_k8s_contexts('rig')
docker_build('soak', 'web', live_update=[sync('web/www', '/www')])
k8s_yaml('web.yaml')
k8s_resource('web', port_forwards='{port}:80')
local_resource('task', 'seq 2000', deps=['input'])
local_resource('server', serve_cmd='exec sleep 6000', deps=['input'])
local_resource('passing-{round}', serve_cmd='exec sleep 6000')"
        )
    };
    let project = Project::on_rig(&tiltfile(0));
    project.write("web.yaml", MANIFEST).write("web/www/index.html", "");
    project.write(
        "web/Dockerfile",
        "FROM localhost:5001/base\nCOPY . /\nCMD [\"httpd\", \"-f\", \"-h\", \"/www\"]",
    );
    let (up, began, mut samples) = (project.up(), Instant::now(), Vec::new());
    let settle = || project.ok("wait --for=condition=Ready uiresource --all --timeout 80s");
    for round in (1..).take_while(|_| began.elapsed() < LENGTH) {
        settle();
        match round % 5 {
            0 => drop(project.kubectl("delete pods --all")),
            1 => drop(project.ok("trigger web --wait")),
            2 => drop(project.write("web/rebuild", round.to_string())),
            3 => drop(
                project.sh("$KILTER disable web server && $KILTER enable --all").expect_code(0),
            ),
            _ => {}
        }
        project.write("Tiltfile", tiltfile(round));
        for edit in 0..5 {
            let page = format!("{round}.{edit}");
            project.write("input", &page).write("web/www/index.html", &page);
            settle();
            up.until("the page", || http_get(port, "/").as_ref() == Some(&page));
        }
        samples.push(usage(up.pid()));
        eprintln!("round {round}: {:?}", samples[samples.len() - 1]);
    }
    // The first quarter warms caches up. The least of a quarter leaves out work that was under way.
    let quarters: Vec<_> = samples.chunks_exact(samples.len() / 4).collect();
    let grew = |measure: fn(&Usage) -> usize| {
        let least = |quarter: &[Usage]| quarter.iter().map(measure).min().unwrap();
        least(quarters[3]).saturating_sub(least(quarters[1]))
    };
    assert!(grew(|it| it.memory_kb) < 1536, "memory");
    assert!(grew(|it| it.descriptors) <= 2, "descriptors");
    assert!(grew(|it| it.threads) <= 2, "threads");
    assert!(grew(|it| it.children) <= 1, "child processes");
    up.quit().expect_code(0);
}
