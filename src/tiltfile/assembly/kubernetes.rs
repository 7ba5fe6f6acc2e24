//! Groups Kubernetes objects into resources.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, izip};
use starlark::values::{Heap, Value};

use super::{
    images::{ImageId, Images, check_live_update},
    objects::{ObjectIndex, Objects, apply_rank},
};
use crate::{
    chart_values,
    model::*,
    tiltfile::{
        declared::{
            Declared, DeclaredDeploy, DraftResource, K8sResource, KindRule, ResourceNames,
            ResourceOptions, check_name,
        },
        language::{At, Record, Site},
        manifest::Manifest,
        session::Session,
    },
};

/// The resources in Tilt's order, and `uncategorized` if anything is left for it.
pub fn assemble(
    session: &Session,
    declared: &mut Declared,
    images: &mut Images,
) -> Result<(Vec<DraftResource>, Option<DraftResource>)> {
    let manifests = std::mem::take(&mut declared.manifests);
    let rules: Vec<_> = std::mem::take(&mut declared.kinds).into_values().collect();
    let in_env = images.any_match_in_env();
    let examine = |manifest: &Manifest| {
        let facts = ObjectFacts::of(manifest, &rules, images, in_env);
        facts.with_context(|| format!("{}: {}", manifest.origin, manifest.id)).at(&manifest.site)
    };
    let facts: Vec<_> = manifests.iter().map(examine).try_collect()?;

    let mut grouping = Grouping {
        objects: Objects::new(&manifests),
        names: &mut declared.names,
        groups: Vec::new(),
        by_name: HashMap::new(),
    };
    for deploy in declared.custom_deploys.drain(..) {
        let (name, site) = (deploy.name.clone(), deploy.site.clone());
        grouping.add(Group { name, site, custom: Some(deploy), ..Group::default() });
    }
    let workloads: Vec<_> = facts.iter().positions(|facts| facts.is_workload).collect();
    let names = match &declared.naming_function {
        Some(site) => {
            custom_names(session, workloads.iter().map(|&index| &manifests[index])).at(site)?
        }
        None => grouping.objects.unique_names(&workloads),
    };
    grouping.group_workloads(&workloads, names)?;
    for call in declared.k8s_resources.drain(..) {
        let site = call.site.clone();
        grouping.configure(call).at(&site)?;
    }
    let uncategorized = grouping.uncategorized()?;
    let groups = grouping.groups;
    if let Some((first, context)) =
        groups.iter().chain(&uncategorized).next().zip(session.unsafe_context())
    {
        return Err(first.site.error(format_args!(
            "Stop! {context} might be production.\n\
             If you're sure you want to deploy there, add allow_k8s_contexts('{context}') to your Tiltfile. Otherwise, switch contexts."
        )));
    }

    let bodies = manifests.iter().map(|manifest| (&manifest.id, &manifest.body)).collect_vec();
    let generated = chart_values::find(&declared.generated, &bodies);
    let mut members: Vec<_> = izip!(manifests, facts, generated).map(Some).collect();
    let mut finish = |group: Group| {
        let own = group.members.iter().filter_map(|&index| members[index].take()).collect();
        let site = group.site.clone();
        group.finish(own, images).at(&site)
    };
    Ok((groups.into_iter().map(&mut finish).try_collect()?, uncategorized.map(finish).transpose()?))
}

/// What the Tiltfile's rules and builds make of one object.
struct ObjectFacts {
    is_workload: bool,
    pod_readiness: Vec<PodReadiness>,
    slots: Vec<(ImageId, ImageSlot)>,
}

impl ObjectFacts {
    fn of(
        manifest: &Manifest,
        rules: &[KindRule],
        images: &mut Images,
        in_env: bool,
    ) -> Result<Self> {
        let rules: Vec<_> = rules.iter().filter(|rule| rule.selector.matches(manifest)).collect();
        let found = manifest.images(rules.iter().flat_map(|rule| &rule.locators), in_env)?;
        let built_in = match (manifest.group(), &*manifest.id.kind) {
            ("batch", "Job") => Some(PodReadiness::Succeeded),
            ("batch", "CronJob") => Some(PodReadiness::Auto),
            _ => None,
        };
        let is_workload = built_in.is_some() || !rules.is_empty() || !found.is_empty();
        let slots = found.into_iter().filter_map(|found| {
            let id = images.find(&found.reference, found.form == SlotForm::Env)?;
            Some((
                id,
                ImageSlot {
                    image: images.declared(id).image.name.clone(),
                    pointer: found.pointer,
                    form: found.form,
                },
            ))
        });
        let pod_readiness =
            rules.iter().filter_map(|rule| rule.pod_readiness).chain(built_in).collect();
        Ok(Self { is_workload, pod_readiness, slots: slots.collect() })
    }
}

fn custom_names<'a>(
    session: &Session,
    workloads: impl Iterator<Item = &'a Manifest> + Clone,
) -> Result<Vec<String>> {
    fn argument<'v>(manifest: &Manifest, heap: Heap<'v>) -> Value<'v> {
        let id = &manifest.id;
        let fields = [
            ("name", &*id.name),
            ("kind", &id.kind),
            ("namespace", manifest.namespace()),
            ("group", manifest.group()),
        ];
        let text = fields.iter().map(|(_, value)| value).join(":").to_lowercase();
        heap.alloc(
            Record::new("K8sObjectID", fields.map(|(name, value)| (name, heap.alloc(value))))
                .shown_as(text),
        )
    }
    let names = session.interpreter.call_callback(session, workloads.clone(), argument)?;
    let mut taken = HashMap::new();
    for (name, workload) in names.iter().zip(workloads) {
        if let Some(other) = taken.insert(name, &workload.id) {
            bail!("both {other} and {} mapped to resource name {name:?}", workload.id);
        }
    }
    Ok(names)
}

/// The objects and options that will become one resource.
#[derive(Default)]
struct Group {
    name: String,
    site: Site,
    members: Vec<ObjectIndex>,
    custom: Option<DeclaredDeploy>,
    /// The group has no workload of its own, so it may have no pods.
    objects_only: bool,
    options: ResourceOptions,
    kubernetes: Kubernetes,
    pod_readiness: Option<PodReadiness>,
}

struct Grouping<'a> {
    objects: Objects<'a>,
    names: &'a mut ResourceNames,
    groups: Vec<Group>,
    by_name: HashMap<String, usize>,
}

impl Grouping<'_> {
    fn add(&mut self, group: Group) -> usize {
        self.by_name.insert(group.name.clone(), self.groups.len());
        self.groups.push(group);
        self.groups.len() - 1
    }

    fn create(&mut self, name: String, site: &Site) -> Result<usize> {
        self.names.claim(&name, "k8s_resource").at(site)?;
        Ok(self.add(Group { name, site: site.clone(), ..Group::default() }))
    }

    fn group_workloads(&mut self, workloads: &[ObjectIndex], names: Vec<String>) -> Result<()> {
        let all = self.objects.all;
        workloads.iter().for_each(|&index| _ = self.objects.claim(index));
        for (&index, name) in workloads.iter().zip(names) {
            let group = self.create(name, &all[index].site)?;
            self.groups[group].members = self.objects.with_services(index);
        }
        // A pod template with no containers still makes or joins the resource of its name.
        for index in self
            .objects
            .unclaimed()
            .into_iter()
            .filter(|&index| all[index].pod_template().is_some())
        {
            let Manifest { id, site, .. } = &all[index];
            let group = self
                .by_name
                .get(&id.name)
                .copied()
                .map_or_else(|| self.create(id.name.clone(), site), Ok)?;
            self.objects.claim(index);
            self.groups[group].members.extend(self.objects.with_services(index));
        }
        Ok(())
    }

    fn configure(&mut self, call: K8sResource) -> Result<()> {
        let position = match &call.workload {
            None => self.create(call.new_name.clone().unwrap_or_default(), &call.site)?,
            Some(name) => *self.by_name.get(name).with_context(|| {
                let known = self.groups.iter().map(|group| &group.name).join(", ");
                format!(
                    "k8s_resource specified unknown resource {name:?}. known k8s resources: {known}"
                )
            })?,
        };
        let group = &mut self.groups[position];
        group.objects_only |= call.workload.is_none();
        if let Some(new_name) = call.new_name.filter(|new_name| *new_name != group.name) {
            self.names.claim(&new_name, "k8s_resource")?;
            self.names.release(&group.name);
            self.by_name.remove(&group.name);
            self.by_name.insert(new_name.clone(), position);
            group.name = new_name;
        }
        group.options.merge(call.options);
        group.pod_readiness = call.pod_readiness.or(group.pod_readiness);
        let kubernetes = &mut group.kubernetes;
        kubernetes.port_forwards.extend(call.port_forwards);
        kubernetes.pod_selectors.extend(call.pod_selectors);
        kubernetes.selectors_only = call.selectors_only.unwrap_or(kubernetes.selectors_only);
        for fragment in &call.objects {
            group.members.push(self.objects.claim_fragment(fragment)?);
        }
        Ok(())
    }

    fn uncategorized(&mut self) -> Result<Option<Group>> {
        let members = self.objects.unclaimed();
        let Some(&first) = members.first() else { return Ok(None) };
        let site = self.objects.all[first].site.clone();
        self.names.claim(Name::UNCATEGORIZED, "k8s_resource").at(&site)?;
        Ok(Some(Group {
            name: Name::UNCATEGORIZED.into(),
            site,
            members,
            options: ResourceOptions {
                trigger_mode: Some(TriggerMode::Auto),
                ..ResourceOptions::default()
            },
            pod_readiness: Some(PodReadiness::Ignore),
            ..Group::default()
        }))
    }
}

impl Group {
    fn finish(
        self,
        members: Vec<(Manifest, ObjectFacts, Option<Arc<Generated>>)>,
        images: &mut Images,
    ) -> Result<DraftResource> {
        use PodReadiness::*;
        let Self { name, options, mut kubernetes, .. } = self;
        ensure!(!name.is_empty(), "a workload has no name: give it a metadata.name");
        check_name(&name)?;
        let is_asked = |mode: &PodReadiness| {
            members.iter().any(|(_, facts, _)| facts.pod_readiness.contains(mode))
        };
        let by_kind = [Wait, Ignore, Auto, Succeeded].into_iter().find(is_asked);
        let podless = self.objects_only && kubernetes.pod_selectors.is_empty();
        kubernetes.pod_readiness = self
            .pod_readiness
            .or(by_kind)
            .or((podless || self.custom.is_some()).then_some(Auto))
            .unwrap_or_default();

        let images = match self.custom {
            Some(DeclaredDeploy { mut deploy, image_deps, sync_only, site, .. }) => {
                deploy.written_at = WrittenAt(site.to_string());
                let built = images.require(&image_deps)?;
                deploy.image_deps = built
                    .iter()
                    .filter(|&&id| images.is_built(id))
                    .map(|&id| images.declared(id).image.name.clone())
                    .collect();
                sync_only.iter().try_for_each(|image| {
                    check_live_update(image, &image.watch.paths.iter().collect_vec())
                })?;
                kubernetes.deploy = Deploy::Custom(deploy.into());
                images.closure(&built)?.into_iter().chain(sync_only.map(Arc::new)).collect()
            }
            None => {
                let built: Vec<_> = members
                    .iter()
                    .flat_map(|(_, facts, _)| &facts.slots)
                    .map(|(id, _)| *id)
                    .unique()
                    .collect();
                let objects = members
                    .into_iter()
                    .map(|(manifest, facts, generated)| object(manifest, facts, images, generated));
                kubernetes.deploy = Deploy::Objects(
                    objects.sorted_by_key(|object| apply_rank(&object.id.kind)).collect(),
                );
                images.closure(&built)?
            }
        };
        if images
            .iter()
            .filter_map(|image| image.live_update.as_ref())
            .any(|update| update.restart_container)
        {
            bail!(
                "{name}: restart_container() only works with Docker Compose. On Kubernetes, use the restart_process extension"
            );
        }
        Ok(DraftResource { name, options, images, kind: Kind::Kubernetes(kubernetes.into()) })
    }
}

fn object(
    manifest: Manifest,
    facts: ObjectFacts,
    images: &Images,
    generated: Option<Arc<Generated>>,
) -> Arc<Object> {
    let Manifest { origin, site, .. } = &manifest;
    let written_at = manifest.id.namespace.as_ref().map(|_| format!("{origin}, from {site}"));
    Arc::new(Object {
        written_at: WrittenAt(written_at.unwrap_or_default()),
        only_when_triggered: manifest.is_occasional_hook(),
        generated,
        image_slots: facts
            .slots
            .into_iter()
            .filter(|(id, _)| images.is_built(*id))
            .map(|(_, slot)| slot)
            .collect(),
        id: manifest.id,
        body: manifest.body,
    })
}
