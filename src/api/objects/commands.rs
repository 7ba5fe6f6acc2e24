//! `Cmd`: the commands and servers of local resources.

use serde_json::{Value, json};

use super::{View, micros, omit_empty, switches};
use crate::model::{Health, Outcome, Process, ResourceDetail, v1alpha1::CommandSpec};

pub fn cmds(view: &View) -> Vec<Value> {
    let mut cmds = Vec::new();
    for detail in view.resources() {
        let name = &detail.status.name;
        if let Some(cmd) = detail.resource.cmd() {
            let mut object = view.part(
                detail,
                format!("{name}:update"),
                CommandSpec::from(cmd),
                status(detail, detail.command),
            );
            object["metadata"]["annotations"]["tilt.dev/managed-by"] = "local_resource".into();
            cmds.push(object);
        }
        if let Some(cmd) = detail.resource.server().filter(|_| detail.server.is_some()) {
            let run =
                detail.status.runs.iter().rfind(|run| run.outcome() == Some(Outcome::Succeeded));
            let own = format!("{name}-serve-{}", run.map_or(1, |run| run.number));
            let mut object =
                view.part(detail, own, CommandSpec::from(cmd), status(detail, detail.server));
            let annotations = &mut object["metadata"]["annotations"];
            (annotations["tilt.dev/owner-kind"], annotations["tilt.dev/owner-name"]) =
                (json!("CmdServer"), json!(name));
            cmds.push(object);
        }
    }
    cmds
}

pub fn status(detail: &ResourceDetail, process: Option<Process>) -> Value {
    let workload = &detail.status.workload;
    let mut status = match process {
        None if workload.health == Health::Crashed => {
            json!({"terminated": {"exitCode": 1, "reason": workload.message}})
        }
        None => json!({"waiting": {"reason": "it has not been started"}}),
        Some(Process { pid, started, exit: None }) => json!({
            "running": {"pid": pid, "startedAt": micros(started)},
            "ready": workload.pid != Some(pid) || workload.health == Health::Ready,
        }),
        Some(Process { pid, started, exit: Some((ended, code)) }) => json!({
            "terminated": {"pid": pid, "exitCode": code, "startedAt": micros(started), "finishedAt": micros(ended)},
            "ready": code == 0,
        }),
    };
    status["disableStatus"] = switches::disable_status(detail);
    omit_empty(status)
}
