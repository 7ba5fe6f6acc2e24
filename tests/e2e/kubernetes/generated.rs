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
fn an_edit_that_touches_a_generated_value_is_not_dropped_in_silence() {
    let template = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n\
                    stringData:\n  token: {{ .Values.host }}{{ randAlphaNum 12 }}\n";
    let project = chart(template, "");
    project.ok("ci");
    let token = decoded(&project, "secret/db", "token");
    let kept = "Secret/db keeps the values that its chart generated earlier: data.token";
    assert_has(&project.ok("ci"), kept);

    project.write("values.yaml", "host: two");
    assert_has(&project.ok("ci"), "The chart now gives data.token of Secret/db another length");
    assert_eq!(decoded(&project, "secret/db", "token"), token);
    project.kubectl("delete secret db");
    project.ok("ci");
    assert!(decoded(&project, "secret/db", "token").starts_with("two"));
}
