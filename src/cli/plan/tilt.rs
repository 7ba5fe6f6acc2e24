//! A plan in the JSON of `tilt alpha tiltfile-result`, less what serves only Tilt's own machinery.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::path_text;
use crate::{
    api::objects::KindNames,
    formats::yaml,
    model::{
        v1alpha1::{API_VERSION, CommandSpec, IgnoreDef},
        *,
    },
};

pub fn result(plan: &Plan, reads: &[FileRead]) -> Value {
    let resources =
        || plan.resources.iter().filter(|resource| !matches!(resource.kind, Kind::Tiltfile(_)));
    let enabled =
        resources().map(|resource| &resource.name).filter(|name| !plan.disabled.contains(*name));
    let mut objects = json!({});
    for object in &plan.objects {
        let plural = KindNames::of(object.kind()).plural;
        objects[format!("{API_VERSION}, Resource={plural}")][object.name()] = object.to_json();
    }
    let mut result = json!({
        "Manifests": null,
        "EnabledManifests": enabled.collect_vec(),
        "ConfigFiles": reads.iter().map(|read| path_text(&read.path)).sorted().collect_vec(),
        "DefaultRegistry": plan.options.default_registry.as_ref().map(|registry| json!({
            "host": registry.host,
            "hostFromContainerRuntime": registry.host_from_cluster,
            "singleName": registry.single_name,
        })),
        "ObjectSet": objects,
        "Error": null,
    });
    result["Manifests"] = resources().map(|resource| manifest(resource)).collect();
    result
}

fn manifest(resource: &Resource) -> Value {
    let mut target = match &resource.kind {
        Kind::Local(spec) => local(spec),
        Kind::Kubernetes(spec) => kubernetes(spec),
        Kind::Compose(spec) => compose(spec),
        Kind::Tiltfile(_) => json!({}),
    };
    target["Name"] = json!(resource.name);
    target["Links"] =
        resource.links.iter().map(|link| json!({"URL": link.url, "Name": link.name})).collect();
    let mut manifest = json!({
        "Name": resource.name,
        "ImageTargets": resource.images.iter().map(|each| image(each)).collect_vec(),
        "DeployTarget": null,
        "TriggerMode": resource.trigger_mode.tilt_number(resource.auto_init),
        "ResourceDependencies": resource.resource_deps,
        "Labels": resource.labels.iter().map(|label| (label.clone(), json!(label))).collect::<Map<_, _>>(),
    });
    manifest["DeployTarget"] = target;
    manifest
}

fn command(cmd: &Cmd) -> Value {
    json!(CommandSpec::from(cmd))
}

fn ignores(rules: &[IgnoreRules]) -> Vec<IgnoreDef> {
    rules.iter().map(IgnoreDef::from).collect()
}

fn assignments(pairs: &[(String, String)]) -> Vec<String> {
    pairs.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

fn paths(paths: &[std::path::PathBuf]) -> Value {
    paths.iter().map(path_text).collect()
}

fn local(local: &Local) -> Value {
    let serve = local.serve_cmd.clone().unwrap_or_default();
    json!({
        "UpdateCmdSpec": local.cmd.as_ref().map(command),
        "ServeCmd": {"Argv": serve.argv, "Dir": path_text(serve.dir), "Env": assignments(&serve.env)},
        "Deps": paths(&local.deps.paths),
        "FileWatchIgnores": ignores(&local.deps.ignores),
        "AllowParallel": local.allow_parallel,
    })
}

fn kubernetes(kubernetes: &Kubernetes) -> Value {
    let mut target = match &kubernetes.deploy {
        Deploy::Objects(objects) => {
            json!({"yaml": objects.iter().map(|object| yaml::encode(&object.body)).join("\n---\n")})
        }
        Deploy::Custom(custom) => {
            json!({"applyCmd": command(&custom.apply), "deleteCmd": command(&custom.delete)})
        }
    };
    let forward = |forward: &PortForward| {
        let host = if forward.host.is_empty() { "localhost" } else { &forward.host };
        json!({
            "localPort": forward.listening_port(),
            "containerPort": forward.container_port,
            "host": host,
            "name": forward.name,
            "path": forward.link_path,
        })
    };
    let label = |rule: &LabelRule| Some((rule.key.clone(), json!(rule.values.as_ref()?.first()?)));
    let labels =
        |selector: &PodSelector| selector.0.iter().filter_map(label).collect::<Map<_, _>>();
    let selectors =
        kubernetes.pod_selectors.iter().map(|selector| json!({"matchLabels": labels(selector)}));
    target["portForwardTemplateSpec"] =
        json!({"forwards": kubernetes.port_forwards.iter().map(forward).collect_vec()});
    target["kubernetesDiscoveryTemplateSpec"] = json!({"extraSelectors": selectors.collect_vec()});
    target["PodReadinessMode"] = match (kubernetes.pod_readiness, &kubernetes.deploy) {
        (PodReadiness::Wait, _) | (PodReadiness::Auto, Deploy::Custom(_)) => "wait",
        (PodReadiness::Ignore | PodReadiness::Auto, _) => "ignore",
        (PodReadiness::Succeeded, _) => "succeeded",
    }
    .into();
    target
}

fn compose(ComposeService { project, service, config, .. }: &ComposeService) -> Value {
    let project = json!({
        "configPaths": paths(&project.files),
        "projectPath": path_text(&project.dir),
        "name": project.name,
        "profiles": project.profiles,
    });
    json!({"Spec": {"service": service, "project": project}, "ServiceYAML": yaml::encode(config)})
}

fn image(image: &Image) -> Value {
    let details = match &image.build {
        Build::Docker(build) => json!({
            "dockerfileContents": build.dockerfile,
            "context": path_text(&build.context),
            "args": assignments(&build.build_args),
            "target": build.target,
            "platform": build.platform,
            "contextIgnores": ignores(&build.context_ignores),
        }),
        Build::Custom(build) => {
            let mut details = command(&build.cmd);
            details["outputTag"] = json!(build.tag);
            details["Deps"] = paths(&image.watch.paths);
            details
        }
        Build::SyncOnly(_) => json!({"Deps": paths(&image.watch.paths)}),
    };
    json!({
        "selector": image.name,
        "overrideCommand": image.entrypoint.as_ref().map(|command| json!({"command": command})),
        "overrideArgs": image.container_args.as_ref().map(|args| json!({"args": args})),
        "LiveUpdateSpec": image.live_update.as_deref().map(live_update),
        "BuildDetails": details,
        "IsLiveUpdateOnly": matches!(image.build, Build::SyncOnly(_)),
        "FileWatchIgnores": ignores(&image.watch.ignores),
    })
}

fn live_update(update: &LiveUpdate) -> Value {
    let sync = |sync: &SyncStep| json!({"localPath": path_text(&sync.local), "containerPath": sync.remote});
    let run = |run: &RunStep| json!({"args": run.cmd.argv, "triggerPaths": paths(&run.triggers), "echoOff": run.echo_off});
    json!({
        "stopPaths": paths(&update.fall_back_on),
        "syncs": update.syncs.iter().map(sync).collect_vec(),
        "execs": update.runs.iter().map(run).collect_vec(),
    })
}
