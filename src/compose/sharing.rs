//! Services that share another's network, IPC, processes or volumes.
//!
//! A container joins those of the other's container as it is at that moment. Docker says nothing when
//! that one is restarted or replaced, and leaves the first behind, running and cut off.

use anyhow::Result;
use jiff::Timestamp;

use super::{Compose, status::ContainerStatus};
use crate::model::{ComposeService, ContainerState, SharedPart};

pub enum Tie {
    Holds,
    /// The other service is not running, so there is nothing to join yet.
    Waits(String),
    /// The service must be recreated, because of what the other did at that time.
    Broken(String, Timestamp),
}

impl Compose {
    /// `own` are the service's containers.
    pub(super) async fn tie(
        &self,
        service: &ComposeService,
        own: &[&ContainerStatus],
    ) -> Result<Tie> {
        let own = || own.iter().filter(|it| it.has_started());
        let mut tie = Tie::Holds;
        for (other, shared) in service.shares().filter(|_| own().next().is_some()) {
            // Of several replicas, Compose joins the first.
            let theirs = self.statuses(&service.project.name, other, Timestamp::now()).await?;
            let theirs = theirs.into_iter().next();
            let runs = |it: &ContainerStatus| it.container.state == ContainerState::Running;
            let (when, verb): (fn(&ContainerStatus) -> Timestamp, _) = match shared {
                SharedPart::Volumes => (|it| it.created, "was recreated"),
                _ => (|it| it.started, "has started anew"),
            };
            let says = |what| format!("{other}, whose {shared} it shares, {what}");
            match theirs.filter(|it| shared == SharedPart::Volumes || runs(it)) {
                Some(theirs) if own().any(|it| when(it) < when(&theirs)) => {
                    tie = Tie::Broken(says(verb), when(&theirs));
                }
                None if shared != SharedPart::Volumes => {
                    return Ok(Tie::Waits(says("is not running")));
                }
                _ => {}
            }
        }
        Ok(tie)
    }

    pub(super) async fn is_cut_off(&self, service: &ComposeService) -> Result<bool> {
        if service.shares().next().is_none() {
            return Ok(false);
        }
        let own = self.statuses(&service.project.name, &service.service, Timestamp::now()).await?;
        Ok(matches!(self.tie(service, &Vec::from_iter(&own)).await?, Tie::Broken(..)))
    }
}
