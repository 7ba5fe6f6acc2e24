//! An isolated checkout's services in; out come the same services with ports, image tags, volumes and
//! networks of their own, and one more Compose file that tells Compose so.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{CHECKOUT_LABEL, EXTERNAL_LABEL, Existing, OWN_PROJECT};
use crate::{
    compose::{
        base_images,
        config::{fields, items, text},
        published,
    },
    formats::reference::Reference,
    model::{ComposeProject, ComposeService, Isolation},
    support::checkout::Checkout,
};

/// As they were written, each with the address that it is bound to, if it names one.
pub fn published_ports(service: &ComposeService) -> impl Iterator<Item = (u16, &str)> {
    let ports = items(&service.config["ports"]);
    ports
        .filter_map(|it| Some((published::number(it)?, it["host_ip"].as_str().unwrap_or_default())))
}

/// Each service comes with whether the Tiltfile builds its image. The checkout has moved their ports.
pub fn isolate(
    services: Vec<(&mut ComposeService, bool)>,
    checkout: &Checkout,
    existing: &Existing,
) -> Result<()> {
    let (Some(isolation), Some(record)) = (&checkout.isolation, checkout.record()) else {
        return Ok(());
    };
    let (shared, mut own): (Vec<_>, Vec<_>) = services.into_iter().partition(|(it, _)| it.shared);
    shared.into_iter().for_each(|(service, _)| share(service, isolation, existing));

    let tags = own_tags(&own, isolation)?;
    checkout.remember(|record| record.images.extend(tags.values().cloned()))?;
    let projects = own.iter_mut().into_group_map_by(|(service, _)| service.project.name.clone());
    for (name, services) in projects {
        let (mut overlay, mut project) = (json!({}), (*services[0].0.project).clone());
        let mut services = services.into_iter().map(|(service, _)| &mut **service).collect_vec();
        for service in &mut services {
            rename_parts(service, isolation, &mut overlay);
            overlay["services"][&service.service.clone()] =
                adapt(service, checkout, isolation, &tags);
        }
        if checkout.runs {
            project
                .files
                .push(record.write_file(&format!("{name}.yaml"), yaml(&overlay).as_bytes())?);
        }
        let project = Arc::new(project);
        services.into_iter().for_each(|service| service.project = project.clone());
    }
    Ok(())
}

/// Moves it to the project that has its container, or else to the main checkout's.
fn share(service: &mut ComposeService, isolation: &Isolation, existing: &Existing) {
    let found = text(&service.config["container_name"]).and_then(|it| existing.projects.get(&it));
    let name = found.cloned().unwrap_or_else(|| isolation.plain_project(&service.project));
    service.config[OWN_PROJECT] = service.project.name.clone().into();
    if service.config["image"].is_null() {
        service.image = format!("{name}-{}", service.service);
    }
    service.project = Arc::new(ComposeProject { name, ..(*service.project).clone() });
}

fn canonical(image: &str) -> Option<Reference> {
    let image = Reference::parse(image).ok()?;
    Some(Reference { tag: image.tag.clone().or(Some("latest".into())), ..image })
}

/// A tag of the checkout's own for each image that is built, since a build moves its tag.
fn own_tags(
    services: &[(&mut ComposeService, bool)],
    isolation: &Isolation,
) -> Result<HashMap<Reference, String>> {
    let mut tags = HashMap::new();
    for (service, is_built) in services {
        let is_built = *is_built || service.config.get("build").is_some();
        let bases = service.bases.iter().map(|(_, base)| base);
        for written in is_built.then_some(&service.image).into_iter().chain(bases) {
            let Some(image) = canonical(written).filter(|it| it.digest.is_none()) else { continue };
            let own = match image.tag.as_deref() {
                // It is named after its project.
                _ if *written == service.image && service.config["image"].is_null() => {
                    Ok(image.clone())
                }
                Some("latest") | None => image.with_tag(&isolation.namespace()),
                Some(tag) => image.with_tag(&format!("{tag}-{}", isolation.namespace())),
            };
            let own = own.with_context(|| format!("cannot isolate the image {written}"))?;
            tags.insert(image, own.to_string());
        }
    }
    Ok(tags)
}

/// What the service uses, by its key in the Compose file. `section` is `volumes` or `networks`.
pub(super) fn parts<'a>(
    service: &'a ComposeService,
    section: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let used = fields(&service.config["x-uses"]).filter(|(_, part)| !part.is_null());
    used.filter_map(move |(key, part)| Some((key.strip_prefix(section)?.strip_prefix('.')?, part)))
}

pub(super) fn is_external(part: &Value) -> bool {
    part["external"] == true || part["external"].is_object()
}

/// Compose puts the project's name before that of a volume or network, unless it has a `name`.
pub(super) fn own_name(part: &Value, isolation: &Isolation) -> String {
    let (name, prefix) = (text(&part["name"]).unwrap_or_default(), isolation.namespace() + "_");
    if name.starts_with(&prefix) { name } else { prefix + &name }
}

fn rename_parts(service: &ComposeService, isolation: &Isolation, overlay: &mut Value) {
    for section in ["volumes", "networks"] {
        for (key, part) in parts(service, section).filter(|(_, part)| !is_external(part)) {
            overlay[section][key] = json!({"name": own_name(part, isolation), "labels": {CHECKOUT_LABEL: isolation.id}});
        }
    }
}

/// Changes the service, and returns what Compose must merge over it.
fn adapt(
    service: &mut ComposeService,
    checkout: &Checkout,
    isolation: &Isolation,
    tags: &HashMap<Reference, String>,
) -> Value {
    let own_tag = |image: &str| tags.get(&canonical(image)?).cloned();
    let external = parts(service, "volumes").filter(|(_, part)| is_external(part));
    let external = external.filter_map(|(_, part)| part["name"].as_str()).join(",");
    let mut changes = json!({"labels": {CHECKOUT_LABEL: isolation.id, EXTERNAL_LABEL: external}});

    let mut contexts = Map::new();
    for base in base_images(service).iter().map(Reference::to_string) {
        let Some(own) = own_tag(&base) else { continue };
        let named =
            fields(&service.config["build"]["additional_contexts"]).filter(|(_, context)| {
                let image = context.as_str().and_then(|it| it.strip_prefix("docker-image://"));
                image.and_then(own_tag).as_ref() == Some(&own)
            });
        // BuildKit looks a context up without the default tag.
        let names = named.map(|(name, _)| &**name).chain([base.trim_end_matches(":latest")]);
        contexts
            .extend(names.map(|name| (name.to_owned(), format!("docker-image://{own}").into())));
    }
    if !contexts.is_empty() {
        changes["build"] = json!({"additional_contexts": contexts});
    }
    for image in service.bases.iter_mut().map(|(_, base)| base).chain([&mut service.image]) {
        *image = own_tag(image).unwrap_or_else(|| image.clone());
    }
    if !service.config["image"].is_null() && tags.values().any(|own| *own == service.image) {
        changes["image"] = service.image.clone().into();
    }

    if published_ports(service).next().is_some() {
        for port in service.config["ports"].as_array_mut().into_iter().flatten() {
            if let Some(moved) = published::number(port).and_then(|it| checkout.moved_port(it)) {
                port["published"] = moved.to_string().into();
            }
        }
        changes["ports"] = service.config["ports"].clone();
    }
    changes
}

/// JSON is YAML, but for the tag without which Compose would add the new ports to the old.
fn yaml(overlay: &Value) -> String {
    let mut lines = Vec::new();
    for (section, entries) in fields(overlay) {
        lines.push(format!("{section}:"));
        for (name, entry) in fields(entries) {
            lines.push(format!("  {}:", json!(name)));
            for (key, value) in fields(entry) {
                let tag = if key == "ports" { "!override " } else { "" };
                lines.push(format!("    {key}: {tag}{value}"));
            }
        }
    }
    lines.join("\n") + "\n"
}
