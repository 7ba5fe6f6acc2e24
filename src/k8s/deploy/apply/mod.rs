//! Bringing one object in line with its manifest, in the least disruptive way that works.

mod quota;
mod record;
mod rehearsal;
mod stale;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use http::Method;
use serde_json::Value;
use tokio::time::Instant;

use self::record::{MANAGER, tidy};
pub use self::record::{is_adopted, last_applied, was_applied, was_applied_by_kilter_or_tilt};
use super::Deployment;
use crate::{
    k8s::{
        Cluster,
        api::{self, Api, Found, ObjectPaths},
        delete::{self, Deletion, kubectl},
        manifest::{self, is_a},
    },
    logs::Log,
    model::{Object, ObjectId},
};

/// How the server words a refusal to change a field. It says the same of some values that are
/// plainly invalid, which a dry run tells apart.
const IMMUTABLE: [&str; 5] =
    ["immutable", "Forbidden:", "may not change", "cannot change", "may not be set to 'None'"];
/// How long a quota or a node port may take to be given back after its holder has gone.
const RELEASED_WITHIN: Duration = Duration::from_secs(10);
/// How often to start over because the object came or went meanwhile, or its kind is too new.
const ATTEMPTS: u32 = 5;

pub struct Apply<'a> {
    cluster: &'a Cluster,
    api: &'a Api,
    context: &'a str,
    log: &'a Log,
    pub object: &'a Arc<Object>,
    prepared: Value,
    pub is_workload: bool,
    recreate: bool,
    server_side: bool,
}

impl<'a> Apply<'a> {
    pub fn new(
        cluster: &'a Cluster,
        object: &'a Arc<Object>,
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
        let (api, context) = (&cluster.api, &cluster.info().context.name);
        Ok(Self {
            cluster,
            api,
            context,
            log,
            object,
            prepared,
            is_workload,
            recreate,
            server_side,
        })
    }

    pub fn id(&self) -> &ObjectId {
        &self.object.id
    }

    /// Best effort: its kind may only come with an earlier object of the same deploy.
    pub async fn read_ahead(&self) -> Option<Found> {
        self.api.read(self.id()).await.ok().flatten()
    }

    /// Returns the object as the server has it afterwards.
    pub async fn run(&self, mut read_ahead: Option<Found>) -> Result<Value> {
        for attempt in 1..=ATTEMPTS {
            let found = match read_ahead.take() {
                None => self.api.read(self.id()).await?,
                found => found,
            };
            let Some((place, live)) = found else {
                tokio::time::sleep(Duration::from_millis(100) * attempt).await;
                continue;
            };
            match self.converge_unless_shared(&place, live).await {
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

    async fn converge_unless_shared(
        &self,
        place: &ObjectPaths,
        live: Option<Value>,
    ) -> api::Result<Value> {
        let user = match live.as_ref().filter(|it| it["metadata"]["deletionTimestamp"].is_null()) {
            Some(live) => self.cluster.other_user(&place.id, live).await?,
            None => None,
        };
        let live = match (live, &user) {
            (Some(live), Some(user)) => {
                self.leave(place, &live, user);
                live
            }
            (live, _) => self.converge(place, live).await?,
        };
        match self.cluster.note_use(&place.id, &live, user.is_none()).await {
            Err(error) if error.is(403) => {
                self.log.warn(format!(
                    "Cannot note on {} that this checkout uses it: {error}",
                    self.id()
                ));
                Ok(live)
            }
            noted => Ok(noted?.unwrap_or(live)),
        }
    }

    fn leave(&self, place: &ObjectPaths, live: &Value, user: &str) {
        if !record::differs(&place.id, &self.wanted_over(place, live), live) {
            return self.report("unchanged, and shared");
        }
        let warning = format!(
            "{} differs from its manifest, and is left as it is because {user} uses it",
            self.id()
        );
        self.log.warn(&warning);
        let mut unapplied = self.cluster.tenant.checkout.unapplied.lock();
        unapplied.entry(self.log.name().clone()).or_default().push(warning);
    }

    async fn converge(&self, place: &ObjectPaths, live: Option<Value>) -> api::Result<Value> {
        let wanted = self.wanted(place);
        let Some(live) = live else { return self.create(place, wanted, "created").await };
        if !live["metadata"]["deletionTimestamp"].is_null() {
            self.log.info(format!("Waiting for the old {} to go away", self.id()));
            return self.succeed(place, &live, wanted).await;
        }
        let has_failed = is_a(&place.id, "Job") && manifest::job_failure(&live).is_some();
        let forced = (self.recreate || has_failed)
            && self.may_replace(&live)
            && delete::reason_to_keep(self.api, self.id(), &live, Deletion::Removal)
                .await?
                .is_none();
        if forced || stale::needs_replacing(&place.id, &wanted, &live) {
            return self.replace(place, &live, wanted).await;
        }
        match self.update(place, &live).await {
            Err(refusal) if may_be_immutable(&refusal) => {
                // An operator may delete volumes without owning them, so a database is never risked.
                let foreign =
                    !manifest::is_built_in(self.id()) && self.object.image_slots.is_empty();
                if foreign || delete::may_hold_data(self.api, self.id(), &live).await? {
                    return Err(
                        match rehearsal::dry_run(self.api, &place.collection, &wanted).await {
                            Err(invalid) if invalid.is(422) => invalid,
                            _ => holds_data(
                                self.context,
                                &place.id,
                                refusal.message.lines().next().unwrap_or(""),
                            ),
                        },
                    );
                }
                self.replace(place, &live, wanted).await
            }
            result => result,
        }
    }

    /// Whether someone else made it, and it stays theirs. One that is to run a built image, or to run
    /// once, is kilter's from now on: a disable must stop it, and a trigger run it again.
    fn is_borrowed(&self, live: &Value) -> bool {
        let is_task = is_a(self.id(), "Job") || is_a(self.id(), "Pod");
        let takes_over = is_task || !self.object.image_slots.is_empty();
        !takes_over && (record::is_adopted(live) || !was_applied_by_kilter_or_tilt(live))
    }

    fn may_replace(&self, live: &Value) -> bool {
        was_applied(live) && !self.is_borrowed(live)
    }

    fn wanted(&self, place: &ObjectPaths) -> Value {
        tidy(self.prepared.clone(), &place.id)
    }

    /// The manifest for updating this live object.
    fn wanted_over(&self, place: &ObjectPaths, live: &Value) -> Value {
        let mut wanted = self.wanted(place);
        let is_borrowed = self.is_borrowed(live);
        if is_borrowed || is_adopted(live) {
            record::mark_adopted(&mut wanted, is_borrowed);
        }
        wanted
    }

    async fn update(&self, place: &ObjectPaths, live: &Value) -> api::Result<Value> {
        let wanted = self.wanted_over(place, live);
        let patch =
            async |patch| self.write(Method::PATCH, &place.path, "merge-patch+json", &patch).await;
        if let Some(handover) = self.server_side.then(|| record::handover_patch(live)).flatten() {
            patch(handover).await?;
        }
        let updated = match self.apply_on_server(place, &wanted).await? {
            Some(updated) => updated,
            None => match record::three_way_patch(&place.id, wanted, live) {
                Some(changes) => patch(changes).await?,
                None => live.clone(),
            },
        };
        // A patch can come to nothing: the server stores `0.5` as `500m`, and drops unknown fields.
        let same =
            *live == updated || tidy(live.clone(), &place.id) == tidy(updated.clone(), &place.id);
        self.report(if same { "unchanged" } else { "updated" });
        Ok(updated)
    }

    /// Deletes and creates, but only if the old one was applied and the new one will be admitted.
    async fn replace(
        &self,
        place: &ObjectPaths,
        live: &Value,
        wanted: Value,
    ) -> api::Result<Value> {
        if !self.may_replace(live) {
            return Err(api::Error::invalid(format!(
                "it cannot be changed in place, and is kept because kilter did not make it. To \
                 replace it, run `{}` and deploy again",
                kubectl("delete", self.context, &place.id),
            )));
        }
        rehearsal::rehearse(self.api, place, live, &wanted).await.map_err(|error| {
            api::Error::invalid(format!("the old one is kept, as a new one is refused: {error}"))
        })?;
        if let Some((claim, field)) =
            stale::outdated_claim(self.api, &place.id, &wanted, live).await?
        {
            return Err(holds_data(
                self.context,
                &claim,
                &format!("its template has a new {field}"),
            ));
        }
        delete::remove(self.api, place, live, Deletion::Removal).await?;
        self.succeed(place, live, wanted).await
    }

    /// Creates the successor of an object that is being deleted.
    async fn succeed(&self, place: &ObjectPaths, old: &Value, wanted: Value) -> api::Result<Value> {
        let uid = &old["metadata"]["uid"];
        let gone =
            |found: Option<&Value>| found.is_none_or(|found| found["metadata"]["uid"] != *uid);
        self.api.wait_for(&place.path, gone).await?;
        let (began, mut polls) = (Instant::now(), 0);
        loop {
            match self.create(place, wanted.clone(), "recreated").await {
                Err(error) if is_still_held(&error) && began.elapsed() < RELEASED_WITHIN => {}
                result => return result,
            }
            api::pause_after_poll(polls).await;
            polls += 1;
        }
    }

    async fn create(
        &self,
        place: &ObjectPaths,
        mut wanted: Value,
        verb: &str,
    ) -> api::Result<Value> {
        let created = match self.apply_on_server(place, &wanted).await? {
            Some(created) => created,
            None => {
                record::annotate(&mut wanted);
                self.write(Method::POST, &place.collection, "json", &wanted).await?
            }
        };
        self.report(verb);
        Ok(created)
    }

    /// `None` if it was not asked for, or refuses what a client-side apply accepts: an unknown
    /// field, or a repeated environment variable.
    async fn apply_on_server(
        &self,
        place: &ObjectPaths,
        wanted: &Value,
    ) -> api::Result<Option<Value>> {
        if !self.server_side {
            return Ok(None);
        }
        let path = format!("{}?fieldManager={MANAGER}&force=true", place.path);
        match self.write(Method::PATCH, &path, "apply-patch+yaml", wanted).await {
            Err(error) if error.message.contains("failed to create typed patch") => {
                self.log.warn(format!("Applying {} client-side: {error}", self.id()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Objects of a new kind are refused until its definition is established.
    async fn establish(&self, place: &ObjectPaths, live: &Value) -> api::Result<()> {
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

/// A policy that forbids an update is not to be got around by replacing the object.
fn may_be_immutable(error: &api::Error) -> bool {
    error.is(422) && !error.is_denial() && IMMUTABLE.iter().any(|it| error.message.contains(it))
}

fn is_still_held(error: &api::Error) -> bool {
    quota::is_exceeded(error) || error.message.contains("already allocated")
}

fn holds_data(context: &str, id: &ObjectId, cause: &str) -> api::Error {
    api::Error::invalid(format!(
        "{id} cannot be changed in place, and is kept because it may hold data: {cause}\n\
         Undo the edit. Or, to replace it and lose that data, stop the pods that use it, run `{}` \
         and deploy again.",
        kubectl("delete", context, id),
    ))
}
