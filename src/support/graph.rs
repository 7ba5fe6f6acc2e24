//! Walks over what depends on what.

use indexmap::IndexSet;

use crate::model::{Image, Resource};

/// `start`, and everything that can be reached from it through `next`.
pub fn closure<T: Eq + std::hash::Hash>(start: Vec<T>, next: impl Fn(&T) -> Vec<T>) -> Vec<T> {
    let mut found: IndexSet<T> = start.into_iter().collect();
    let mut visited = 0;
    while let Some(item) = found.get_index(visited) {
        found.extend(next(item));
        visited += 1;
    }
    found.into_iter().collect()
}

/// One of a resource's images, then all that it is built on.
pub fn lineage<'a>(resource: &'a Resource, top: &'a Image) -> Vec<&'a Image> {
    let mut lineage = vec![top];
    for image in resource.images.iter().rev() {
        if lineage.iter().any(|above| above.bases.contains(&image.name)) {
            lineage.push(image);
        }
    }
    lineage
}
