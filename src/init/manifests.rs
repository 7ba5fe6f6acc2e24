//! Finds the kustomizations, Helm charts and manifests that could be deployed, the likeliest first.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde_json::Value;

use super::{
    charts::releases,
    names::{Purpose, is_among},
    survey::{Survey, folder, read, read_yaml, yaml_stem},
    text::{self, call, list, quote},
};
use crate::{
    formats::{patterns::clean, yaml},
    k8s::manifest::{id_of, items},
    support::graph::closure,
};

/// The API groups of files that look like manifests, but configure a tool. Argo's and Flux's would
/// deploy the project a second time, from Git.
const TOOL_GROUPS: &str = "kind.x-k8s.io k3d.io ctlptl.dev skaffold backstage.io eksctl.io \
    kustomize.config.k8s.io kubeadm.k8s.io kustomize.toolkit.fluxcd.io source.toolkit.fluxcd.io";
const TOOL_KINDS: &str = "Application ApplicationSet AppProject Config";

pub struct Source {
    /// The folder of a kustomization or a chart, or a manifest's file.
    pub path: PathBuf,
    pub tool: Tool,
    pub purpose: Purpose,
}

/// Of two that deploy the same thing, the first is preferred.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Kustomize {
        has_charts: bool,
        downloads: bool,
    },
    /// With `needs_image`, the chart leaves the name of its image to whoever installs it.
    Helm {
        release: String,
        values: Option<PathBuf>,
        needs_image: bool,
    },
    Plain,
}

impl Source {
    /// The argument of `k8s_yaml`.
    pub fn expression(&self, root: &Path) -> String {
        let mut args = vec![text::path(&self.path, root)];
        match &self.tool {
            Tool::Plain => args.concat(),
            Tool::Kustomize { has_charts, .. } => {
                args.extend(has_charts.then(|| "flags=['--enable-helm']".to_owned()));
                call("kustomize", &args)
            }
            Tool::Helm { release, values, needs_image } => {
                args.push(format!("name={}", quote(release)));
                args.extend(values.iter().map(|it| format!("values=[{}]", text::path(it, root))));
                let image =
                    [quote(&format!("image.repository={release}")), quote("image.tag=latest")];
                args.extend(needs_image.then(|| format!("set={}", list(&image))));
                call("helm", &args)
            }
        }
    }

    pub fn statement(&self, root: &Path) -> String {
        call("k8s_yaml", &[self.expression(root)])
    }
}

pub fn find(survey: &Survey) -> Vec<Source> {
    let charts = survey.named(|name| name == "Chart.yaml").map(folder).collect_vec();
    let is_in_chart = |file: &Path| charts.iter().any(|chart| file.starts_with(chart));
    let kustomizations: BTreeMap<_, _> = survey
        .named(|name| name == "Kustomization" || yaml_stem(name) == Some("kustomization"))
        .filter(|file| !is_in_chart(file))
        .map(|file| (folder(file), read_yaml(file)))
        .collect();
    let parts = |dir: &Path| {
        references(&kustomizations[dir]).map(|reference| clean(&dir.join(reference))).collect_vec()
    };
    let used: HashSet<_> = kustomizations.keys().flat_map(|dir| parts(dir)).collect();
    let tool = |dir: &Path| kustomize(dir, &kustomizations);
    // The parts of an overlay that cannot be tried may still run on their own.
    let stand_ins = |dir: &&Path| match tool(dir) {
        Tool::Kustomize { downloads: true, .. } => {
            let known = |part: &PathBuf| Some(*kustomizations.get_key_value(part.as_path())?.0);
            parts(dir).iter().filter_map(known).collect()
        }
        _ => Vec::new(),
    };
    let outermost = kustomizations.keys().copied().filter(|dir| !used.contains(*dir)).collect();
    let overlays = closure(outermost, stand_ins).into_iter();
    let overlays = overlays.filter(|dir| kustomizations[dir]["kind"] != "Component");
    let overlays = overlays.map(|dir| (dir, tool(dir)));
    let own = charts.iter().copied().filter(|chart| !is_in_chart(folder(chart))).collect_vec();
    let own_charts = own.iter().flat_map(|chart| {
        releases(chart, own.len() == 1, survey).into_iter().map(move |tool| (*chart, tool))
    });
    let manifests = survey
        .named(|name| yaml_stem(name).is_some())
        .filter(|file| !is_in_chart(file) && !used.contains(*file))
        .filter(|file| !survey.above(file).any(|dir| kustomizations.contains_key(dir)))
        .filter(|file| is_manifest(file))
        .map(|file| (file, Tool::Plain));
    let source = |(path, tool): (&Path, Tool)| Source {
        purpose: Purpose::of(survey.relative(path)),
        path: path.to_owned(),
        tool,
    };
    let mut sources = overlays.chain(own_charts).chain(manifests).map(source).collect_vec();
    sources.sort_by(|a, b| (a.purpose, &a.tool).cmp(&(b.purpose, &b.tool)));
    sources
}

fn references(kustomization: &Value) -> impl Iterator<Item = &str> {
    let lists = ["resources", "bases", "components"].map(|key| items(&kustomization[key]));
    lists.into_iter().flatten().filter_map(Value::as_str)
}

fn kustomize(overlay: &Path, all: &BTreeMap<&Path, Value>) -> Tool {
    let below = |dir: &PathBuf| {
        let references = all.get(dir.as_path()).into_iter().flat_map(references);
        references.map(|reference| clean(&dir.join(reference))).collect()
    };
    let parts = closure(vec![overlay.to_owned()], below);
    let parts = parts.iter().filter_map(|dir| all.get(dir.as_path())).collect_vec();
    let has_charts = parts.iter().any(|it| !items(&it["helmCharts"]).is_empty());
    let is_remote = |it: &str| it.contains([':', '?']) || it.starts_with("github.com/");
    let downloads = has_charts || parts.into_iter().flat_map(references).any(is_remote);
    Tool::Kustomize { has_charts, downloads }
}

fn is_manifest(file: &Path) -> bool {
    let text = read(file).filter(|text| text.contains("apiVersion")).unwrap_or_default();
    let is_object = |document: &Value| {
        let id = id_of(document);
        let is_for_tool = is_among(id.group(), TOOL_GROUPS) || is_among(&id.kind, TOOL_KINDS);
        !id.api_version.is_empty() && (id.kind == "List" || !id.name.is_empty()) && !is_for_tool
    };
    let Ok(documents) = yaml::decode_stream(&text) else {
        // Its trial will say what is wrong with it. A template is not meant to load as it is.
        return text.lines().any(|line| line.starts_with("apiVersion")) && !text.contains("{{");
    };
    let mut documents = documents.iter().filter(|document| !document.is_null()).peekable();
    documents.peek().is_some() && documents.all(is_object)
}
