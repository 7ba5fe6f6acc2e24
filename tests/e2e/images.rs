//! Building and delivering images, on the rig's Docker and registry.

mod custom;
mod delivery;
mod options;
mod silence;
mod skipping;

use std::{fs, ops::Deref, os::unix::fs::PermissionsExt};

use crate::project::{Project, Running, free_port, rig_docker, until};

/// The label keeps one test's images apart from another's.
pub const BASE: &str = "FROM localhost:5001/base\nLABEL test=APP_IMAGE\n";
/// A login that [`App::private_registry`] accepts.
pub const LOGIN: &str = r#"{"Username": "me", "Secret": "open-sesame"}"#;

/// One image, deployed by the resource `app`, which has no pods. `APP_IMAGE` in a file is its name.
pub struct App {
    pub project: Project,
    pub image: String,
}

impl App {
    pub fn new(builds: &str, dockerfile: &str) -> Self {
        let app =
            Self { project: Project::on_rig(""), image: format!("app{:08x}", fastrand::u32(..)) };
        app.put("Dockerfile", dockerfile).put(".dockerignore", "*.yaml").declare(builds);
        app.put(
            "app.yaml",
            "{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 0,
              selector: {matchLabels: {app: app}},
              template: {metadata: {labels: {app: app}}, spec: {containers: [{name: app, image: APP_IMAGE}]}}}}",
        );
        app
    }

    pub fn declare(&self, builds: &str) -> &Self {
        let rest = "k8s_yaml('app.yaml')\nk8s_resource('app', pod_readiness='ignore')";
        self.put("Tiltfile", &format!("allow_k8s_contexts('rig')\n{builds}\n{rest}\n"))
    }

    pub fn put(&self, file: &str, text: &str) -> &Self {
        self.write(file, text.replace("APP_IMAGE", &self.image));
        self
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.sh(script).expect_code(0).stdout.trim().to_owned()
    }

    pub fn deployed(&self) -> String {
        self.kubectl("get deployment app -o jsonpath={..image}")
    }

    /// What a script prints in the deployed image.
    #[track_caller]
    pub fn inside(&self, script: &str) -> String {
        self.shell(&format!("docker run --rm --network none {} sh -c '{script}'", self.deployed()))
    }

    /// Leaves it rights to these resources in its namespace alone, which also hides the rig's registry.
    pub fn restrict(&self, resources: &str) {
        let account = format!("{}:default", self.namespace.as_ref().unwrap());
        self.kubectl(&format!("create role dev --verb '*' --resource {resources}"));
        self.kubectl(&format!("create rolebinding dev --role dev --serviceaccount {account}"));
        self.kubectl("config set-credentials dev --token $(kubectl create token default)");
        self.kubectl("config set-context --current --user dev");
    }

    /// Puts a shell script first on the `PATH`.
    pub fn fake(&mut self, program: &str, script: &str) {
        let bin = self.scratch("bin");
        self.write(bin.join(program), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(bin.join(program), fs::Permissions::from_mode(0o755)).unwrap();
        self.project
            .set_env("PATH", &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    }

    /// Gives it a Docker `config.json` of its own.
    pub fn docker_config(&mut self, json: &str) {
        let dir = self.scratch("docker");
        self.write(dir.join("config.json"), json);
        self.project.set_env("DOCKER_CONFIG", dir.to_str().unwrap());
    }

    /// A registry that wants [`LOGIN`], and its address.
    pub fn private_registry(&self) -> (Running, String) {
        let (address, dir) = (format!("127.0.0.1:{}", free_port()), self.scratch("registry"));
        let hash = "$2b$04$/aycKvCO3eBKHi.DU./1B.Q8QdKFEfPfZBsBV9z2DrR6LN4qIdiFq";
        self.write(dir.join("users"), format!("me:{hash}\n"));
        let config = serde_json::json!({
            "version": "0.1",
            "storage": {"inmemory": {}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "test", "path": dir.join("users")}},
        });
        self.write(dir.join("config"), config.to_string());
        let running =
            self.spawn(self.command("docker-registry").arg("serve").arg(dir.join("config")));
        until("the registry", || std::net::TcpStream::connect(&address).is_ok());
        (running, address)
    }
}

impl Deref for App {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.sh("kubectl config set-context --current --user admin");
        let tags = "docker images --format '{{.Repository}}:{{.Tag}}'";
        let remove = format!("{tags} | grep {} | xargs docker rmi", self.image);
        self.sh(&format!("export DOCKER_HOST={}; unset DOCKER_CONFIG; {remove}", rig_docker()));
    }
}
