//! `k8s_custom_deploy`: a command applies the objects, and prints them.

use std::{mem::take, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Deployment, applied_object, late, stuck};
use crate::{
    formats::yaml,
    k8s::{
        Cluster,
        manifest::{self, is_a, unlist},
        secrets,
    },
    logs::Log,
    model::{AppliedObject, CustomDeploy, CustomFootprint, Footprint, ObjectRef},
    process::{Scope, Sink, TimedOut},
};

/// A Job that had failed before is deleted, and the command runs once more to make it anew.
pub async fn run(
    cluster: &Cluster,
    custom: &CustomDeploy,
    deployment: &Deployment<'_>,
    footprint: &mut Footprint,
    scope: &Scope,
) -> Result<Vec<AppliedObject>> {
    let (began, limit) = (cluster.now(), deployment.options.upsert_timeout);
    let objects = run_once(cluster, custom, deployment, footprint, scope).await?;
    let mut failed = stuck::failed_before(&objects, began);
    failed.retain(|job| !cluster.tenant.borrows(&job.id));
    if failed.is_empty() {
        return Ok(objects);
    }
    for job in failed {
        scope.log.info(format!("{} failed earlier, and will run again", job.id));
        let gone = timeout(limit, cluster.delete_and_wait(job, &scope.log))
            .map(|gone| gone.map_err(|_| late(&format!("deleting {}", job.id), limit))?);
        scope.unless_canceled(gone).await?;
    }
    run_once(cluster, custom, deployment, footprint, scope).await
}

async fn run_once(
    cluster: &Cluster,
    custom: &CustomDeploy,
    deployment: &Deployment<'_>,
    footprint: &mut Footprint,
    scope: &Scope,
) -> Result<Vec<AppliedObject>> {
    let mut cmd = custom.apply.clone();
    for (index, name) in custom.image_deps.iter().enumerate() {
        cmd.env.push((format!("TILT_IMAGE_{index}"), deployment.reference(name)?.to_owned()));
        cmd.env.push((format!("TILT_IMAGE_MAP_{index}"), name.replace(['/', '%'], "_")));
    }
    let made = footprint.custom.insert(CustomFootprint {
        objects: Vec::new(),
        delete_cmd: custom.delete.clone(),
        risk: Some("the last apply_cmd did not say what it made".into()),
    });

    let limit = deployment.options.upsert_timeout;
    let hides_secrets = !deployment.options.shows_secrets;
    // A CI job's output cannot be erased, so there it waits until the Secrets are known.
    let withheld = (deployment.is_ci && hides_secrets).then(|| Withheld::new(&scope.log));
    match &withheld {
        Some(Withheld(_, bytes)) => bytes.lock().extend(format!("Running cmd: {cmd}\n").bytes()),
        None => scope.log.info(format!("Running cmd: {cmd}")),
    }
    let stderr = withheld.as_ref().map_or(Sink::Log, Withheld::sink);
    let run = |scope: Scope| async move {
        scope.command(&cmd).stdout(Sink::Capture).stderr(stderr).run().await
    };
    let exit = match scope.within(limit, "apply_cmd", run).await {
        Err(error) if error.is::<TimedOut>() => return Err(late("running apply_cmd", limit)),
        exit => exit?,
    };

    let output = String::from_utf8(exit.stdout).context("apply_cmd's output is not UTF-8")?;
    let objects = parse(&output)?;
    (made.objects, made.risk) = (objects.iter().map(ObjectRef::from).collect(), None);
    if hides_secrets {
        scope.unless_canceled(hide_secrets(cluster, &objects, &scope.log).map(Ok)).await?;
    }
    drop(withheld);
    for object in &objects {
        scope.log.info(format!(" → {}", object.id));
    }
    Ok(objects)
}

/// Those that the command returned, and those that its pods will read. Helm's notes may have either.
async fn hide_secrets(cluster: &Cluster, objects: &[AppliedObject], log: &Log) {
    let (mut read, mut has_any) = (Vec::new(), false);
    for AppliedObject { id, live, .. } in objects {
        if is_a(id, "Secret") {
            secrets::hide(live, log);
            has_any = true;
        }
        if let Some((template, namespace)) = manifest::template(id, live).zip(id.namespace.as_ref())
        {
            let names = manifest::secrets_read(template);
            read.extend(names.map(|name| cluster.watch_secret(namespace, name, log)));
        }
    }
    secrets::until_hidden(&read, log).await;
    if has_any || !read.is_empty() {
        log.erase_secrets();
    }
}

/// Output that reaches the log only when this is dropped, or when there is too much of it.
struct Withheld(Log, Arc<Mutex<Vec<u8>>>);

impl Withheld {
    const LIMIT: usize = 64 << 20;

    fn new(log: &Log) -> Self {
        Self(log.clone(), Arc::default())
    }

    fn sink(&self) -> Sink {
        let (log, bytes) = (self.0.clone(), self.1.clone());
        Sink::With(Box::new(move |chunk| {
            let mut bytes = bytes.lock();
            bytes.extend(chunk);
            if bytes.len() > Self::LIMIT {
                log.stream().write(&take(&mut *bytes));
            }
        }))
    }
}

impl Drop for Withheld {
    fn drop(&mut self) {
        self.0.stream().write(&self.1.lock());
    }
}

fn parse(output: &str) -> Result<Vec<AppliedObject>> {
    const EXPECTED: &str = "apply_cmd must print the applied objects as YAML, as `kubectl apply \
                            -o yaml` does, and all else to stderr";
    let documents = yaml::decode_stream(output).context(EXPECTED)?;
    let objects = documents.into_iter().flat_map(unlist).map(applied_object);
    objects
        .map(|object| {
            ensure!(!object.id.kind.is_empty(), EXPECTED);
            ensure!(!object.uid.is_empty(), "Resource missing uid: {}. {EXPECTED}", object.id);
            Ok(object)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_flattened() {
        let output = "kind: List\nitems: [{kind: Pod, metadata: {name: a, uid: '1'}}]\n---\n\
                      kind: AllowList\nmetadata: {name: b, uid: '2'}\n";
        let uids: Vec<_> = parse(output).unwrap().into_iter().map(|object| object.uid).collect();
        assert_eq!(uids, ["1", "2"]);
        assert_eq!(parse("").unwrap(), []);
    }

    #[test]
    fn output_that_did_not_come_from_the_server_is_refused() {
        let error = |output| parse(output).unwrap_err().to_string();
        assert!(error("kind: Pod\nmetadata: {name: a}").starts_with("Resource missing uid: Pod/a"));
        assert!(error("deployment.apps/web created").starts_with("apply_cmd must print"));
    }
}
