//! An object is deleted to replace it only if its successor will be admitted.

use super::*;
use crate::project::{assert_has, until};

fn asking(cpu: &str, mut spec: Value) -> Value {
    spec["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
    spec
}

fn pod(cpu: &str) -> Value {
    let spec = asking(cpu, template("app", "sleep 1000")["spec"].take());
    object("v1", "Pod", "app", json!({"spec": spec}))
}

fn limit(project: &Project, name: &str, flags: &str) {
    project.kubectl(&format!("create quota {name} {flags}"));
    let counted = || !live(project, &format!("quota/{name}"), ".status.used").is_empty();
    until("the quota to count", counted);
}

/// Declares `object`, which must be refused for `cause` and leave the old one standing.
#[track_caller]
fn assert_refused(project: &Project, name: &str, object: Value, cause: &str) {
    let before = uid(project, name);
    declare(project, &[object]);
    assert_has(&project.fails("ci"), cause);
    assert!(stands(project, name));
    assert_eq!(uid(project, name), before);
}

#[test]
#[ignore = "needs the rig"]
fn a_pod_is_replaced_only_if_it_will_fit_every_quota() {
    let project = deploying(&[pod("20m")], "");
    limit(&project, "count", "--hard pods=1");
    limit(&project, "cpu", "--hard requests.cpu=30m");
    limit(&project, "none-that-end", "--hard pods=0 --scopes Terminating");
    project.ok("ci");

    let mut greedy = pod("31m");
    greedy["spec"]["containers"][0]["image"] = "localhost:5001/base:latest".into();
    assert_refused(&project, "pod/app", greedy, "needs requests.cpu=0.031, and 0.03 would be free");
    let mut ending = pod("25m");
    ending["spec"]["activeDeadlineSeconds"] = 1000.into();
    assert_refused(&project, "pod/app", ending, "exceeded quota: none-that-end");

    declare(&project, &[pod("30m")]);
    assert_has(&project.ok("ci"), "Pod/app recreated");
}

#[test]
#[ignore = "needs the rig"]
fn a_workload_is_replaced_only_if_its_pod_will_be_admitted() {
    let with_cpu = |cpu, mut workload: Value| {
        *pod_spec(&mut workload) = asking(cpu, pod_spec(&mut workload).take());
        workload
    };
    let seed = |cpu| with_cpu(cpu, job("seed", "true"));
    let project = deploying(&[seed("20m")], "");
    limit(&project, "room", "--hard requests.cpu=30m,count/jobs.batch=1,count/deployments.apps=1");
    project.ok("ci");
    assert_refused(&project, "job/seed", seed("40m"), "its pod: exceeded quota: room");
    assert_refused(&project, "job/seed", job("seed", "true"), "must specify requests.cpu");
    declare(&project, &[seed("30m")]);
    assert_has(&project.ok("ci"), "Job/seed recreated");

    declare(&project, &[with_cpu("30m", deployment("web", "echo started; sleep 1000"))]);
    until("the quota to be free", || {
        live(&project, "quota/room", r".status.used.requests\.cpu") == "0"
    });
    let up = project.up();
    up.await_output("│ started");
    project.ok("trigger web");
    up.await_output("Deployment/web recreated");
    up.await_count("│ started", 2);

    let (before, namespace) = (uid(&project, "deploy/web"), project.namespace.as_ref().unwrap());
    project.kubectl(&format!("label ns {namespace} pod-security.kubernetes.io/enforce=restricted"));
    project.ok("trigger web");
    up.await_output("violates PodSecurity");
    assert_eq!(uid(&project, "deploy/web"), before);
}

#[test]
#[ignore = "needs the rig"]
fn a_service_inherits_its_own_addresses_but_not_anothers() {
    let service = |ip: &str, node_ports: &[&str]| {
        let ports = node_ports.iter().zip(80..).map(|(node_port, port)| {
            let node_port = node_port.parse::<u16>().ok();
            json!({"name": format!("p{port}"), "port": port, "nodePort": node_port})
        });
        let spec = json!({"type": "NodePort", "clusterIP": ip, "ports": ports.collect_vec()});
        object("v1", "Service", "web", json!({"spec": spec}))
    };
    let project = deploying(&[service("", &[""])], "");
    project.ok("ci");
    project.kubectl("create service nodeport other --tcp 80");
    let [own_port, other_port] =
        ["svc/web", "svc/other"].map(|it| live(&project, it, ".spec.ports[0].nodePort"));
    let other_ip = live(&project, "svc/other", ".spec.clusterIP");
    assert_refused(&project, "svc/web", service(&other_ip, &[&own_port]), "holds the cluster IP");

    project.kubectl("create service clusterip spare --tcp 80");
    let free_ip = live(&project, "svc/spare", ".spec.clusterIP");
    project.kubectl("delete service spare");
    for (port, cause) in [(&*other_port, "already allocated"), ("80", "not in the valid range")] {
        assert_refused(&project, "svc/web", service(&free_ip, &[&own_port, port]), cause);
    }
    limit(&project, "ports", "--hard services.nodeports=2");
    declare(&project, &[service(&free_ip, &[&own_port])]);
    assert_has(&project.ok("ci"), "Service/web recreated");
    assert_eq!(live(&project, "svc/web", ".spec.ports[0].nodePort"), own_port);
}

#[test]
#[ignore = "needs the rig"]
fn a_webhook_that_does_not_answer_saves_the_old_object() {
    let project = deploying(&[job("seed", "true")], "");
    project.ok("ci");
    let namespace = project.namespace.clone().unwrap();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace,
        "uid": uid(&project, &format!("ns/{namespace}"))});
    let fields = json!({"metadata": {"ownerReferences": [owner]}, "webhooks": [{
        "name": "absent.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"],
            "resources": ["pods"], "scope": "Namespaced"}],
    }]});
    let kind = "ValidatingWebhookConfiguration";
    let webhook = object("admissionregistration.k8s.io/v1", kind, &namespace, fields);
    project.write("../webhook.json", webhook.to_string()).kubectl("create -f ../webhook.json");
    until("the webhook", || {
        !project.sh("kubectl run probe --image none --dry-run=server").status.success()
    });
    assert_refused(&project, "job/seed", job("seed", "echo"), "failed calling webhook");
}

#[test]
#[ignore = "needs the rig"]
fn a_service_that_is_no_longer_headless_gets_an_address() {
    let service = |spec| object("v1", "Service", "web", json!({"spec": spec}));
    let headless = service(json!({"clusterIP": "None", "ports": [{"port": 80}]}));
    let project = deploying(std::slice::from_ref(&headless), "");
    for kind in ["ClusterIP", "NodePort"] {
        declare(&project, std::slice::from_ref(&headless));
        project.ok("ci");
        declare(&project, &[service(json!({"type": kind, "ports": [{"port": 80}]}))]);
        assert_has(&project.ok("ci"), "Service/web recreated");
        assert_ne!(live(&project, "svc/web", ".spec.clusterIP"), "None");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_resource_claim_template_is_built_in_and_so_replaced() {
    let template = |class: &str| {
        let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": class}}]);
        let fields = json!({"spec": {"spec": {"devices": {"requests": requests}}}});
        object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", fields)
    };
    let project = deploying(&[template("small")], "");
    project.ok("ci");
    declare(&project, &[template("large")]);
    assert_has(&project.ok("ci"), "ResourceClaimTemplate/gpu recreated");
}

#[test]
#[ignore = "needs the rig"]
fn an_edit_that_would_cost_data_fails_and_says_how_to_go_on() {
    let spec = |class: &str| {
        let size = json!({"requests": {"storage": "1Mi"}});
        json!({"accessModes": ["ReadWriteOnce"], "resources": size, "storageClassName": class})
    };
    let claim = |class| object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec(class)}));
    let stateful_set = |class| {
        let mut db = deployment("db", "sleep 1000");
        db["kind"] = "StatefulSet".into();
        db["spec"]["volumeClaimTemplates"] =
            json!([{"metadata": {"name": "data"}, "spec": spec(class)}]);
        pod_spec(&mut db)["containers"][0]["volumeMounts"] =
            json!([{"name": "data", "mountPath": "/data"}]);
        db
    };
    let project = deploying(&[claim("slow")], "");
    project.ok("ci");
    let mut invalid = claim("slow");
    invalid["spec"]["accessModes"] = json!(["ReadWriteOncePod", "ReadOnlyMany"]);
    declare(&project, &[invalid]);
    let output = project.fails("ci");
    assert!(output.contains("Forbidden:") && !output.contains("kubectl delete"), "{output}");

    let follow_the_advice = |edited: Value, name: &str| {
        assert_refused(&project, name, edited, "is kept because it may hold data");
        let output = project.fails("ci");
        let (_, advice) = output.split_once("`kubectl ").unwrap();
        project.kubectl(advice.split('`').next().unwrap());
        project.ok("ci");
    };
    follow_the_advice(claim("fast"), "pvc/data");
    assert_eq!(live(&project, "pvc/data", ".spec.storageClassName"), "fast");

    project
        .write("Tiltfile", project.read("Tiltfile") + "k8s_resource('db', pod_readiness='ignore')");
    declare(&project, &[stateful_set("slow")]);
    project.ok("ci");
    until("its claim", || stands(&project, "pvc/data-db-0"));
    project.kubectl("scale sts/db --replicas 0");
    follow_the_advice(stateful_set("fast"), "sts/db");
    until("a new claim", || live(&project, "pvc/data-db-0", ".spec.storageClassName") == "fast");
}
