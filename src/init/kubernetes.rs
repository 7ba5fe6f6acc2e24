//! Chooses what to deploy to Kubernetes, and writes its `k8s_yaml` and `k8s_resource` calls.
//!
//! Projects often describe themselves several times: for each environment, or both as a chart and as
//! manifests. The likeliest description is taken, and whatever repeats it is only suggested.

use std::{collections::HashSet, mem::discriminant, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{
    images::{Builds, Wanted},
    manifests::{Source, Tool},
    names::{Purpose, is_third_party},
    ports::{Ports, declared},
    survey::folder,
    text::{self, call, comment, one_or_list, quote, section, suggestions},
    trial::Trial,
};
use crate::{
    formats::reference::Reference,
    k8s::manifest::{containers, is_built_in, template},
    model::{Object, Resource},
};

const MAX_SOURCES: usize = 2000;
const SPARE: &str = "Left out, since they look like alternatives or extras:";
const ADD_ON: &str =
    "Left out, since `kilter down` would then delete a part of the cluster itself:";

#[derive(Default)]
pub struct Deployment {
    chosen: Vec<Loaded>,
    /// Each with the reason.
    left_out: Vec<(String, Source)>,
    /// What the chosen sources make together.
    resources: Vec<Arc<Resource>>,
}

struct Loaded {
    source: Source,
    objects: Vec<Arc<Object>>,
}

impl Deployment {
    pub async fn choose(sources: Vec<Source>, trial: &Trial) -> Result<Self> {
        ensure!(
            sources.len() <= MAX_SOURCES,
            "there are over {MAX_SOURCES} manifests here. Run `kilter init` in one project's folder"
        );
        let (mut this, mut without_workloads) = (Self::default(), Vec::new());
        for source in sources {
            if matches!(source.tool, Tool::Kustomize { downloads: true, .. }) {
                this.left_out.push(("Not tried, since it downloads some parts:".into(), source));
                continue;
            }
            let is_for_here = |it: &Loaded| it.source.purpose != Purpose::Elsewhere;
            if source.purpose == Purpose::Elsewhere && this.chosen.iter().any(is_for_here) {
                this.left_out.push((SPARE.into(), source));
                continue;
            }
            match trial.load(|root| source.statement(root)).await? {
                Err(why) => this.left_out.push((format!("This does not load: {why}"), source)),
                Ok(resources) => {
                    let objects = resources.iter().flat_map(|it| it.objects()).cloned().collect();
                    let loaded = Loaded { source, objects };
                    match loaded.workloads().count() {
                        0 => without_workloads.push(loaded),
                        _ if loaded.is_add_on() => {
                            this.left_out.push((ADD_ON.into(), loaded.source))
                        }
                        _ => this.consider(!this.is_repeat(&loaded), loaded),
                    }
                }
            }
        }
        let is_needed = without_workloads.iter().map(|it| this.needs(it)).collect_vec();
        is_needed.into_iter().zip(without_workloads).for_each(|(take, it)| this.consider(take, it));
        if !this.chosen.is_empty() {
            match trial.load(|root| this.statements(root).join("\n")).await? {
                Ok(resources) => this.resources = resources,
                Err(why) => this.set_aside(&format!("These do not load together: {why}")),
            }
        }
        Ok(this)
    }

    fn consider(&mut self, take: bool, loaded: Loaded) {
        match take {
            true => self.chosen.push(loaded),
            false => self.left_out.push((SPARE.into(), loaded.source)),
        }
    }

    fn is_repeat(&self, new: &Loaded) -> bool {
        self.chosen.iter().any(|old| {
            let (ours, theirs) = (&new.source, &old.source);
            // Two manifests, or two charts, may well run one image as a server and as a worker.
            let is_rival = discriminant(&ours.tool) != discriminant(&theirs.tool)
                || matches!(ours.tool, Tool::Kustomize { .. });
            let mut pairs = new.workloads().flat_map(|a| old.workloads().map(move |b| (a, b)));
            pairs.any(|(a, b)| {
                (&a.id.kind, &a.id.name) == (&b.id.kind, &b.id.name)
                    || is_rival && images(a).any(|it| images(b).any(|other| it.same_name(&other)))
            })
        })
    }

    /// Whether something with no workload, such as a file of Secrets, goes with what was chosen.
    fn needs(&self, new: &Loaded) -> bool {
        let dir = folder(&new.source.path);
        let peers = self.chosen.iter().map(|it| &it.source);
        let peers = peers.filter(|it| discriminant(&it.tool) == discriminant(&new.source.tool));
        let is_near = |peer: &Source| {
            let theirs = folder(&peer.path);
            let is_close =
                theirs.starts_with(dir) || folder(dir) == theirs || folder(dir) == folder(theirs);
            let is_for_others = self.left_out.iter().any(|(_, it)| folder(&it.path) == dir);
            theirs == dir
                || is_close && !is_for_others && new.objects.iter().all(|it| is_built_in(&it.id))
        };
        let mut peers =
            peers.filter(|peer| new.source.purpose <= peer.purpose.max(Purpose::General));
        !matches!(new.source.tool, Tool::Kustomize { .. }) && peers.any(is_near)
    }

    pub fn set_aside(&mut self, why: &str) {
        self.resources.clear();
        self.left_out.splice(..0, self.chosen.drain(..).map(|it| (why.to_owned(), it.source)));
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().map(|resource| &*resource.name)
    }

    pub fn images(&self) -> Vec<Wanted> {
        let workloads = self.chosen.iter().flat_map(Loaded::workloads);
        let wanted = |user: &Object, image| Wanted { image, user: Some(user.id.name.clone()) };
        workloads.flat_map(|it| images(it).map(move |image| wanted(it, image))).collect()
    }

    /// The plain manifests share one call.
    fn statements(&self, root: &Path) -> Vec<String> {
        let (plain, rendered): (Vec<_>, Vec<_>) =
            self.chosen.iter().partition(|it| it.source.tool == Tool::Plain);
        let plain = plain.into_iter().sorted_by_key(|it| &it.source.path).collect_vec();
        let groups = rendered.into_iter().map(|it| vec![it]).chain([plain]);
        let mut seen = HashSet::new();
        let statement = |group: Vec<&Loaded>| {
            let sources = group.iter().map(|it| it.source.expression(root)).collect_vec();
            let objects = group.iter().flat_map(|it| &it.objects);
            let repeats = objects.filter(|object| !seen.insert(object.id.to_string())).count();
            let mut args = vec![one_or_list(&sources)];
            args.extend((repeats > 0).then(|| "allow_duplicates=True".to_owned()));
            call("k8s_yaml", &args)
        };
        groups.filter(|group| !group.is_empty()).map(statement).collect()
    }

    pub fn write(&self, root: &Path) -> String {
        const HEADING: &str = "\
            # Deploy to Kubernetes. A cluster that does not look like a local one must be named:\n\
            # allow_k8s_contexts('my-context')";
        let objects = || self.chosen.iter().flat_map(|it| &it.objects);
        let is_defined = |kind: &str| objects().any(|it| it.body["spec"]["names"]["kind"] == kind);
        let foreign = objects().filter(|it| !is_built_in(&it.id) && !is_defined(&it.id.kind));
        let foreign = foreign.map(|it| &it.id.kind).unique().join(", ");
        let mut lines = self.statements(root);
        let is_made = |name: &str| {
            name == "default"
                || name.starts_with("kube-")
                || objects().any(|it| it.id.kind == "Namespace" && it.id.name == name)
        };
        let workloads = self.chosen.iter().flat_map(Loaded::workloads);
        let namespaces = workloads.filter_map(|it| it.id.namespace.as_deref()).unique();
        lines.extend(namespaces.filter(|name| !is_made(name)).map(namespace));
        if !foreign.is_empty() {
            lines.push(comment(&format!("The cluster must already have the CRDs of {foreign}.")));
        }
        let reasons = self.left_out.iter().map(|(why, _)| why).unique();
        let left_out = reasons.map(|why| {
            let sources = self.left_out.iter().filter(|(other, _)| other == why);
            suggestions(why, sources.map(|(_, source)| source.statement(root)))
        });
        text::paragraphs([section(HEADING, lines)].into_iter().chain(left_out))
    }

    pub fn write_forwards(&self, builds: &Builds, ports: &mut Ports) -> String {
        let forwards = |resource: &Arc<Resource>| {
            let objects = resource.objects();
            let server =
                objects.iter().find(|it| pods(it).is_some() && !it.id.kind.ends_with("Job"))?;
            let mut remote = declared(pods(server)?, objects);
            if remote.is_empty() {
                remote = images(server).flat_map(|image| builds.exposed(&image)).unique().collect();
            }
            let pairs =
                remote.into_iter().map(|port| quote(&format!("{}:{port}", ports.near(port))));
            let pairs = Some(pairs.collect_vec()).filter(|pairs| !pairs.is_empty())?;
            let forwards = format!("port_forwards={}", one_or_list(&pairs));
            Some(call("k8s_resource", &[quote(&resource.name), forwards]))
        };
        let lines = self.resources.iter().filter_map(forwards).collect();
        section("# Forward ports, as 'port on localhost:port in the pod'.", lines)
    }
}

impl Loaded {
    /// It runs only other people's programs in the cluster's own namespace, as a metrics server does.
    fn is_add_on(&self) -> bool {
        self.workloads().all(|it| {
            it.id.namespace.as_deref() == Some("kube-system") && images(it).next().is_none()
        })
    }

    fn workloads(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|object| &**object).filter(|object| pods(object).is_some())
    }
}

fn namespace(name: &str) -> String {
    let metadata = format!("'metadata': {{'name': {}}}", quote(name));
    format!("k8s_yaml(encode_yaml({{'apiVersion': 'v1', 'kind': 'Namespace', {metadata}}}))")
}

fn pods(object: &Object) -> Option<&Value> {
    template(&object.id, &object.body)
}

/// Those of a workload that may be the project's own.
fn images(workload: &Object) -> impl Iterator<Item = Reference> {
    let written = pods(workload).into_iter().flat_map(containers);
    let images = written.filter_map(|it| Reference::parse(it["image"].as_str()?).ok());
    images.filter(|image| !is_third_party(image))
}
