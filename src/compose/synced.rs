//! Marking the containers that a live update has changed.
//!
//! A container's labels cannot change, so the mark is a symlink in it. Docker writes that whoever the
//! container's user is, and reads its target quickly, even if the container has stopped. A mark's lasting
//! paths may be too long for a link, so they are in a file beside it.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bollard::{
    models::{ContainerSummary, ContainerSummaryStateEnum as Phase},
    query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions},
};
use futures::{TryStreamExt, future::join_all};
use tar::{EntryType, Header};

use super::{Compose, containers};
use crate::{model::*, process::Mark};

const LINK: &str = ".kilter-synced";
const PATHS: &str = ".kilter-synced-paths";

impl Compose {
    pub(super) async fn with_marks(&self, listed: &ContainerSummary) -> Container {
        let is_running = listed.state == Some(Phase::RUNNING);
        let container = Container {
            id: listed.id.clone().unwrap_or_default(),
            name: containers::listed_name(listed).to_owned(),
            state: if is_running { ContainerState::Running } else { ContainerState::Ended },
            volumes: containers::volume_paths(&listed.mounts),
            ..Container::default()
        };
        let folders = container.volumes.iter().map(PathBuf::as_path).chain([Path::new("/")]);
        let marks = join_all(folders.map(|folder| self.read_mark(&container, folder))).await;
        Container { marks: marks.into_iter().flatten().collect(), ..container }
    }

    async fn read_mark(&self, container: &Container, folder: &Path) -> Option<(String, String)> {
        let target = self.engine.link_target(&container.id, &folder.join(LINK)).await?;
        let digest = target.strip_prefix(&target_prefix(container))?.to_owned();
        Some((digest, self.read_paths(container, folder).await.unwrap_or_default()))
    }

    async fn read_paths(&self, container: &Container, folder: &Path) -> Option<String> {
        container.volumes.first()?;
        let path = folder.join(PATHS).display().to_string();
        let options = Some(DownloadFromContainerOptions { path });
        let chunks = self.api().download_from_container(&container.id, options);
        let archive = chunks.try_collect::<Vec<_>>().await.ok()?.concat();
        io::read_to_string(tar::Archive::new(&*archive).entries().ok()?.next()?.ok()?).ok()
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
        if !mark.lasting_paths.is_empty() {
            header.set_entry_type(EntryType::Regular);
            header.as_old_mut().linkname.fill(0);
            header.set_mode(0o644);
            header.set_size(mark.lasting_paths.len() as u64);
            archive.append_data(&mut header, PATHS, mark.lasting_paths.as_bytes())?;
        }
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
