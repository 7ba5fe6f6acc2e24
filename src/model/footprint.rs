//! What a resource's deploys have made. Outside `down`, kilter deletes nothing else.

use std::collections::{BTreeSet, HashSet};

use super::{AppliedObject, Cmd, ObjectId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    /// What the server returned for its manifests, in the order of applying.
    pub objects: Vec<ObjectRef>,
    pub custom: Option<CustomFootprint>,
    pub compose: Option<ComposeFootprint>,
}

/// What an `apply_cmd` has made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CustomFootprint {
    /// All that it has ever returned, since a later run need not have deleted any of it.
    pub objects: Vec<ObjectRef>,
    pub delete_cmd: Cmd,
    /// Why `delete_cmd` could delete more than `objects`, if it could.
    pub risk: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComposeFootprint {
    pub project: String,
    pub service: String,
    /// Their ids.
    pub containers: BTreeSet<String>,
}

/// An object in the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObjectRef {
    pub id: ObjectId,
    /// `None` stands for whichever object has that name.
    pub uid: Option<String>,
    /// It is known to run pods of the Tiltfile's: it is a built-in workload, or names a built image.
    pub is_workload: bool,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds what a later deploy has made.
    pub fn extend(&mut self, later: Self) {
        self.objects = merged(std::mem::take(&mut self.objects), later.objects);
        if let Some(mut custom) = later.custom {
            let earlier = self.custom.take().unwrap_or_default();
            custom.objects = merged(earlier.objects, custom.objects);
            self.custom = Some(custom);
        }
        if let Some(mut compose) = later.compose {
            compose.containers.extend(self.compose.take().unwrap_or_default().containers);
            self.compose = Some(compose);
        }
    }

    pub fn all_objects(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects.iter().chain(self.custom.iter().flat_map(|custom| &custom.objects))
    }
}

/// An object that was applied again, or recreated, is listed once.
fn merged(mut earlier: Vec<ObjectRef>, later: Vec<ObjectRef>) -> Vec<ObjectRef> {
    let places: HashSet<_> = later.iter().map(|it| (it.id.identity(), &it.id.namespace)).collect();
    earlier.retain(|it| !places.contains(&(it.id.identity(), &it.id.namespace)));
    earlier.extend(later);
    earlier
}

/// Group, kind and name. One object can be written under several versions of its group.
pub type Identity<'a> = (&'a str, &'a str, &'a str);

impl ObjectId {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_config(&self) -> bool {
        self.group().is_empty() && matches!(&*self.kind, "ConfigMap" | "Secret")
    }

    pub fn identity(&self) -> Identity<'_> {
        (self.group(), &self.kind, &self.name)
    }
}

impl From<&AppliedObject> for ObjectRef {
    fn from(applied: &AppliedObject) -> Self {
        Self { id: applied.id.clone(), uid: Some(applied.uid.clone()), is_workload: false }
    }
}
