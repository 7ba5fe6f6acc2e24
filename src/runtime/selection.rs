//! Which resources start enabled when the command line gives a profile or labels. Plain names are
//! the Tiltfile's business, since it may read them as its own arguments.

use std::collections::{HashMap, HashSet};

use super::Project;
use crate::{
    model::{Name, Plan, Settings, check_label},
    settings,
    support::graph::closure,
};

impl Project {
    /// Whether the command line may mean less than the whole project.
    pub fn selects(&self) -> bool {
        !self.args.is_empty() || self.selects_groups()
    }

    pub(super) fn selects_groups(&self) -> bool {
        self.profile.is_some() || !self.labels.is_empty()
    }

    /// Leaves enabled only the profile's resources, those with a label, any that `args` name, and
    /// what all those need.
    pub(super) fn select_groups(
        &self,
        plan: &mut Plan,
        settings: &Settings,
        args: &[String],
    ) -> Result<(), String> {
        let mut chosen: Vec<Name> = args.iter().map(|arg| arg.as_str().into()).collect();
        chosen.push(Name::UNCATEGORIZED.into());
        if let Some(profile) = &self.profile {
            chosen.extend_from_slice(settings::profile(settings, profile)?);
        }
        let known = plan.resources.iter().flat_map(|it| &it.labels).map(String::as_str);
        let known: Vec<_> = known.collect();
        for label in &self.labels {
            check_label(label, &known)?;
            let labelled = plan.resources.iter().filter(|it| it.labels.contains(label));
            chosen.extend(labelled.map(|resource| resource.name.clone()));
        }
        let deps: HashMap<_, _> =
            plan.resources.iter().map(|it| (&it.name, &it.resource_deps)).collect();
        let needs = |name: &Name| deps.get(name).map(|deps| deps.to_vec()).unwrap_or_default();
        let enabled: HashSet<_> = closure(chosen, needs).into_iter().collect();
        plan.disabled = deps.into_keys().filter(|it| !enabled.contains(*it)).cloned().collect();
        Ok(())
    }
}
