//! `KubernetesApply` and `KubernetesDiscovery`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{command, items, port, text, texts};
use crate::{
    model::*,
    reference::Reference,
    tiltfile::{
        language::Site,
        manifest::{self, Locator, Selector, text_entries},
    },
};

pub fn apply(object: &mut ApiObject, spec: &Value, images: &[Arc<Image>]) -> Result<Resource> {
    let find = |name: &String| {
        let found = images
            .iter()
            .find(|image| image.name == *name || image.name.replace('/', "_") == *name);
        found.with_context(|| format!("imageMaps: the Tiltfile builds no image {name:?}"))
    };
    let deployed: Vec<_> = texts(&spec["imageMaps"]).iter().map(find).try_collect()?;
    let deploy = match (&*text(&spec["yaml"]), spec.get("applyCmd")) {
        ("", Some(apply)) => Deploy::Custom(Box::new(CustomDeploy {
            apply: command(apply),
            delete: spec.get("deleteCmd").map_or_else(|| Cmd::new(["true"]), command),
            deps: FileSet::default(),
            image_deps: deployed.iter().map(|image| image.name.clone()).collect(),
        })),
        (yaml, None) if !yaml.is_empty() => {
            Deploy::Objects(objects(yaml, &spec["imageLocators"], &deployed)?)
        }
        _ => bail!("it needs exactly one of yaml and applyCmd"),
    };
    let selectors_only = match &*text(&spec["discoveryStrategy"]) {
        "" | "default" => false,
        "selectors-only" => true,
        other => bail!("discoveryStrategy must be default or selectors-only, not {other:?}"),
    };
    object.timeout = spec["timeout"]
        .as_str()
        .and_then(|text| parse_duration(text).ok())
        .filter(|timeout| !timeout.is_zero());
    object.server_side_apply = spec["serverSideApply"] == true;
    let selectors = &spec["kubernetesDiscoveryTemplateSpec"]["extraSelectors"];
    let kubernetes = Kubernetes { deploy, selectors_only, ..following(object, spec, selectors)? };

    let mut needed = Vec::new();
    deployed.iter().for_each(|image| with_bases(image, images, &mut needed));
    let plain = |image: &Arc<Image>| Image {
        deployed: deployed.contains(&image),
        live_update: None,
        ..(**image).clone()
    };
    Ok(Resource {
        images: needed.into_iter().map(plain).map(Arc::new).collect(),
        ..row(object, kubernetes)
    })
}

pub fn discovery(object: &mut ApiObject, spec: &Value) -> Result<Resource> {
    let watch = |watch: &Value| {
        let namespace = Some(text(&watch["namespace"])).filter(|namespace| !namespace.is_empty());
        let id = ObjectId {
            namespace: Some(namespace?),
            name: text(&watch["name"]),
            ..ObjectId::default()
        };
        Some(AppliedObject { id, uid: text(&watch["uid"]), ..AppliedObject::default() })
    };
    let objects: Vec<_> = items(&spec["watches"])
        .map(watch)
        .collect::<Option<_>>()
        .context("each watch needs a namespace")?;
    ensure!(
        !objects.is_empty() || items(&spec["extraSelectors"]).count() > 0,
        "it needs watches or extraSelectors"
    );
    object.discovers = Some(Arc::new(Applied { objects }));
    let kubernetes = following(object, spec, &spec["extraSelectors"])?;
    Ok(row(object, kubernetes))
}

fn row(object: &ApiObject, kubernetes: Kubernetes) -> Resource {
    Resource::new(
        ApiObject::resource_name(&object.kind, &object.name),
        Kind::Kubernetes(kubernetes.into()),
    )
}

/// What both kinds say about the pods to follow.
fn following(object: &mut ApiObject, spec: &Value, selectors: &Value) -> Result<Kubernetes> {
    let cluster = text(&spec["cluster"]);
    ensure!(
        matches!(&*cluster, "" | "default"),
        "the only cluster is \"default\", not {cluster:?}"
    );
    object.only_containers = texts(&spec["podLogStreamTemplateSpec"]["onlyContainers"]);
    object.ignore_containers = texts(&spec["podLogStreamTemplateSpec"]["ignoreContainers"]);
    let forward = |spec: &Value| {
        anyhow::Ok(PortForward {
            local_port: port(&spec["localPort"])?,
            container_port: port(&spec["containerPort"])?,
            host: text(&spec["host"]),
            name: text(&spec["name"]),
            link_path: text(&spec["path"]),
        })
    };
    Ok(Kubernetes {
        port_forwards: items(&spec["portForwardTemplateSpec"]["forwards"])
            .map(forward)
            .try_collect()?,
        pod_selectors: items(selectors).map(pod_selector).try_collect()?,
        pod_readiness: PodReadiness::Ignore,
        ..Kubernetes::default()
    })
}

fn pod_selector(spec: &Value) -> Result<PodSelector> {
    let mut selector: PodSelector =
        text_entries(&spec["matchLabels"]).map(|(key, value)| (key.into(), value.into())).collect();
    for expression in items(&spec["matchExpressions"]) {
        let (values, negated) = match &*text(&expression["operator"]) {
            "In" => (Some(texts(&expression["values"])), false),
            "NotIn" => (Some(texts(&expression["values"])), true),
            "Exists" => (None, false),
            "DoesNotExist" => (None, true),
            other => bail!("an operator must be In, NotIn, Exists or DoesNotExist, not {other:?}"),
        };
        selector.0.push(LabelRule { key: text(&expression["key"]), values, negated });
    }
    Ok(selector)
}

fn objects(yaml: &str, locators: &Value, images: &[&Arc<Image>]) -> Result<Vec<Arc<Object>>> {
    let locator = |spec: &Value| {
        let patterns = ["apiVersion", "kind", "name", "namespace"]
            .map(|key| text(&spec["objectSelector"][format!("{key}Regexp")]));
        let fields = |it: &Value| SlotForm::Fields {
            repo: text(&it["repoField"]),
            tag: text(&it["tagField"]),
        };
        let form = spec.get("object").map_or(SlotForm::Path, fields);
        anyhow::Ok((Selector::new(&patterns)?, Locator::new(text(&spec["path"]), form)?))
    };
    let locators: Vec<_> = items(locators).map(locator).try_collect()?;
    let builds: Vec<_> = images.iter().map(|image| Reference::parse(&image.name)).try_collect()?;
    let mut objects = Vec::new();
    for manifest in manifest::parse(yaml, "yaml", &Site::default())? {
        let own = locators
            .iter()
            .filter(|(selector, _)| selector.matches(&manifest))
            .map(|(_, locator)| locator);
        let slots = manifest.images(own, false)?.into_iter().filter_map(|found| {
            let named = &found.reference;
            let build = builds
                .iter()
                .find(|build| *build == named || build.tag.is_none() && build.same_name(named))?;
            Some(ImageSlot { image: build.to_string(), pointer: found.pointer, form: found.form })
        });
        let image_slots = slots.collect();
        objects.push(Arc::new(Object {
            id: manifest.id,
            body: manifest.body,
            image_slots,
            ..Object::default()
        }));
    }
    Ok(objects)
}

fn with_bases<'a>(image: &'a Arc<Image>, all: &'a [Arc<Image>], into: &mut Vec<&'a Arc<Image>>) {
    if !into.contains(&image) {
        all.iter()
            .filter(|base| image.bases.contains(&base.name))
            .for_each(|base| with_bases(base, all, into));
        into.push(image);
    }
}
