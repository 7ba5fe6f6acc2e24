//! Connects to the cluster of a kubeconfig's context, and keeps what it says about itself.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::{TryFutureExt, future::try_join};
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use super::{
    Kubeconfig, Prompts,
    api::Api,
    checkouts::Tenant,
    deploy::{AppliedConfigs, LastSeen},
    follow::Watches,
    registry,
    secrets::WatchedSecrets,
};
use crate::model::ClusterInfo;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// Cheap to clone. It outlasts any outage, so it never needs to be connected again.
#[derive(Clone)]
pub struct Cluster {
    pub api: Api,
    pub(super) tenant: Tenant,
    pub(super) watches: Arc<Watches>,
    pub(super) generated: Arc<LastSeen>,
    pub(super) configs: Arc<AppliedConfigs>,
    pub(super) secrets: Arc<WatchedSecrets>,
    /// When kilter connected, by the cluster's clock. Older logs and events are not shown.
    pub(super) since: Timestamp,
    /// How far the cluster's clock is ahead of this machine's.
    skew: SignedDuration,
    info: Arc<ClusterInfo>,
}

impl Cluster {
    /// For a command with no log: a credential plugin writes to kilter's stderr.
    pub async fn connect(kubeconfig: &Kubeconfig) -> Result<Self> {
        Self::connect_with(kubeconfig, Prompts::default()).await
    }

    /// An error says what is wrong and what to try.
    pub async fn connect_with(kubeconfig: &Kubeconfig, prompts: Prompts) -> Result<Self> {
        let context = kubeconfig.context();
        let name = context.name.clone();
        let connect = async {
            let api = Api::log_in(kubeconfig.client_config()?, prompts).await?;
            // Side by side, since each is a round trip to a cluster that may be far away.
            let clock = api.time_and_version().map_ok(|(since, version)| {
                (since, since.duration_since(Timestamp::now()), version)
            });
            let both = try_join(clock, registry::describe(&api, context));
            let ((since, skew, version), info) =
                timeout(CONNECT_TIMEOUT, both).await.context("no answer")??;
            let info = Arc::new(ClusterInfo { version, ..info });
            anyhow::Ok(Self {
                api,
                tenant: kubeconfig.tenant.clone(),
                watches: Arc::default(),
                generated: Arc::default(),
                configs: Arc::default(),
                secrets: Arc::default(),
                since,
                skew,
                info,
            })
        };
        connect.await.map_err(|error| unreachable(&name, error))
    }

    pub fn info(&self) -> &ClusterInfo {
        &self.info
    }

    /// By the cluster's clock, or up to a second behind it.
    pub(super) fn now(&self) -> Timestamp {
        Timestamp::now().checked_add(self.skew).unwrap_or(self.since)
    }

    /// Fails if the cluster does not answer now.
    pub async fn ping(&self) -> Result<()> {
        let ping = async {
            Ok(timeout(PING_TIMEOUT, self.api.time_and_version()).await.context("no answer")??)
        };
        ping.await.map(drop).map_err(|error| unreachable(&self.info.context.name, error))
    }
}

fn unreachable(context: &str, error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "context {context:?}: {error}. Check that its cluster is running and that you are logged \
         in (`kubectl version`), or choose another with --context"
    )
}
