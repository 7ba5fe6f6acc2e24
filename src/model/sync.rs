//! Which changes a live update can carry, and into which containers.

use std::path::Path;

use super::{
    Build, BuiltImage, Container, ContainerSelector, Image, LiveUpdate, Resource, SyncStep,
};
use crate::formats::reference::Reference;

impl Resource {
    /// The images that its containers run. Only their live update steps count, never a base's.
    pub fn running_images(&self) -> impl Iterator<Item = &Image> {
        let runs = |image: &&Image| image.deployed || matches!(image.build, Build::SyncOnly(_));
        self.images.iter().map(|image| &**image).filter(runs)
    }
}

impl LiveUpdate {
    /// The step that maps a path: the first that covers it.
    pub fn sync_of(&self, path: &Path) -> Option<&SyncStep> {
        self.syncs.iter().find(|sync| path.starts_with(&sync.local))
    }

    /// Why a change to this file needs a rebuild.
    pub fn refusal(&self, file: &Path) -> Option<String> {
        let shown = file.display();
        if self.fall_back_on.iter().any(|path| overlap(path, file)) {
            return Some(format!("{shown} matches fall_back_on"));
        }
        self.sync_of(file).is_none().then(|| format!("{shown} is outside every sync"))
    }
}

/// One lies at or under the other. A changed folder stands for all that is or was in it.
fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// Picks the containers that run one image.
pub enum SyncSelector {
    /// As in Tilt the tag is left open, since a custom deploy may choose its own.
    Repository(String),
    /// For images that share a repository, as under `single_name`.
    Tagged(String, Option<String>),
    Name(String),
}

impl SyncSelector {
    /// A Compose service has one image, whatever it is called there.
    pub fn matches(&self, container: &Container) -> bool {
        let image = Reference::parse(&container.image);
        container.pod.is_none()
            || match self {
                Self::Repository(name) => image.is_ok_and(|it| it.name() == *name),
                Self::Tagged(name, tag) => {
                    image.is_ok_and(|it| it.name() == *name && it.tag == *tag)
                }
                Self::Name(name) => container.name == *name,
            }
    }

    pub fn new(image: &Image, built: &[BuiltImage]) -> Option<Self> {
        let parse = |text: &str| Reference::parse(text).ok();
        Some(match &image.build {
            Build::SyncOnly(ContainerSelector::Name(name)) => Self::Name(name.clone()),
            Build::SyncOnly(ContainerSelector::Image(image)) => {
                Self::Repository(parse(image)?.name())
            }
            _ => {
                let own = parse(&built.iter().find(|it| it.name == image.name)?.in_cluster)?;
                let all = built.iter().filter_map(|it| parse(&it.in_cluster));
                match all.filter(|other| other.name() == own.name()).count() {
                    1 => Self::Repository(own.name()),
                    _ => Self::Tagged(own.name(), own.tag),
                }
            }
        })
    }
}
