//! A plan in kilter's own words.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::path_text;
use crate::{logs::plain, model::*};

#[derive(Default, Serialize)]
struct ResourceSummary<'a> {
    name: &'a str,
    kind: &'static str,
    enabled: bool,
    trigger_mode: TriggerMode,
    auto_init: bool,
    labels: &'a [String],
    links: Vec<&'a str>,
    resource_deps: &'a [Name],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    helm_order: Vec<&'a str>,
    images: Vec<&'a str>,
    objects: Vec<String>,
    port_forwards: Vec<[u16; 2]>,
    cmd: &'a [String],
    serve_cmd: &'a [String],
    apply_cmd: &'a [String],
    deps: Vec<String>,
    args: &'a [String],
}

impl<'a> ResourceSummary<'a> {
    fn new(resource: &'a Resource, plan: &Plan) -> Self {
        let built =
            resource.images.iter().filter(|image| !matches!(image.build, Build::SyncOnly(_)));
        let summary = Self {
            name: &resource.name,
            enabled: !plan.disabled.contains(&resource.name),
            trigger_mode: resource.trigger_mode,
            auto_init: resource.auto_init,
            labels: &resource.labels,
            links: resource.links.iter().map(|link| &*link.url).collect(),
            resource_deps: &resource.resource_deps,
            helm_order: resource.helm_order.iter().map(|(name, _)| &**name).collect(),
            images: built.map(|image| &*image.name).collect(),
            objects: resource.objects().iter().map(|object| object.id.to_string()).collect(),
            ..Self::default()
        };
        let argv = |cmd: &'a Option<Cmd>| cmd.as_ref().map_or(&[][..], |cmd| &cmd.argv);
        match &resource.kind {
            Kind::Tiltfile(tiltfile) => Self { kind: "extension", args: &tiltfile.args, ..summary },
            Kind::Compose(_) => Self { kind: "compose", ..summary },
            Kind::Local(local) => Self {
                kind: "local",
                cmd: argv(&local.cmd),
                serve_cmd: argv(&local.serve_cmd),
                deps: local.deps.paths.iter().map(path_text).collect(),
                ..summary
            },
            Kind::Kubernetes(kubernetes) => Self {
                kind: "kubernetes",
                port_forwards: kubernetes
                    .port_forwards
                    .iter()
                    .map(|each| match (each.moved_to, each.container_port) {
                        (Some(moved), 0) => [moved, each.local_port],
                        (_, container) => [each.listening_port(), container],
                    })
                    .collect(),
                apply_cmd: match &kubernetes.deploy {
                    Deploy::Custom(custom) => &custom.apply.argv,
                    Deploy::Objects(_) => &[],
                },
                ..summary
            },
        }
    }

    fn lines(&self) -> Vec<String> {
        let notes = [
            (true, self.kind),
            (!self.enabled, "disabled"),
            (self.trigger_mode == TriggerMode::Manual, "manual"),
            (!self.auto_init, "not run at the start"),
        ];
        let notes =
            notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).join(", ");
        let forward = |&[local, container]: &[u16; 2]| match container {
            0 => local.to_string(),
            _ => format!("{local}:{container}"),
        };
        let command = |argv| Cmd::new(argv).to_string().split_whitespace().join(" ");
        let details = [
            ("labels", self.labels.join(", ")),
            ("after", self.resource_deps.join(", ")),
            ("follows", self.helm_order.join(", ")),
            ("builds", self.images.join(", ")),
            ("applies", self.objects.join(", ") + &command(self.apply_cmd)),
            ("forwards", self.port_forwards.iter().map(forward).join(", ")),
            ("runs", command(self.cmd)),
            ("serves", command(self.serve_cmd)),
            ("watches", self.deps.join(", ")),
            ("links", self.links.join(", ")),
            ("args", self.args.join(" ")),
        ];
        let details = details.into_iter().filter(|(_, text)| !text.is_empty());
        let details = details.map(|(title, text)| format!("  {title:<9} {text}"));
        [format!("{} ({notes})", self.name)].into_iter().chain(details).collect()
    }
}

pub fn json(plan: &Plan) -> Value {
    let summaries = plan.resources.iter().map(|resource| ResourceSummary::new(resource, plan));
    let (extensions, resources): (Vec<_>, Vec<_>) =
        summaries.partition(|summary| summary.kind == "extension");
    json!({"version": 1, "resources": resources, "extensions": extensions, "api_objects": api_objects(plan)})
}

pub fn text(plan: &Plan) -> String {
    let summaries =
        plan.resources.iter().flat_map(|resource| ResourceSummary::new(resource, plan).lines());
    let lines: Vec<_> =
        summaries.chain(api_objects(plan)).map(|line| plain(&line).into_owned()).collect();
    if lines.is_empty() { "No resources found".into() } else { lines.join("\n") }
}

fn api_objects(plan: &Plan) -> Vec<String> {
    let own = plan.objects.iter().filter(|object| !object.is_about_extensions());
    own.map(|object| object.full_name().to_string()).collect()
}
