//! What Tilt's API objects are made from. It stays in the instance's process: the server answers
//! with the objects, and no front end gets the details themselves.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    ApiObject, Applied, BuiltImage, ChangedPaths, ClusterInfo, Input, Kind, Name, PodDetail,
    Resource, ResourceStatus, Snapshot, WatchKey, WatchSpec,
};

#[derive(Debug, Default, PartialEq)]
pub struct Details {
    /// The snapshot of the same moment.
    pub snapshot: Arc<Snapshot>,
    /// The runtime fills this in once it has connected to the cluster.
    pub cluster: Option<ClusterInfo>,
    /// Every resource, the hidden ones included.
    pub resources: Vec<ResourceDetail>,
    pub objects: Vec<StoredObject>,
}

#[derive(Debug, PartialEq)]
pub struct ResourceDetail {
    pub status: Arc<ResourceStatus>,
    pub resource: Arc<Resource>,
    /// The Tiltfile that declares it.
    pub owner: Option<Name>,
    /// The object that this hidden resource carries out. `None` for a resource that is shown.
    pub object: Option<Arc<ApiObject>>,
    pub deployed: Option<Arc<Deployed>>,
    /// One for each pod of its workload, in the same order.
    pub pods: Vec<Arc<PodDetail>>,
    pub watches: Arc<BTreeMap<WatchKey, WatchSpec>>,
    /// The latest events of its watches, oldest first.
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
    /// Set if a restart has come since.
    pub restarted: Option<Restarted>,
}

/// The pods that a restart has done away with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restarted {
    /// Their uids. A watch may still show them for a while.
    pub pods: Vec<String>,
    /// How many must come back that no applied workload counts, such as an operator's.
    pub uncounted: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredObject {
    pub object: Arc<ApiObject>,
    /// The Tiltfile that declares the object, and the object as declared there. A script may have
    /// changed `object` since.
    pub declared: Option<(Name, Arc<ApiObject>)>,
    pub created: Timestamp,
    /// The time and the inputs of a button's last click.
    pub click: Option<(Timestamp, Vec<Input>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileEvent {
    /// The `FileWatch` that saw it.
    pub watch: String,
    pub at: Timestamp,
    /// A resource's latest event lists every file. An earlier one keeps only the first
    /// [`super::ChangedFiles::LISTED`].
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
