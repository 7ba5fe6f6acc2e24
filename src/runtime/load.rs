//! A load: the Tiltfile, the `kilter.yaml` beside it, and what follows from both.

use std::{sync::Arc, time::Instant};

use super::Workspace;
use crate::{
    engine::Loaded,
    k8s,
    model::{Kind, Notice, Origin, Plan, Settings, Tiltfile, brief},
    process::Scope,
    settings,
    tiltfile::Loader,
};

impl Workspace {
    /// Has the loader get ready while an edit of the Tiltfile settles. Any thread may call the result.
    pub(super) fn reload_preparer(self: Arc<Self>) -> impl Fn(&[Notice]) {
        let runtime = tokio::runtime::Handle::current();
        move |notices| {
            if notices
                .iter()
                .any(|it| matches!(it, Notice::Changing(key) if key.resource.is_tiltfile()))
            {
                let _entered = runtime.enter();
                self.loader.prepare();
            }
        }
    }

    pub async fn load(&self, tiltfile: &Tiltfile, scope: &Scope) -> Loaded {
        self.load_with(&self.loader, tiltfile, scope).await
    }

    pub(super) async fn load_with(
        &self,
        loader: &Loader,
        tiltfile: &Tiltfile,
        scope: &Scope,
    ) -> Loaded {
        let began = Instant::now();
        // The load's own commands already need it.
        if self.checkout.isolation.is_some()
            && let Ok(settings) = settings::read(self.project.dir(), None).0
        {
            *self.checkout.shared.lock() = settings.shared;
        }
        let mut load = loader.load(tiltfile, scope.clone()).await;
        let mut settings = None;
        if let Origin::Main(_) = tiltfile.origin {
            let (found, read) = settings::read(self.project.dir(), load.plan.as_deref().ok());
            load.reads.push(read);
            load.plan = load.plan.and_then(|mut plan| {
                let found = found?;
                self.project
                    .check_isolation(&self.checkout, &found)
                    .map_err(|it| it.to_string())?;
                if self.project.selects_groups() {
                    self.project.select_groups(Arc::make_mut(&mut plan), &found, &tiltfile.args)?;
                }
                settings = Some(Arc::new(found));
                Ok(plan)
            });
        }
        if let Ok(plan) = &mut load.plan {
            link_configs(Arc::make_mut(plan), settings.as_deref());
            settings.iter().for_each(|settings| adopt_settings(Arc::make_mut(plan), settings));
            let shared = self.checkout.shared.lock().clone();
            match scope.unless_canceled(self.place(Arc::make_mut(plan), &shared)).await {
                Ok(variables) => {
                    self.export(variables);
                    let took = brief(began.elapsed());
                    scope.log.info(format!("Successfully loaded Tiltfile ({took})"));
                }
                Err(error) => (load.plan, settings) = (Err(format!("{error:#}")), None),
            }
        }
        Loaded { load, settings }
    }
}

/// Tells each resource that restarts on a config edit which configs its pods read.
fn link_configs(plan: &mut Plan, settings: Option<&Settings>) {
    let objects = plan.resources.iter().flat_map(|resource| resource.objects());
    let all: Vec<_> = objects.filter(|it| it.id.is_config()).cloned().collect();
    for resource in &mut plan.resources {
        if settings.is_none_or(|settings| settings.of(resource).restart_on_config)
            && let Kind::Kubernetes(spec) = &mut Arc::make_mut(resource).kind
        {
            spec.configs_read_at_start = k8s::configs_read_at_start(spec, &all);
        }
    }
}

/// As part of the plan, `forwards` and `ready_when` take effect as soon as `kilter.yaml` is saved.
fn adopt_settings(plan: &mut Plan, settings: &Settings) {
    for resource in &mut plan.resources {
        let own = settings.of(resource);
        if let Kind::Kubernetes(spec) = &mut Arc::make_mut(resource).kind {
            spec.adopt(own);
        }
    }
}
