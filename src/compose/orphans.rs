//! Containers that bear a project's name, but are of no service in its files, or of another folder.
//!
//! Compose's own `--remove-orphans` takes them all. It would part a database from its anonymous
//! volume, and remove the containers of another project whose folder has the same name.

use std::path::Path;

use anyhow::Result;
use bollard::models::{ContainerSummary, ContainerSummaryStateEnum as Phase};
use futures::future::try_join_all;

use super::{
    Compose,
    config::{fields, read},
    containers::{self, anonymous_volumes, is_of},
    tool,
};
use crate::{
    formats::yaml, model::ComposeProject, process::Scope, support::checkout::in_main_checkout,
};

const FILES_LABEL: &str = "com.docker.compose.project.config_files";
const DIR_LABEL: &str = "com.docker.compose.project.working_dir";

/// The containers of other folders, among those that bear a project's name.
pub enum Strangers {
    None,
    /// They are of services that its files lack, from a worktree or a folder that has gone.
    Orphans,
    /// They are of another project, and these are the project's own.
    Project {
        own: Vec<ContainerSummary>,
    },
}

impl Compose {
    /// Takes down the services that left the files while kilter was not running, since they may hold
    /// a port that another now needs. One that leaves later is a removed resource, so once is enough.
    pub(super) async fn sweep(
        &self,
        listed: &[ContainerSummary],
        project: &ComposeProject,
        scope: &Scope,
    ) -> Result<()> {
        let once = self.swept.lock().entry(project.name.clone()).or_default().clone();
        let sweep = || async {
            let left = listed.iter().filter(|it| is_from_files(it, project) && !is_kept(it));
            self.remove_orphans(orphans(left.collect(), project, scope).await?, scope).await
        };
        once.get_or_try_init(sweep).await.copied()
    }

    /// For `down`. Beside another folder's orphans, it takes down the project's own itself.
    pub(super) async fn spare_strangers(
        &self,
        project: &ComposeProject,
        scope: &Scope,
    ) -> Result<Strangers> {
        let listed = containers::list(self.api(), &project.name, None).await?;
        let is_elsewhere = |it: &ContainerSummary| project.dir.as_os_str() != label(it, DIR_LABEL);
        if !listed.iter().any(is_elsewhere) {
            return Ok(Strangers::None);
        }
        let orphans = orphans(listed.iter().collect(), project, scope).await?;
        let is_orphan = |it: &ContainerSummary| orphans.iter().any(|orphan| orphan.id == it.id);
        let (strangers, own): (Vec<_>, Vec<_>) = (listed.iter()).partition(|it| {
            is_of_another_project(it, project) || is_orphan(it) && is_elsewhere(it)
        });
        for stranger in &strangers {
            let (name, dir) = (containers::listed_name(stranger), label(stranger, DIR_LABEL));
            scope.log.info(format!("Keeping container {name}: Compose started it in {dir}"));
        }
        if strangers.iter().any(|it| is_of_another_project(it, project)) {
            return Ok(Strangers::Project { own: own.into_iter().cloned().collect() });
        }
        if strangers.is_empty() {
            return Ok(Strangers::None);
        }
        self.remove_orphans(own.into_iter().filter(|it| is_orphan(it)).collect(), scope).await?;
        Ok(Strangers::Orphans)
    }

    async fn remove_orphans(&self, orphans: Vec<&ContainerSummary>, scope: &Scope) -> Result<()> {
        let mut removals = Vec::new();
        for id in orphans.into_iter().filter_map(|it| it.id.as_deref()) {
            removals.push(async move {
                let Some(container) = self.engine.container(id).await? else { return Ok(()) };
                self.remove_one(&container, &scope.log).await
            });
        }
        try_join_all(removals).await.map(drop)
    }
}

/// Compose is slow, so it is asked only about services that the files do not plainly name.
async fn orphans<'a>(
    mut found: Vec<&'a ContainerSummary>,
    project: &ComposeProject,
    scope: &Scope,
) -> Result<Vec<&'a ContainerSummary>> {
    for text in project.files.iter().filter_map(|file| read(file)) {
        for document in yaml::decode_stream(&text).unwrap_or_default() {
            found.retain(|it| !fields(&document["services"]).any(|(name, _)| is_of(it, name)));
        }
    }
    if !found.is_empty() {
        let everything = ComposeProject { profiles: vec!["*".into()], ..project.clone() };
        let said = tool::run(&everything, &["config", "--services"], scope, tool::capture).await?;
        let names = String::from_utf8_lossy(&said.stdout);
        found.retain(|it| !names.lines().any(|name| is_of(it, name)));
    }
    Ok(found)
}

/// Whether Compose started it in a folder that is still there, and is no checkout of this project's.
pub fn is_of_another_project(container: &ContainerSummary, project: &ComposeProject) -> bool {
    let dir = Path::new(label(container, DIR_LABEL));
    let place = |dir: &Path| dir.canonicalize().map(|dir| in_main_checkout(&dir));
    dir != project.dir
        && place(dir).is_ok_and(|theirs| place(&project.dir).is_ok_and(|ours| ours != theirs))
}

fn label<'a>(container: &'a ContainerSummary, key: &str) -> &'a str {
    containers::label(container, key).unwrap_or_default()
}

fn is_from_files(container: &ContainerSummary, project: &ComposeProject) -> bool {
    let is_ours = |file: &str| project.files.iter().any(|ours| ours.as_os_str() == file);
    label(container, FILES_LABEL).split(',').all(is_ours)
}

/// It has been stopped, and stays for its anonymous volumes.
fn is_kept(container: &ContainerSummary) -> bool {
    matches!(container.state, Some(Phase::EXITED | Phase::STOPPED))
        && anonymous_volumes(&container.mounts).next().is_some()
}
