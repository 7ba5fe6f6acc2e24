//! The names by which a command line refers to each kind of object.

use anyhow::{Context, Result, ensure};

use crate::model::{suggestion, v1alpha1::ObjectKind};

#[derive(Debug, PartialEq)]
pub struct KindNames {
    pub kind: ObjectKind,
    pub plural: &'static str,
    pub short: &'static [&'static str],
}

const fn named(
    kind: ObjectKind,
    plural: &'static str,
    short: &'static [&'static str],
) -> KindNames {
    KindNames { kind, plural, short }
}

pub static KINDS: &[KindNames] = &[
    named(ObjectKind::Cluster, "clusters", &[]),
    named(ObjectKind::CmdImage, "cmdimages", &[]),
    named(ObjectKind::Cmd, "cmds", &[]),
    named(ObjectKind::ConfigMap, "configmaps", &["cm"]),
    named(ObjectKind::DockerComposeService, "dockercomposeservices", &["dc"]),
    named(ObjectKind::DockerImage, "dockerimages", &[]),
    named(ObjectKind::ExtensionRepo, "extensionrepos", &["repo", "extrepo"]),
    named(ObjectKind::Extension, "extensions", &["ext"]),
    named(ObjectKind::FileWatch, "filewatches", &["fw"]),
    named(ObjectKind::ImageMap, "imagemaps", &["im"]),
    named(ObjectKind::KubernetesApply, "kubernetesapplys", &["ka", "kapp"]),
    named(ObjectKind::KubernetesDiscovery, "kubernetesdiscoveries", &["kd", "kdisco"]),
    named(ObjectKind::LiveUpdate, "liveupdates", &[]),
    named(ObjectKind::PodLogStream, "podlogstreams", &["pls"]),
    named(ObjectKind::PortForward, "portforwards", &["pf"]),
    named(ObjectKind::Session, "sessions", &[]),
    named(ObjectKind::Tiltfile, "tiltfiles", &[]),
    named(ObjectKind::UIButton, "uibuttons", &[]),
    named(ObjectKind::UIResource, "uiresources", &[]),
    named(ObjectKind::UISession, "uisessions", &[]),
];

impl KindNames {
    pub fn of(kind: ObjectKind) -> &'static Self {
        KINDS.iter().find(|it| it.kind == kind).expect("every kind is listed")
    }

    /// Finds a kind by any name that kubectl takes: `Cmd`, `cmds`, `cmd.tilt.dev`, `cm`.
    pub fn named(word: &str) -> Result<&'static Self> {
        let word = word.to_lowercase();
        let bare = word.trim_end_matches(".tilt.dev").trim_end_matches(".v1alpha1");
        let lacking =
            matches!(bare.trim_end_matches('s'), "togglebutton" | "dockercomposelogstream");
        ensure!(!lacking, "kilter does not have Tilt's resource type {word:?}");
        let fits = |it: &&Self| {
            it.kind.to_string().eq_ignore_ascii_case(bare)
                || it.plural == bare
                || it.short.contains(&bare)
        };
        KINDS.iter().find(fits).with_context(|| {
            let nearest = suggestion(bare, KINDS.iter().map(|it| it.plural));
            format!("the server doesn't have a resource type {word:?}{nearest}")
        })
    }

    /// The kind's name with its group, such as `cmd.tilt.dev`.
    pub fn qualified(&self) -> String {
        format!("{}.tilt.dev", self.kind.to_string().to_lowercase())
    }

    pub fn not_found(&self, name: &str) -> String {
        format!("Error from server (NotFound): {}.tilt.dev {name:?} not found", self.plural)
    }
}
