//! Crash reports, and the trace under `KILTER_LOG`.

/// Only a debug build can be made to panic.
#[cfg(debug_assertions)]
mod crashes;

use std::{fs, os::unix::fs::PermissionsExt};

use crate::project::{Project, assert_has};

/// It makes `hunter2-hunter2` a secret, and needs no cluster.
const SECRET: &str = "
k8s_yaml(encode_yaml({'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'db'}, 'stringData': {'password': 'hunter2-hunter2'}}))
k8s_resource(new_name='db', objects=['db'], auto_init=False, trigger_mode=TRIGGER_MODE_MANUAL)
";

#[test]
fn the_trace_is_private_and_holds_no_secret() {
    let tiltfile = "local_resource('task', 'true hunter2-hunter2', env={'TOKEN': 'unknown-token'})";
    let mut project = Project::new(&format!("{SECRET}{tiltfile}"));
    let path = project.scratch("trace");
    project.set_env("KILTER_LOG", path.to_str().unwrap());
    project.ok("ci");
    let trace = fs::read_to_string(&path).unwrap();
    assert_has(&trace, "effect: Run resource=task");
    assert_has(&trace, "true [redacted secret db:password]");
    assert!(!trace.contains("hunter2") && !trace.contains("unknown-token"), "{trace}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);

    project.set_env("KILTER_LOG", "no/such/folder");
    assert_has(&project.fails("ci"), "KILTER_LOG: cannot write no/such/folder");
}
