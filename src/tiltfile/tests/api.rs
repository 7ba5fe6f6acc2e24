use serde_json::{Value, json};

use super::{kubernetes::kubernetes, *};
use crate::tiltfile::compile_object;

fn compile(kind: &str, spec: Value) -> Result<ApiObject, String> {
    let body = json!({"apiVersion": "tilt.dev/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": spec, "status": 1});
    v1alpha1::Declaration::from_json(&body)
        .and_then(|declaration| compile_object(declaration, "/base".as_ref(), &[], &[]))
        .map_err(|error| format!("{error:#}"))
}

#[test]
fn a_command_waits_for_its_button() {
    let spec = json!({"args": ["a"], "env": ["K=v=w"], "restartOn": null,
        "startOn": {"uiButtons": ["b"], "startAfter": "2030-01-01T00:00:00.000000Z"},
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "h", "value": "v"}]}}});
    let object = compile("Cmd", spec).unwrap();
    let resource = object.resource.clone().unwrap();
    let Kind::Local(local) = &resource.kind else { panic!() };
    assert_eq!(
        local.serve_cmd,
        Some(Cmd { env: vec![("K".into(), "v=w".into())], ..Cmd::new(["a"]).in_dir("/base") })
    );
    let action = ProbeAction::HttpGet {
        url: "http://localhost:80/".into(),
        headers: vec![("h".into(), "v".into())],
    };
    assert_eq!(local.readiness_probe, Some(Probe::with_defaults(action, [0; 5])));
    assert!(!resource.auto_init);
    let starts = |button, year| {
        object.starts_on_click(button, format!("{year}-01-01T00:00:00Z").parse().unwrap())
    };
    assert_eq!([starts("b", 2031), starts("b", 2029), starts("c", 2031)], [true, false, false]);
}

#[test]
fn an_object_keeps_the_fields_and_spellings_that_it_was_given() {
    let spec = json!({"yaml": "", "applyCmd": {"args": [], "dir": "/a"}, "timeout": "90s",
        "serverSideApply": false, "podLogStreamTemplateSpec": {"sinceTime": "2030-01-01T01:00:00+01:00"},
        "portForwardTemplateSpec": {"forwards": [{"localPort": 0}]}, "restartOn": {}});
    assert_eq!(compile("KubernetesApply", spec.clone()).unwrap().to_json()["spec"], spec);
}

#[test]
fn a_scripts_mistakes_are_named() {
    for (kind, spec, expected) in [
        ("Pod", json!({}), "cannot create objects of kind \"Pod\""),
        ("Cmd", json!({"arg": []}), "unknown field spec.arg. Did you mean \"args\"?"),
        ("Cmd", json!({"args": ["a", 1]}), "Cmd \"x\" is invalid: spec.args[1] must be a string"),
        ("Cmd", json!([]), "spec must be a mapping"),
        ("Cmd", json!({"env": "a"}), "spec.env must be a list"),
        (
            "Cmd",
            json!({"readinessProbe": {"tcpSocket": {"port": "80"}}}),
            "spec.readinessProbe.tcpSocket.port must be a whole number",
        ),
        ("Cmd", json!({"startOn": {"startAfter": "x"}}), "startAfter: \"x\" is not a time"),
        ("UIButton", json!({"disabled": 1}), "spec.disabled must be true or false"),
        (
            "UIButton",
            json!({"inputs": [{"txt": {}}]}),
            "spec.inputs[0].txt. Did you mean \"text\"?",
        ),
        ("KubernetesApply", json!({"timeout": "1"}), "spec.timeout: \"1\" is not a duration"),
        ("ExtensionRepo", json!({"url": "a"}), "\"x\" is invalid: its url must start with"),
        ("ConfigMap", json!({}), "unknown field spec"),
        ("FileWatch", json!(null), "watchedPaths cannot be empty"),
        ("KubernetesApply", json!({"yaml": "a", "imageMaps": ["i"]}), "builds no image"),
        (
            "KubernetesDiscovery",
            json!({"watches": [{"namespace": "n"}], "cluster": "c"}),
            "the only cluster",
        ),
    ] {
        let error = compile(kind, spec).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn selectors_take_expressions() {
    let expressions = json!([{"key": "b", "operator": "NotIn", "values": ["1"]}, {"key": "c", "operator": "Exists"}]);
    let spec =
        json!({"extraSelectors": [{"matchLabels": {"a": "1"}, "matchExpressions": expressions}]});
    let resource = compile("KubernetesDiscovery", spec).unwrap().resource.unwrap();
    let selects = |keys: &str| {
        kubernetes(&resource).0.pod_selectors[0]
            .matches(&keys.chars().map(|key| (key.into(), "1".into())).collect())
    };
    assert_eq!(["ac", "abc", "a", "c"].map(selects), [true, false, false, false]);
}

#[test]
fn an_apply_gets_its_images_and_their_bases() {
    let project = project(
        "docker_build('base', '.', dockerfile_contents='FROM scratch')
docker_build('a/b', '.', dockerfile_contents='FROM base')
v1alpha1.kubernetes_apply('x', yaml='{apiVersion: x/v1, kind: K, image: a/b}', image_maps=['a_b'], image_locators=[{'path': '{.image}'}])",
    );
    let resource = project.plan().objects[0].resource.clone().unwrap();
    assert_eq!(
        Vec::from_iter(resource.images.iter().map(|image| (&*image.name, image.deployed))),
        [("base", false), ("a/b", true)]
    );
    assert_eq!(kubernetes(&resource).1[0].image_slots[0].pointer, "/image");
}
