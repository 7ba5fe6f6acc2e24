//! The last step of taking an isolated checkout down: all that bears its label goes, wherever its
//! record leads, and then the record. It needs neither the Tiltfile nor the checkout's folder.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Down;
use crate::{
    compose::Compose,
    image::Docker,
    k8s::{Cluster, Kubeconfig},
    model::Isolation,
    process::{Host, Scope},
    support::checkout::{ClusterRef, Record},
};

impl Down<'_> {
    pub(super) async fn remove_the_rest(&self, isolation: &Isolation, scope: &Scope) -> Result<()> {
        let Some(record) = self.workspace.checkout.record() else { return Ok(()) };
        let (clusters, engines) = tokio::join!(
            self.delete_namespaces(&record, scope),
            self.clear_engines(&record, isolation, scope)
        );
        let left = || format!("{} is not all gone. Run this again to go on", isolation.name);
        clusters.and(engines).with_context(left)?;
        record.forget()?;
        scope.log.info(format!("Nothing is left of the isolated checkout {}", isolation.name));
        Ok(())
    }

    async fn delete_namespaces(&self, record: &Record, scope: &Scope) -> Result<()> {
        // The Tiltfile has led to this one, even if the record was lost.
        if let Some(cluster) = self.systems.connected_cluster() {
            cluster.delete_namespace(self.options.timeout, &scope.log).await?;
        }
        for ClusterRef { context, kubeconfigs } in &record.clusters {
            let Some(kubeconfig) = Kubeconfig::find_again(kubeconfigs, context)? else {
                scope.log.warn(format!(
                    "The context {context} is no longer in the kubeconfig. If its cluster still \
                     exists, this checkout's namespace is left in it"
                ));
                continue;
            };
            let kubeconfig = kubeconfig.for_checkout(self.workspace.checkout.clone());
            let cluster = Cluster::connect(&kubeconfig).await?;
            cluster.delete_namespace(self.options.timeout, &scope.log).await?;
        }
        Ok(())
    }

    async fn clear_engines(
        &self,
        record: &Record,
        isolation: &Isolation,
        scope: &Scope,
    ) -> Result<()> {
        for address in &record.engines {
            // The usual way to it knows of its certificates.
            let usual = self.systems.docker().await.ok().filter(|it| it.address() == address);
            let docker = match usual {
                Some(docker) => docker.clone(),
                None => {
                    let host = Host::with_vars(self.workspace.host.vars());
                    host.set_var("DOCKER_HOST", Some(address));
                    Docker::connect(&host, None).await?
                }
            };
            let compose = Compose::new(docker);
            compose.remove_isolated(isolation, None, true, &scope.log).await?;
            compose.untag(&record.images.iter().map(String::as_str).collect_vec()).await;
        }
        Ok(())
    }
}
