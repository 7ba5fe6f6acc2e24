//! The order of a `down`: resources, and the guards of their objects, in; steps out.
//!
//! A resource goes after all that depends on it. Nothing says which workload is an object's
//! operator, so guarded objects go as early as that rule allows, before every workload that can wait.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use itertools::Itertools;

use crate::{
    k8s::{
        Guard,
        manifest::{is_a, template_pointer},
    },
    model::{Kind, Name, Resource, Settings},
    support::graph::closure,
};

/// Each number is a resource's place in the list.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Delete these resources' objects that have this guard, and wait until they have gone.
    Release(Guard, Vec<usize>),
    /// Delete all the objects that these resources have left.
    Delete(Vec<usize>),
    /// Run its `delete_cmd` or its `teardown`, or take its Compose service down.
    Run(usize),
}

/// What it takes to remove a resource. Where no dependency decides, this is the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Means {
    Objects,
    DeleteCmd,
    Compose,
    Teardown,
}

/// `guarded` has the guard of each object that has one, with its resource.
pub fn steps(
    resources: &[Arc<Resource>],
    settings: &Settings,
    guarded: &[(usize, Guard)],
) -> Vec<Step> {
    let holders = |guard| guarded.iter().filter(move |it| it.1 == guard).map(|it| it.0).dedup();
    let mut order = Order::of(resources, settings);

    order.release(Guard::Finalizers, holders(Guard::Finalizers).collect());

    let definers = holders(Guard::Instances).collect_vec();
    if !definers.is_empty() {
        // These may have made the objects, and their commands would fail without the kind.
        let users = (0..resources.len()).filter(|&index| order.is_command_over_pods(index));
        order.take_all(&order.with_dependents(users.collect()));
        order.steps.push(Step::Release(Guard::Instances, definers));
    }

    order.release(Guard::OperatorPart, holders(Guard::OperatorPart).collect());
    order.take_all(&(0..resources.len()).collect());
    order.steps
}

pub fn may_be_operator(resource: &Resource) -> bool {
    resource.custom_deploy().is_some()
        || resource.objects().iter().any(|object| template_pointer(&object.id).is_some())
}

struct Order<'a> {
    resources: &'a [Arc<Resource>],
    means: Vec<Means>,
    deps: Vec<Vec<usize>>,
    dependents: Vec<Vec<usize>>,
    /// For each resource that is left, how many of its dependents are.
    left: Vec<Option<usize>>,
    steps: Vec<Step>,
}

impl<'a> Order<'a> {
    fn of(resources: &'a [Arc<Resource>], settings: &Settings) -> Self {
        let places: HashMap<_, _> = resources.iter().map(|it| &*it.name).zip(0..).collect();
        let place = |name: &str| places.get(name).copied();
        // As on the way up, everything in the cluster comes after the objects of no workload.
        let base = place(Name::UNCATEGORIZED)
            .filter(|&base: &usize| resources[base].resource_deps.is_empty());
        let (mut deps, mut dependents) = (Vec::new(), vec![Vec::new(); resources.len()]);
        for (index, resource) in resources.iter().enumerate() {
            let base =
                base.filter(|&it| it != index && matches!(resource.kind, Kind::Kubernetes(_)));
            let own = resource.resource_deps.iter().filter_map(|dep| place(dep)).chain(base);
            let own = own.collect_vec();
            own.iter().for_each(|&dep| dependents[dep].push(index));
            deps.push(own);
        }
        let means = resources.iter().map(|resource| match resource.kind {
            Kind::Compose(_) => Means::Compose,
            _ if resource.custom_deploy().is_some() => Means::DeleteCmd,
            _ if settings.teardown(resource).is_some() => Means::Teardown,
            _ => Means::Objects,
        });
        let left = dependents.iter().map(|all| Some(all.len())).collect();
        Self { resources, means: means.collect(), deps, dependents, left, steps: Vec::new() }
    }

    /// Has these resources' guarded objects deleted, after only what must go before them.
    fn release(&mut self, guard: Guard, mut waiting: Vec<usize>) {
        while !waiting.is_empty() {
            let is_next = |it: &mut usize| self.left[*it].unwrap_or(0) == 0 || self.is_base(*it);
            let next = waiting.extract_if(.., is_next).collect_vec();
            if next.is_empty() {
                let above = waiting.iter().flat_map(|&holder| self.dependents[holder].clone());
                self.take_next(&self.with_dependents(above.collect()));
            } else {
                self.steps.push(Step::Release(guard, next));
            }
        }
    }

    /// An operator depends on such a resource, so its guarded objects cannot wait for dependents.
    fn is_base(&self, index: usize) -> bool {
        let resource = &self.resources[index];
        &*resource.name == Name::UNCATEGORIZED
            || resource.objects().iter().any(|it| is_a(&it.id, "CustomResourceDefinition"))
    }

    /// It is removed by a command, and depends on something that may be an operator.
    fn is_command_over_pods(&self, index: usize) -> bool {
        let mut deps = self.deps[index].iter().map(|&dep| &*self.resources[dep]);
        self.means[index] != Means::Objects && deps.any(may_be_operator)
    }

    fn with_dependents(&self, start: Vec<usize>) -> BTreeSet<usize> {
        closure(start, |&index| self.dependents[index].clone()).into_iter().collect()
    }

    fn take_all(&mut self, wanted: &BTreeSet<usize>) {
        while wanted.iter().any(|&index| self.left[index].is_some()) {
            self.take_next(wanted);
        }
    }

    /// Objects go side by side, and commands one by one, the last declared first.
    fn take_next(&mut self, wanted: &BTreeSet<usize>) {
        // No plan has a cycle, so the fewest dependents are none.
        let left = wanted.iter().copied().filter(|&index| self.left[index].is_some());
        let mut next = left.min_set_by_key(|&index| (self.left[index], self.means[index]));
        let Some(&last) = next.last() else { return };
        if self.means[last] == Means::Objects {
            self.steps.push(Step::Delete(next.clone()));
        } else {
            self.steps.push(Step::Run(last));
            next = vec![last];
        }
        for index in next {
            self.left[index] = None;
            for &dep in &self.deps[index] {
                self.left[dep] = self.left[dep].map(|dependents| dependents - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::model::{Deploy, Kubernetes, Object, ObjectId};

    /// Reads `name:Kind<dep,dep`. The kind `cmd` makes a custom deploy.
    fn resource(text: &str) -> Arc<Resource> {
        let (text, deps) = text.split_once('<').unwrap_or((text, ""));
        let (name, kind) = text.split_once(':').unwrap();
        let id = ObjectId { api_version: "v1".into(), kind: kind.into(), ..ObjectId::default() };
        let deploy = match kind {
            "cmd" => Deploy::Custom(Box::default()),
            _ => Deploy::Objects(vec![Arc::new(Object { id, ..Object::default() })]),
        };
        let kind = Kind::Kubernetes(Box::new(Kubernetes { deploy, ..Kubernetes::default() }));
        let resource_deps = deps.split_terminator(',').map(Name::from).collect();
        Arc::new(Resource { resource_deps, ..Resource::new(name, kind) })
    }

    /// `!` marks a wait for finalizers, and `?` one for a CRD's objects.
    fn order(plan: &str, guarded: &[(usize, Guard)]) -> String {
        let resources = plan.split(' ').map(resource).collect_vec();
        let names = |all: Vec<usize>| all.into_iter().map(|it| &resources[it].name).join("+");
        let show = |step| match step {
            Step::Delete(all) => names(all),
            Step::Release(Guard::Instances, all) => names(all) + "?",
            Step::Release(_, all) => names(all) + "!",
            Step::Run(one) => names(vec![one]),
        };
        steps(&resources, &Settings::default(), guarded).into_iter().map(show).join(" ")
    }

    #[test]
    fn guarded_objects_go_before_whatever_may_be_their_operator() {
        use Guard::{Finalizers, Instances, OperatorPart};
        let cases: [(_, &[_], _); 7] = [
            ("a:Pod b:Pod<a c:Pod uncategorized:Secret", &[], "b+c a uncategorized"),
            ("a:cmd b:cmd c:cmd<b d:Pod<a", &[], "d c b a"),
            ("op:Pod uncategorized:Db", &[(1, Finalizers)], "uncategorized! op uncategorized"),
            ("op:cmd db:Db app:Pod<db", &[(1, Finalizers)], "app db! db op"),
            ("op:Pod db:Db app:Pod<db", &[(0, OperatorPart), (1, Finalizers)], "app db! op! op+db"),
            ("crd:CustomResourceDefinition op:Pod<crd", &[(0, Finalizers)], "crd! op crd"),
            (
                "crd:CustomResourceDefinition op:cmd<crd db:cmd<op",
                &[(0, Instances)],
                "db crd? op crd",
            ),
        ];
        for (plan, guarded, expected) in cases {
            assert_eq!(order(plan, guarded), expected, "{plan}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn each_resource_goes_once_and_before_its_dependencies(
            plan in vec((0..3usize, 0..4usize, vec(0..8usize, 0..3)), 1..8),
        ) {
            let deps = |index: usize| plan[index].2.iter().filter(move |dep| **dep < index).unique();
            let kinds = ["Pod", "cmd", "CustomResourceDefinition"];
            let declare = |it: usize| format!("{it}:{}<{}", kinds[plan[it].0], deps(it).join(","));
            let guards = [Guard::None, Guard::Finalizers, Guard::Instances, Guard::OperatorPart];
            let guarded = plan.iter().map(|it| guards[it.1]).enumerate().collect_vec();
            let order = order(&(0..plan.len()).map(declare).join(" "), &guarded);
            let steps = order.split(' ').filter(|step| !step.ends_with(['!', '?'])).collect_vec();
            let when = |it: usize| steps.iter().positions(|step| step.contains(&it.to_string()))
                .collect_vec();
            for index in 0..plan.len() {
                prop_assert_eq!(when(index).len(), 1, "{}", order);
                prop_assert!(deps(index).all(|&dep| when(index) < when(dep)), "{}", order);
            }
        }
    }
}
