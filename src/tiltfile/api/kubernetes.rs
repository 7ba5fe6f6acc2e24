//! `KubernetesApply` and `KubernetesDiscovery`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{command, port};
use crate::{
    formats::reference::Reference,
    model::{
        v1alpha1::{
            CommandSpec, Forward, ImageLocator, KubernetesApplySpec, KubernetesDiscoverySpec,
            KubernetesWatchRef, LabelSelector,
        },
        *,
    },
    tiltfile::{
        language::Site,
        manifest::{self, Locator, Selector},
    },
};

pub fn apply(name: Name, spec: &KubernetesApplySpec, images: &[Arc<Image>]) -> Result<Resource> {
    let find = |name: &String| {
        let found = images
            .iter()
            .find(|image| image.name == *name || image.name.replace('/', "_") == *name);
        found.with_context(|| format!("imageMaps: the Tiltfile builds no image {name:?}"))
    };
    let deployed: Vec<_> = spec.image_maps.iter().map(find).try_collect()?;
    let cmd = |spec: &CommandSpec| command(&spec.args, &spec.dir, &spec.env);
    let deploy = match (spec.yaml.as_str(), spec.apply_cmd.given()) {
        ("", Some(apply)) => Deploy::Custom(Box::new(CustomDeploy {
            apply: cmd(apply),
            delete: spec.delete_cmd.given().map_or_else(|| Cmd::new(["true"]), cmd),
            deps: FileSet::default(),
            image_deps: deployed.iter().map(|image| image.name.clone()).collect(),
            ..CustomDeploy::default()
        })),
        (yaml, None) if !yaml.is_empty() => {
            Deploy::Objects(objects(yaml, &spec.image_locators, &deployed)?)
        }
        _ => bail!("it needs exactly one of yaml and applyCmd"),
    };
    let selectors_only = match spec.discovery_strategy.as_str() {
        "" | "default" => false,
        "selectors-only" => true,
        other => bail!("discoveryStrategy must be default or selectors-only, not {other:?}"),
    };
    let selectors = &spec.kubernetes_discovery_template_spec.extra_selectors;
    let pods = following(&spec.cluster, selectors, &spec.port_forward_template_spec.forwards)?;
    let kubernetes = Kubernetes { deploy, selectors_only, ..pods };

    let mut needed = Vec::new();
    deployed.iter().for_each(|image| with_bases(image, images, &mut needed));
    let plain = |image: &Arc<Image>| Image {
        deployed: deployed.contains(&image),
        live_update: None,
        ..(**image).clone()
    };
    Ok(Resource {
        images: needed.into_iter().map(plain).map(Arc::new).collect(),
        ..Resource::new(name, Kind::Kubernetes(kubernetes.into()))
    })
}

pub fn watched_objects(spec: &KubernetesDiscoverySpec) -> Result<Applied> {
    ensure!(
        !spec.watches.is_empty() || !spec.extra_selectors.is_empty(),
        "it needs watches or extraSelectors"
    );
    let object = |watch: &KubernetesWatchRef| {
        ensure!(!watch.namespace.is_empty(), "each watch needs a namespace");
        let (namespace, name) = (Some(watch.namespace.to_string()), watch.name.to_string());
        let id = ObjectId { namespace, name, ..ObjectId::default() };
        Ok(AppliedObject { id, uid: watch.uid.to_string(), ..AppliedObject::default() })
    };
    let objects = spec.watches.iter().map(object).collect::<Result<_>>()?;
    Ok(Applied { objects, ..Applied::default() })
}

pub fn discovery(name: Name, spec: &KubernetesDiscoverySpec) -> Result<Resource> {
    let forwards = &spec.port_forward_template_spec.forwards;
    let pods = following(&spec.cluster, &spec.extra_selectors, forwards)?;
    Ok(Resource::new(name, Kind::Kubernetes(pods.into())))
}

/// What both kinds say about the pods to follow.
fn following(
    cluster: &str,
    selectors: &[LabelSelector],
    forwards: &[Forward],
) -> Result<Kubernetes> {
    ensure!(matches!(cluster, "" | "default"), "the only cluster is \"default\", not {cluster:?}");
    let forward = |spec: &Forward| {
        anyhow::Ok(PortForward {
            local_port: port(*spec.local_port)?,
            container_port: port(*spec.container_port)?,
            host: spec.host.to_string(),
            name: spec.name.to_string(),
            link_path: spec.path.to_string(),
            ..PortForward::default()
        })
    };
    Ok(Kubernetes {
        port_forwards: forwards.iter().map(forward).try_collect()?,
        pod_selectors: selectors.iter().map(pod_selector).try_collect()?,
        pod_readiness: PodReadiness::Ignore,
        ..Kubernetes::default()
    })
}

fn pod_selector(spec: &LabelSelector) -> Result<PodSelector> {
    let mut selector: PodSelector = (*spec.match_labels).clone().into_iter().collect();
    for expression in spec.match_expressions.iter() {
        let (values, negated) = match expression.operator.as_str() {
            "In" => (Some(expression.values.to_vec()), false),
            "NotIn" => (Some(expression.values.to_vec()), true),
            "Exists" => (None, false),
            "DoesNotExist" => (None, true),
            other => bail!("an operator must be In, NotIn, Exists or DoesNotExist, not {other:?}"),
        };
        selector.0.push(LabelRule { key: expression.key.to_string(), values, negated });
    }
    Ok(selector)
}

fn objects(
    yaml: &str,
    locators: &[ImageLocator],
    images: &[&Arc<Image>],
) -> Result<Vec<Arc<Object>>> {
    let locator = |spec: &ImageLocator| {
        let of = &spec.object_selector;
        let patterns =
            [&of.api_version_regexp, &of.kind_regexp, &of.name_regexp, &of.namespace_regexp];
        let form = spec.object.given().map_or(SlotForm::Path, |it| SlotForm::Fields {
            repo: it.repo_field.to_string(),
            tag: it.tag_field.to_string(),
        });
        let selector = Selector::new(&patterns.map(|pattern| pattern.to_string()))?;
        anyhow::Ok((selector, Locator::new(spec.path.to_string(), form)?))
    };
    let locators: Vec<_> = locators.iter().map(locator).try_collect()?;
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
