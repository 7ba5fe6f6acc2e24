//! Custom deploys among several checkouts. What a command will touch can only be guessed from its
//! words, so what it returns is checked too, and decides whether its `delete_cmd` may run.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::Tenant;
use crate::{
    k8s::Cluster,
    logs::Log,
    model::{AppliedObject, CustomFootprint, Isolation, Resource, SharedList},
    support::checkout::{CommandReach, Record, Want, named_namespaces},
};

const MAY_BE_SHARED: &str = "it may delete what other checkouts use";

fn fix(resource: &Resource) -> String {
    format!(
        "Leave that out, or use k8s_namespace(). To let all checkouts run it there, add \
         `shared: [{}]` to kilter.yaml",
        resource.name
    )
}

pub(super) fn why_pinned(
    resource: &Resource,
    shared: &SharedList,
    isolation: &Isolation,
) -> Option<String> {
    let custom = resource.custom_deploy().filter(|_| !shared.has(resource))?;
    let namespace = named_namespaces(&custom.apply).find(|it| *it != isolation.namespace())?;
    Some(format!(
        "{}{} cannot be isolated, since its apply_cmd names the namespace {namespace}. {}",
        custom.written_at,
        resource.name,
        fix(resource)
    ))
}

impl Tenant {
    /// The same resource in the same namespace is taken to deploy the same things.
    fn command_key(&self, resource: &Resource) -> Option<String> {
        let named = named_namespaces(&resource.custom_deploy()?.apply).next();
        let namespace = named.unwrap_or(self.context.default_namespace());
        Some(format!("{} command {namespace} {}", self.server, resource.name))
    }

    pub(super) fn command_want(&self, resource: &Resource, shared: &SharedList) -> Option<Want> {
        let exclusive = (!shared.has(resource)).then(|| format!("What {} deploys", resource.name));
        Some(Want { key: self.command_key(resource)?, exclusive })
    }

    /// Why the resource's `delete_cmd` could take something from another checkout, if it could.
    pub fn why_not_delete_cmd(&self, resource: &Resource) -> Option<String> {
        let (checkout, name) = (&self.checkout, &*resource.name);
        if let Some(record) = checkout.record() {
            let is_contained = record.commands.get(name) == Some(&CommandReach::OwnNamespace);
            return (!is_contained).then(|| MAY_BE_SHARED.into());
        }
        if let Some(holder) = checkout.holdings.holder(&self.command_key(resource)?) {
            return Some(format!("the kilter that runs {} has deployed it", holder.display()));
        }
        let sharer = Record::all().into_iter().find(|other| {
            other.commands.get(name) == Some(&CommandReach::Beyond)
                && other.clusters.iter().any(|it| it.context == self.context.name)
        })?;
        Some(format!("the isolated checkout {} uses some of what it deletes", sharer.name))
    }
}

impl Cluster {
    /// Takes note of what an `apply_cmd` has returned, and fails if that should have been isolated.
    pub async fn review_command(
        &self,
        resource: &Resource,
        shared: &SharedList,
        returned: &[AppliedObject],
        made: &mut CustomFootprint,
        log: &Log,
    ) -> Result<()> {
        let (tenant, name) = (&self.tenant, &resource.name);
        let keys = returned.iter().map(|it| tenant.key(&it.id)).chain(tenant.command_key(resource));
        let wants = keys.map(|key| Want { key, exclusive: None }).collect_vec();
        tenant.checkout.holdings.take(name, &wants)?;
        for AppliedObject { id, live, .. } in returned {
            if let Err(error) = self.note_use(id, live, false).await {
                log.warn(format!("Cannot note on {id} that this checkout uses it: {error}"));
            }
        }
        let Some(isolation) = tenant.isolation() else { return Ok(()) };

        let beyond =
            returned.iter().map(|it| &it.id).filter(|id| !isolation.owns(id)).collect_vec();
        if !returned.is_empty() {
            let reach =
                if beyond.is_empty() { CommandReach::OwnNamespace } else { CommandReach::Beyond };
            tenant.checkout.remember(|record| {
                let known = record.commands.entry(name.to_string()).or_insert(reach);
                *known = reach.max(*known);
            })?;
        }
        made.risk = made.risk.take().or_else(|| tenant.why_not_delete_cmd(resource));
        let mut own = beyond.into_iter().filter(|id| !shared.has_object(resource, id));
        match own.find_map(|id| Some((id, isolation.pin(id)?))) {
            Some((id, namespace)) => bail!(
                "{name} is not isolated: its apply_cmd has applied {id} in the namespace {namespace}. {}",
                fix(resource)
            ),
            None => Ok(()),
        }
    }
}
