//! What a `down` takes down: the enabled resources of the main Tiltfile, and of every extension that
//! runs as its own.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Result, anyhow};

use crate::{
    engine::Loaded,
    model::{Kind, Name, Options, Plan, Resource, Settings, Tiltfile},
    process::Scope,
    runtime::Workspace,
    tiltfile::Loader,
};

#[derive(Default)]
pub struct Targets {
    pub resources: Vec<Arc<Resource>>,
    pub options: Options,
    pub settings: Arc<Settings>,
    /// Some resources are disabled, and so stay up.
    pub leaves_some: bool,
}

/// What an instance knows when it quits, and a plain `down` does not.
#[derive(Default)]
pub struct History {
    /// By Tiltfile.
    pub good_loads: HashMap<Name, GoodLoad>,
    pub enabled: HashSet<Name>,
}

#[derive(Clone)]
pub struct GoodLoad {
    plan: Arc<Plan>,
    settings: Option<Arc<Settings>>,
}

impl GoodLoad {
    pub fn of(Loaded { load, settings }: &Loaded) -> Result<Self, String> {
        Ok(Self { plan: load.plan.clone()?, settings: settings.clone() })
    }

    pub fn deploys_to_cluster(&self) -> bool {
        self.plan.resources.iter().any(|resource| matches!(resource.kind, Kind::Kubernetes(_)))
    }
}

impl Targets {
    /// A Tiltfile can act on `config.tilt_subcommand`, so it is evaluated even if `history` has it.
    pub async fn load(
        workspace: &Workspace,
        loader: &Loader,
        main: Tiltfile,
        history: &History,
        scope: &impl Fn(&Name) -> Scope,
    ) -> Result<Self> {
        let mut tiltfiles = vec![(Name::tiltfile(), main)];
        let (mut seen, mut resources, mut first) = (HashSet::new(), Vec::new(), None);
        let mut leaves_some = false;
        while let Some((name, tiltfile)) = tiltfiles.pop() {
            let (scope, earlier) = (scope(&name), history.good_loads.get(&name));
            let loaded = workspace.load_with(loader, &tiltfile, &scope).await;
            let GoodLoad { plan, settings } = match (GoodLoad::of(&loaded), earlier) {
                (Ok(good), _) => good,
                (Err(error), Some(earlier)) if !scope.cancel.is_cancelled() => {
                    scope
                        .log
                        .warn(format!("{error}\nTaking down what its last good load declared"));
                    earlier.clone()
                }
                (Err(error), _) => return Err(anyhow!(error)),
            };
            let was_enabled_by_hand = |name| {
                history.enabled.contains(name)
                    && earlier.is_some_and(|earlier| earlier.plan.disabled.contains(name))
            };
            resources.extend(plan.objects.iter().filter_map(|object| object.resource.clone()));
            for resource in plan.resources.iter().filter(|it| seen.insert(it.name.clone())) {
                let name = &resource.name;
                match &resource.kind {
                    Kind::Tiltfile(extension) => {
                        tiltfiles.push((name.clone(), (**extension).clone()))
                    }
                    _ if plan.disabled.contains(name) && !was_enabled_by_hand(name) => {
                        leaves_some = true
                    }
                    _ => resources.push(resource.clone()),
                }
            }
            first.get_or_insert_with(|| (plan.options.clone(), settings.unwrap_or_default()));
        }
        let (options, settings) = first.unwrap_or_default();
        Ok(Self { resources, options, settings, leaves_some })
    }
}
