//! What a Helm chart generates anew on each render.

use base64::prelude::*;

use super::*;
use crate::project::assert_has;

const PASSWORDS: &str = r#"
{{- $password := .Values.password | default (randAlphaNum 16) }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ $password | b64enc }}
  binary: {{ randBytes 32 }}
stringData:
  url: postgres://app:{{ $password }}@{{ .Values.host }}/shop
  made: {{ now | quote }}
{{- if .Values.more }}
---
apiVersion: v1
kind: Secret
metadata: {name: more}
stringData: {login: "app:{{ $password }}", own: {{ randAlphaNum 16 | quote }} }
{{- end }}
"#;

const CERTIFICATES: &str = r#"
{{- $ca := genCA "ca" 365 }}
{{- $cert := genSignedCert "hook" nil (list .Values.host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data:
  crt: {{ $cert.Cert | b64enc }}
  key: {{ $cert.Key | b64enc }}
  signing: {{ genPrivateKey "ecdsa" | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook}
data:
  caBundle: {{ $ca.Cert | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: client}
data:
  config: |
    ca: |
{{ $ca.Cert | indent 6 }}
"#;

fn chart(template: &str, more: &str) -> Project {
    let tiltfile = "allow_k8s_contexts('rig')\nk8s_yaml(helm('chart', values='values.yaml'))";
    let project = Project::on_rig(&format!("{tiltfile}\n{more}"));
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    project.write("chart/templates/main.yaml", template).write("values.yaml", "host: one");
    project
}

fn decoded(project: &Project, object: &str, key: &str) -> String {
    let encoded = live(project, object, &format!(".data.{key}"));
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

/// Adds a Deployment that prints its environment, and one that is restarted by a checksum.
fn add_readers(project: &Project) {
    let mut web = deployment("web", "echo ${url#*@} $password; sleep 1000");
    pod_spec(&mut web)["containers"][0]["env"] = ["url", "password"]
        .map(|key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}))
        .into();
    let mut summed = deployment("summed", "sleep 1000");
    summed["spec"]["template"]["metadata"]["annotations"] = json!({"checksum/secret":
        "{{ include (print $.Template.BasePath `/main.yaml`) . | sha256sum }}"});
    project.write("chart/templates/readers.yaml", format!("{web:#}\n---\n{summed:#}"));
}

fn generations(project: &Project) -> String {
    live(project, "deploy", ".items[*].metadata.generation")
}

#[test]
#[ignore = "needs the rig"]
fn a_generated_password_outlasts_starts_and_edits_until_it_is_set() {
    let project = chart(PASSWORDS, "");
    add_readers(&project);
    project.ok("ci");
    let (data, password) =
        (live(&project, "secret/db", ".data"), decoded(&project, "secret/db", "password"));
    assert_has(&project.ok("ci"), "Secret/db unchanged");
    assert_eq!(live(&project, "secret/db", ".data"), data);
    assert_eq!(generations(&project), "1 1");

    project.write("values.yaml", "{host: second, more: true}");
    let up = project.up();
    up.await_output("│ second/shop [redacted secret db:password]");
    up.await_output("Deployment/summed updated");
    assert!(!up.output().contains(&password));
    up.quit();
    assert_eq!(
        decoded(&project, "secret/db", "url"),
        format!("postgres://app:{password}@second/shop")
    );
    assert_eq!(decoded(&project, "secret/more", "login"), format!("app:{password}"));

    project.kubectl("delete secret db");
    project.ok("ci");
    assert_eq!(decoded(&project, "secret/db", "password"), password);

    project.write("values.yaml", "{host: second, password: chosen}");
    project.ok("ci");
    assert_eq!(decoded(&project, "secret/db", "url"), "postgres://app:chosen@second/shop");
}

#[test]
#[ignore = "needs the rig"]
fn a_generated_password_outlasts_a_reload_a_trigger_and_a_disable() {
    let project = chart(PASSWORDS, "k8s_resource(new_name='db', objects=['db'])");
    project.ok("ci");
    let data = live(&project, "secret/db", ".data");
    let up = project.up();
    up.await_output("Secret/db unchanged");
    project.write("values.yaml", "{host: one, unused: 1}");
    up.await_count("Secret/db unchanged", 2);
    project.kubectl("delete secret db");
    project.ok("trigger db");
    up.await_output("Secret/db created");
    project.ok("disable db");
    up.await_output("Keeping Secret/db");
    up.quit();
    project.ok("ci");
    assert_eq!(live(&project, "secret/db", ".data"), data);
    project.ok("down");
    assert!(!stands(&project, "secret/db"));
}

#[test]
#[ignore = "needs the rig"]
fn certificates_are_kept_or_renewed_together_across_resources() {
    let resources = "k8s_resource(new_name='tls', objects=['tls'])\n\
                     k8s_resource(new_name='hook', objects=['hook'], resource_deps=['tls'])";
    let project = chart(CERTIFICATES, resources);
    let deploy = |host: &str| {
        project.write("values.yaml", format!("host: {host}")).ok("ci");
        let files = [("secret/tls", "crt"), ("secret/tls", "key"), ("cm/hook", "caBundle")];
        for (object, key) in files {
            project.write(format!("../{key}"), decoded(&project, object, key));
        }
        let check = format!(
            "cd .. && openssl verify -CAfile caBundle -verify_hostname {host} crt && \
             [ \"$(openssl x509 -in crt -pubkey -noout)\" = \"$(openssl pkey -in key -pubout)\" ]"
        );
        project.sh(&check).expect_code(0);
        let config = live(&project, "cm/client", ".data.config").replace("\n  ", "\n");
        assert_has(&config, project.read("../caBundle").trim());
        ["crt", "signing"].map(|key| decoded(&project, "secret/tls", key))
    };
    let first = deploy("one");
    assert_eq!(deploy("one"), first);

    let renamed = deploy("two");
    assert_eq!(renamed[1], first[1], "a key that is no certificate's is kept");
    for missing in ["secret/tls", "cm/hook", "cm/client"] {
        project.kubectl(&format!("delete {missing}"));
        deploy("two");
    }

    // A start that deploys only one of them leaves the next to mend the rest.
    project.kubectl("delete secret tls");
    project.ok("ci tls");
    let mended = deploy("two");
    assert_eq!(deploy("two"), mended);
}

#[test]
#[ignore = "needs the rig"]
fn an_edit_of_how_a_kept_value_is_made_fails_the_run_until_the_user_decides() {
    let secret = |token: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData:\n  token: {token}\n"
        )
    };
    let project = chart("", "");
    let put = |token| project.write("chart/templates/main.yaml", secret(token));
    let token = || decoded(&project, "secret/db", "token");
    let follow = |error: &str, advice: &str| {
        let line = error.lines().find(|line| line.contains(advice)).expect(error);
        project.sh(line.split('`').nth(1).unwrap()).expect_code(0);
        project.ok("ci");
    };
    put("v1{{ randAlphaNum 12 }}").ok("ci");
    let first = token();
    let kept = "Secret/db keeps the values that its chart generated earlier: data.token";
    assert_has(&put("at=v1{{ 12 | randAlphaNum }}").ok("ci"), kept);
    assert_eq!(token(), format!("at={first}"));

    let refused = "the chart now generates data.token of Secret/db in another way";
    for edited in
        ["v2{{ randAlphaNum 12 }}", "v1{{ randAlphaNum 13 }}", "v1{{ randAlphaNum 12 | upper }}"]
    {
        assert_has(&put(edited).fails("ci"), refused);
    }
    follow(&project.fails("ci"), "To go on with the live value");
    assert_eq!(token(), first);

    follow(&put("{{ encryptAES `key` .Values.host | quote }}").fails("ci"), "To get a new one");
    let encrypted = token();
    assert!(encrypted != first && project.ok("ci").contains("Secret/db unchanged"));
    assert_has(&project.write("values.yaml", "host: onf").fails("ci"), refused);
    assert_eq!(token(), encrypted);
}

#[test]
#[ignore = "needs the rig"]
fn an_edit_is_seen_in_a_packed_chart_and_in_a_values_file_and_numbers_are_kept() {
    let project = chart(CERTIFICATES, "");
    let inner = "{apiVersion: v1, kind: ConfigMap, metadata: {name: inner}, data: {
        own: {{ randAlpha (int .Values.length) }} , given: {{ tpl .Values.given . }} }}\n---
{apiVersion: v1, kind: Service, metadata: {name: inner}, spec: {ports: [{port: {{ randInt 1000 60000 }} }]}}";
    project.write("inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}");
    project.write("inner/templates/all.yaml", inner.replace("}}\n---", "} }\n---"));
    project.sh("helm package inner --destination chart/charts").expect_code(0);
    let values = |own: u8, given: u8| {
        let inner = format!("{{length: {own}, given: \"{{{{ randAlpha {given} }}}}\"}}");
        project.write("values.yaml", format!("host: one\ninner: {inner}"))
    };
    values(9, 9).ok("ci");
    assert_has(&project.ok("ci"), "Service/inner unchanged");
    assert_has(&values(8, 9).fails("ci"), "generates data.own of ConfigMap/inner");
    assert_has(&values(9, 8).fails("ci"), "generates data.given of ConfigMap/inner");
    values(9, 9).ok("ci");
}

#[test]
#[ignore = "needs the rig"]
fn pods_that_read_the_hash_of_a_chosen_password_restart_only_when_that_is_edited() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  url: none\n  \
                  password: {{ htpasswd `admin` .Values.host }}\n";
    let project = chart(secret, "");
    add_readers(&project);
    project.ok("ci");
    project.ok("ci");
    assert_eq!(generations(&project), "1 1");
    project.write("values.yaml", "host: two").ok("ci");
    assert_eq!(generations(&project), "2 2");
}

#[test]
#[ignore = "needs the rig"]
fn a_reader_that_starts_before_its_generated_secret_is_left_alone_until_that_is_edited() {
    let late = "k8s_resource(new_name='db', objects=['db'], resource_deps=['web'])";
    let project = chart(PASSWORDS, "");
    add_readers(&project);
    project.ok("ci");
    project.kubectl(r#"patch secret db -p '{"stringData": {"theirs": "added"}}'"#);
    let output = project.write("Tiltfile", project.read("Tiltfile") + late).ok("ci");
    assert!(!output.contains("Dependency Updated"), "{output}");
    assert_eq!(generations(&project), "1 1");
    project.write("values.yaml", "host: two");
    project.up().await_output("│ two/shop");
}

#[test]
#[ignore = "needs the rig"]
fn pods_get_a_value_that_is_generated_anew_while_kilter_runs() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  url: none\n  \
                  password: {{ .Values.host }}{{ randAlphaNum 8 }}\n";
    let project = chart(secret, "secret_settings(disable_scrub=True)");
    add_readers(&project);
    let up = project.up();
    up.await_output("│ none one");
    project.write("values.yaml", "host: two");
    up.await_output("in another way");
    project.kubectl("delete secret db");
    project.ok("trigger uncategorized");
    up.await_output("│ none two");
}

#[test]
#[ignore = "needs the rig"]
fn pods_restart_for_a_renewed_certificate_only_once_its_late_owner_has_applied_it() {
    let project = chart(CERTIFICATES, "");
    let mut web = deployment("web", "sleep 1000");
    pod_spec(&mut web)["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "tls"}}]);
    project.write("chart/templates/web.yaml", format!("{web:#}")).ok("ci");
    let late = "k8s_resource(new_name='tls', objects=['tls', 'hook', 'client'], auto_init=False)";
    project.write("Tiltfile", project.read("Tiltfile") + late).write("values.yaml", "host: two");
    let up = project.up();
    project.ok("wait web");
    assert_eq!(generations(&project), "1");
    project.ok("trigger tls --wait");
    up.until("new pods", || generations(&project) == "2");
}
