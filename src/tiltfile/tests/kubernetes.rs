use std::os::unix::fs::PermissionsExt;

use super::*;

pub fn workload(kind: &str, name: &str, image: &str) -> String {
    let group = if kind == "Job" { "batch" } else { "apps" };
    let (name, namespace) = name.split_once('.').unwrap_or((name, ""));
    format!(
        "---\napiVersion: {group}/v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: {namespace} }}\nspec:\n  template:\n    \
         metadata: {{labels: {{app: {name}}}}}\n    spec: {{containers: [{{name: c, image: '{image}'}}]}}\n"
    )
}

fn core(kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: '{name}'}}\n{rest}\n")
}

pub fn with_yaml(tiltfile: &str, yaml: &[String]) -> Project {
    project(&format!("k8s_yaml('k.yaml')\n{tiltfile}")).with("k.yaml", &yaml.concat())
}

pub fn kubernetes(resource: &Resource) -> (&Kubernetes, &[Arc<Object>]) {
    match &resource.kind {
        Kind::Kubernetes(kubernetes) => match &kubernetes.deploy {
            Deploy::Objects(objects) => (kubernetes, objects),
            Deploy::Custom(_) => (kubernetes, &[]),
        },
        other => panic!("{other:?}"),
    }
}

fn layout(plan: &Plan) -> Vec<String> {
    let ids = |resource| {
        Vec::from_iter(kubernetes(resource).1.iter().map(|object| object.id.to_string())).join(" ")
    };
    plan.resources
        .iter()
        .map(|resource| {
            format!(
                "{} {:?}: {}",
                resource.name,
                kubernetes(resource).0.pod_readiness,
                ids(resource)
            )
        })
        .collect()
}

#[test]
fn objects_are_grouped_named_and_ordered() {
    let project = with_yaml(
        "k8s_resource(new_name='setup', objects=['A:configmap', 'x\\\\:y'])
k8s_resource('j', new_name='migrate', port_forwards=[1, '2:3', 'h:4:5'])
k8s_resource('migrate', port_forwards=port_forward(6, name='n'))",
        &[
            workload("Deployment", "a", "i"),
            workload("Deployment", "a.x", "i"),
            workload("StatefulSet", "a", "i"),
            workload("Job", "j", "i"),
            core("Service", "s", "spec: {selector: {app: a}}"),
            core("Service", "other", "spec: {selector: {app: a, tier: b}}"),
            core("ConfigMap", "a", ""),
            core("List", "", "items: [{apiVersion: v1, kind: Namespace, metadata: {name: 'x:y'}}]"),
        ],
    );
    let plan = project.plan();
    assert_eq!(
        layout(&plan),
        [
            "a:deployment:default Wait: Service/s Deployment/a",
            "a:deployment:x Wait: Deployment/a",
            "a:statefulset Wait: StatefulSet/a",
            "migrate Succeeded: Job/j",
            "setup Auto: Namespace/x:y ConfigMap/a",
            "uncategorized Ignore: Service/other",
        ]
    );
    let forwards = kubernetes(&plan.resources[3]).0.port_forwards.iter();
    let forwards =
        Vec::from_iter(forwards.map(|each| (&*each.host, each.local_port, each.container_port)));
    assert_eq!(forwards, [("", 1, 0), ("", 2, 3), ("h", 4, 5), ("", 6, 0)]);
}

#[test]
fn a_function_can_name_workloads_even_from_another_file() {
    let project = with_yaml("include('lib')", &[workload("Job", "j", "i")]);
    let project =
        project.with("lib", "workload_to_resource_function(lambda id: id.kind + '-' + str(id))");
    assert_eq!(names(&project.plan()), ["Job-j:job:default:batch"]);
}

#[test]
fn mistakes_name_the_call_and_the_manifest() {
    let (web, map) = (workload("Deployment", "web", "i"), core("ConfigMap", "web", ""));
    for (tiltfile, yaml, expected) in [
        (
            "k8s_resource('wbe')",
            web.clone(),
            "Tiltfile:2:1: k8s_resource specified unknown resource \"wbe\". known k8s resources: web",
        ),
        ("k8s_resource('web', objects=['web'])", web.clone() + &map, "not a unique fragment"),
        ("k8s_resource('web', objects=['web'])", web.clone(), "in remaining YAML"),
        ("local_resource('web', 'x')", web.clone(), "local_resource named \"web\" already exists"),
        ("k8s_yaml(blob(''))", web.clone(), "Empty YAML"),
        ("k8s_resource('web', port_forwards='70000')", web.clone(), "valid range"),
        (
            "k8s_kind('ConfigMap', image_json_path='{.no}')",
            map.clone(),
            "k.yaml:2: ConfigMap/web: the JSON path {.no} is not found",
        ),
        ("", map.repeat(2), "k.yaml:7: Duplicate YAML: ConfigMap web"),
        ("", "a: b\n c: d".into(), "Tiltfile:1:1: k8s_yaml: k.yaml:2:3: invalid YAML"),
        ("", "name: x".into(), "k.yaml:1: Object 'Kind' is missing"),
        ("", workload("Job", "j", ""), "names no image"),
        (
            "",
            core("ConfigMap", "c", "data: {port: 80}"),
            "ConfigMap/c: data.port must be text: put it in quotes",
        ),
        ("", core("Secret", "c", "data: {k: not base64}"), "data.k must be base64"),
        (
            "",
            web.replace("name: c,", "env: [{value: on}],"),
            "spec.template.spec.containers[0].env[0].value must be text",
        ),
    ] {
        let error = with_yaml(tiltfile, &[yaml]).error();
        assert!(error.starts_with("Tiltfile:") && error.contains(expected), "{error}");
    }
}

#[test]
fn filter_yaml_matches_parts_of_words() {
    let tiltfile = "print([[o['kind'] for o in decode_yaml_stream(part)] for part in filter_yaml('k.yaml', kind='service')])";
    let project = with_yaml(
        tiltfile,
        &["Service", "Secret", "ServiceAccount"].map(|kind| core(kind, "a", "")),
    );
    assert_eq!(project.printed(), "[[\"Service\", \"ServiceAccount\"], [\"Secret\"]]\n");
}

#[test]
fn a_context_that_might_be_production_must_be_allowed() {
    let load = |tiltfile: &str, product| {
        let context = KubeContext { name: "prod".into(), product, ..KubeContext::default() };
        Project {
            loader: Loader::new("up", Some(context)),
            ..with_yaml(tiltfile, &[core("ConfigMap", "a", "")])
        }
        .load()
        .plan
    };
    assert!(load("", Product::Other).unwrap_err().contains("Stop! prod might be production"));
    assert!(
        load("local('true')\nallow_k8s_contexts('prod')", Product::Other)
            .unwrap_err()
            .contains("Refusing to run 'local'")
    );
    load("allow_k8s_contexts([k8s_context()])\nlocal('true')", Product::Other).unwrap();
    load("local('true')", Product::Kind).unwrap();
}

#[test]
fn kustomize_watches_all_that_it_reads() {
    let project = project("k8s_yaml(kustomize('overlay', kustomize_bin='tool', flags=['--x']))")
        .with("tool", "#!/bin/sh\necho \"{apiVersion: v1, kind: ConfigMap, metadata: {name: '$*'}}\"")
        .with("overlay/kustomization.yaml", "resources: [../base, 'https://x.invalid/y']\npatches: [{path: p.yaml}, {patch: 'a: b'}]")
        .with("base/Kustomization", "resources: [d.yaml, ../overlay]\nsecretGenerator: [{files: [k=f], envs: [e]}]");
    fs::set_permissions(project.dir.join("tool"), fs::Permissions::from_mode(0o755)).unwrap();
    let load = project.load();
    assert_eq!(layout(&load.plan.unwrap()), ["uncategorized Ignore: ConfigMap/build --x overlay"]);
    let read = Vec::from_iter(
        load.reads
            .iter()
            .skip(2)
            .map(|read| read.path.strip_prefix(&project.dir).unwrap().to_str().unwrap()),
    );
    assert_eq!(
        read,
        [
            "overlay/kustomization.yaml",
            "base/Kustomization",
            "base/d.yaml",
            "base/f",
            "base/e",
            "overlay/p.yaml"
        ]
    );
}

#[test]
#[ignore = "needs the rig"]
fn helm_marks_hooks_and_generated_values() {
    let hook = |name, hook| {
        core("ConfigMap", name, "")
            .replace("'}", &format!("', annotations: {{helm.sh/hook: '{hook}'}}}}"))
    };
    let project = project(
        "k8s_yaml(helm('chart', name='r', namespace='n', values='v.yaml', set=['b=2']))",
    )
    .with("v.yaml", "a: 1")
    .with("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
    .with(
        "chart/templates/s.yaml",
        &core(
            "Secret",
            "s",
            "stringData:\n  same: '{{ .Values.a }}{{ .Values.b }}'\n  new: x{{ randAlphaNum 20 }}",
        ),
    )
    .with(
        "chart/templates/h.yaml",
        &(hook("bye", "pre-delete, test") + &hook("hello", "pre-install,pre-rollback")),
    )
    .with("chart/templates/tests/t.yaml", &core("ConfigMap", "t", ""));
    let plan = project.plan();
    let objects = kubernetes(&plan.resources[0]).1;
    let facts = Vec::from_iter(
        objects.iter().map(|o| (&*o.id.name, o.only_when_triggered, o.generated.is_some())),
    );
    assert_eq!(facts, [("bye", true, false), ("hello", false, false), ("s", false, true)]);
    assert_eq!(
        (objects[2].id.namespace.as_deref(), objects[2].body["stringData"]["same"].as_str()),
        (Some("n"), Some("12"))
    );
}

#[test]
#[ignore = "needs the rig"]
fn compose_services_become_resources() {
    let project = project(
        "docker_compose('c.yml', project_name='p')
dc_resource('db', new_name='store', labels='data')
docker_build('p_web', '.', dockerfile_contents='FROM scratch')",
    )
    .with(
        "c.yml",
        "services: {web: {build: ., depends_on: [db], ports: ['81:80']}, db: {image: db}}",
    );
    let plan = project.plan();
    assert_eq!(names(&plan), ["store", "web"]);
    let web = &plan.resources[1];
    assert_eq!(
        (&*web.resource_deps[0], &*web.images[0].name, web.links.len()),
        ("store", "p_web", 1)
    );
}
