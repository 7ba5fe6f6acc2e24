//! Checkouts in one cluster.

use serde_json::json;

use super::*;
use crate::kubernetes::*;

/// It serves `index.html` from its image.
fn web(more: &[Value], tiltfile: &str) -> Project {
    let (image, mut web) =
        (format!("web{}", fastrand::u32(..)), deployment("web", "httpd -f -p 8000 -h /www"));
    pod_spec(&mut web)["containers"][0]["image"] = image.clone().into();
    let port = free_port();
    let project = deploying(
        &[&[web], more].concat(),
        &format!(
            "docker_build('{image}', '.', only=['index.html'])\n\
             k8s_resource('web', port_forwards='{port}:8000', links='localhost:{port}/docs')\n{tiltfile}"
        ),
    );
    project.write("Dockerfile", "FROM localhost:5001/base\nCOPY index.html /www/\n");
    project.write("index.html", "first");
    project
}

fn namespace(checkout: &Checkout) -> String {
    format!("kilter-{}", checkout.listed()["name"].as_str().unwrap())
}

#[test]
#[ignore = "needs the rig"]
fn three_checkouts_run_side_by_side_through_edits_a_crash_and_down() {
    let [crd, mouse] = custom_kind();
    let crd_name = format!("crd/{}", crd["metadata"]["name"].as_str().unwrap());
    let project = web(
        &[crd, mouse],
        "local('kubectl create cm early --from-literal ns=%s --dry-run=client -o yaml | kubectl apply -f -' % k8s_namespace())\n\
         local_resource('say', 'echo at $KILTER_ENDPOINT_WEB.')",
    );
    project.write("kilter.yaml", "isolate: worktrees");
    let [main, one, two] = &checkouts(&project);
    let main_up = main.up("");
    main.await_page(&main_up, "web", "first");
    let (one_up, two_up) = (one.up(""), two.up(""));
    for (checkout, up) in [(one, &one_up), (two, &two_up)] {
        checkout.await_page(up, "web", "first");
        assert_eq!(checkout.sh("kubectl get cm early -o jsonpath={.data.ns}"), namespace(checkout));
        up.await_output(&format!("at localhost:{}.", checkout.port("web")));
        assert_has(&checkout.ok("status"), &format!("localhost:{}/docs", checkout.port("web")));
    }

    let first_outputs = one_up.output() + &two_up.output();

    let back = "cd ../project && eval \"$(\"$KILTER\" env)\" && kubectl config view --minify";
    assert_has(&one.sh(back), project.namespace.as_ref().unwrap());

    one.write("index.html", "one");
    two.write("index.html", "two");
    one.await_page(&one_up, "web", "one");
    two.await_page(&two_up, "web", "two");
    main.await_page(&main_up, "web", "first");
    let manifests = project.read("k8s.yaml");
    one.write("k8s.yaml", &manifests.replace("is immutable", "stays"));
    until("the warning", || one.ok("status").contains("differs from its manifest, and is left"));
    assert!(!project.kubectl(&format!("get {crd_name} -o json")).contains("stays"));

    let port = one.port("web");
    crash(one_up);
    assert_eq!(one.listed()["state"], "stopped");
    let one_up = one.up("");
    one.await_page(&one_up, "web", "one");
    assert_eq!(one.port("web"), port);

    let namespaces = [one, two].map(|checkout| format!("namespace/{}", namespace(checkout)));
    one.ok("down");
    one_up.wait();
    assert_eq!(uid(&project, &namespaces[0]), "");
    main.await_page(&main_up, "web", "first");
    main_up.quit();
    crash(two_up);
    assert_has(&main.ok("down"), "the isolated checkout two-");
    assert!(stands(&project, &crd_name) && !stands(&project, "deploy/web"));
    assert!(stands(&project, &format!("-n {} deploy/web", namespace(two))));

    fs::remove_dir_all(&two.dir).unwrap();
    project.ok(&format!("ls --down {}", two.listed()["name"].as_str().unwrap()));
    assert!(uid(&project, &namespaces[1]).is_empty() && stands(&project, &crd_name));
    main.ok("down");
    assert!(!stands(&project, &crd_name));
    assert!(!first_outputs.contains("Building "), "{first_outputs}");
}

#[test]
#[ignore = "needs the rig"]
fn a_running_checkout_is_never_replaced_by_accident_and_notices_if_it_is_on_purpose() {
    let project = web(
        &[],
        "k8s_custom_deploy('cmd', 'kubectl apply -f cm.yaml -o yaml', 'kubectl delete -f cm.yaml', [])",
    );
    project.write("cm.yaml", config_map("made", json!({})).to_string());
    let [main, one, _] = &checkouts(&project);
    one.write("index.html", "one");
    let up = main.up("");
    main.await_page(&up, "web", "first");
    main.ok("wait cmd");
    let refusal = one.fails("ci --keep-going --down-on-exit");
    for what in ["Deployment/web", "What cmd deploys"] {
        assert_has(
            &refusal,
            &format!("{what} belongs to the kilter that runs {}", main.dir.display()),
        );
    }
    assert!(stands(&project, "cm/made") && !refusal.contains("Building "), "{refusal}");
    main.await_page(&up, "web", "first");

    project.kubectl("set image deploy/web web=localhost:5001/base");
    let status = project.await_status("web", "verdict", "failed");
    assert_has(status["reason"].as_str().unwrap(), "Deployment/web was replaced from outside");
    main.ok("trigger web");
    main.await_page(&up, "web", "first");

    crash(up);
    one.await_page(&one.up(""), "web", "one");
}

#[test]
#[ignore = "needs the rig"]
fn what_is_pinned_or_another_s_is_left_alone() {
    let project = deploying(&[], "k8s_custom_deploy('cmd', './apply', 'touch ../deleted', [])");
    let home = project.namespace.clone().unwrap();
    let pinned = |name, value: &str| {
        let mut map = config_map(name, json!({"key": value}));
        map["metadata"]["namespace"] = home.clone().into();
        map.to_string()
    };
    project.write("k8s.yaml", format!("\n{}", pinned("fixed", "first")));
    project.write(
        "apply",
        format!("#!/bin/sh\necho '{}' | kubectl apply -f - -o yaml", pinned("made", "")),
    );
    project.sh("chmod +x apply");
    let [_, one, two] = &checkouts(&project);
    assert_has(&one.fails("plan --isolate"), "k8s.yaml:2, from Tiltfile:2");
    let refusal = one.fails("ci --isolate --keep-going");
    assert_has(&refusal, "`shared: [ConfigMap/fixed]`");
    assert_has(&refusal, "cmd is not isolated: its apply_cmd has applied ConfigMap/made");
    assert!(!stands(&project, "cm/fixed"));

    [one, two].iter().for_each(|it| it.write("kilter.yaml", "shared: [ConfigMap/fixed, cmd]"));
    one.ok("ci --isolate");
    one.write("k8s.yaml", &pinned("fixed", "alone"));
    one.ok("ci --isolate");
    assert_has(&two.ok("ci --isolate"), "is left as it is because the isolated checkout one-");
    assert_has(&one.ok("down --isolate"), "Keeping ConfigMap/fixed");
    assert_eq!(live(&project, "cm/fixed", ".data.key"), "alone");
    assert!(!project.scratch("deleted").exists());

    let taken = format!("kilter-{home}");
    project.kubectl(&format!("create namespace {taken}"));
    project.kubectl(&format!("-n {taken} create cm own"));
    one.write("k8s.yaml", &config_map("own", json!({})).to_string());
    one.write("kilter.yaml", "");
    assert_has(&one.fails(&format!("ci --isolate={home}")), "was not made by kilter");
    assert_has(&one.fails(&format!("down --isolate={home}")), "was not made by kilter");
    assert!(
        stands(&project, &format!("-n {taken} cm/own")) && stands(&project, &format!("ns/{taken}"))
    );
    project.kubectl(&format!("delete namespace {taken} --wait=false"));
}
