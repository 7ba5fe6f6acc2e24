//! Resolves what a Tiltfile declared into its plan.

mod compose;
mod dependencies;
mod images;
mod kubernetes;
mod objects;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use self::images::Images;
use super::{
    declared::{Declared, Draft},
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
    drafts.extend(compose::assemble(&mut declared, &mut images)?);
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
    let requested = std::mem::take(&mut declared.config).requested(&session.tiltfile.args);
    let disabled = dependencies::disabled(&drafts, requested)?;
    let label = match &session.tiltfile.origin {
        Origin::Extension { name, .. } => Some(extension_label(name)),
        Origin::Main(_) => None,
    };
    let trigger_mode = declared.trigger_mode.unwrap_or_default();
    let mut resources: Vec<_> =
        drafts.into_iter().map(|draft| finish(draft, trigger_mode, &label)).collect();
    resources.extend(extensions(&mut declared)?);
    let runs_here =
        |((kind, _), object): ((String, _), _)| (!kind.starts_with("Extension")).then_some(object);
    Ok(Plan {
        resources: resources.into_iter().map(Arc::new).collect(),
        disabled,
        objects: declared.api_objects.into_iter().filter_map(runs_here).collect(),
        options: declared.options,
    })
}

fn finish(
    Draft { name, row, images, kind }: Draft,
    trigger_mode: TriggerMode,
    label: &Option<String>,
) -> Resource {
    Resource {
        name: name.into(),
        labels: row.labels.into_iter().chain(label.clone()).sorted().dedup().collect(),
        links: row.links,
        trigger_mode: row.trigger_mode.unwrap_or(trigger_mode),
        auto_init: row.auto_init.unwrap_or(true),
        resource_deps: row.resource_deps.into_iter().map(|(name, _)| name.into()).collect(),
        images,
        kind,
    }
}

/// The extensions that run as Tiltfiles of their own.
fn extensions(declared: &mut Declared) -> Result<Vec<Resource>> {
    let mut rows = Vec::new();
    for (name, extension) in
        declared.extensions.drain(..).filter(|(_, extension)| !extension.is_loaded)
    {
        declared.names.claim(&name, "extension").at(&extension.site)?;
        let repo = declared.repos.get(&extension.repo_name).map(|declared| declared.repo.clone());
        let origin = Origin::Extension {
            name: name.clone(),
            repo_name: extension.repo_name,
            repo,
            path: extension.path,
        };
        let kind = Kind::Tiltfile(Tiltfile { origin, args: extension.args }.into());
        rows.push(Resource { labels: vec![extension_label(&name)], ..Resource::new(name, kind) });
    }
    Ok(rows)
}

fn extension_label(name: &str) -> String {
    format!(
        "extension.{}",
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
    )
}
