//! Removing kilter's own old builds.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use anyhow::{Context, Result};
use bollard::{
    models::ImageSummary,
    query_parameters::{ListImagesOptions, RemoveImageOptions},
};
use itertools::Itertools;

use super::{
    Docker,
    naming::{ImageNames, content_tag},
    store,
};
use crate::{formats::reference::Reference, model::*, process::Scope};

/// Every image that `docker_build` makes has this label.
pub const LABEL: &str = "dev.kilter.built";

impl Docker {
    /// Removes kilter's own old builds of these images.
    pub async fn prune(
        &self,
        images: &[BuiltImage],
        options: PruneOptions,
        scope: &Scope,
    ) -> Result<()> {
        let removed = self.remove_old(images, options).await?;
        if removed > 0 {
            scope.log.info(format!("Old images pruned: {removed}"));
        }
        Ok(())
    }

    /// Prunes by declared name, for a caller that has built nothing. Returns how many were removed.
    pub async fn prune_by_name(
        &self,
        images: impl Iterator<Item = &str>,
        registry: Option<&Registry>,
        options: PruneOptions,
    ) -> Result<usize> {
        let unbuilt = |name| ImageNames::new(name, registry)?.tagged(&content_tag(""));
        self.remove_old(&images.map(unbuilt).collect::<Result<Vec<_>>>()?, options).await
    }

    async fn remove_old(&self, images: &[BuiltImage], options: PruneOptions) -> Result<usize> {
        let filters = Some(HashMap::from([("label".into(), vec![LABEL.into()])]));
        let listed =
            self.api().list_images(Some(ListImagesOptions { filters, ..Default::default() }));
        let mut listed = listed.await.context("cannot list images")?;
        // Podman lists `web` as `docker.io/library/web`.
        for tag in listed.iter_mut().flat_map(|image| &mut image.repo_tags) {
            if let Ok(short) = Reference::parse(tag) {
                *tag = short.to_string();
            }
        }
        let mut removed = 0;
        for tag in tags_to_remove(&listed, images, options, jiff::Timestamp::now().as_second()) {
            // Without `force`, Docker refuses to remove an image that a container uses.
            let removal = self.api().remove_image(tag, None::<RemoveImageOptions>, None);
            removed += usize::from(removal.await.is_ok());
        }
        store::expire();
        Ok(removed)
    }
}

fn tags_to_remove<'a>(
    listed: &'a [ImageSummary],
    current: &[BuiltImage],
    options: PruneOptions,
    now: i64,
) -> Vec<&'a str> {
    // All the builds of one image differ only in the ID that ends their tag.
    let family = |tag: &str| Some(tag.rsplit_once("tilt-")?.0.to_owned());
    let families: HashSet<_> = current.iter().filter_map(|built| family(&built.local)).collect();
    let candidate = |image: &'a ImageSummary| {
        // A label is inherited, but only kilter tags an image with its own ID.
        let [tag] = &image.repo_tags[..] else { return None };
        let is_ours = tag.ends_with(&content_tag(&image.id));
        let is_old = now.saturating_sub(image.created) as f64 >= options.max_age.as_secs_f64();
        let family = family(tag).filter(|family| families.contains(family))?;
        (is_ours && is_old).then_some((family, &**tag))
    };
    let newest_first = listed.iter().sorted_by_key(|image| Reverse(image.created));
    let by_family = newest_first.filter_map(candidate).into_group_map();
    let surplus =
        by_family.into_values().flat_map(|tags| tags.into_iter().skip(options.keep_recent));
    surplus.filter(|tag| current.iter().all(|built| built.local != *tag)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_surplus_builds_of_the_current_images_go() {
        let image = |id: &str, created, tags: &[&str]| ImageSummary {
            id: format!("sha256:{id}"),
            created,
            repo_tags: tags.iter().map(|tag| tag.to_string()).collect(),
            ..Default::default()
        };
        let now = 100_000;
        let listed = [
            image("young", now, &["web:tilt-young"]),
            image("kept1", 9, &["web:tilt-kept1"]),
            image("kept2", 8, &["web:tilt-kept2"]),
            image("old", 7, &["web:tilt-old"]),
            image("deployed", 6, &["web:tilt-deployed"]),
            image("shared", 5, &["web:tilt-shared", "web:mine"]),
            image("derived", 4, &["web:tilt-by-hand"]),
            image("other", 3, &["other:tilt-other"]),
        ];
        let current = [BuiltImage { local: "web:tilt-deployed".into(), ..Default::default() }];
        assert_eq!(
            tags_to_remove(&listed, &current, PruneOptions::default(), now),
            ["web:tilt-old"]
        );
    }
}
