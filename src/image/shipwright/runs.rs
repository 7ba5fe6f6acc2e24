//! One image's BuildRuns: creating, following, cancelling and clearing them.

use std::{fs, io::Write, path::Path, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    TimedOut,
    buildrun::{BuildRun, CANCELED, Verdict},
    cluster::{Cluster, GROUP, VERSION, code, retry},
    step_logs::StepLogs,
};
use crate::{
    dirs,
    image::secrets::Secrets,
    process::{Canceled, Scope},
};

/// One user's one project.
const OWNER: &str = "kilter.dev/owner";
const IMAGE: &str = "kilter.dev/image";
const INPUTS: &str = "kilter.dev/inputs";

/// A controller sets a condition at once, so past this there is probably none.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// How long the end of a build waits for a slow API server.
const PATIENCE: Duration = Duration::from_secs(3);
/// Runs of the project's other images are left to those builds, until they are this old.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(24);

pub struct Runs {
    cluster: Cluster,
    scope: Scope,
    pub owner: String,
    pub image: String,
    uses_secrets: bool,
    /// Of the run and the Secret that this build may create. Choosing it here makes a repeated
    /// create harmless, and lets a create that was cut short be cancelled.
    pub new_name: String,
}

impl Runs {
    pub fn new(
        cluster: &Cluster,
        project: &Path,
        image: &str,
        uses_secrets: bool,
        scope: &Scope,
    ) -> Result<Self> {
        let words = image.rsplit('/').next().unwrap_or_default().to_lowercase();
        let words = words.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Ok(Self {
            cluster: cluster.clone(),
            scope: scope.clone(),
            owner: dirs::key(&project.join(user_id().context("cannot store a user ID")?)),
            uses_secrets,
            image: dirs::key(image.as_ref()),
            // Above 57 characters, Shipwright loses track of a run's TaskRun.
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

    /// All that this user made for this project.
    pub async fn earlier(&self) -> Result<Vec<BuildRun>> {
        let ours = ListParams::default().labels(&format!("{OWNER}={}", self.owner));
        let api = self.cluster.buildruns();
        let listed = retry("list BuildRuns", &self.scope.log, || api.list(&ours)).await;
        Ok(listed.map_err(|error| self.cluster.explain(error))?.into_iter().map(BuildRun).collect())
    }

    /// Deleting a run ends its pod. What cannot be deleted now is found again by the next build.
    pub async fn clear(&self, earlier: &[BuildRun], keep: Option<&BuildRun>) {
        for run in earlier {
            let name = run.name();
            let is_leftover = self.is_of_image(run) || run.age() > FORGOTTEN_AFTER;
            if is_leftover && keep.is_none_or(|keep| keep.name() != name) {
                let _ = self.cluster.buildruns().delete(&name, &DeleteParams::background()).await;
            }
        }
    }

    pub async fn create(&self, spec: Value, inputs: &str, secrets: &Secrets) -> Result<BuildRun> {
        let (name, log, options) = (&self.new_name, &self.scope.log, Default::default());
        let labels = [
            ("app.kubernetes.io/managed-by", "kilter"),
            (OWNER, &self.owner),
            (IMAGE, &self.image),
            (INPUTS, inputs),
        ];
        let labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        let metadata = ObjectMeta { name: Some(name.clone()), labels, ..Default::default() };
        let explain = |error| self.cluster.explain(error);
        let secret_api = self.secrets();
        if !secrets.is_empty() {
            let data = secrets.iter().map(|(id, data)| (id.clone(), ByteString(data.clone())));
            let secret = Secret {
                metadata: metadata.clone(),
                data: Some(data.collect()),
                ..Default::default()
            };
            match retry("create a Secret", log, || secret_api.create(&options, &secret)).await {
                Err(error) if code(&error) != Some(409) => return Err(explain(error)),
                _ => {}
            }
        }

        let api_version = format!("{GROUP}/{VERSION}");
        let run = json!({"apiVersion": api_version, "kind": "BuildRun", "metadata": metadata, "spec": spec});
        let (api, run) = (self.cluster.buildruns(), serde_json::from_value::<DynamicObject>(run)?);
        let create = || async {
            match api.create(&options, &run).await {
                Err(error) if code(&error) == Some(409) => api.get(name).await,
                created => created,
            }
        };
        let run = retry("create the BuildRun", log, create).await.map_err(explain)?;
        log.info(format!("Created BuildRun {name}"));

        if !secrets.is_empty() {
            // If kilter dies, the Secret goes when the run does.
            let owner = json!({"apiVersion": api_version, "kind": "BuildRun", "name": name, "uid": run.metadata.uid});
            let owned = Patch::Merge(json!({"metadata": {"ownerReferences": [owner]}}));
            let options = Default::default();
            let patch = || secret_api.patch(name, &options, &owned);
            retry("update a Secret", log, patch).await.map_err(explain)?;
        }
        Ok(BuildRun(run))
    }

    /// Follows a run to its end, and returns the image's digest.
    pub async fn finish(
        &self,
        mut run: BuildRun,
        deadline: Instant,
        limit: Duration,
    ) -> Result<String> {
        let name = run.name();
        let mut logs = StepLogs::new(&self.cluster, &name, &self.scope.log);
        let verdict = tokio::select! {
            // A result that is already there counts, however late it is read.
            biased;
            () = self.scope.cancel.cancelled() => Err(Canceled.into()),
            verdict = self.watch(&mut run) => verdict,
            () = sleep_until(deadline) => Ok(None),
            never = logs.follow() => match never {},
        };
        let verdict = match verdict {
            Ok(Some(verdict)) => verdict,
            Ok(None) => {
                let _ = timeout(PATIENCE, logs.catch_up()).await;
                self.cancel(&name).await.unwrap_or_else(|| {
                    let silence = if run.reason().is_none() { &unanswered(&name) } else { "" };
                    let message =
                        format!("BuildRun {name} did not end within {limit:?}. {silence}");
                    Verdict::TimedOut(message.trim_end().into())
                })
            }
            Err(error) => {
                self.cancel(&name).await;
                self.delete_secret(&name).await;
                return Err(error);
            }
        };
        let last_words =
            self.scope.cancel.run_until_cancelled(timeout(ANSWER_WITHIN, logs.catch_up()));
        tokio::join!(last_words, self.delete_secret(&name));
        match verdict {
            Verdict::Built(digest) => Ok(digest),
            Verdict::Failed(message) => Err(anyhow!(message)),
            Verdict::TimedOut(message) => Err(TimedOut(message).into()),
            Verdict::Canceled(message) => Err(anyhow!(Canceled).context(message)),
        }
    }

    /// Undoes whatever part of [`Self::create`] was done.
    pub async fn abandon_new(&self) {
        self.cancel(&self.new_name).await;
        self.delete_secret(&self.new_name).await;
    }

    async fn watch(&self, run: &mut BuildRun) -> Result<Option<Verdict>> {
        let (name, log) = (run.name(), &self.scope.log);
        let updates = watcher::watch_object(self.cluster.buildruns(), &name);
        let mut updates = pin!(updates.default_backoff());
        let mut silence = pin!(sleep(ANSWER_WITHIN.saturating_sub(run.age())));
        let (mut warned, mut said) = (false, None);
        loop {
            if run.reason() != said.as_deref() {
                said = run.reason().map(str::to_owned);
                log.info(format!("BuildRun {name}: {}", said.as_deref().unwrap_or_default()));
            }
            if let Some(verdict) = run.verdict() {
                return Ok(Some(verdict));
            }
            tokio::select! {
                Some(update) = updates.next() => match update {
                    Ok(Some(object)) => *run = BuildRun(object),
                    Ok(None) => bail!("BuildRun {name} was deleted before it ended"),
                    Err(watcher::Error::WatchStartFailed(error)) if code(&error) == Some(403) => {
                        return Err(self.cluster.explain(error));
                    }
                    Err(watcher::Error::WatchError(status)) if status.code == 403 => {
                        return Err(self.cluster.explain(kube::Error::Api(status)));
                    }
                    Err(_) => {}
                },
                () = &mut silence, if said.is_none() && !warned => {
                    warned = true;
                    log.warn(unanswered(&name));
                }
            }
        }
    }

    /// Asks for a run's end, and returns its verdict if it had ended first. Nothing waits for the
    /// controller, and if the API server is slow the request goes on in the background.
    async fn cancel(&self, name: &str) -> Option<Verdict> {
        let (api, name, log) = (self.cluster.buildruns(), name.to_owned(), self.scope.log.clone());
        let request = tokio::spawn(async move {
            let attempt = || async {
                loop {
                    let run = BuildRun(api.get(&name).await?);
                    if let Some(verdict) = run.verdict() {
                        return Ok(Some(verdict));
                    }
                    // Cancelling a run that has just ended would overwrite its result.
                    let unchanged = json!({"resourceVersion": run.0.metadata.resource_version});
                    let patch = json!({"metadata": unchanged, "spec": {"state": CANCELED}});
                    match api.patch(&name, &Default::default(), &Patch::Merge(patch)).await {
                        Err(error) if code(&error) == Some(409) => {}
                        patched => return patched.map(|_| None),
                    }
                }
            };
            retry("cancel the BuildRun", &log, attempt).await
        });
        timeout(PATIENCE, request).await.ok()?.ok()?.ok()?
    }

    async fn delete_secret(&self, name: &str) {
        if self.uses_secrets {
            let _ = timeout(PATIENCE, self.secrets().delete(name, &Default::default())).await;
        }
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.cluster.client.clone(), &self.cluster.namespace)
    }
}

fn unanswered(name: &str) -> String {
    format!("No Shipwright controller has answered BuildRun {name}. Check that one is running.")
}

/// Random, since user and host names repeat among the people and CI jobs that share a cluster.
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
