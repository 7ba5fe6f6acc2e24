//! Plays Shipwright's controller, against the rig's API server and registry. Statuses and pods
//! have the shape that Shipwright 0.20 and Tekton give them.

use std::{cell::RefCell, ops::Deref, sync::Once};

use serde_json::{Value, json};

use crate::{images::App, project::Running};

const CURL: &str = "curl -sf --noproxy '*' -u me:open-sesame \
                    -H 'Accept: application/vnd.oci.image.manifest.v1+json'";

/// An app that builds with Shipwright, on a machine with no Docker.
pub struct Controller {
    pub app: App,
    seen: RefCell<Vec<String>>,
}

pub fn name(run: &Value) -> &str {
    run["metadata"]["name"].as_str().unwrap()
}

fn task_run(run: &Value) -> String {
    format!("{}-x7k2p", name(run))
}

impl Controller {
    /// `options` go to `docker_build`, and `settings` to the image's keys in `kilter.yaml`.
    pub fn new(options: &str, dockerfile: &str, settings: &str) -> Self {
        let mut app = App::new(&format!("docker_build('APP_IMAGE', '.', {options})"), dockerfile);
        app.project.set_env("DOCKER_HOST", &format!("unix://{}", app.scratch("none").display()));
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| install_crds(&app));
        let controller = Self { app, seen: RefCell::default() };
        let parameter = |(name, kind)| json!({"name": name, "type": kind, "description": ""});
        let strings = ["dockerfile", "target", "cache"].map(|name| (name, "string"));
        let lists = ["build-args", "secrets", "registries-insecure"].map(|name| (name, "array"));
        let parameters: Vec<_> = strings.into_iter().chain(lists).map(parameter).collect();
        controller.apply(json!({
            "apiVersion": "shipwright.io/v1beta1",
            "kind": "BuildStrategy",
            "metadata": {"name": "buildkit"},
            "spec": {"parameters": parameters, "steps": [{"name": "build"}]},
        }));
        controller.configure(settings);
        controller
    }

    pub fn configure(&self, settings: &str) {
        let keys = format!("{{builder: shipwright, strategy_kind: BuildStrategy, {settings}}}");
        self.put("kilter.yaml", &format!("images:\n  APP_IMAGE: {keys}\n"));
    }

    pub fn apply(&self, object: Value) {
        self.write("../object.json", object.to_string()).kubectl("apply -f ../object.json");
    }

    pub fn runs(&self) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl("get buildruns -o json")).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    /// Waits for a run that has not been returned before.
    #[track_caller]
    pub fn next_run(&self, kilter: &Running) -> Value {
        let (mut seen, mut new) = (self.seen.borrow_mut(), None);
        kilter.until("a new BuildRun", || {
            new = self.runs().into_iter().find(|run| seen.iter().all(|old| old != name(run)));
            new.is_some()
        });
        seen.push(name(new.as_ref().unwrap()).to_owned());
        new.unwrap()
    }

    pub fn is_canceled(&self, run: &Value) -> bool {
        let state = format!("get buildrun {} -o jsonpath={{.spec.state}}", name(run));
        self.kubectl(&state) == "BuildRunCanceled"
    }

    /// Shipwright's first answer names a TaskRun. The conditions come later, from Tekton.
    pub fn take(&self, run: &Value) {
        self.patch_status(run, json!({"executor": {"kind": "TaskRun", "name": task_run(run)}}));
    }

    /// Sets the `Succeeded` condition, and the rest of the status to `more`.
    pub fn answer(&self, run: &Value, status: &str, reason: &str, mut more: Value) {
        more["conditions"] = json!([{
            "type": "Succeeded",
            "status": status,
            "reason": reason,
            "message": "from the controller",
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        }]);
        self.patch_status(run, more);
    }

    fn patch_status(&self, run: &Value, status: Value) {
        let patch = json!({"status": status});
        self.kubectl(&format!(
            "patch buildrun {} --subresource status --type merge -p '{patch}'",
            name(run)
        ));
    }

    /// Unpacks the bundle by Shipwright's rules into `../source`. Returns the URLs of its manifest
    /// and its layer.
    pub fn unpack(&self, run: &Value) -> [String; 2] {
        let bundle = &run["spec"]["build"]["spec"]["source"]["ociArtifact"]["image"];
        let (repository, digest) = bundle.as_str().unwrap().split_once('@').unwrap();
        let (host, path) = repository.split_once('/').unwrap();
        let fetch = |kind: &str, digest: &str| {
            let url = format!("http://{host}/v2/{path}/{kind}/{digest}");
            let sum = self.shell(&format!("{CURL} -o ../{kind} {url} && sha256sum ../{kind}"));
            assert_eq!(format!("sha256:{sum:.64}"), digest);
            url
        };
        let manifest_url = fetch("manifests", digest);
        let manifest: Value = serde_json::from_str(&self.read("../manifests")).unwrap();
        let layer_url = fetch("blobs", manifest["layers"][0]["digest"].as_str().unwrap());
        let listing = self.shell("tar tvzf ../blobs");
        assert!(listing.lines().all(|line| line.starts_with(['-', 'd'])), "{listing}");
        self.shell("rm -rf ../source && mkdir ../source && tar xzf ../blobs -C ../source");
        [manifest_url, layer_url]
    }

    /// The registry still serves some of this bundle.
    pub fn keeps(&self, bundle: &[String; 2]) -> bool {
        bundle.iter().any(|url| self.sh(&format!("{CURL} {url}")).status.success())
    }

    /// Builds and pushes the bundle, and reports the digest.
    pub fn succeed(&self, run: &Value) -> String {
        self.unpack(run);
        let spec = &run["spec"]["build"]["spec"];
        let output = spec["output"]["image"].as_str().unwrap();
        let mut build = format!("cd ../source && docker build -q -t {output} .");
        for parameter in spec["paramValues"].as_array().unwrap() {
            let value = parameter["value"].as_str().unwrap_or_default();
            let items = parameter["values"].as_array().into_iter().flatten();
            match parameter["name"].as_str().unwrap() {
                "dockerfile" => build += &format!(" -f {value}"),
                "target" => build += &format!(" --target {value}"),
                // In double quotes, as Shipwright's sample strategy has them.
                "build-args" => {
                    build.extend(items.map(|item| {
                        format!(" --build-arg \"{}\"", item["value"].as_str().unwrap())
                    }))
                }
                "secrets" => build.extend(items.map(|item| self.secret_flag(&item["secretValue"]))),
                _ => {}
            }
        }
        self.docker(&build);
        self.push_result(run, output)
    }

    /// Pushes an image, and reports its digest as the run's result.
    pub fn push_result(&self, run: &Value, image: &str) -> String {
        let pushed = self.docker(&format!("docker push {image}"));
        let digest = pushed.split_once("digest: ").unwrap().1[..71].to_owned();
        self.answer(run, "True", "Succeeded", json!({"output": {"digest": digest}}));
        digest
    }

    fn secret_flag(&self, reference: &Value) -> String {
        let [name, key, format] = ["name", "key", "format"].map(|k| reference[k].as_str().unwrap());
        self.kubectl(&format!(
            "get secret {name} -o jsonpath={{.data.{key}}} | base64 -d > ../{key}.secret"
        ));
        let id = format.strip_suffix("=${SECRET_VALUE}").unwrap();
        format!(" --secret id={id},src=../{key}.secret")
    }

    /// The controller has the Docker that kilter lacks.
    pub fn docker(&self, script: &str) -> String {
        self.shell(&format!("export DOCKER_HOST={}; {script}", crate::project::rig_docker()))
    }

    /// Starts the run's pod, with a step for each script. All its containers start together, and
    /// each then waits for the one before it.
    pub fn start_pod(&self, run: &Value, steps: &[(&str, &str)]) {
        let container = |name: &str, script: &str| {
            json!({
                "name": name,
                "image": "localhost:5001/base",
                "command": ["sh", "-c", script],
                "volumeMounts": [{"name": "turn", "mountPath": "/turn"}],
            })
        };
        let step = |(turn, (name, script)): (usize, &(&str, &str))| {
            let wait = format!("until [ -e /turn/{turn} ]; do sleep 0.1; done");
            container(
                &format!("step-{name}"),
                &format!("{wait}; {script}; touch /turn/{}", turn + 1),
            )
        };
        self.apply(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": format!("{}-pod", task_run(run)),
                "labels": {"buildrun.shipwright.io/name": name(run)},
            },
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                "volumes": [{"name": "turn", "emptyDir": {}}],
                "initContainers": [container("prepare", "touch /turn/0")],
                "containers": steps.iter().enumerate().map(step).collect::<Vec<_>>(),
            },
        }));
    }
}

impl Deref for Controller {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

/// Shipwright's own from the folder `KILTER_SHIPWRIGHT_CRDS`, or else stand-ins with no schema.
fn install_crds(app: &App) {
    let kinds = [
        ("BuildRun", "buildruns", "Namespaced"),
        ("BuildStrategy", "buildstrategies", "Namespaced"),
        ("ClusterBuildStrategy", "clusterbuildstrategies", "Cluster"),
    ];
    if let Ok(dir) = std::env::var("KILTER_SHIPWRIGHT_CRDS") {
        app.kubectl(&format!("apply --server-side --force-conflicts -f '{dir}'"));
    }
    for (kind, plural, scope) in kinds {
        let name = format!("{plural}.shipwright.io");
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {
                "group": "shipwright.io",
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1beta1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": anything},
                }],
            },
        });
        app.sh(&format!("echo '{crd}' | kubectl create -f -"));
        app.kubectl(&format!("wait --for condition=Established crd/{name}"));
    }
}
