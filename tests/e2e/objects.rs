//! Tilt's API objects: the views, and those that run.

use serde_json::Value;

use crate::project::{Project, assert_has, free_port, http_get, is_alive, until};

fn field(project: &Project, object: &str, path: &str) -> String {
    project.run(&format!("get {object} -o 'jsonpath={{{path}}}'")).stdout
}

fn click(project: &Project, button: &str, inputs: &str) {
    let status =
        format!(r#"{{"lastClickedAt": "{}", "inputs": {inputs}}}"#, jiff::Timestamp::now());
    project.ok(&format!(
        r#"patch uibutton {button} --subresource status -p '{{"status": {status}}}'"#
    ));
}

#[test]
fn resources_have_tilts_shape() {
    let project = Project::new(
        "local_resource('ok', 'true', labels=['a'], links=['http://x'])
local_resource('bad', 'exit 1')
local_resource('server', serve_cmd='exec sleep 600')
local_resource('held', 'true', resource_deps=['bad'], trigger_mode=TRIGGER_MODE_MANUAL)",
    );
    let _up = project.up();
    assert_eq!(
        project.ok("wait --for=condition=Ready uiresource/server"),
        "uiresource.tilt.dev/server condition met\n"
    );
    let each =
        |part| format!(r#"get uiresources -o 'jsonpath={{range .items[*]}}{{{part}}} {{end}}'"#);
    assert_eq!(project.ok(&each(".status.updateStatus")), "ok ok error not_applicable pending ");
    assert_eq!(project.ok("get uiresource -l a -o name"), "uiresource.tilt.dev/ok\n");
    assert_eq!(project.ok("get uiresource --field-selector metadata.name!=ok --sort-by .metadata.name --no-headers -o custom-columns=N:metadata.name"), "(Tiltfile)\nbad\nheld\nserver\n");
    let held: Value = serde_json::from_str(&project.ok("get uiresource/held -o json")).unwrap();
    assert_eq!(held["status"]["waiting"]["reason"], "waiting-for-dep");
    assert_eq!(held["status"]["triggerMode"], 1);
    assert_has(&project.ok("get uiresource ok -oyaml"), "  endpointLinks:\n  - url: http://x\n");
    assert_eq!(field(&project, "cmd bad:update", ".status.terminated.exitCode"), "1");
    assert_eq!(
        field(&project, "cmd server-serve-1", ".status.running.pid"),
        project.status("server")["pid"].to_string()
    );
    assert_has(
        &field(&project, "session Tiltfile", ".status.targets[*].name"),
        "server:serve tiltfile:update",
    );
    assert_has(&project.ok("describe uiresource bad"), "Update Status:");
    let engine: Value = serde_json::from_str(&project.ok("dump engine")).unwrap();
    assert_eq!(engine["ManifestTargets"]["held"]["Manifest"]["ResourceDependencies"][0], "bad");
    assert_has(&project.fails("get cmd nope"), r#"(NotFound): cmds.tilt.dev "nope" not found"#);
    assert_eq!(project.ok("get cmd -o json --ignore-not-found -- nope"), "");
}

#[test]
fn wait_covers_the_edit_and_is_not_fooled_by_an_old_server() {
    let project = Project::new(
        "local_resource('gen', 'cp source generated', deps=['source'], allow_parallel=True)
local_resource('api', 'grep -v bad generated > built', serve_cmd='exec sleep 600', deps=['generated'],
               resource_deps=['gen'], allow_parallel=True)",
    );
    project.write("source", "0\n");
    let _up = project.up();
    for version in 0..4 {
        project
            .write("source", format!("{version}\n"))
            .ok("wait --for=condition=Ready uiresource/api");
        assert_eq!(project.read("built"), format!("{version}\n"));
    }
    project.write("source", "bad\n").fails("wait --for=condition=Ready uiresource/api --timeout 0");
    assert_eq!(project.await_status("api", "update", "failed")["runtime"], "ready");
    assert_has(
        &project.fails("wait --for=condition=Ready uiresource/api --timeout 10ms"),
        "api failed: Command",
    );
    project.ok("wait '--for=jsonpath={.status.updateStatus}=error' uiresource/api");
}

#[test]
fn a_button_starts_its_command_with_its_inputs() {
    let project = Project::new(
        "local_resource('api', 'true')
v1alpha1.ui_button('greet', text='Greet', location={'component_type': 'Resource', 'component_id': 'api'}, inputs=[
    {'name': 'WHO', 'text': {'default_value': 'world'}},
    {'name': 'LOUD', 'bool': {'true_string': 'yes', 'false_string': 'no'}},
])
v1alpha1.cmd('greet', annotations={'tilt.dev/resource': 'api'}, args=['sh', '-c', 'echo \"hi $WHO $LOUD\"'],
             start_on={'ui_buttons': ['greet']})",
    );
    let up = project.up();
    project.await_status("api", "update", "succeeded");
    assert_has(&field(&project, "cmd greet", ".status.waiting.reason"), "not been started");
    click(&project, "greet", "[]");
    up.await_output("api │ hi world no");
    click(
        &project,
        "greet",
        r#"[{"name": "WHO", "text": {"value": "$(you)"}}, {"name": "LOUD", "bool": {"value": true}}]"#,
    );
    up.await_output("api │ hi $(you) yes");
    project.ok("wait '--for=jsonpath={.status.terminated.exitCode}=0' cmd/greet");
}

#[test]
fn scripts_create_change_and_delete_commands_and_watches() {
    let project = Project::new("local_resource('api', 'true')");
    project.write("src/keep", "");
    let _up = project.up();
    let watcher = project.start("get cmd --watch -o name");
    assert_eq!(
        project.ok("create fw sources src --ignore src/tmp"),
        "filewatch.tilt.dev/sources created\n"
    );
    project.ok("create cmd --filewatch sources server 'echo $$ >> pids; exec sleep 600'");
    watcher.await_output("cmd.tilt.dev/server\n");
    let pids = || project.pids("pids");
    until("the command", || pids().len() == 1);
    project.write("src/tmp", "").write("src/code", "x");
    until("its restart", || pids().len() >= 2);
    assert!(!is_alive(pids()[0]));
    let seen = || field(&project, "fw sources", ".status.fileEvents[*].seenFiles[*]");
    until("the event in its status", || seen().contains("src/code"));
    assert!(!seen().contains("src/tmp"));

    assert_has(&project.fails("create cmd server true"), "already exists");
    assert_has(
        &project.sh("$KILTER get cmd server -o yaml | $KILTER apply -f -").stdout,
        "unchanged",
    );
    project.sh("EDITOR='sed -i.old s/pids/edited/' $KILTER edit cmd server").expect_code(0);
    let edited = project.pid("edited");
    assert_has(&project.fails(r#"patch cmd server -p '{"spec": {"args": 7}}'"#), "args");
    assert_eq!(project.ok("delete cmd server"), "cmd.tilt.dev \"server\" deleted\n");
    until("it to stop", || !is_alive(edited));
    project.ok("wait --for=delete cmd/server");
    project.ok("delete cmd --ignore-not-found -- server");
    assert_has(&project.fails("delete uiresource api"), "cannot be deleted");
}

#[test]
fn config_maps_switch_resources_and_objects() {
    let project = Project::new(
        "local_resource('api', serve_cmd='exec sleep 600')
v1alpha1.config_map('flags', data={'off': 'true'})
for name, source in [('flagged', {'name': 'flags', 'key': 'off'}), ('tied', {'name': 'api-disable', 'key': 'isDisabled'})]:
    v1alpha1.cmd(name, args=['sleep', '600'], disable_source={'config_map': source})",
    );
    let _up = project.up();
    project.ok("wait '--for=jsonpath={.status.running.pid}' cmd/tied");
    assert_eq!(field(&project, "cmd flagged", ".status.disableStatus.state"), "Disabled");
    project.ok(r#"patch cm flags -p '{"data": {"off": "false"}}'"#);
    project.ok("wait '--for=jsonpath={.status.running.pid}' cmd/flagged");

    let tied = field(&project, "cmd tied", ".status.running.pid").parse().unwrap();
    project.ok(r#"patch cm api-disable --type json -p '[{"op": "replace", "path": "/data/isDisabled", "value": "true"}]'"#);
    assert_eq!(project.status("api")["update"], "disabled");
    until("the tied command to stop", || !is_alive(tied));
    click(&project, "toggle-api-disable", "[]");
    project.await_status("api", "runtime", "ready");
}

#[test]
fn a_script_can_add_and_remove_an_extension() {
    let project = Project::new("local_resource('api', 'true')");
    project.write("repo/tool/Tiltfile", "local_resource('theirs', serve_cmd='exec sleep 600')");
    let _up = project.up();
    project.ok(&format!("create repo default file://{}", project.path("repo").display()));
    project.ok("create ext tool");
    let pid = project.await_status("theirs", "runtime", "ready")["pid"].as_u64().unwrap();
    project.ok("delete ext tool");
    until("its server to stop", || !is_alive(pid as u32));
    assert!(project.status("tool").is_null());
}

#[test]
#[ignore = "needs the rig"]
fn apply_and_discovery_objects_deploy_forward_and_stream() {
    let (applied, discovered) = (free_port(), free_port());
    let project = Project::on_rig(&format!(
        "allow_k8s_contexts('rig')
local_resource('host', 'true')
own = {{'tilt.dev/resource': 'host'}}
v1alpha1.config_map('flags', data={{'off': 'false'}})
v1alpha1.kubernetes_apply('web', annotations=own, yaml=str(read_file('pod.yaml')),
    port_forward_template_spec={{'forwards': [{{'local_port': {applied}, 'container_port': 80}}]}},
    pod_log_stream_template_spec={{'ignore_containers': ['web']}},
    disable_source={{'config_map': {{'name': 'flags', 'key': 'off'}}}})
v1alpha1.kubernetes_discovery('seen', annotations=own, watches=[{{'namespace': k8s_namespace()}}],
    extra_selectors=[{{'match_labels': {{'app': 'web'}}}}],
    port_forward_template_spec={{'forwards': [{{'local_port': {discovered}, 'container_port': 80}}]}},
    pod_log_stream_template_spec={{}})"
    ));
    project.write(
        "pod.yaml",
        "{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {terminationGracePeriodSeconds: 1,
  containers: [{name: web, image: localhost:5001/base, command: [sh, -c, 'echo page > /tmp/index.html; echo serving; httpd -f -h /tmp']}]}}",
    );
    let up = project.up();
    for port in [applied, discovered] {
        up.until("the forward", || http_get(port, "/").as_deref() == Some("page\n"));
    }
    up.await_output("host │ serving");
    assert_eq!(up.count("│ serving"), 1);
    assert_eq!(field(&project, "kd seen", ".status.pods[0].name"), "web");
    assert_has(&field(&project, "ka web", ".status.resultYAML"), "uid: ");
    assert_has(&project.ok("get pf -o name"), "portforward.tilt.dev/seen-web");
    project.ok(r#"patch cm flags -p '{"data": {"off": "true"}}'"#);
    up.until("the pod to go", || project.kubectl("get pods -o name").is_empty());
}

#[test]
fn a_request_that_could_mean_more_than_it_says_is_refused() {
    let project = Project::new(
        "v1alpha1.ui_button('go', text='Go', location={'component_type': 'Global', 'component_id': 'nav'},
    inputs=[{'name': 'ENV', 'choice': {'choices': ['prod', 'dev']}}])
v1alpha1.cmd('go', args=['sh', '-c', 'echo $ENV >> ran'], start_on={'ui_buttons': ['go']})",
    );
    let _up = project.up();
    project.await_status("(Tiltfile)", "update", "succeeded");
    assert_has(&project.fails("delete cmd -l ''"), "name the objects");
    project
        .write("go.yaml", "{kind: Cmd, metadata: {name: go}}")
        .ok("delete -f go.yaml -l team=nobody");
    assert_has(&project.fails("delete cmd go -l team=nobody"), "not both");
    let status = r#"{"lastClickedAt": "2030-01-01T00:00:00Z", "inputs": [{"name": "ENV", "choice": {"value": "qa"}}]}"#;
    let patch = format!(r#"patch uibutton go -p '{{"status": {status}}}'"#);
    assert_has(&project.fails(&patch), r#""qa" is not one of ["prod", "dev"]"#);
    let step = r#"[{"op": "replace", "path": "/spec/text", "value": "Stop"}]"#;
    project.ok(&format!("patch uibutton go --subresource status --type json -p '{step}'"));
    assert_eq!(field(&project, "uibutton go", ".spec.text"), "Go");
    click(&project, "go", r#"[{"name": "ENV", "choice": {"value": "dev"}}]"#);
    until("the command", || project.read("ran") == "dev\n");
}

#[test]
fn each_watcher_is_told_of_what_it_selects_as_that_comes_changes_and_goes() {
    let project = Project::new("local_resource('api', 'true')");
    let _up = project.up();
    let put = |name: &str, team: &str, value: &str| {
        let metadata = format!("{{name: {name}, labels: {{team: {team}}}}}");
        let object = format!("kind: ConfigMap\nmetadata: {metadata}\ndata: {{k: {value}}}");
        project.write("../map", format!("apiVersion: tilt.dev/v1alpha1\n{object}"));
        project.ok("apply -f ../map");
    };
    put("a", "red", "a1");
    put("b", "blue", "b1");
    let watch =
        |selection| project.start(&format!("get {selection} -w -o 'jsonpath={{.data.k}} '"));
    let watchers = [watch("cm -l team=red"), watch("cm/a cm/b")];
    let expect = |outputs: [&str; 2]| {
        for (watcher, output) in watchers.iter().zip(outputs) {
            watcher.until(output, || watcher.output() == output);
        }
    };
    expect(["a1 ", "a1 b1 "]);
    put("b", "red", "b2");
    expect(["a1 b2 ", "a1 b1 b2 "]);
    // What leaves a selection is printed as it last was.
    put("a", "blue", "a2");
    expect(["a1 b2 a1 ", "a1 b1 b2 a2 "]);
    project.ok("delete cm b");
    expect(["a1 b2 a1 b2 ", "a1 b1 b2 a2 b2 "]);
}
