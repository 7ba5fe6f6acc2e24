use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Cmd, FileSet, Generated, ReadyWhen, ResourceSettings, WrittenAt};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kubernetes {
    pub deploy: Deploy,
    pub port_forwards: Vec<PortForward>,
    /// The ConfigMaps and Secrets that its pods read when they start, cut down to what they
    /// read. An edit to one of these replaces the pods.
    pub configs_read_at_start: Vec<Arc<Object>>,
    pub pod_selectors: Vec<PodSelector>,
    /// Claim pods by `pod_selectors` alone, not by their owners.
    pub selectors_only: bool,
    pub pod_readiness: PodReadiness,
    /// From `kilter.yaml`.
    #[serde(skip)]
    pub ready_when: ReadyWhen,
}

/// Selects the pods whose labels meet all its rules. With no rules it selects none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodSelector(pub Vec<LabelRule>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelRule {
    pub key: String,
    /// `None` takes any value.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

impl LabelRule {
    /// For the value that its key has, if it has one.
    pub fn holds(&self, value: Option<&str>) -> bool {
        let is_listed =
            |value| self.values.as_ref().is_none_or(|all| all.iter().any(|it| it == value));
        value.is_some_and(is_listed) != self.negated
    }
}

impl PodSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |rule: &LabelRule| rule.holds(labels.get(&rule.key).map(String::as_str));
        !self.0.is_empty() && self.0.iter().all(holds)
    }
}

impl FromIterator<(String, String)> for PodSelector {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(labels: T) -> Self {
        let rule = |(key, value)| LabelRule { key, values: Some(vec![value]), negated: false };
        Self(labels.into_iter().map(rule).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Deploy {
    /// In the order in which they are applied.
    Objects(Vec<Arc<Object>>),
    Custom(Box<CustomDeploy>),
}

impl Default for Deploy {
    fn default() -> Self {
        Self::Objects(Vec::new())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CustomDeploy {
    pub apply: Cmd,
    pub delete: Cmd,
    pub deps: FileSet,
    /// The image names behind `TILT_IMAGE_<i>`.
    pub image_deps: Vec<String>,
    pub written_at: WrittenAt,
}

/// A manifest, as written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    pub body: serde_json::Value,
    /// The places in `body` that name an image which the Tiltfile builds.
    pub image_slots: Vec<ImageSlot>,
    /// A Helm delete, rollback or test hook: only a trigger applies it.
    pub only_when_triggered: bool,
    /// If it holds values that its chart generates anew on each render.
    pub generated: Option<Arc<Generated>>,
    /// Known only if it names a namespace, which keeps it from being isolated.
    pub written_at: WrittenAt,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    /// `None` if the manifest names none, or the object is not namespaced.
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageSlot {
    /// The [`super::Image::name`].
    pub image: String,
    /// A JSON pointer into the object. What it points at depends on `form`.
    pub pointer: String,
    pub form: SlotForm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SlotForm {
    /// A container, with `image`, `command` and `args`.
    Container,
    /// An image volume's source, with `reference` and `pullPolicy`.
    Volume,
    /// The string value of an environment variable.
    Env,
    /// A string found by `image_json_path`, which may have a sibling `imagePullPolicy`.
    Path,
    /// An object that holds repository and tag apart.
    Fields { repo: String, tag: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortForward {
    /// 0 picks a free port.
    pub local_port: u16,
    /// Where it listens instead, in an isolated checkout.
    pub moved_to: Option<u16>,
    /// 0 is chosen from the pod. For a forward to a Service, it is the Service's port.
    pub container_port: u16,
    /// If not empty, it stands for `container_port`.
    pub port_name: String,
    pub to: ForwardTo,
    /// Where `to` is looked for. Empty for the resource's own.
    pub namespace: String,
    /// Empty for loopback, or what `--host` names.
    pub host: String,
    pub name: String,
    pub link_path: String,
}

impl PortForward {
    pub fn listening_port(&self) -> u16 {
        self.moved_to.unwrap_or(self.local_port)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ForwardTo {
    #[default]
    OwnPods,
    Service(String),
    /// The pods that have these labels.
    Selector(BTreeMap<String, String>),
}

impl Kubernetes {
    /// Takes in what `kilter.yaml` says about how it is followed.
    pub fn adopt(&mut self, settings: &ResourceSettings) {
        self.ready_when = settings.ready_when.clone();
        self.add_forwards(&settings.forwards);
    }

    /// Each takes the place of a forward from the same local port, and keeps its host and link.
    fn add_forwards(&mut self, more: &[PortForward]) {
        for new in more {
            let Some(old) =
                self.port_forwards.iter_mut().find(|it| it.local_port == new.local_port)
            else {
                self.port_forwards.push(new.clone());
                continue;
            };
            let or =
                |new: &String, old: &String| if new.is_empty() { old.clone() } else { new.clone() };
            *old = PortForward {
                host: or(&new.host, &old.host),
                name: or(&new.name, &old.name),
                link_path: old.link_path.clone(),
                ..new.clone()
            };
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodReadiness {
    /// It has pods, which must be ready.
    #[default]
    Wait,
    /// It is ready once it is applied.
    Ignore,
    /// Its pods must succeed.
    Succeeded,
    /// The Tiltfile does not say, and it may well have no pods. What it does have must be ready.
    Auto,
}
