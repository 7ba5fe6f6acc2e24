//! `kilter init`. Whatever it writes must load, so each test also asks for the plan.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{compose::Stack, kubernetes::config_map, project::*};

const SERVER: &str = "FROM localhost:5001/base\nWORKDIR /app\nCOPY src src\nEXPOSE 8000\n";

fn holding(files: &[(&str, &str)]) -> Project {
    let project = Project::new("");
    fill(&project, files);
    project
}

fn fill(project: &Project, files: &[(&str, &str)]) {
    project.sh("rm -f Tiltfile compose.yaml").expect_code(0);
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
}

fn workload(name: &str, image: &str, ports: &[u16]) -> String {
    let ports = ports.iter().map(|port| json!({"containerPort": port})).collect_vec();
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "main", "image": image, "ports": ports}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let metadata = json!({"name": name});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
        .to_string()
}

/// Runs `init`, and gives each resource of the plan as its name, images, forwards and server.
#[track_caller]
fn init(project: &Project) -> Vec<String> {
    project.ok("init");
    plan(project)
}

#[track_caller]
fn plan(project: &Project) -> Vec<String> {
    let output = project.run("plan --json").expect_code(0);
    assert!(!output.stderr.contains("WARNING"), "{}", output.stderr);
    let plan: Value = serde_json::from_str(&output.stdout).unwrap();
    let summary = |resource: &Value| {
        let items = |key: &str| resource[key].as_array().unwrap().iter();
        let all =
            [&resource["name"]].into_iter().chain(items("images")).chain(items("port_forwards"));
        let all = all.chain(items("serve_cmd").skip(2));
        all.map(|it| it.as_str().map_or(it.to_string(), Into::into)).join(" ")
    };
    plan["resources"].as_array().unwrap().iter().map(summary).sorted().collect()
}

/// The same Tiltfile with its suggested live updates, and with the rig allowed.
fn uncomment(project: &Project) {
    let text = project.read("Tiltfile").replace("\n    # ", "\n    ");
    project.write("Tiltfile", format!("allow_k8s_contexts('rig')\n{text}"));
}

#[track_caller]
fn assert_tilt_loads(project: &Project, names: &[&str]) {
    let result = project.sh("tilt alpha tiltfile-result").expect_code(0).stdout;
    let result: Value = serde_json::from_str(&result).unwrap();
    let found =
        result["Manifests"].as_array().unwrap().iter().map(|it| it["Name"].as_str().unwrap());
    assert_eq!(found.sorted().collect_vec(), names);
}

#[test]
fn an_empty_folder_gets_a_starter_that_runs_and_is_never_overwritten() {
    let project = holding(&[]);
    assert_has(&project.fails("ci"), "`kilter init` writes one");
    let printed = project.ok("init --print");
    assert!(!project.path("Tiltfile").exists());
    project.ok("init");
    assert_eq!(project.read("Tiltfile"), printed);
    assert_has(&project.ok("ci"), "hello │ Hello!");

    project.write("Tiltfile", "mine");
    assert_has(&project.fails("init"), "there is a Tiltfile here already");
    assert_eq!((project.ok("init --print"), project.read("Tiltfile")), (printed, "mine".into()));
    project.sh("rm Tiltfile; ln -s elsewhere Tiltfile").expect_code(0);
    project.fails("init");
    assert!(!project.path("elsewhere").exists());
}

#[test]
fn images_go_to_the_workloads_that_name_them() {
    let project = holding(&[
        ("users/api/Dockerfile", SERVER),
        ("users/api/src/main", ""),
        ("orders/api/Dockerfile", "FROM shop-base\nCOPY . /app\n"),
        ("orders/api/main", ""),
        ("base.Dockerfile", "FROM scratch\n"),
        ("docker/web.Dockerfile", "FROM node\nWORKDIR /w\nCOPY ui/package*.json .\nCOPY ui .\n"),
        ("ui/package.json", "{}"),
        ("docker/postgres/Dockerfile", "FROM postgres:16\n"),
        ("k8s/users.yaml", &workload("users", "ghcr.io/shop/users-api:1.2", &[])),
        ("k8s/orders.yaml", &workload("orders", "orders-api", &[8000, 443])),
        ("k8s/front.yaml", &workload("front", "shop-web", &[80])),
        ("k8s/db.yaml", &workload("db", "postgres:16", &[5432])),
    ]);
    let expected = [
        "db [5432,5432]",
        "front shop-web [8080,80]",
        "orders shop-base orders-api [8000,8000] [8443,443]",
        "users ghcr.io/shop/users-api [8001,8000]",
    ];
    assert_eq!(init(&project), expected);
    insta::assert_snapshot!(project.read("Tiltfile"));
    uncomment(&project);
    assert_eq!(plan(&project), expected);
}

#[test]
fn one_description_of_the_project_is_taken_and_the_rest_are_comments() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let with_namespace = |workload: String| format!("{namespace}\n---\n{workload}");
    let project = holding(&[
        ("Dockerfile", "FROM scratch\nCOPY out/server /\n"),
        ("deploy/dev/api.yaml", &with_namespace(workload("api", "controller", &[]))),
        ("deploy/dev/cache.yaml", &with_namespace(workload("cache", "redis", &[]))),
        ("deploy/dev/config.yaml", &config_map("settings", json!({})).to_string()),
        ("deploy/dev/broken.yaml", &workload("broken", "${IMAGE}", &[])),
        ("deploy/all-in-one.yaml", &workload("api", "controller", &[])),
        ("deploy/prod/backup.yaml", &workload("backup", "restic/restic", &[])),
        ("deploy/prod/config.yaml", &config_map("live", json!({})).to_string()),
        ("deploy/remote/kustomization.yaml", "resources: ['https://localhost:9/base']"),
        ("kind.yaml", "{apiVersion: kind.x-k8s.io/v1alpha4, kind: Cluster, metadata: {name: a}}"),
        ("node_modules/x/k8s.yaml", &workload("theirs", "x", &[])),
        ("out/k8s.yaml", &workload("generated", "x", &[])),
        (".gitignore", "out"),
    ]);
    assert_eq!(init(&project), ["api controller", "cache", "uncategorized"]);
    insta::assert_snapshot!(project.read("Tiltfile"));
}

#[test]
fn a_missing_namespace_is_made_and_the_clusters_own_is_left_alone() {
    let placed = |namespace: &str, name: &str, image: &str| {
        let mut object: Value = serde_json::from_str(&workload(name, image, &[])).unwrap();
        object["metadata"]["namespace"] = namespace.into();
        object.to_string()
    };
    let project = holding(&[
        ("k8s/db.yaml", &placed("shop", "db", "postgres")),
        ("k8s/metrics.yaml", &placed("kube-system", "metrics", "registry.k8s.io/metrics-server")),
    ]);
    assert_eq!(init(&project), ["db", "uncategorized"]);
    assert_has(&project.ok("plan --json"), "Namespace");
    assert_has(&project.read("Tiltfile"), "itself:\n# k8s_yaml('k8s/metrics.yaml')");
}

#[test]
fn an_image_with_no_dockerfile_is_built_by_spring_boot_or_named() {
    let project = holding(&[
        ("orders/build.gradle", "plugins { id 'org.springframework.boot' }"),
        ("orders/gradlew", ""),
        ("users/pom.xml", "<groupId>org.springframework.boot</groupId>"),
        ("k8s/orders.yaml", &workload("orders", "order-desk", &[])),
        ("k8s/billing.yaml", &workload("billing", "orders-service", &[])),
        ("k8s/users.yaml", &workload("users", "shop/users:0.1", &[])),
        ("k8s/proxy.yaml", &workload("proxy", "someone/proxy", &[])),
    ]);
    assert_eq!(init(&project), ["billing orders-service", "orders", "proxy", "users shop/users"]);
    insta::assert_snapshot!(project.read("Tiltfile"));
}

#[test]
fn the_main_dockerfile_goes_to_the_last_image_whatever_its_dialect() {
    for (text, forwards) in [
        ("FROM python\nENTRYPOINT []\nEXPOSE 9000\n", " [9000,9000]"),
        ("# syntax=other\nFROM python\nINCLUDE+ more\n", ""),
    ] {
        let project = holding(&[
            ("Dockerfile", text),
            ("Dockerfile.tools", "FROM scratch\n"),
            ("manager/dockerfile.go", "package main\n"),
            ("k8s.yaml", &workload("manager", "controller", &[])),
        ]);
        assert_eq!(init(&project), [format!("manager controller{forwards}")]);
        assert_has(&project.read("Tiltfile"), "docker_build('controller', '.')");
    }
}

#[test]
fn a_missing_helm_is_named() {
    let mut project = holding(&[("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}")]);
    project.set_env("PATH", "/nowhere");
    assert_has(&project.ok("init --print"), "does not load: \"helm\": executable file not found");
}

#[test]
fn a_procfile_runs_as_it_is() {
    let procfile =
        "\u{feff}# ours\r\nweb: echo \"on 'port' $PORT\"; sleep 99\r\nrelease: exit 1\r\n";
    let project = holding(&[("Procfile", procfile), (".env", "A=b")]);
    assert_has(&project.fails("check"), "`kilter init` writes one");
    project.ok("init");
    assert_has(&project.read("Tiltfile"), "# dotenv()");
    assert_has(&project.ok("ci"), "web │ on 'port' 5100");
}

#[test]
fn each_package_is_served_after_its_install() {
    let project = holding(&[
        ("package.json", r#"{"scripts": {"dev": "tilt up"}}"#),
        ("pnpm-lock.yaml", ""),
        ("apps/site/package.json", r#"{"scripts": {"start": "node .", "dev": "vite"}}"#),
        ("admin/site/package.json", r#"{"scripts": {"start": "node ."}}"#),
        ("lib/package.json", "not JSON"),
    ]);
    assert_eq!(init(&project), ["install", "site pnpm run start", "site-2 pnpm run dev"]);
    assert_eq!(project.read("Tiltfile").matches("resource_deps=['install']").count(), 2);
    assert_has(&project.read("Tiltfile"), "# 'lib/package.json': expected ident at line 1");
}

#[test]
fn a_manifest_with_a_syntax_error_is_named_with_its_line() {
    let project = holding(&[
        ("api.yaml", "apiVersion: v1\nkind: Pod\nmetadata:\n\tname: api\n"),
        ("template.yaml", "apiVersion: v1\n{{ if .x }}\nkind: Pod\n"),
    ]);
    assert_eq!(init(&project), ["hello"]);
    assert_has(&project.read("Tiltfile"), "api.yaml:4");
    assert!(!project.read("Tiltfile").contains("template.yaml"));
}

/// Each name would end a string or a comment, or drive the terminal, if it were written as it is.
fn fill_with_odd_names(project: &Project) {
    let odd = "');fail('\"\\\n\u{1b}[31m\r\u{202e}é\u{e0041}";
    let at = |path: &str| path.replace('@', odd);
    let scripts = r#"{"scripts": {"dev": "x"}}"#;
    fill(
        project,
        &[
            (&at("@/api/Dockerfile"), "FROM scratch\nCOPY . /app\n"),
            (&at("@/api/@"), ""),
            (&at("@/unused/Dockerfile"), "FROM scratch\n"),
            (&at("@/ui/package.json"), scripts),
            (&at("@.yaml"), &workload("api", "api", &[])),
            (&at("@ broken.yaml"), &workload("broken", odd, &[])),
        ],
    );
    project.write(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xff.yaml"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn file_names_stay_text() {
    let project = holding(&[]);
    fill_with_odd_names(&project);
    assert_eq!(init(&project), ["api api"]);
    let text = project.read("Tiltfile");
    assert!(text.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é')), "{text}");
    uncomment(&project);
    assert_eq!(plan(&project), ["api api"]);
}

#[test]
#[ignore = "needs the rig"]
fn tilt_reads_odd_file_names_alike() {
    let project = Project::on_rig("");
    fill_with_odd_names(&project);
    project.ok("init");
    uncomment(&project);
    assert_tilt_loads(&project, &["api"]);
}

#[test]
#[ignore = "needs the rig"]
fn charts_and_overlays_are_rendered_to_find_their_workloads() {
    let project = Project::on_rig("");
    let image = "{{ .Values.image.repository }}:{{ .Values.image.tag }}";
    let overlay = |prefix| format!("{{resources: [../base], namePrefix: {prefix}-}}");
    fill(
        &project,
        &[
            ("api/Dockerfile", SERVER),
            ("api/src/main", ""),
            ("web/Dockerfile", SERVER),
            ("web/src/main", ""),
            ("chart/Chart.yaml", "{apiVersion: v2, name: api, version: 1.0.0}"),
            ("chart/values.yaml", "image: {repository: '', tag: ''}"),
            ("chart/templates/api.yaml", &workload("{{ .Release.Name }}", image, &[])),
            ("k8s/base/kustomization.yaml", "resources: [web.yaml]"),
            ("k8s/base/web.yaml", &workload("web", "shop/web", &[80])),
            ("k8s/demo/kustomization.yaml", &overlay("demo")),
            ("k8s/local/kustomization.yaml", &overlay("my")),
            ("compose.yaml", "services: {web: {build: web}}"),
        ],
    );
    project.ok("init");
    assert_has(&project.read("Tiltfile"), "\n# docker_compose('compose.yaml')");
    uncomment(&project);
    assert_eq!(plan(&project), ["api api [8000,8000]", "my-web shop/web [8080,80]"]);
    assert_tilt_loads(&project, &["api", "my-web"]);
}

#[test]
#[ignore = "needs the rig"]
fn a_chart_that_serves_several_programs_is_released_for_each() {
    let project = Project::on_rig("");
    fill(
        &project,
        &[
            ("api/Dockerfile", "FROM scratch\n"),
            ("web/Dockerfile", "FROM scratch\n"),
            ("chart/Chart.yaml", "{apiVersion: v2, name: base, version: 1.0.0}"),
            ("chart/values.yaml", "image: example"),
            (
                "chart/templates/it.yaml",
                &workload("{{ .Release.Name }}", "{{ .Values.image }}", &[]),
            ),
            ("deploy/api/values.yaml", "image: registry.example/api"),
            ("deploy/api/values.local.yaml", "image: shop/api"),
            ("deploy/values-web.yaml", "image: shop/web"),
            ("deploy/prod/values-backup.yaml", "image: shop/backup"),
            ("deploy/queue/values.yaml", "{image: other/queue, auth: none, shards: 3}"),
        ],
    );
    project.ok("init");
    uncomment(&project);
    assert_eq!(plan(&project), ["api shop/api", "web shop/web"]);
    assert_tilt_loads(&project, &["api", "web"]);
}

#[test]
#[ignore = "needs the rig"]
fn each_chart_gets_the_values_that_are_for_this_machine() {
    let project = Project::on_rig("");
    fill(
        &project,
        &[
            ("api/helm/values-dev.yaml", "name: api-shared"),
            ("local-values/api.yaml", "name: api-here"),
            ("web/helm/values-dev.yaml", "name: web-dev"),
            ("local-values/web.yaml", "unrelated: true"),
        ],
    );
    for name in ["api", "web"] {
        let about = format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}");
        project.write(format!("{name}/helm/Chart.yaml"), about);
        project.write(format!("{name}/helm/values.yaml"), "name: plain");
        let template = workload("{{ .Values.name }}", "nginx", &[]);
        project.write(format!("{name}/helm/templates/it.yaml"), template);
    }
    project.ok("init");
    uncomment(&project);
    assert_eq!(plan(&project), ["api-here", "web-dev"]);
}

#[test]
#[ignore = "needs the rig"]
fn a_lone_dockerfile_gets_a_container() {
    let mut stack = Stack::new("", "");
    let (name, port) = (stack.namespace.clone().unwrap(), free_port());
    // The folder names the Compose project.
    stack.0.dir = stack.scratch(&name);
    let serve = format!("EXPOSE {port}\nSTOPSIGNAL KILL\nCMD httpd -f -p {port} -h /www\n");
    stack.write("Dockerfile", format!("FROM localhost:5001/base\nCOPY www /www\n{serve}"));
    stack.write("www/page", "served");
    assert_eq!(init(&stack), [format!("{name} {name}-dev")]);
    stack.ok("ci");
    until("the page", || http_get(port, "/page").as_deref() == Some("served"));
    uncomment(&stack);
    assert_tilt_loads(&stack, &[&name]);
}
