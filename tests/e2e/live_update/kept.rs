//! Containers that were synced into, and are found again by a later start or a reload.

use super::*;

const STEPS: &str = "live_update=[sync('app/src', '/app/src')]";
const MANIFEST: &str = "str(read_file('app.yaml')).replace('IMAGE', STACK + '-app')";
const CUSTOM: &str = "k8s_custom_deploy('app', 'sed \"s|IMAGE|$TILT_IMAGE_0|\" app.yaml | kubectl apply -f - -o yaml', 'true', deps=[], image_deps=[STACK + '-app'])";
const BARE_POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {
  terminationGracePeriodSeconds: 0, containers: [{name: app, image: IMAGE, command: [sleep, '999']}]}}";

/// `app/src` with one file, in an image that `deploy` runs.
struct App {
    stack: Stack,
    /// Runs a script in its container.
    exec: String,
}

impl App {
    fn new(deploy: &str, services: &str, exec: &str) -> Self {
        let build =
            format!("docker_build(STACK + '-app', 'app', dockerfile='Dockerfile', {STEPS})");
        let stack = Stack::new(&format!("{build}\n{deploy}"), services);
        stack.write("Dockerfile", "FROM localhost:5001/base\nCOPY --chown=1000 . /app\nUSER 1000");
        stack.write("app/src/page", "first");
        Self { stack, exec: exec.into() }
    }

    fn in_cluster(deploy: &str, manifest: &str) -> Self {
        let newest = "$(kubectl get pods -o name --sort-by .metadata.creationTimestamp | tail -1)";
        let app = Self::new(deploy, "", &format!("kubectl exec {newest} --"));
        app.stack.write("app.yaml", manifest);
        app
    }

    fn applied(manifest: &str) -> Self {
        Self::in_cluster(&format!("k8s_yaml(blob({MANIFEST}))"), manifest)
    }

    fn composed(options: &str) -> Self {
        let services = format!("\n  app: {{<<: *base, image: $STACK-app, {options}}}");
        Self::new("compose()", &services, "docker exec $STACK-app-1")
    }

    fn prints(&self, script: &str) -> String {
        self.stack.sh(&format!("{} sh -c '{script}'", self.exec)).stdout
    }

    fn files(&self) -> String {
        self.prints("cat /app/src/*")
    }

    /// Changes with each new container.
    fn birth(&self) -> String {
        self.prints("cut -d\" \" -f22 /proc/1/stat")
    }

    /// Syncs an edit and a new file, and leaves kilter running.
    fn edit(&self, flags: &str) -> Running {
        let up = self.stack.start(&format!("up --stream {flags}"));
        self.stack.await_status("app", "runtime", "ready");
        self.stack.await_status("app", "update", "succeeded");
        self.stack.write("app/src/page", "edited").write("app/src/stray", "!");
        up.until("the sync", || self.files() == "edited!");
        let marked =
            "(kubectl get all -o yaml; docker exec $STACK-app-1 ls -a / /app) | grep -q 'synced'";
        up.until("the mark", || self.stack.sh(marked).status.success());
        up
    }

    fn undo(&self, up: Running) {
        up.signal(Signal::KILL);
        up.wait();
        self.stack.write("app/src/page", "first").sh("rm app/src/stray");
    }

    fn set_steps(&self, old: &str, new: &str) {
        self.stack.write("Tiltfile", self.stack.read("Tiltfile").replace(old, new));
    }

    fn lose_journals(&self) {
        self.stack.sh("rm -r $XDG_STATE_HOME/kilter/synced").expect_code(0);
    }

    /// `ci` leaves a container that matches the disk, and a second `ci` leaves that one alone.
    #[track_caller]
    fn assert_ci_mends(&self, flags: &str) {
        let output = self.stack.ok(&format!("ci {flags}"));
        assert_eq!(self.files(), "first", "{output}");
        let birth = self.birth();
        let output = self.stack.ok(&format!("ci {flags}"));
        assert_eq!(self.birth(), birth, "{output}");
    }

    fn assert_mended_whatever_happened(&self) {
        self.undo(self.edit(""));
        self.lose_journals();
        self.assert_ci_mends("");

        self.undo(self.edit(""));
        self.set_steps(STEPS, "live_update=[]");
        self.assert_ci_mends("");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_deployments_pod_is_replaced() {
    App::applied(&deployment(1)).assert_mended_whatever_happened();
}

#[test]
#[ignore = "needs the rig"]
fn a_stateful_sets_pod_is_replaced() {
    let manifest = deployment(1).replace("Deployment", "StatefulSet");
    App::applied(&manifest).assert_mended_whatever_happened();
}

#[test]
#[ignore = "needs the rig"]
fn a_bare_pod_is_replaced() {
    App::applied(BARE_POD).assert_mended_whatever_happened();
}

#[test]
#[ignore = "needs the rig"]
fn a_running_job_is_recreated_and_does_not_fail() {
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: app}, spec: {backoffLimit: 0,
      template: {spec: {restartPolicy: Never, terminationGracePeriodSeconds: 0,
        containers: [{name: app, image: IMAGE, command: [sleep, '999']}]}}}}";
    let deploy = format!("k8s_yaml(blob({MANIFEST}))\nk8s_resource('app', pod_readiness='wait')");
    App::in_cluster(&deploy, job).assert_mended_whatever_happened();
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploys_pods_are_replaced() {
    for manifest in [&deployment(1), BARE_POD] {
        let app = App::in_cluster(CUSTOM, manifest);
        app.undo(app.edit(""));
        app.lose_journals();
        app.assert_ci_mends("");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_compose_container_is_replaced() {
    let app = App::composed("");
    app.undo(app.edit(""));
    app.stack.docker("kill $STACK-app-1");
    app.assert_ci_mends("");
    app.assert_mended_whatever_happened();
}

#[test]
#[ignore = "needs the rig"]
fn a_volume_under_a_read_only_root_is_synced_again_and_keeps_its_data() {
    let app = App::composed("read_only: true, volumes: [/app]");
    let up = app.edit("");
    app.prints("echo kept >/app/data");
    app.undo(up);
    app.lose_journals();
    app.assert_ci_mends("");
    assert_eq!(app.prints("cat /app/data"), "kept\n");
}

#[test]
#[ignore = "needs the rig"]
fn a_pods_volume_loses_only_the_stray_files_that_its_mark_lists() {
    let volume = format!("hostPath: {{path: /tmp/kilter-test-{:08x}}}", fastrand::u32(..));
    let app = App::applied(&BARE_POD.replace(
        "'999']}]",
        &format!(
            "'999'], securityContext: {{runAsUser: 0}}, volumeMounts: [{{name: v, mountPath: /app/src}}]}}],
             volumes: [{{name: v, {volume}}}]"
        ),
    ));
    let up = app.edit("");
    app.prints("echo kept >/app/src/.data");
    app.undo(up);
    app.lose_journals();
    app.assert_ci_mends("");
    assert_eq!(app.prints("cat /app/src/.data; rm /app/src/.data /app/src/page"), "kept\n");
}

#[test]
#[ignore = "needs the rig"]
fn a_volume_gets_the_edits_that_an_image_cannot_bring_and_keeps_its_data() {
    let app = App::composed("volumes: [/app/src]");
    app.stack.write("app/src/folder/seed", "");
    app.stack.ok("ci");
    app.prints("echo kept >/app/src/folder/data");
    app.stack.write("app/src/page", "while off").sh("rm -r app/src/folder");
    app.stack.ok("ci");
    assert_eq!(app.prints("cat /app/src/page; ls /app/src/folder"), "while offdata\n");

    let up = app.stack.up();
    app.stack.await_status("app", "runtime", "ready");
    app.stack.ok("disable app");
    app.stack.write("app/src/page", "with a rebuild").write("app/outside", "");
    app.stack.ok("enable app");
    up.until("the edit", || app.files() == "with a rebuild");
}

#[test]
#[ignore = "needs the rig"]
fn a_reload_or_a_flag_that_ends_a_live_update_replaces_the_pod() {
    let app = App::applied(&deployment(1));
    app.undo(app.edit(""));
    let up = app.stack.start("up --stream --update-mode image");
    up.await_output("holds files of an earlier live update");
    app.stack.await_status("app", "runtime", "ready");
    assert_eq!(app.files(), "first");
    up.quit();

    let up = app.edit("");
    app.stack.write("app/src/page", "first").sh("rm app/src/stray");
    up.until("the undo", || app.files() == "first");
    let birth = app.birth();
    app.set_steps("'/app/src'", "'/app/moved'");
    up.until("a new pod", || ![&*birth, ""].contains(&&*app.birth()));
    app.stack.await_status("app", "runtime", "ready");
}

#[test]
#[ignore = "needs the rig"]
fn the_documented_rights_are_enough() {
    let app = App::applied(&deployment(1));
    let script = "set -e; account=$STACK:default
        kubectl create role a --verb get,create,patch,delete --resource deployments
        kubectl create role b --verb list,watch --resource pods
        kubectl create role c --verb get --resource replicasets,pods/log
        kubectl create role d --verb create --resource pods/exec
        for role in a b c d; do kubectl create rolebinding $role --role $role --serviceaccount $account; done
        kubectl config set-credentials dev --token $(kubectl create token default)
        kubectl config set-context dev --cluster rig --user dev --namespace $STACK
        echo \"allow_k8s_contexts('dev'); default_registry('localhost:5001')\" >>Tiltfile";
    app.stack.sh(script).expect_code(0);
    app.undo(app.edit("--context dev"));
    let marks = || app.stack.kubectl("get deploy/app -o yaml | grep synced.kilter.dev");
    let old = marks();
    app.lose_journals();
    app.assert_ci_mends("--context dev");

    until("the old pod to go", || pod_names(&app.stack).len() == 1);
    let up = app.edit("--context dev");
    up.until("its mark to go", || !marks().contains(&old));
}
