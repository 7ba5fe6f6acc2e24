//! Marking the containers that a live update has changed.
//!
//! A container's labels cannot change, so the mark is a symlink in it. Docker writes that whoever the
//! container's user is, and reads its target quickly, even if the container has stopped.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bollard::{
    models::{ContainerSummary, ContainerSummaryStateEnum as Phase},
    query_parameters::UploadToContainerOptions,
};
use futures::future::join_all;
use tar::{EntryType, Header};

use super::{Compose, containers};
use crate::{model::*, process::Mark};

const LINK: &str = ".kilter-synced";

impl Compose {
    pub(super) async fn with_marks(&self, listed: &ContainerSummary) -> Container {
        let name = listed.names.iter().flatten().next();
        let is_running = listed.state == Some(Phase::RUNNING);
        let container = Container {
            id: listed.id.clone().unwrap_or_default(),
            name: name.map_or("", |name| name.trim_start_matches('/')).to_owned(),
            state: if is_running { ContainerState::Running } else { ContainerState::Ended },
            volumes: containers::volume_paths(&listed.mounts),
            ..Container::default()
        };
        let folders = container.volumes.iter().map(PathBuf::as_path).chain([Path::new("/")]);
        let marks = join_all(folders.map(|folder| self.read_mark(&container, folder))).await;
        Container { marks: marks.into_iter().flatten().collect(), ..container }
    }

    async fn read_mark(&self, container: &Container, folder: &Path) -> Option<String> {
        let target = self.engine.link_target(&container.id, &folder.join(LINK)).await?;
        target.strip_prefix(&target_prefix(container)).map(str::to_owned)
    }

    /// With a read-only root, the mark goes into the volume that is synced into, if there is one.
    pub(super) async fn write_mark(&self, container: &Container, mark: &Mark) -> Result<()> {
        let Some(inspected) = self.engine.container(&container.id).await? else { return Ok(()) };
        let is_synced = |volume: &&PathBuf| {
            mark.destinations.iter().any(|it| it.starts_with(volume) || volume.starts_with(it))
        };
        let path = match inspected.host_config.and_then(|it| it.readonly_rootfs) {
            Some(true) => {
                container.volumes.iter().find(is_synced).map(|it| it.display().to_string())
            }
            _ => Some("/".to_owned()),
        };
        let Some(path) = path else { return Ok(()) };

        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Symlink);
        header.set_size(0);
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_link(&mut header, LINK, target_prefix(container) + &mark.digest)?;
        let archive = bollard::body_full(archive.into_inner()?.into());
        let options = UploadToContainerOptions { path, ..Default::default() };
        let written = self.api().upload_to_container(&container.id, Some(options), archive).await;
        Ok(containers::unless_gone(written).map(drop)?)
    }
}

/// It names the container, since a link in a volume outlives that.
fn target_prefix(container: &Container) -> String {
    format!("/{:.12}-", container.id)
}
