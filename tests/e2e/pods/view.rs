//! The pod view, in a real terminal that is attached to a real instance.

use serde_json::json;

use crate::{compose::Stack, kubernetes::*, project::*, terminal::pty::Terminal};

/// It fails the first time, and stays up the second.
const FAILS_ONCE: &str = "if [ -e /tmp/ran ]; then echo second life; sleep 999; fi; \
                          touch /tmp/ran; echo first life; sleep 1; exit 3";

/// Opens a text with this key, and goes back to the table.
#[track_caller]
fn reads(terminal: &mut Terminal, keys: &str, text: &str) -> String {
    let screen = terminal.press(keys).see(text).screen().contents();
    terminal.press("P").see("[Pods]");
    screen
}

#[test]
#[ignore = "needs the rig"]
fn a_pod_is_read_entered_and_deleted() {
    let mut web = deployment("web", FAILS_ONCE);
    let spec = &mut web["spec"]["template"]["spec"];
    spec["volumes"] = json!([{"name": "tmp", "emptyDir": {}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "tmp", "mountPath": "/tmp"}]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "stringData": {"pin": "4711"}});
    let project = deploying(&[web, secret], "k8s_resource('web', objects=['login'])");
    let up = project.up();
    up.await_output("second life");
    let mut terminal = Terminal::start(&project, "attach");
    terminal.see("web").press("GP").see("Error (3)").see("Deployment/web");
    assert!(!reads(&mut terminal, "p", "first life").contains("second life"));
    reads(&mut terminal, "V", "Started");
    let yaml = reads(&mut terminal, "GY", "kind: Secret");
    assert_has(&yaml, "pin: '[hidden]'");
    assert!(!yaml.contains("4711") && !yaml.contains("NDcxMQ"), "{yaml}");
    terminal.press("gs").see("#").press("echo in-$((6*7))\r").see("in-42").press("exit\r");

    terminal.see("[Pods]").press("X").see("Delete Pod/web-").press("y").see("Deleted Pod/web-");
    up.await_count("first life", 2);
}

#[test]
#[ignore = "needs the rig"]
fn a_compose_container_is_read_and_deleted() {
    let stack = Stack::new(
        "compose()",
        &format!(
            "\n  db: {{<<: *base, restart: always, environment: {{DB_PASSWORD: hunter2}},
       command: [sh, -c, '{FAILS_ONCE}']}}"
        ),
    );
    let up = stack.up();
    up.await_output("second life");
    let mut terminal = Terminal::start(&stack, "attach");
    terminal.see("db").press("GP").see("running");
    assert!(!reads(&mut terminal, "p", "first life").contains("second life"));
    // Docker keeps few events, and other tests make many.
    terminal.press("V").until("its events", |terminal| {
        let screen = terminal.screen().contents();
        screen.contains("  start") || screen.contains("no recent events")
    });
    terminal.press("Y").see("Args:").press("/DB_PASS\r").see("DB_PASSWORD=[hidden]");
    terminal.press("PX").see("Delete Container/").press("y").see("Took down");
    assert_eq!(stack.container("db"), "");
}

#[test]
#[ignore = "needs the rig"]
fn data_is_never_deleted_and_a_cron_job_beside_a_server_runs_now() {
    let template = json!({"spec": job("nightly", "echo reported")["spec"]});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "0 0 1 1 *", "jobTemplate": template}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "files"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')
k8s_custom_deploy('shop', 'kubectl apply -f k8s.yaml -o yaml', 'kubectl delete -f k8s.yaml', deps=[])",
    );
    declare(&project, &[deployment("web", "sleep 999"), cron, claim]);
    let up = project.up();
    project.ok("wait");
    let mut terminal = Terminal::start(&project, "attach");
    terminal.see("shop").press("GP").see("PersistentVolumeClaim/files");
    terminal.press("GX").see("PersistentVolumeClaim/files is kept");
    terminal.press("kR").see("Created Job/nightly-manual");
    up.await_output("reported");
    terminal.press("X").see("Delete CronJob/nightly?").press("y").see("Deleted CronJob/nightly");
    assert!(stands(&project, "pvc/files") && !stands(&project, "cronjob/nightly"));
    project.ok("trigger shop");
    project.ok("wait");
    assert!(stands(&project, "cronjob/nightly"));
}
