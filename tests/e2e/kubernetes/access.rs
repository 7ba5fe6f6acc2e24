//! Users who are not the cluster's administrator.

use super::*;
use crate::project::{assert_has, free_port, http_get};

/// Makes a service account with no more than the rights that the docs ask for, and stores its token
/// where the credential plugin finds it.
pub fn hire(project: &Project, name: &str) {
    let rule = |groups: &[&str], resources: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": verbs});
    let rules = [
        rule(&["apps"], &["deployments"], &["get", "create", "patch", "delete"]),
        rule(&["batch"], &["jobs"], &["get", "create", "patch", "delete"]),
        rule(&["apps", ""], &["replicasets", "pods/log"], &["get"]),
        rule(&[""], &["pods"], &["list", "watch"]),
        rule(&[""], &["pods/portforward"], &["create"]),
    ];
    let role = object("rbac.authorization.k8s.io/v1", "Role", name, json!({"rules": rules}));
    std::fs::write(project.scratch("role.json"), role.to_string()).unwrap();
    let namespace = project.namespace.as_ref().unwrap();
    let script = format!(
        "set -e; kubectl create -f ../role.json; kubectl create serviceaccount {name}; \
         kubectl create rolebinding {name} --role {name} --serviceaccount {namespace}:{name}; \
         kubectl create token {name} >../token"
    );
    project.sh(&script).expect_code(0);
}

/// Adds the context `limited`, whose user is whatever a script prints.
pub fn with_plugin(project: &Project, script: &str) {
    let namespace = project.namespace.as_ref().unwrap();
    let plugin = project.scratch("plugin");
    std::fs::write(&plugin, format!("cd $(dirname $0); echo >>runs; {script}")).unwrap();
    project.kubectl(&format!(
        "config set-credentials plugin --exec-command sh --exec-arg {} \
         --exec-api-version client.authentication.k8s.io/v1",
        plugin.display()
    ));
    project.kubectl(&format!(
        "config set-context limited --cluster rig --user plugin --namespace {namespace}"
    ));
}

pub const PRINT_TOKEN: &str = r#"echo '{"apiVersion": "client.authentication.k8s.io/v1",
    "kind": "ExecCredential", "status": {"token": "'$(cat token)'"}}'"#;

#[test]
#[ignore = "needs the rig"]
fn rights_in_one_namespace_through_a_credential_plugin_are_enough() {
    let port = free_port();
    let project = deploying(
        &[deployment("web", &format!("echo started; {}", serving("hello")))],
        &format!("allow_k8s_contexts('limited')\nk8s_resource('web', port_forwards='{port}:8000')"),
    );
    hire(&project, "first");
    with_plugin(&project, PRINT_TOKEN);
    let up = project.start("up --stream --context limited");
    up.await_output("│ started");
    up.until("the page", || http_get(port, "/").as_deref() == Some("hello"));
    assert_eq!(project.read("../runs"), "\n");
    assert_eq!(up.count("WARNING") - up.count("nothing listens"), 0, "{}", up.output());

    // The server remembers a token's verdict for a few seconds.
    let revoked = project.read("../token");
    hire(&project, "second");
    project.kubectl("delete serviceaccount first");
    let as_first = format!("kubectl --token {} auth whoami", revoked.trim());
    up.until("the revocation", || !project.sh(&as_first).status.success());
    declare(&project, &[deployment("web", "echo again; sleep 1000")]);
    up.await_output("│ again");
    assert_eq!(project.read("../runs"), "\n\n");
    up.quit();

    project.ok("down --context limited");
    assert!(!stands(&project, "deploy/web"));
    declare(&project, &[deployment("web", "true"), config_map("notes", json!({}))]);
    assert_has(&project.fails("ci --context limited"), r#"configmaps "notes" is forbidden"#);
}

#[test]
#[ignore = "needs the rig"]
fn pods_alone_tell_of_kinds_that_may_not_be_watched() {
    let objects = [deployment("web", "exec sleep 1000"), job("good", "true"), job("bad", "exit 7")];
    let project = deploying(&objects, "allow_k8s_contexts('limited')");
    hire(&project, "first");
    with_plugin(&project, PRINT_TOKEN);
    let up = project.start("up --stream --context limited");
    for (name, runtime) in [("web", "ready"), ("good", "completed"), ("bad", "crashed")] {
        project.await_status(name, "runtime", runtime);
    }
    project.kubectl("delete deploy web");
    up.await_output("Deployment/web was deleted from outside");
}

#[test]
#[ignore = "needs the rig"]
fn a_credential_plugin_that_fails_is_quoted() {
    let project = deploying(&[config_map("notes", json!({}))], "allow_k8s_contexts('limited')");
    with_plugin(&project, "echo 'your session has expired' >&2; exit 1");
    let output = project.fails("ci --context limited");
    assert_has(&output, "the credential plugin sh failed: your session has expired");
}
