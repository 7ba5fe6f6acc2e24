//! Turns Compose services into resources.

use std::collections::HashMap;

use anyhow::Result;

use super::images::{ImageId, Images};
use crate::{
    compose::base_images,
    formats::reference::Reference,
    model::{ComposeProject, ComposeService, Isolation, Kind, Name},
    tiltfile::declared::{
        Declared, DeclaredProject, DeclaredService, DraftResource, ServiceOptions,
    },
};

pub fn assemble(
    declared: &mut Declared,
    images: &mut Images,
    isolation: Option<&Isolation>,
) -> Result<Vec<DraftResource>> {
    let mut drafts = Vec::new();
    for DeclaredProject { project, site, services } in
        std::mem::take(&mut declared.compose).into_values()
    {
        if declared.options.default_registry.is_some() && !services.is_empty() {
            return Err(site.error("default_registry is not supported with docker compose"));
        }
        let renamed: HashMap<_, _> = services
            .iter()
            .map(|each| (each.service.service.clone(), Name::from(&*each.name)))
            .collect();
        for DeclaredService { name, mut service, published, options } in services {
            let ServiceOptions { resource: mut options, image, infer_links } = options;
            for (dep, _) in &mut service.depends_on {
                *dep = renamed.get(&**dep).unwrap_or(dep).clone();
                options.resource_deps.push((dep.to_string(), site.clone()));
            }
            if infer_links != Some(false) {
                options.links.extend(published);
            }
            let built = match image {
                Some(reference) => images.find(&reference, false),
                None => {
                    let unnamed = default_images(&project, &service, isolation);
                    let mut names = unnamed.iter().chain([&service.image]);
                    names.find_map(|name| images.find(&Reference::parse(name).ok()?, false))
                }
            };
            let mut needed = images.closure(built.as_slice())?;
            if needed.iter().any(|image| image.entrypoint.is_some()) {
                return Err(site.error(format_args!(
                    "{name}: an image's entrypoint is not supported for Docker Compose resources"
                )));
            }
            if built.is_some_and(|id| images.is_built(id)) {
                service.build_watch = None;
            } else if service.build_watch.is_some() {
                let bases = find_bases(&mut service, images);
                needed = images.closure_with(&bases, built.as_slice())?;
            }
            drafts.push(DraftResource {
                name,
                options,
                images: needed,
                kind: Kind::Compose(service.into()),
            });
        }
    }
    Ok(drafts)
}

/// What a Tiltfile may call the image of a service that names none. Compose has changed its separator,
/// and the Tiltfile does not know that an isolated checkout's project has another name.
fn default_images(
    declared: &ComposeProject,
    service: &ComposeService,
    isolation: Option<&Isolation>,
) -> Vec<String> {
    let projects =
        [declared.name.clone()].into_iter().chain(isolation.map(|it| it.plain_project(declared)));
    let names = projects
        .flat_map(|project| ["_", "-"].map(|gap| format!("{project}{gap}{}", service.service)));
    names.filter(|_| service.config["image"].is_null()).collect()
}

/// The Tiltfile's images that Compose builds the service on.
fn find_bases(service: &mut ComposeService, images: &mut Images) -> Vec<ImageId> {
    let mut bases = Vec::new();
    // A digest names one image for good, and no tag can redirect it.
    for reference in base_images(service).iter().filter(|it| it.digest.is_none()) {
        if let Some(id) = images.find(reference, false).filter(|id| images.is_built(*id)) {
            service.bases.push((images.declared(id).image.name.clone(), reference.to_string()));
            bases.push(id);
        }
    }
    bases
}
