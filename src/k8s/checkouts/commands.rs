//! Custom deploys among several checkouts. What a command will touch can only be guessed from its
//! words, so what it returns is checked too, and decides whether its `delete_cmd` may run.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::Tenant;
use crate::{
    k8s::Cluster,
    logs::Log,
    model::{AppliedObject, Cmd, CustomFootprint, Isolation, Resource, SharedList},
    support::checkout::{CommandReach, Record, Want},
};

const MAY_BE_SHARED: &str = "it may delete what other checkouts use";

fn words(cmd: &Cmd) -> impl Iterator<Item = &str> {
    let is_gap = |c: char| c.is_whitespace() || "=;|&()\"'".contains(c);
    cmd.argv.iter().flat_map(move |arg| arg.split(is_gap)).filter(|word| !word.is_empty())
}

/// Whether a command calls kubectl or Helm for more than rendering manifests.
pub fn calls_cluster(cmd: &Cmd) -> bool {
    words(cmd).tuple_windows().any(|(program, verb)| {
        is_client(program) && !matches!(verb, "template" | "kustomize" | "repo" | "dependency")
    })
}

fn is_client(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("kubectl" | "helm"))
}

/// The namespaces that a command spells out. The `helm_resource` extension has its own in `NAMESPACE`.
fn named_namespaces(cmd: &Cmd) -> impl Iterator<Item = &str> {
    let lines = cmd.argv.iter().flat_map(|arg| arg.split([';', '|', '&', '\n']));
    let is_script = cmd.argv.get(1).is_some_and(|flag| flag == "-c");
    // `-n` means much else to other programs.
    let calls: Vec<Vec<_>> = match is_script {
        true => lines.map(|line| line.split([' ', '\t', '=', '"', '\'']).collect()).collect(),
        false => vec![words(cmd).collect()],
    };
    let flags = calls.into_iter().flat_map(|call| {
        let call = call.into_iter().filter(|it| !it.is_empty()).skip_while(|it| !is_client(it));
        call.tuple_windows().filter(|(flag, _)| matches!(*flag, "-n" | "--namespace"))
    });
    let variable = cmd.env.iter().filter(|(key, _)| key == "NAMESPACE").map(|(_, value)| &**value);
    let is_literal = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    flags.map(|(_, name)| name).chain(variable).filter(is_literal)
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_namespace_that_is_spelled_out_for_kubectl_or_helm_counts() {
        let named = |cmd: Cmd| named_namespaces(&cmd).join(" ");
        let script = |script| named(Cmd::shell(script));
        assert_eq!(script("helm install -n a x . >&2 && kubectl get all --namespace='b'"), "a b");
        assert_eq!(script("kubectl -n \"$NS\" get all | head -n 5; echo -n done"), "");
        assert_eq!(named(Cmd::new(["/bin/kubectl", "apply", "--namespace=c"])), "c");
        let env = vec![("NAMESPACE".into(), "d".into())];
        assert_eq!(named(Cmd { env, ..Cmd::new(["python3", "helm-apply-helper.py"]) }), "d");
    }

    #[test]
    fn rendering_needs_no_cluster() {
        assert!(calls_cluster(&Cmd::shell("echo a | kubectl apply -f -")));
        assert!(!calls_cluster(&Cmd::new(["helm", "template", "chart"])));
    }
}
