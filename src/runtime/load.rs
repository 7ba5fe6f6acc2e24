//! A load: the Tiltfile, the `kilter.yaml` beside it, and what follows from both.

use std::{collections::HashMap, sync::Arc, time::Instant};

use super::Workspace;
use crate::{
    engine::Loaded,
    k8s,
    model::{Kind, Name, Notice, Object, Origin, Plan, Settings, Tiltfile, brief},
    process::Scope,
    settings,
};

impl Workspace {
    /// Has the loader get ready while an edit of the Tiltfile settles. Any thread may call the result.
    pub(super) fn reload_preparer(self: Arc<Self>) -> impl Fn(&[Notice]) {
        let runtime = tokio::runtime::Handle::current();
        move |notices| {
            if notices.iter().any(|it| matches!(it, Notice::Changing(key) if key.row.is_tiltfile()))
            {
                let _entered = runtime.enter();
                self.loader.prepare();
            }
        }
    }

    pub async fn load(&self, tiltfile: &Tiltfile, scope: &Scope) -> Loaded {
        let began = Instant::now();
        let mut load = self.loader.load(tiltfile, scope.clone()).await;
        let mut settings = None;
        if let Origin::Main(_) = tiltfile.origin {
            let (found, read) = settings::read(self.project.dir(), load.plan.as_deref().ok());
            load.reads.push(read);
            load.plan = load.plan.and_then(|mut plan| {
                let found = found?;
                if let Some(profile) = &self.project.profile {
                    settings::select_profile(
                        Arc::make_mut(&mut plan),
                        &found,
                        profile,
                        &tiltfile.args,
                    )?;
                }
                settings = Some(Arc::new(found));
                Ok(plan)
            });
        }
        let configs =
            load.plan.as_ref().map(|plan| configs(plan, settings.as_deref())).unwrap_or_default();
        if load.plan.is_ok() {
            scope.log.info(format!("Successfully loaded Tiltfile ({})", brief(began.elapsed())));
        }
        Loaded { load, settings, configs }
    }
}

fn configs(plan: &Plan, settings: Option<&Settings>) -> HashMap<Name, Vec<Arc<Object>>> {
    let objects = plan.resources.iter().flat_map(|resource| resource.objects());
    let is_config = |object: &&Arc<Object>| matches!(&*object.id.kind, "ConfigMap" | "Secret");
    let all: Vec<_> = objects.filter(is_config).cloned().collect();
    let restarting =
        plan.resources.iter().filter(|it| settings.is_none_or(|all| all.of(it).restart_on_config));
    restarting
        .filter_map(|resource| match &resource.kind {
            Kind::Kubernetes(spec) => {
                Some((resource.name.clone(), k8s::configs_read_at_start(spec, &all)))
            }
            _ => None,
        })
        .collect()
}
