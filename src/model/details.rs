//! The part of a snapshot that Tilt's API objects are made from. It stays in the instance's process.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    ApiObject, Applied, BuiltImage, ChangedPaths, Input, Kind, Name, Resource, ResourceStatus,
    WatchKey, WatchSpec,
};

#[derive(Debug, Default, PartialEq)]
pub struct Details {
    /// Every resource, those of objects included.
    pub resources: Vec<Detail>,
    pub objects: Vec<Stored>,
}

#[derive(Debug, PartialEq)]
pub struct Detail {
    pub status: Arc<ResourceStatus>,
    pub resource: Arc<Resource>,
    /// The Tiltfile that declares it.
    pub owner: Option<Name>,
    /// What it runs for, if it is not shown.
    pub object: Option<Arc<ApiObject>>,
    pub deployed: Option<Arc<Deployed>>,
    pub watches: Arc<BTreeMap<WatchKey, WatchSpec>>,
    /// The latest, oldest first.
    pub file_events: Arc<Vec<FileEvent>>,
    pub pending_since: Option<Timestamp>,
    pub command: Option<Process>,
    pub server: Option<Process>,
}

/// What a full update made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployed {
    pub built: Vec<BuiltImage>,
    pub applied: Arc<Applied>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub object: Arc<ApiObject>,
    /// The Tiltfile that declares it, and how. A script may have changed it since.
    pub declared: Option<(Name, Arc<ApiObject>)>,
    pub created: Timestamp,
    /// A button's last click.
    pub click: Option<(Timestamp, Vec<Input>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileEvent {
    /// The `FileWatch` that saw it.
    pub watch: String,
    pub at: Timestamp,
    /// All of them in a resource's latest event, and the first [`super::ChangedFiles::LISTED`] in others.
    pub files: ChangedPaths,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub started: Timestamp,
    /// When it ended, and its exit code.
    pub exit: Option<(Timestamp, i32)>,
}

/// An image's name as part of an object's, which cannot hold a `/`.
pub fn image_object_name(image: &str) -> String {
    image.replace(['/', '%'], "_")
}

impl WatchKey {
    /// The name that Tilt gives this watch's `FileWatch`.
    pub fn object_name(&self, resource: &Resource) -> String {
        let name = &self.resource;
        match (&self.image, &resource.kind, name.strip_prefix("FileWatch/")) {
            (Some(image), ..) => format!("image:{}", image_object_name(image)),
            (.., Some(own)) => own.to_owned(),
            (_, Kind::Tiltfile(_), _) => format!("configs:{name}"),
            (_, Kind::Local(_), _) => format!("local:{name}"),
            (_, Kind::Kubernetes(_), _) => format!("{}:apply", image_object_name(name)),
            (_, Kind::Compose(service), _) => {
                format!("image:{}", image_object_name(&service.image))
            }
        }
    }
}
