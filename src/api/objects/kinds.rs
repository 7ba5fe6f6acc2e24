use anyhow::{Context, Result, ensure};

use crate::model::suggestion;

#[derive(Debug, PartialEq)]
pub struct Type {
    pub kind: &'static str,
    pub plural: &'static str,
    pub short: &'static [&'static str],
}

const fn kind(kind: &'static str, plural: &'static str, short: &'static [&'static str]) -> Type {
    Type { kind, plural, short }
}

pub static KINDS: &[Type] = &[
    kind("Cluster", "clusters", &[]),
    kind("CmdImage", "cmdimages", &[]),
    kind("Cmd", "cmds", &[]),
    kind("ConfigMap", "configmaps", &["cm"]),
    kind("DockerComposeService", "dockercomposeservices", &["dc"]),
    kind("DockerImage", "dockerimages", &[]),
    kind("ExtensionRepo", "extensionrepos", &["repo", "extrepo"]),
    kind("Extension", "extensions", &["ext"]),
    kind("FileWatch", "filewatches", &["fw"]),
    kind("ImageMap", "imagemaps", &["im"]),
    kind("KubernetesApply", "kubernetesapplys", &["ka", "kapp"]),
    kind("KubernetesDiscovery", "kubernetesdiscoveries", &["kd", "kdisco"]),
    kind("LiveUpdate", "liveupdates", &[]),
    kind("PodLogStream", "podlogstreams", &["pls"]),
    kind("PortForward", "portforwards", &["pf"]),
    kind("Session", "sessions", &[]),
    kind("Tiltfile", "tiltfiles", &[]),
    kind("UIButton", "uibuttons", &[]),
    kind("UIResource", "uiresources", &[]),
    kind("UISession", "uisessions", &[]),
];

impl Type {
    /// By any name that kubectl takes: `Cmd`, `cmds`, `cmd.tilt.dev`, `cm`.
    pub fn named(word: &str) -> Result<&'static Self> {
        let word = word.to_lowercase();
        let bare = word.trim_end_matches(".tilt.dev").trim_end_matches(".v1alpha1");
        let lacking =
            matches!(bare.trim_end_matches('s'), "togglebutton" | "dockercomposelogstream");
        ensure!(!lacking, "kilter does not have Tilt's resource type {word:?}");
        let fits = |it: &&Self| {
            it.kind.eq_ignore_ascii_case(bare) || it.plural == bare || it.short.contains(&bare)
        };
        KINDS.iter().find(fits).with_context(|| {
            let nearest = suggestion(bare, KINDS.iter().map(|it| it.plural));
            format!("the server doesn't have a resource type {word:?}{nearest}")
        })
    }

    /// `cmd.tilt.dev`.
    pub fn qualified(&self) -> String {
        format!("{}.tilt.dev", self.kind.to_lowercase())
    }

    pub fn not_found(&self, name: &str) -> String {
        format!("Error from server (NotFound): {}.tilt.dev {name:?} not found", self.plural)
    }
}
