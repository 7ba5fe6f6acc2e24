//! Every Tiltfile under `testdata` must give kilter the same plan as it gives the rig's Tilt.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::project::Project;

/// Lists whose order means nothing.
const UNORDERED: [&str; 5] = ["labels", "resource_deps", "images", "objects", "deps"];

#[test]
#[ignore = "needs the rig"]
fn each_example_has_the_plan_that_tilt_gives_it() {
    let testdata = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata");
    let examples = std::fs::read_dir(testdata).unwrap().map(|entry| entry.unwrap().path());
    let examples = examples.filter(|dir| dir.join("Tiltfile").exists()).collect_vec();
    assert!(examples.len() >= 3, "{examples:?}");
    for example in examples {
        let project = Project::on_rig("");
        let mut copy = project.command("cp");
        project.spawn(copy.arg("-R").arg(example.join(".")).arg(".")).wait().expect_code(0);
        let json = |text: String| serde_json::from_str::<Value>(&text).unwrap();
        let theirs = json(project.sh("tilt alpha tiltfile-result").expect_code(0).stdout);
        let theirs = items(&theirs["Manifests"]).map(|it| as_planned(it, &theirs)).collect();
        let ours = items(&json(project.ok("plan --json"))["resources"]).cloned().collect();
        let (theirs, ours) = (comparable(theirs), comparable(ours));

        let names = |plan: &[Value]| plan.iter().map(|it| it["name"].clone()).collect_vec();
        assert_eq!(names(&ours), names(&theirs), "{example:?}");
        for (theirs, ours) in theirs.iter().zip(&ours) {
            for (field, expected) in theirs.as_object().unwrap() {
                assert_eq!(&ours[field], expected, "{example:?}: {field} of {}", ours["name"]);
            }
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// One of Tilt's manifests, as `kilter plan --json` spells a resource.
fn as_planned(manifest: &Value, result: &Value) -> Value {
    let (target, mode) = (&manifest["DeployTarget"], manifest["TriggerMode"].as_u64().unwrap());
    let kind = match (target.get("ServiceYAML"), target.get("ServeCmd")) {
        (Some(_), _) => "compose",
        (_, Some(_)) => "local",
        _ => "kubernetes",
    };
    let list = |list: &Value| items(list).cloned().collect_vec();
    let built = items(&manifest["ImageTargets"]).filter(|it| it["IsLiveUpdateOnly"] != true);
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(target["yaml"].as_str().unwrap_or("")).unwrap();
    let object =
        |it: &Value| Some(format!("{}/{}", it["kind"].as_str()?, it["metadata"]["name"].as_str()?));
    let ports =
        |it: &Value| ["localPort", "containerPort"].map(|end| it[end].as_u64().unwrap_or(0));
    json!({
        "name": manifest["Name"],
        "kind": kind,
        "enabled": items(&result["EnabledManifests"]).contains(&manifest["Name"]),
        "trigger_mode": if matches!(mode, 1 | 2) { "manual" } else { "auto" },
        "auto_init": mode < 2,
        "labels": manifest["Labels"].as_object().into_iter().flatten().map(|it| it.0).collect_vec(),
        "resource_deps": list(&manifest["ResourceDependencies"]),
        "images": built.map(|image| &image["selector"]).collect_vec(),
        "objects": objects.iter().map(object).collect_vec(),
        "port_forwards": items(&target["portForwardTemplateSpec"]["forwards"]).map(ports).collect_vec(),
        "cmd": list(&target["UpdateCmdSpec"]["args"]),
        "serve_cmd": list(&target["ServeCmd"]["Argv"]),
        "deps": list(&target["Deps"]),
    })
}

fn comparable(mut resources: Vec<Value>) -> Vec<Value> {
    for resource in &mut resources {
        for field in UNORDERED {
            let sorted = items(&resource[field]).sorted_by_key(|it| it.as_str()).dedup();
            resource[field] = sorted.cloned().collect();
        }
        for field in ["port_forwards", "cmd", "serve_cmd"] {
            resource[field] = items(&resource[field]).cloned().collect();
        }
        // Tilt also lists the images that Compose builds itself.
        if resource["kind"] == "compose" {
            resource["images"] = json!([]);
        }
    }
    // Tilt lists Compose services in no fixed order.
    if resources.iter().any(|resource| resource["kind"] == "compose") {
        resources.sort_by_key(|resource| resource["name"].to_string());
    }
    resources
}
