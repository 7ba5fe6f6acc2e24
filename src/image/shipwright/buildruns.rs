//! Creates, follows, cancels and clears away the BuildRuns of one image.
//!
//! A BuildRun's Secret is created before it, and deleted when it ends. Its Service, if it needs one, goes
//! when it does.

use std::{fs, io::Write, path::Path, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::*;
use futures::StreamExt;
use http::Method;
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::{
    api::{API_VERSION, buildruns_path, explain, not_installed},
    buildrun::{BuildResult, BuildRun, CANCELED},
    pod_registry::Alias,
    step_logs::StepLogs,
};
use crate::{
    image::secrets::Secrets,
    k8s::{
        Cluster,
        api::{Selector, retry},
    },
    process::{Canceled, Scope, TimedOut},
    support::dirs,
};

/// This label's value is the same for all that one user builds in one project.
const OWNER: &str = "kilter.dev/owner";
const IMAGE: &str = "kilter.dev/image";
const INPUTS: &str = "kilter.dev/inputs";

/// Shipwright and Tekton set a condition within seconds, so past this one is probably not running.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// How long the end of a build waits for a slow API server.
const PATIENCE: Duration = Duration::from_secs(3);
/// BuildRuns of the project's other images are left to those builds, until they are this old.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(24);

pub struct BuildRuns<'a> {
    cluster: &'a Cluster,
    scope: &'a Scope,
    pub owner: String,
    pub image: String,
    uses_secrets: bool,
    /// The name of the BuildRun and the Secret that this build may create. Choosing it here makes a
    /// repeated create harmless, and lets a create that was cut short be cancelled.
    pub new_name: String,
}

impl<'a> BuildRuns<'a> {
    pub fn new(
        cluster: &'a Cluster,
        project: &Path,
        image: &str,
        uses_secrets: bool,
        scope: &'a Scope,
    ) -> Result<Self> {
        let words = image.rsplit('/').next().unwrap_or_default().to_lowercase();
        let words = words.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Ok(Self {
            cluster,
            scope,
            owner: dirs::key(&project.join(user_id().context("cannot store a user ID")?)),
            uses_secrets,
            image: dirs::key(image.as_ref()),
            // Above 57 characters, Shipwright loses track of a BuildRun's TaskRun.
            new_name: format!("{words:.40}-{:08x}", fastrand::u32(..)),
        })
    }

    pub fn is_new(&self, run: &BuildRun) -> bool {
        run.name() == self.new_name
    }

    pub fn is_of_image(&self, run: &BuildRun) -> bool {
        run.label(IMAGE) == Some(&self.image)
    }

    pub fn has_inputs(&self, run: &BuildRun, inputs: &str) -> bool {
        self.is_of_image(run) && run.label(INPUTS) == Some(inputs)
    }

    /// The BuildRuns that this user made for any image of this project.
    pub async fn earlier(&self) -> Result<Vec<BuildRun>> {
        let ours =
            format!("{}?labelSelector={OWNER}%3D{}", buildruns_path(self.cluster), self.owner);
        let list = retry("list BuildRuns", &self.scope.log, || self.cluster.api.get(&ours)).await;
        let list = list.map_err(|error| explain(self.cluster, error))?;
        let list = list.ok_or_else(|| not_installed(self.cluster))?;
        Ok(list["items"].as_array().into_iter().flatten().cloned().map(BuildRun).collect())
    }

    /// Deleting a BuildRun ends its pod. What cannot be deleted now is found again by the next
    /// build.
    pub async fn clear(&self, earlier: &[BuildRun], keep: Option<&BuildRun>) {
        for run in earlier {
            let name = run.name();
            let is_leftover = self.is_of_image(run) || run.age() > FORGOTTEN_AFTER;
            if is_leftover && keep.is_none_or(|keep| keep.name() != name) {
                self.delete(&self.path(&name)).await;
            }
        }
    }

    pub async fn create(
        &self,
        spec: Value,
        inputs: &str,
        secrets: &Secrets,
        alias: Option<Alias>,
    ) -> Result<BuildRun> {
        let (api, name, log) = (&self.cluster.api, &self.new_name, &self.scope.log);
        let metadata = json!({"name": name, "labels": {
            "app.kubernetes.io/managed-by": "kilter",
            OWNER: self.owner,
            IMAGE: self.image,
            INPUTS: inputs,
        }});
        let explain = |error| explain(self.cluster, error);
        if !secrets.is_empty() {
            let encode =
                |(id, data): (&String, _)| (id.clone(), BASE64_STANDARD.encode(data).into());
            let data: Map<_, _> = secrets.iter().map(encode).collect();
            let secret =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
            self.create_once("secrets", &secret).await?;
        }

        let run = json!({"apiVersion": API_VERSION, "kind": "BuildRun", "metadata": metadata, "spec": spec});
        let create = || async {
            match api.write(Method::POST, &buildruns_path(self.cluster), "json", &run).await {
                Err(error) if error.is(409) => api.get(&self.path(name)).await?.ok_or(error),
                created => Ok(created?.object),
            }
        };
        let run = retry("create the BuildRun", log, create).await.map_err(explain)?;
        log.info(format!("Created BuildRun {name}"));

        // If kilter dies, these still go when the BuildRun does.
        let uid = &run["metadata"]["uid"];
        let owners =
            json!([{"apiVersion": API_VERSION, "kind": "BuildRun", "name": name, "uid": uid}]);
        if let Some(Alias { service, target }) = alias {
            let service = json!({
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": {"name": service, "labels": metadata["labels"], "ownerReferences": owners},
                "spec": {"type": "ExternalName", "externalName": target},
            });
            self.create_once("services", &service).await?;
        }
        if !secrets.is_empty() {
            let (path, owned) =
                (self.secret_path(name), json!({"metadata": {"ownerReferences": owners}}));
            let patch = || api.write(Method::PATCH, &path, "merge-patch+json", &owned);
            retry("update a Secret", log, patch).await.map_err(explain)?;
        }
        Ok(BuildRun(run))
    }

    /// A try whose answer was lost may already have created it.
    async fn create_once(&self, plural: &str, object: &Value) -> Result<()> {
        let (api, kind) = (&self.cluster.api, object["kind"].as_str().unwrap_or_default());
        let all = api.collection("v1", plural);
        let create = || api.write(Method::POST, &all, "json", object);
        match retry(&format!("create a {kind}"), &self.scope.log, create).await {
            Err(error) if !error.is(409) => Err(explain(self.cluster, error)),
            _ => Ok(()),
        }
    }

    /// Follows a BuildRun to its end, and returns the image's digest. `time_left` is what remains
    /// of `limit`. A result that is already there counts, even with no time left.
    pub async fn finish(
        &self,
        mut run: BuildRun,
        time_left: Duration,
        limit: Duration,
    ) -> Result<String> {
        let name = run.name();
        let mut logs = StepLogs::new(&self.cluster.api, &name, &self.scope.log);
        let following = async {
            tokio::select! {
                biased;
                result = self.watch(&mut run) => result,
                never = logs.follow() => match never {},
            }
        };
        let following = |scope: Scope| async move { scope.unless_canceled(following).await };
        let result = match self.scope.within(time_left, "the BuildRun", following).await {
            Ok(result) => result,
            Err(error) if error.is::<TimedOut>() => {
                let _ = timeout(PATIENCE, logs.catch_up()).await;
                self.cancel(&name).await.unwrap_or_else(|| {
                    let delay = run.delay();
                    BuildResult::TimedOut(format!(
                        "BuildRun {name} did not end within {limit:?}. {delay}"
                    ))
                })
            }
            Err(error) => {
                self.abandon(&name).await;
                return Err(error);
            }
        };
        let last_output =
            self.scope.cancel.run_until_cancelled(timeout(ANSWER_WITHIN, logs.catch_up()));
        tokio::join!(last_output, self.delete_secret(&name));
        match result {
            BuildResult::Built { digest } => Ok(digest),
            BuildResult::Failed(message) => Err(anyhow!(message)),
            BuildResult::TimedOut(message) => Err(TimedOut(message).into()),
            BuildResult::Canceled(message) => Err(anyhow!(Canceled).context(message)),
        }
    }

    /// Cancels a BuildRun and deletes its Secret. Either may not have been created yet.
    pub async fn abandon(&self, name: &str) {
        self.cancel(name).await;
        self.delete_secret(name).await;
    }

    async fn watch(&self, run: &mut BuildRun) -> Result<BuildResult> {
        let (name, log) = (run.name(), &self.scope.log);
        let selector = Selector::Name(name.clone());
        let mut changes = pin!(self.cluster.api.watch(API_VERSION, "BuildRun", selector));
        let mut silence = pin!(sleep(ANSWER_WITHIN.saturating_sub(run.age())));
        let (mut warned, mut said) = (false, None);
        loop {
            if run.progress() != said {
                said = run.progress();
                log.info(format!("BuildRun {name}: {}", said.as_deref().unwrap_or_default()));
            }
            if let Some(result) = run.result() {
                return Ok(result);
            }
            tokio::select! {
                Some(found) = changes.next() => match found.map(|mut all| all.pop()) {
                    Ok(Some(object)) => *run = BuildRun(object),
                    Ok(None) => bail!("BuildRun {name} was deleted before it ended"),
                    Err(error) if error.is(403) => return Err(explain(self.cluster, error)),
                    Err(_) => {}
                },
                () = &mut silence, if said.is_none() && !warned => {
                    warned = true;
                    log.warn(run.delay());
                }
            }
        }
    }

    /// Asks for a BuildRun's end, and returns its result if it had ended first. Nothing waits for
    /// the controller, and if the API server is slow the request goes on in the background.
    async fn cancel(&self, name: &str) -> Option<BuildResult> {
        let (api, path, log) = (self.cluster.api.clone(), self.path(name), self.scope.log.clone());
        let request = tokio::spawn(async move {
            let attempt = || async {
                while let Some(run) = api.get(&path).await?.map(BuildRun) {
                    if let Some(result) = run.result() {
                        return Ok(Some(result));
                    }
                    // Cancelling a BuildRun that has just ended would overwrite its result.
                    let unchanged =
                        json!({"resourceVersion": run.0["metadata"]["resourceVersion"]});
                    let patch = json!({"metadata": unchanged, "spec": {"state": CANCELED}});
                    match api.write(Method::PATCH, &path, "merge-patch+json", &patch).await {
                        Err(error) if error.is(409) => {}
                        patched => return patched.map(|_| None),
                    }
                }
                Ok(None)
            };
            retry("cancel the BuildRun", &log, attempt).await
        });
        timeout(PATIENCE, request).await.ok()?.ok()?.ok()?
    }

    async fn delete_secret(&self, name: &str) {
        if self.uses_secrets {
            let _ = timeout(PATIENCE, self.delete(&self.secret_path(name))).await;
        }
    }

    async fn delete(&self, path: &str) {
        let options = json!({"propagationPolicy": "Background"});
        let _ = self.cluster.api.write(Method::DELETE, path, "json", &options).await;
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", buildruns_path(self.cluster))
    }

    fn secret_path(&self, name: &str) -> String {
        format!("{}/{name}", self.cluster.api.collection("v1", "secrets"))
    }
}

/// The ID is random, since user and host names repeat among the people and CI jobs that share a
/// cluster.
fn user_id() -> Result<String> {
    let dir = dirs::state("shipwright")?;
    let path = dir.join("user-v1");
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(&dir)?;
        write!(file, "{:032x}", fastrand::u128(..))?;
        // Of two builds that start together, the first wins.
        let _ = file.persist_noclobber(&path);
    }
    Ok(blake3::hash(&fs::read(path)?).to_string())
}
