//! Puts the resources of each Helm chart in Helm's order: pre hooks, workloads, post hooks.
//!
//! The resources and the charts' objects come in, and each resource's `helm_order` goes out. Nothing
//! is made to wait for a resource that may need it, so there is no cycle, and `resource_deps` win.

mod needs;

use std::collections::HashMap;

use itertools::Itertools;

use self::needs::{Needs, runs_pods};
use crate::{
    k8s::manifest::{is_a, text},
    model::{Condition, Object, ObjectId, Resource},
    tiltfile::connection::RemoteOutput,
};

/// When Helm would start a workload. Hooks go by weight, and then by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage<'a> {
    Pre(i64, &'a str),
    Main,
    Post(i64, &'a str),
}

/// A resource that runs one of a chart's workloads or hooks.
struct Member<'a> {
    stage: Stage<'a>,
    /// Its place in the plan.
    index: usize,
    /// What the later members wait for.
    condition: Condition,
}

/// `charts` has the objects of each `helm()` call that rendered a hook.
pub fn order(resources: &mut [Resource], charts: &[Vec<ObjectId>], output: &RemoteOutput) {
    if charts.is_empty() {
        return;
    }
    let (mut needs, mut waits) = (Needs::among(resources), Vec::new());
    for members in members_by_chart(resources, charts) {
        for first in &members {
            let later = &members[members.partition_point(|it| it.stage <= first.stage)..];
            if later.is_empty() {
                break;
            }
            let is_task = first.condition == Condition::Completed;
            let peers = later.iter().filter(|_| is_task).map(|it| it.index);
            let needed = needs.of(first.index, peers);
            let name = &resources[first.index].name;
            for &Member { index, .. } in later {
                if !needed.contains(&index) {
                    needs.add_wait(index, first.index);
                    waits.push((index, (name.clone(), first.condition)));
                } else if is_task {
                    let other = &resources[index].name;
                    output.info(format!(
                        "{other} does not wait for the Helm hook {name}, which may need it"
                    ));
                }
            }
        }
    }
    waits.into_iter().for_each(|(index, wait)| resources[index].helm_order.push(wait));
}

/// Each list is sorted by stage.
fn members_by_chart<'a>(
    resources: &'a [Resource],
    charts: &[Vec<ObjectId>],
) -> Vec<Vec<Member<'a>>> {
    let rendered: HashMap<_, _> = (charts.iter().enumerate())
        .flat_map(|(chart, ids)| ids.iter().map(move |id| (id.identity(), (chart, &id.namespace))))
        .into_group_map();
    let chart_of = |id: &ObjectId| {
        let same_name = rendered.get(&id.identity())?;
        // The Tiltfile may have moved the object to another namespace.
        let same_place = same_name.iter().find(|(_, namespace)| **namespace == id.namespace);
        same_place.or(same_name.first()).map(|(chart, _)| *chart)
    };
    let mut members: Vec<_> = charts.iter().map(|_| Vec::new()).collect();
    for (index, resource) in resources.iter().enumerate() {
        let workload = resource.objects().iter().find(|object| runs_pods(object));
        if let Some(workload) = workload.filter(|object| !object.only_when_triggered)
            && let Some(chart) = chart_of(&workload.id)
        {
            let stage = stage_of(workload);
            let ends = ["Job", "Pod"].iter().any(|kind| is_a(&workload.id, kind));
            let condition =
                if ends && stage != Stage::Main { Condition::Completed } else { Condition::Ready };
            members[chart].push(Member { stage, index, condition });
        }
    }
    members.iter_mut().for_each(|members| members.sort_by_key(|member| member.stage));
    members
}

/// A `post-install,pre-upgrade` hook counts as a pre hook. Charts say that of a migration, which is
/// to run once the database is there and before the application.
fn stage_of(workload: &Object) -> Stage<'_> {
    let hooks = text(&workload.body, "/metadata/annotations/helm.sh~1hook").to_lowercase();
    let is = |events: [&str; 2]| hooks.split(',').any(|hook| events.contains(&hook.trim()));
    let weight = text(&workload.body, "/metadata/annotations/helm.sh~1hook-weight");
    let (weight, name) = (weight.parse().unwrap_or(0), &*workload.id.name);
    if is(["pre-install", "pre-upgrade"]) {
        Stage::Pre(weight, name)
    } else if is(["post-install", "post-upgrade"]) {
        Stage::Post(weight, name)
    } else {
        Stage::Main
    }
}
