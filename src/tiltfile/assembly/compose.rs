//! Turns Compose services into resources.

use std::collections::HashMap;

use anyhow::Result;

use super::images::Images;
use crate::{
    formats::reference::Reference,
    model::{Build, Kind, Name},
    tiltfile::declared::{
        Declared, DeclaredProject, DeclaredService, DraftResource, ServiceOptions,
    },
};

pub fn assemble(declared: &mut Declared, images: &mut Images) -> Result<Vec<DraftResource>> {
    let mut drafts = Vec::new();
    for DeclaredProject { site, services, .. } in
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
                    // Compose has changed how it names the image of a service that gives none.
                    let older = format!("{}_{}", service.project.name, service.service);
                    let older = service.config["image"].is_null().then_some(&older);
                    let mut names = older.into_iter().chain([&service.image]);
                    names.find_map(|name| images.find(&Reference::parse(name).ok()?, false))
                }
            };
            let images = images.closure(built.as_slice())?;
            if images.iter().any(|image| image.entrypoint.is_some()) {
                return Err(site.error(format_args!(
                    "{name}: an image's entrypoint is not supported for Docker Compose resources"
                )));
            }
            if images.iter().any(|image| !matches!(image.build, Build::SyncOnly(_))) {
                service.build_watch = None;
            }
            drafts.push(DraftResource {
                name,
                options,
                images,
                kind: Kind::Compose(service.into()),
            });
        }
    }
    Ok(drafts)
}
