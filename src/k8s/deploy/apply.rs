//! Bringing one object in line with its manifest, in the least disruptive way that works.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Method;
use serde_json::Value;

use super::{
    Deployment, merge,
    prepare::{CONFIG_HASH, encode_string_data},
};
use crate::{
    k8s::{
        api::{self, Api, Place},
        delete::{self, Deletion},
        manifest::{self, is_a, set},
    },
    logs::Log,
    model::{Object, ObjectId},
};

/// Where Tilt and kubectl keep it too, so each removes the fields that another applied.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// All annotations together must fit in 256 KiB.
const LAST_APPLIED_LIMIT: usize = 240 * 1024;
/// Set by the server, but often left in manifests that were exported from one.
const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
/// How the server words a refusal to change a field.
const IMMUTABLE: [&str; 4] = ["immutable", "Forbidden:", "may not change", "cannot change"];
/// How it words the refusal of a dry run that the old object is in the way of, or that it cannot do.
const INCONCLUSIVE: [&str; 3] = ["already allocated", "exceeded quota", "dry run"];
/// How often to start over because the object came or went meanwhile, or its kind is too new.
const ATTEMPTS: u32 = 5;

pub struct Apply<'a> {
    api: &'a Api,
    log: &'a Log,
    object: &'a Object,
    prepared: Value,
    recreate: bool,
    server_side: bool,
}

/// Where the object belongs, and what is there now.
pub type Found = (Place, Option<Value>);

impl<'a> Apply<'a> {
    pub fn new(
        api: &'a Api,
        object: &'a Object,
        deployment: &Deployment,
        log: &'a Log,
    ) -> Result<Self> {
        let id = &object.id;
        let prepared = deployment.prepare(object).with_context(|| format!("cannot apply {id}"))?;
        // A custom resource that runs none of our images may well be a database.
        let is_workload =
            manifest::template_pointer(id).is_some() || !object.image_slots.is_empty();
        let recreate = deployment.force && is_workload;
        let server_side = deployment.options.server_side_apply;
        Ok(Self { api, log, object, prepared, recreate, server_side })
    }

    pub fn id(&self) -> &ObjectId {
        &self.object.id
    }

    /// Best effort: its kind may only come with an earlier object of the same deploy.
    pub async fn read_ahead(&self) -> Option<Found> {
        self.read().await.ok().flatten()
    }

    async fn read(&self) -> api::Result<Option<Found>> {
        let Some(place) = self.api.locate(self.id()).await? else { return Ok(None) };
        let live = self.api.get(&place.path).await?;
        Ok(Some((place, live)))
    }

    /// Returns the object as the server has it afterwards.
    pub async fn run(&self, mut read_ahead: Option<Found>) -> Result<Value> {
        for attempt in 1..=ATTEMPTS {
            let found = match read_ahead.take() {
                None => self.read().await?,
                found => found,
            };
            let Some((place, live)) = found else {
                tokio::time::sleep(Duration::from_millis(100) * attempt).await;
                continue;
            };
            match self.converge(&place, live).await {
                Err(error) if (error.is(404) || error.is(409)) && attempt < ATTEMPTS => {}
                result => {
                    let live = result?;
                    self.establish(&place, &live).await?;
                    return Ok(live);
                }
            }
        }
        let ObjectId { api_version, kind, .. } = self.id();
        bail!("the cluster has no kind {kind} in {api_version}: is its CRD installed?")
    }

    async fn converge(&self, place: &Place, live: Option<Value>) -> api::Result<Value> {
        let wanted = tidy(self.prepared.clone(), &place.id);
        let Some(live) = live else { return self.create(place, wanted, "created").await };
        if !live["metadata"]["deletionTimestamp"].is_null() {
            self.log.info(format!("Waiting for the old {} to go away", self.id()));
            return self.succeed(place, &live, wanted).await;
        }
        let forced = self.recreate
            && delete::reason_to_keep(self.api, self.id(), &live, Deletion::Removal)
                .await?
                .is_none();
        if forced || is_outdated_pod(self.id(), &wanted, &live) {
            return self.replace(place, &live, wanted).await;
        }
        match self.update(place, &live, wanted.clone()).await {
            Err(error)
                if error.is(422) && IMMUTABLE.iter().any(|word| error.message.contains(word)) =>
            {
                // An operator may delete volumes without owning them, so a database is never risked.
                let foreign =
                    !manifest::is_built_in(self.id()) && self.object.image_slots.is_empty();
                if foreign || delete::may_hold_data(self.api, self.id(), &live).await? {
                    self.log.warn(format!(
                        "Keeping {} as it is: only `kilter down` deletes what may hold data, and it \
                         cannot be changed in place. {}",
                        self.id(),
                        error.message.lines().next().unwrap_or_default(),
                    ));
                    return Ok(live);
                }
                self.log.info(format!("{} has a field that cannot be changed in place", self.id()));
                self.replace(place, &live, wanted).await
            }
            result => result,
        }
    }

    async fn update(&self, place: &Place, live: &Value, wanted: Value) -> api::Result<Value> {
        let updated = match self.apply_on_server(place, &wanted).await? {
            Some(updated) => updated,
            None => match three_way_patch(&place.id, wanted, live) {
                Some(patch) => {
                    self.write(Method::PATCH, &place.path, "merge-patch+json", &patch).await?
                }
                None => live.clone(),
            },
        };
        // A patch can come to nothing: the server stores `0.5` as `500m`, and drops unknown fields.
        let same =
            *live == updated || tidy(live.clone(), &place.id) == tidy(updated.clone(), &place.id);
        self.report(if same { "unchanged" } else { "updated" });
        Ok(updated)
    }

    /// Deletes and creates, but only once the server has said that it would accept the new one.
    async fn replace(&self, place: &Place, live: &Value, wanted: Value) -> api::Result<Value> {
        let rehearsal = format!("{}?dryRun=All", place.collection);
        if let Err(error) = self.api.write(Method::POST, &rehearsal, "json", &wanted).await
            && !error.is(409)
            && !INCONCLUSIVE.iter().any(|words| error.message.contains(words))
        {
            return Err(error);
        }
        delete::remove(self.api, place, live, Deletion::Removal).await?;
        self.succeed(place, live, wanted).await
    }

    /// Creates the successor of an object that is being deleted.
    async fn succeed(&self, place: &Place, old: &Value, wanted: Value) -> api::Result<Value> {
        let uid = &old["metadata"]["uid"];
        let gone =
            |found: Option<&Value>| found.is_none_or(|found| found["metadata"]["uid"] != *uid);
        self.api.wait_for(&place.path, gone).await?;
        self.create(place, wanted, "recreated").await
    }

    async fn create(&self, place: &Place, mut wanted: Value, verb: &str) -> api::Result<Value> {
        let created = match self.apply_on_server(place, &wanted).await? {
            Some(created) => created,
            None => {
                record(&mut wanted);
                self.write(Method::POST, &place.collection, "json", &wanted).await?
            }
        };
        self.report(verb);
        Ok(created)
    }

    /// `None` if it was not asked for, or refuses what a client-side apply accepts: an unknown
    /// field, or a repeated environment variable.
    async fn apply_on_server(&self, place: &Place, wanted: &Value) -> api::Result<Option<Value>> {
        if !self.server_side {
            return Ok(None);
        }
        let path = format!("{}?fieldManager=tilt&force=true", place.path);
        match self.write(Method::PATCH, &path, "apply-patch+yaml", wanted).await {
            Err(error) if error.message.contains("failed to create typed patch") => {
                self.log.warn(format!("Applying {} client-side: {error}", self.id()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Objects of a new kind are refused until its definition is established.
    async fn establish(&self, place: &Place, live: &Value) -> api::Result<()> {
        let established = |crd: &Value| manifest::condition(crd, "Established").is_some();
        if is_a(self.id(), "CustomResourceDefinition") && !established(live) {
            self.api.wait_for(&place.path, |crd| crd.is_none_or(established)).await?;
        }
        Ok(())
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        format: &str,
        body: &Value,
    ) -> api::Result<Value> {
        let reply = self.api.write(method, path, format, body).await?;
        for warning in reply.warnings {
            self.log.warn(format!("{}: {warning}", self.id()));
        }
        Ok(reply.object)
    }

    fn report(&self, verb: &str) {
        self.log.info(format!(" → {} {verb}", self.id()));
    }
}

/// Leaves only what is a user's to say, in the form that the server would store.
fn tidy(mut body: Value, id: &ObjectId) -> Value {
    if is_a(id, "Secret") {
        encode_string_data(&mut body);
    }
    if let Some(fields) = body.as_object_mut().filter(|_| manifest::is_built_in(id)) {
        fields.shift_remove("status");
    }
    if let Some(Value::Object(metadata)) = body.get_mut("metadata") {
        metadata.retain(|name, _| name != "namespace" && !SERVER_METADATA.contains(&name.as_str()));
        metadata
            .extend(id.namespace.clone().map(|namespace| ("namespace".into(), namespace.into())));
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.shift_remove(LAST_APPLIED);
        }
    }
    body
}

/// Stores a manifest in an annotation on itself. False if it is too large for that.
fn record(wanted: &mut Value) -> bool {
    let mut sorted = wanted.clone();
    sorted.sort_all_objects();
    let text = sorted.to_string();
    let fits =
        text.len() + wanted["metadata"]["annotations"].to_string().len() < LAST_APPLIED_LIMIT;
    if fits {
        set(wanted, &["metadata", "annotations", LAST_APPLIED], text);
    }
    fits
}

fn last_applied(id: &ObjectId, live: &Value) -> Option<Value> {
    let text = live["metadata"]["annotations"][LAST_APPLIED].as_str()?;
    Some(tidy(serde_json::from_str(text).ok()?, id))
}

fn three_way_patch(id: &ObjectId, mut wanted: Value, live: &Value) -> Option<Value> {
    let recorded = last_applied(id, live);
    let fits = record(&mut wanted);
    let mut last = recorded.unwrap_or_default();
    if !fits {
        // With no record of what is ours, all of it is, except for others' metadata.
        last = tidy(live.clone(), id);
        last["metadata"] = serde_json::json!({"annotations": {LAST_APPLIED: ""}});
    }
    merge::patch(&last, &wanted, live, manifest::is_built_in(id))
}

/// A Pod accepts a new image or annotation in place, and then goes on looking ready with the old.
fn is_outdated_pod(id: &ObjectId, wanted: &Value, live: &Value) -> bool {
    let started_with = |pod: &Value| {
        let images = manifest::containers(pod).map(|container| container["image"].clone());
        images.chain([pod["metadata"]["annotations"][CONFIG_HASH].clone()]).collect::<Vec<_>>()
    };
    is_a(id, "Pod")
        && started_with(last_applied(id, live).as_ref().unwrap_or(live)) != started_with(wanted)
}
