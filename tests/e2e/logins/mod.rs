//! Credential plugins, OIDC, proxies and registry logins.

mod company;
mod registries;

use std::{fs, os::unix::fs::symlink};

use company::{Company, id_token};
use serde_json::{Value, json};

use crate::{
    kubernetes::{config_map, declare},
    project::{Project, assert_has, free_port, is_alive, until},
    terminal::pty::Terminal,
};

/// A project that deploys to the company's cluster, which refuses it.
fn employed() -> (Project, Company) {
    let mut project = Project::new("k8s_yaml('k8s.yaml')");
    declare(&project, &[config_map("notes", json!({}))]);
    project.set_env("KUBECONFIG", project.scratch("kubeconfig").to_str().unwrap());
    let company = Company::start(&project);
    (project, company)
}

/// `cluster` overrides the usual fields.
fn write_kubeconfig(
    project: &Project,
    company: &Company,
    user: &Value,
    mut cluster: Value,
) -> String {
    let fields = cluster.as_object_mut().unwrap();
    fields.entry("server").or_insert(format!("https://127.0.0.1:{}", company.port).into());
    fields.insert("certificate-authority".into(), "first".into());
    let text = format!(
        "# Mine.\ncurrent-context: work\n\
         contexts: [{{name: work, context: {{cluster: kind-work, user: me}}}}]\n\
         clusters: [{{name: kind-work, cluster: {cluster}}}]\n\
         users: [{{name: me, user: {user}}}]\n"
    );
    fs::write(project.scratch("kubeconfig"), &text).unwrap();
    text
}

/// The script runs beside the project, and `answer STATUS` prints its credentials.
fn with_plugin(project: &Project, company: &Company, script: &str) {
    let script = format!(r#"cd ..; answer() {{ printf '{{"status": %s}}' "$1"; }}; {script}"#);
    let version = "client.authentication.k8s.io/v1";
    let user = json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}});
    write_kubeconfig(project, company, &user, json!({}));
}

const DEVICE_LOGIN: &str = r#"while [ -e not-yet ]; do sleep 0.05; done
    echo $$ >pid; printf 'Enter the code ABCD' >&2
    until rm entered 2>/dev/null || [ ! -e pid ]; do sleep 0.05; done; answer '{"token": "device"}'"#;

#[test]
fn a_plugins_prompt_is_shown_while_it_waits() {
    let (project, company) = employed();
    with_plugin(&project, &company, DEVICE_LOGIN);
    for command in ["ci", "up --stream", "down", "doctor"] {
        let running = project.start(command);
        running.await_output("Enter the code ABCD");
        project.write("../entered", "");
        running.until("the login", || company.seen.lock().callers.contains(&"device".into()));
        drop(running);
        company.seen.lock().callers.clear();
    }

    project.write("../not-yet", "");
    let mut ui = Terminal::start(&project, "up");
    fs::remove_file(project.scratch("not-yet")).unwrap();
    ui.see("Cluster login: Enter the code ABCD");
    project.write("../entered", "");
    ui.until("the notice to go", |ui| !ui.screen().contents().contains("Cluster login"));
}

#[test]
fn a_plugin_that_waits_ends_with_kilter() {
    let (project, company) = employed();
    with_plugin(&project, &company, DEVICE_LOGIN);
    let up = project.start("up --stream");
    up.await_output("Enter the code ABCD");
    up.quit();
    until("the plugin to end", || !is_alive(project.pid("../pid")));
}

#[test]
fn a_plugin_that_keeps_failing_is_shown_once() {
    let (project, company) = employed();
    with_plugin(&project, &company, "echo >>runs; echo 'Your session is over' >&2; exit 1");
    let up = project.start("up --stream");
    up.until("three attempts", || project.read("../runs").len() >= 3);
    assert_eq!(up.count("Your session is over\n"), 1, "{}", up.output());
    assert_has(&up.output(), "the credential plugin sh failed: Your session is over");
}

#[test]
fn a_prompt_is_shown_again_after_a_login_that_failed() {
    let (project, company) = employed();
    let script = "echo 'Open the page' >&2; mkdir tried 2>/dev/null && exit 1; exec sleep 600";
    with_plugin(&project, &company, script);
    let up = project.start("up --stream");
    up.until("the second prompt", || up.count("Open the page\n") == 2);
    up.quit();
}

#[test]
fn a_plugin_gives_way_to_a_token_unless_that_is_empty() {
    let (project, company) = employed();
    let exec = json!({"command": "echo", "args": [r#"{"status": {"token": "plugin"}}"#]});
    for (token, caller) in [("own", "own"), ("", "plugin")] {
        write_kubeconfig(&project, &company, &json!({"token": token, "exec": exec}), json!({}));
        project.ok("doctor");
        assert_eq!(company.seen.lock().callers.last().unwrap(), caller);
    }
}

#[test]
fn a_malformed_kubeconfig_is_not_quoted() {
    let (project, _company) = employed();
    project.write("../kubeconfig", "users:\n- name: me\n  user: {token: open-sesame, bad: [}\n");
    for command in ["doctor", "ci"] {
        let output = project.run(command).all();
        assert_has(&output, "line 3");
        assert!(!output.contains("open-sesame"), "{output}");
    }
}

#[test]
fn a_certificate_is_renewed_when_it_expires_though_nothing_refuses_it() {
    let (project, company) = employed();
    for (name, expires) in [("first", Some(jiff::Timestamp::now())), ("second", None)] {
        let status = json!({
            "clientCertificateData": project.read(format!("../{name}")),
            "clientKeyData": project.read("../key"),
            "expirationTimestamp": expires,
        });
        project.write(format!("../{name}.json"), status.to_string());
    }
    let script = r#"answer "$(cat first.json)"; cp second.json first.json; echo >>runs"#;
    with_plugin(&project, &company, script);
    let up = project.up();
    up.until("the second certificate", || {
        project.run("trigger uncategorized");
        company.seen.lock().callers.contains(&"second".into())
    });
    assert_eq!(company.seen.lock().callers[0], "first");
    assert_eq!(project.read("../runs"), "\n\n");
}

/// Returns the kubeconfig's text.
fn with_expired_oidc(project: &Project, company: &Company) -> String {
    let user = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("https://127.0.0.1:{}", company.port),
        "idp-certificate-authority": project.scratch("first"),
        "client-id": "kubernetes", "id-token": id_token("id-0", -1), "refresh-token": "refresh-0",
    }}});
    write_kubeconfig(project, company, &user, json!({}))
}

#[test]
fn a_rotated_refresh_token_is_spent_once_and_saved_in_the_users_own_kubeconfig() {
    let (project, company) = employed();
    let before = with_expired_oidc(&project, &company);
    fs::rename(project.scratch("kubeconfig"), project.scratch("dotfile")).unwrap();
    symlink("dotfile", project.scratch("kubeconfig")).unwrap();

    project.write("../kubeconfig.lock", "");
    assert_has(&project.fails("ci"), "the kubeconfig is locked");
    assert_eq!(company.seen.lock().refreshes, 0);
    fs::remove_file(project.scratch("kubeconfig.lock")).unwrap();

    [(); 3].map(|()| project.start("doctor")).into_iter().for_each(|doctor| drop(doctor.wait()));
    assert_eq!(company.seen.lock().refreshes, 1);
    assert!(company.seen.lock().callers.iter().all(|caller| caller == "id-1"));
    let id_token_in =
        |text: &str| text.split('"').find(|it| it.ends_with(".signature")).unwrap().to_owned();
    let after = project.read("../dotfile");
    let expected = before.replace(&id_token_in(&before), &id_token_in(&after));
    assert_eq!(after, expected.replace("refresh-0", "refresh-1"));
    assert!(project.scratch("kubeconfig").is_symlink());
    assert!(!project.scratch("kubeconfig.lock").exists());

    with_expired_oidc(&project, &company);
    assert_has(&project.fails("ci"), "400 Bad Request: invalid_grant");
}

#[test]
fn an_oidc_user_with_a_certificate_sends_both() {
    let (project, company) = employed();
    let identity = r#"user: {"client-certificate": "first", "client-key": "key", "#;
    let kubeconfig = with_expired_oidc(&project, &company).replace("user: {", identity);
    project.write("../kubeconfig", kubeconfig).ok("doctor");
    let seen = company.seen.lock();
    assert_eq!(seen.callers[0], "id-1");
    assert_eq!(seen.certificates.last().unwrap(), "first");
}

#[test]
#[ignore = "needs the rig"]
fn a_tiltfiles_kubectl_does_not_log_the_user_out() {
    let (project, company) = employed();
    with_expired_oidc(&project, &company);
    project.write("Tiltfile", "local_resource('ask', 'kubectl get --raw /version')");
    project.ok("ci");
    assert_has(&project.read("../kubeconfig"), "refresh-1");
    project.kubectl("get --raw /version");
    assert_eq!(company.seen.lock().callers, ["id-1", "id-1"]);
}

#[test]
fn the_cluster_and_docker_take_the_proxies_that_kubectl_and_docker_do() {
    let (mut project, company) = employed();
    let proxy = format!("me:p%40ss@127.0.0.1:{}", company.proxy_port);
    let tunnels = |project: &Project, cluster| {
        write_kubeconfig(project, &company, &json!({"token": "t"}), cluster);
        project.ok("doctor");
        assert!(!std::mem::take(&mut company.seen.lock().callers).is_empty());
        std::mem::take(&mut company.seen.lock().tunnels).concat()
    };
    let named = json!({"server": format!("https://api.localhost:{}", company.port)});
    project.set_env("HTTPS_PROXY", &proxy);
    project.set_env("NO_PROXY", "10.0.0.0/99");
    assert_eq!(tunnels(&project, json!({})), "");
    let asked = tunnels(&project, named);
    assert_has(&asked, "CONNECT api.localhost:");
    assert_has(&asked, "Basic bWU6cEBzcw==");

    project.set_env("HTTPS_PROXY", "not an address");
    project.set_env("NO_PROXY", "*");
    let own = json!({"proxy-url": format!("http://{proxy}")});
    assert_has(&tunnels(&project, own), "CONNECT 127.0.0.1:");

    project.set_env("NO_PROXY", ",");
    project.set_env("HTTP_PROXY", &proxy);
    project.set_env("DOCKER_HOST", &format!("tcp://engine.localhost:{}", company.port));
    assert_has(&tunnels(&project, json!({})), "CONNECT engine.localhost:");
    let dead = format!("127.0.0.1:{}", free_port());
    project.set_env("HTTP_PROXY", &dead);
    assert_has(&project.ok("doctor"), &format!("through the proxy {dead}"));
}
