//! Live updates of real pods and Compose containers.

mod kept;
mod routes;

use rustix::process::Signal;

use crate::{compose::Stack, project::*};

/// Builds `app/` with these steps, and runs it in `replicas` pods.
fn pods(steps: &str, replicas: u8, dockerfile: &str) -> Stack {
    let tiltfile = format!(
        "docker_build(STACK + '-app', 'app', dockerfile='Dockerfile', live_update=[{steps}])
k8s_yaml(blob(str(read_file('app.yaml')).replace('IMAGE', STACK + '-app')))"
    );
    let stack = Stack::new(&tiltfile, "");
    stack.write("app.yaml", deployment(replicas)).write("app/src/page", "first");
    stack.write(
        "Dockerfile",
        format!("FROM localhost:5001/base\nWORKDIR /app\nCOPY . .\n{dockerfile}\n"),
    );
    stack
}

/// Its container exits when `/tmp/crash` appears.
fn deployment(replicas: u8) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: app}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: app}}}}
  template:
    metadata: {{labels: {{app: app}}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - {{name: app, image: IMAGE, command: [ash, -c, 'until [ -e /tmp/crash ]; do sleep 0.2; done']}}
"
    )
}

fn pod_names(project: &Project) -> Vec<String> {
    project.kubectl("get pods -o name").lines().map(Into::into).collect()
}

fn full_updates(project: &Project) -> usize {
    let status = project.status("app");
    status["runs"].as_array().unwrap().iter().filter(|run| run["live_update"] == false).count()
}

/// Waits until a script prints this in each of so many pods.
#[track_caller]
fn await_in_pods(project: &Project, up: &Running, count: usize, script: &str, expected: &str) {
    let prints = |pod: &String| {
        project.sh(&format!("kubectl exec {pod} -- ash -c '{script}'")).stdout == expected
    };
    up.until(&format!("`{script}` to print {expected:?}"), || {
        let pods = pod_names(project);
        pods.len() == count && pods.iter().all(prints)
    });
}

#[test]
#[ignore = "needs the rig"]
fn every_kind_of_change_reaches_every_replica() {
    let stack = pods("sync('app', '/app')", 2, "");
    stack.sh("cd app; mkdir -p gone/deep swapped to-file; touch gone/deep/a swapped/old to-file/a to-folder moved mode; ln -s src was-link
              echo '**/*.log' >.dockerignore");
    let up = stack.up();
    await_in_pods(&stack, &up, 2, "cat src/page", "first");
    let before = pod_names(&stack);

    stack.sh(r#"mkdir new; echo new >new/file; touch new/debug.log; cd app
        rm -r gone to-file to-folder was-link; mkdir was-link; touch was-link/file; mv swapped ../old; mv ../new swapped; mv moved renamed; chmod 750 mode
        echo file >to-file; mkdir empty to-folder; echo inner >to-folder/file; ln -s src/page link; ln -s /etc/passwd far
        for name in 'a b' "it's" '"' '-rf' '$(touch hit)' 'two
lines' "$(printf 'x\201\377')"; do echo odd >"./$name"; done
        head -c 3000000 /dev/urandom >large"#).expect_code(0);
    stack.write("app/src/page", "second");
    let list = r#"find . ! -name ".dockerignore" ! -name "*.log" -mindepth 1 \( -exec stat -c "%A %n" {} \; -size -99 -type f -exec grep -H "" {} \; -o -type l -exec readlink {} \; -o -name large -exec md5sum {} \; \) | LC_ALL=C sort"#;
    await_in_pods(&stack, &up, 2, list, &stack.sh(&format!("cd app; {list}")).stdout);
    await_in_pods(&stack, &up, 2, "ls swapped", "file\n");
    assert_eq!(pod_names(&stack), before);
}

#[test]
#[ignore = "needs the rig"]
fn new_pods_and_restarted_containers_catch_up() {
    let stack = pods("sync('app', '/app'), run('cp src/page built')", 1, "");
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    stack.write("app/src/page", "second");
    await_in_pods(&stack, &up, 1, "cat built", "second");

    stack.kubectl("exec deploy/app -- touch /tmp/crash");
    await_in_pods(&stack, &up, 1, "[ ! -e /tmp/crash ] && cat built", "second");
    stack.kubectl("scale deploy/app --replicas 2");
    await_in_pods(&stack, &up, 2, "cat built", "second");
    assert_eq!(full_updates(&stack), 1);
}

#[test]
#[ignore = "needs the rig"]
fn a_kept_pod_loses_an_edit_that_was_undone() {
    let stack = pods("sync('app', '/app')", 1, "");
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    let before = pod_names(&stack);
    stack.write("app/src/page", "edited").write("app/src/new", "!");
    await_in_pods(&stack, &up, 1, "cat src/*", "!edited");
    up.signal(Signal::KILL);
    up.wait();

    stack.write("app/src/page", "first").sh("rm app/src/new");
    stack.ok("ci");
    assert_eq!(stack.kubectl("exec deploy/app -- sh -c 'cat src/*'"), "first");
    assert_eq!(pod_names(&stack), before);
}

#[test]
#[ignore = "needs the rig"]
fn what_cannot_be_synced_rebuilds_and_says_why() {
    let steps = "fall_back_on('app/src/lock'), sync('app/src', '/app/src')";
    let stack = pods(steps, 1, "");
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    let rebuilds = |file: &str, content: &str, why: &str| {
        stack.write(format!("app/{file}"), content);
        up.await_output(why);
        await_in_pods(&stack, &up, 1, &format!("cat {file}"), content);
    };
    rebuilds("other", "1", "other is outside every sync");
    rebuilds("src/lock", "1", "src/lock matches fall_back_on");

    let dockerfile = stack.read("Dockerfile");
    stack.write("Dockerfile", format!("{dockerfile}USER 1000"));
    await_in_pods(&stack, &up, 1, "id -u", "1000\n");
    rebuilds("src/page", "2", "Permission denied");
    stack.write("Dockerfile", format!("{dockerfile}RUN rm /bin/sh"));
    await_in_pods(&stack, &up, 1, "id -u", "0\n");
    rebuilds("src/page", "3", "executable file not found");
}

#[test]
#[ignore = "needs the rig"]
fn a_failed_step_shows_its_output_and_the_next_save_tries_again() {
    let steps = "sync('app', '/app'), run('sh src/install', trigger='app/src/install'), run('echo ran >>/tmp/after')";
    let stack = pods(steps, 1, "RUN chown -R 1000 /app\nUSER 1000");
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    stack.write("app/src/install", "grep -q fixed src/page || { echo it broke >&2; exit 7; }");
    stack.await_status("app", "update", "failed");
    up.await_output("│ it broke\n");
    up.await_output("exit code 7");

    stack.write("app/src/page", "fixed");
    stack.await_runs(&up, "app", 3);
    assert_eq!(up.count("[CMD 1/2] sh src/install"), 2);
    await_in_pods(&stack, &up, 1, "cat /tmp/after", "ran\n");

    stack.write("app/src/install", "sleep 777");
    let count = "ps | grep -c sleep.77[7]";
    await_in_pods(&stack, &up, 1, count, "1\n");
    stack.ok("cancel app");
    await_in_pods(&stack, &up, 1, count, "0\n");
}

#[test]
#[ignore = "needs the rig"]
fn a_touch_syncs_and_runs_the_steps_but_never_rebuilds() {
    let steps = "fall_back_on('app/src/lock'), sync('app/src', '/app/src'), run('echo >>/ran')";
    let stack = pods(steps, 1, "");
    stack.write("app/src/lock", "").write("app/src/same", "same").write("app/other", "");
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    stack.write("app/src/same", "same").sh("touch app/other app/src/lock app/src/page");
    stack.await_runs(&up, "app", 2);
    await_in_pods(&stack, &up, 1, "cat /ran", "\n");
    up.await_output("copy \"/app/src/page\"");
    assert_eq!((up.count("copy "), full_updates(&stack)), (1, 1));
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploy_is_synced_by_its_selector() {
    let tiltfile = "
k8s_custom_deploy('app', 'kubectl apply -f app.yaml -o yaml', 'kubectl delete -f app.yaml', deps=['src'],
                  container_selector='app', live_update=[initial_sync(), sync('src', '/srv')])";
    let stack = Stack::new(tiltfile, "");
    stack
        .write("app.yaml", deployment(1).replace("IMAGE", "'localhost:5001/base'"))
        .write("src/page", "first");
    let up = stack.up();
    await_in_pods(&stack, &up, 1, "cat /srv/page", "first");
    stack.write("src/page", "second");
    await_in_pods(&stack, &up, 1, "cat /srv/page", "second");
    assert_eq!(full_updates(&stack), 1);
}

#[test]
#[ignore = "needs the rig"]
fn a_compose_container_is_synced_restarted_and_left_clean() {
    let tiltfile = "
compose()
docker_build(STACK + '-app', 'app', live_update=[
    fall_back_on('app/unused'), sync('app/src', '/src'), run('cp /src/page /built'), restart_container()])";
    let services = "\n  app: {<<: *base, image: $STACK-app, command: sh -c 'echo serves $$(cat /src/page); exec sleep 999'}";
    let stack = Stack::new(tiltfile, services);
    stack
        .write("app/Dockerfile", "FROM localhost:5001/base\nCOPY src /src")
        .write("app/src/page", "first");
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    let container = stack.container("app");
    for (run, page) in [(2, "second"), (3, "third")] {
        stack.write("app/src/page", page);
        stack.await_runs(&up, "app", run);
        up.await_output(&format!("serves {page}"));
        assert_eq!(stack.exec("app", "cat /built"), page);
    }
    assert_eq!(up.count("serves first"), 1);

    // This rebuild gives the first image again, so the container stays.
    stack.write("app/unused", "").write("app/src/page", "first");
    up.await_count("serves first", 2);
    assert_eq!(stack.container("app"), container);

    up.signal(Signal::KILL);
    until("the shell to end", || stack.exec("app", "ps -o args | grep -cx sh") == "0\n");
}

#[test]
#[ignore = "needs the rig"]
fn the_shop_runs_and_syncs() {
    let stack = Stack::new("", "");
    stack.sh(&format!("cp -R '{}/testdata/shop/.' .", env!("CARGO_MANIFEST_DIR"))).expect_code(0);
    let [api, web, orders] = [(); 3].map(|()| free_port());
    let namespace = stack.namespace.as_ref().unwrap();
    let args = format!(
        "-- --base localhost:5001/base --namespace {namespace} --ports {api} --ports {web} --ports {orders}"
    );
    stack.ok(&format!("ci {args}"));
    let before = (pod_names(&stack), stack.container("orders"));

    let up = stack.start(&format!("up --stream {args}"));
    let serves = |port, path, text: &str| {
        up.until(text, || http_get(port, path).is_some_and(|body| body.contains(text)));
    };
    for name in ["api", "web", "orders"] {
        stack.await_status(name, "runtime", "ready");
    }
    serves(orders, "/cgi-bin/order?teapot", "teapot");

    stack.write("catalog/products.csv", stack.read("catalog/products.csv") + "Kettle,3900\n");
    stack.write("web/pages/sale.html", "Kettles are in").write("orders/www/health", "well");
    serves(api, "/products.json", r#"{"name": "Kettle", "cents": 3900}"#);
    serves(web, "/sale.html", "<main>\nKettles are in");
    up.await_output("Restarting");
    stack.await_status("orders", "update", "succeeded");
    serves(orders, "/health", "well");
    serves(orders, "/cgi-bin/order?kettle", "teapot\nkettle");
    assert_eq!((pod_names(&stack), stack.container("orders")), before);

    up.quit().expect_code(0);
    stack.ok(&format!("down --delete-volumes {args}"));
    assert_eq!(stack.kubectl("get deployments,services -o name") + &stack.container("orders"), "");
}
