//! `kilter restart`.

use serde_json::json;

use crate::{compose::Stack, kubernetes::*, project::*};

fn restart(project: &Project, name: &str) {
    project.ok(&format!("restart {name}"));
    project.ok(&format!("wait {name}"));
}

#[test]
fn a_server_is_restarted_without_its_command() {
    let project = Project::new(
        "local_resource('api', 'echo x >>builds', serve_cmd='sleep 0.2; echo $$ >>pid; exec sleep 999', labels=['shop'],
  readiness_probe=probe(period_secs=1, exec=exec_action(['sh', '-c', 'kill -0 $(tail -n 1 pid)'])))
local_resource('gen', 'true', labels=['shop'])",
    );
    let _up = project.up();
    project.ok("wait");
    let pid = || project.pid("pid");
    let old = pid();
    restart(&project, "api");
    assert!(!is_alive(old) && is_alive(pid()));
    assert_eq!(project.read("builds"), "x\n");
    assert_eq!(project.ok("restart -l shop"), "Restarting api\n");
    assert_has(&project.fails("restart gen"), "no serve_cmd");
    assert_has(&project.fails("restart apo"), "api");
}

#[test]
#[ignore = "needs the rig"]
fn new_pods_and_restarted_containers_have_the_live_updated_files() {
    let stack = Stack::new(
        "DOCKERFILE = 'FROM localhost:5001/base\\nCOPY . /app\\nENV NAME='
for name in ['pods', 'service']:
  docker_build(STACK + '-' + name, 'app', dockerfile_contents=DOCKERFILE + name, live_update=[sync('app', '/app')])
k8s_yaml('k8s.yaml')
compose()",
        "\n  service: {<<: *base, image: $STACK-service}",
    );
    let mut pods = deployment("pods", "sleep 999");
    pods["spec"]["replicas"] = 2.into();
    let image = format!("{}-pods", stack.namespace.as_ref().unwrap());
    pods["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    declare(&stack, &[pods]);
    stack.write("app/page", "built");
    let up = stack.up();
    stack.ok("wait");
    stack.write("app/page", "synced").ok("wait");

    let template =
        "{{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}";
    let names = || stack.kubectl(&format!("get pods -o go-template='{template}'"));
    let old = names();
    restart(&stack, "pods");
    let new = names();
    assert_eq!(new.split(' ').count(), 2);
    for pod in new.split(' ') {
        assert!(!old.contains(pod));
        assert_eq!(stack.kubectl(&format!("exec {pod} -- cat /app/page")), "synced");
    }

    let started = || stack.docker("inspect -f {{.State.StartedAt}} $STACK-service-1");
    let old = started();
    restart(&stack, "service");
    assert_ne!(started(), old);
    assert_eq!(stack.exec("service", "cat /app/page"), "synced");
    stack.write("app/page", "later").ok("wait");
    assert_eq!(stack.exec("service", "cat /app/page"), "later");
    assert_eq!(
        stack.kubectl(&format!("exec {} -- cat /app/page", &new[..new.find(' ').unwrap()])),
        "later"
    );
    assert_eq!(up.count("Rebuild"), 0, "{}", up.output());
}

#[test]
#[ignore = "needs the rig"]
fn a_job_runs_again_and_a_cron_job_runs_now() {
    let template = json!({"spec": job("nightly", "sleep 1; echo reported")["spec"]});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": template}});
    let objects = [job("seed", "echo seeded"), cron, config_map("settings", json!({}))];
    let project = deploying(&objects, "");
    let _up = project.up();
    project.ok("wait");
    let count = |text| project.ok("logs").lines().filter(|line| line.ends_with(text)).count();
    restart(&project, "seed");
    assert_eq!(count("seeded"), 2);
    for runs in 1..=2 {
        restart(&project, "nightly");
        assert_eq!(count("reported"), runs);
    }
    assert_eq!(project.kubectl("get jobs -o name"), "job.batch/nightly-manual\njob.batch/seed");
    assert_has(&project.fails("restart uncategorized"), "keeps no pods running");
}
