//! Evaluating a Tiltfile, and nothing more.

use anyhow::Result;
use itertools::Itertools;

use crate::{table::Figure, trial::Trial};

pub fn small_and_large(trial: &mut Trial) -> Result<()> {
    let evaluate = ["alpha", "tiltfile-result"];
    let tiltfile = "
allow_k8s_contexts(k8s_context())
k8s_yaml('all.yaml')
docker_build('web', 'web', dockerfile_contents='FROM scratch')
k8s_resource('web-0', port_forwards=8000, resource_deps=['generate'])
local_resource('generate', 'true', deps=['web'])
";
    trial.write("Tiltfile", tiltfile)?;
    trial.write("web/index.html", "hello")?;
    trial.write("all.yaml", manifests(3, 5))?;
    trial.time_command(Figure::time("evaluate a small Tiltfile", 10.0), &evaluate)?;
    trial.write("all.yaml", manifests(1000, 125))?;
    trial.time_command(Figure::time("evaluate 1,000 workloads in 10 MB of YAML", 3.0), &evaluate)
}

/// A Deployment and a Service for each workload.
fn manifests(workloads: usize, variables: usize) -> String {
    let variable = |n| {
        format!(
            "        - name: SETTING_{n:03}\n          value: the value of setting number {n:03}"
        )
    };
    let env = (0..variables).map(variable).join("\n");
    let workload = |n| {
        format!(
            "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-{n}
spec:
  selector:
    matchLabels: {{app: web-{n}}}
  template:
    metadata:
      labels: {{app: web-{n}}}
    spec:
      containers:
      - name: web
        image: web
        env:
{env}
---
apiVersion: v1
kind: Service
metadata:
  name: web-{n}
spec:
  selector: {{app: web-{n}}}
  ports: [{{port: 80}}]
"
        )
    };
    (0..workloads).map(workload).collect()
}
