//! Resolves what a Tiltfile declared into its plan.
//!
//! Images are matched first, then Kubernetes objects and Compose services are grouped into
//! resources, dependencies are checked, and Helm's hooks are put in order last. The plan lists
//! resources in Tilt's order: Kubernetes, Compose, local, `uncategorized`, then extensions.

mod compose;
mod dependencies;
mod hooks;
mod images;
mod kubernetes;
mod objects;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use self::images::Images;
use super::{
    api::{compile_object, extension_label},
    declared::{Declared, DeclaredObject, DraftResource},
    language::At,
    session::Session,
};
use crate::model::*;

pub fn assemble(session: &Session) -> Result<Plan> {
    let mut declared = std::mem::take(&mut *session.declared());
    session.declared().watch_ignores = std::mem::take(&mut declared.watch_ignores);
    session.declared().allowed_contexts = std::mem::take(&mut declared.allowed_contexts);

    let mut images = Images::new(session, std::mem::take(&mut declared.images))?;
    let (mut drafts, uncategorized) = kubernetes::assemble(session, &mut declared, &mut images)?;
    let workloads = drafts.len();
    drafts.extend(compose::assemble(
        &mut declared,
        &mut images,
        session.request.isolation.as_ref(),
    )?);
    let mut extensions = Vec::new();
    let objects = api_objects(session, &mut declared, &mut images, &mut extensions)?;
    images.warn_unused(
        &declared.unused_images_allowed,
        match (workloads, drafts.len(), &uncategorized) {
            (0, 0, None) => images::Deployed::Nothing,
            (0, _, Some(_)) => images::Deployed::NoWorkloads,
            (workloads, all, _) if workloads < all => images::Deployed::With("Docker Compose"),
            _ => images::Deployed::With("Kubernetes"),
        },
    );
    if let Some((text, site)) = declared.unused_steps.values().next() {
        return Err(
            site.error(format_args!("this step was created but not used in a live_update: {text}"))
        );
    }
    drafts.append(&mut declared.locals);
    drafts.extend(uncategorized);

    dependencies::resolve(&mut drafts, &session.output)?;
    let requested = std::mem::take(&mut declared.config).requested(&session.request.tiltfile.args);
    let disabled = dependencies::disabled(&drafts, requested)?;
    let label = match &session.request.tiltfile.origin {
        Origin::Extension { name, .. } => Some(extension_label(name)),
        Origin::Main(_) => None,
    };
    let trigger_mode = declared.trigger_mode.unwrap_or_default();
    let mut resources = drafts.into_iter().map(|it| finish(it, trigger_mode, &label)).collect_vec();
    hooks::order(&mut resources, &declared.charts, &session.output);
    Ok(Plan {
        resources: resources.into_iter().map(Arc::new).chain(extensions).collect(),
        disabled,
        objects,
        options: declared.options,
    })
}

fn finish(
    DraftResource { name, options, images, kind }: DraftResource,
    trigger_mode: TriggerMode,
    label: &Option<String>,
) -> Resource {
    Resource {
        name: name.into(),
        labels: options.labels.into_iter().chain(label.clone()).sorted().dedup().collect(),
        links: options.links,
        trigger_mode: options.trigger_mode.unwrap_or(trigger_mode),
        auto_init: options.auto_init.unwrap_or(true),
        resource_deps: options.resource_deps.into_iter().map(|(name, _)| name.into()).collect(),
        helm_order: Vec::new(),
        images,
        kind,
    }
}

/// Adds to `extensions` a resource for each extension that runs as a Tiltfile of its own.
fn api_objects(
    session: &Session,
    declared: &mut Declared,
    images: &mut Images,
    extensions: &mut Vec<Arc<Resource>>,
) -> Result<Vec<Arc<ApiObject>>> {
    let (mut objects, dir) = (Vec::new(), session.dir());
    let repos_first = (declared.api_objects.drain(..))
        .sorted_by_key(|((kind, _), _)| *kind != v1alpha1::ObjectKind::ExtensionRepo);
    for (_, DeclaredObject { declaration, site, is_loaded }) in repos_first {
        let named: Vec<_> = match &declaration.spec {
            v1alpha1::Spec::KubernetesApply(apply) => {
                apply.image_maps.iter().filter_map(|name| images.by_map_name(name)).collect()
            }
            _ => Vec::new(),
        };
        let is_extension = declaration.kind() == v1alpha1::ObjectKind::Extension;
        let mut object =
            compile_object(declaration, &dir, &images.closure(&named)?, &objects).at(&site)?;
        if let Some(resource) = object.resource.take_if(|_| is_extension).filter(|_| !is_loaded) {
            declared.names.claim(&resource.name, "extension").at(&site)?;
            extensions.push(resource);
        }
        objects.push(Arc::new(object));
    }
    Ok(objects)
}
