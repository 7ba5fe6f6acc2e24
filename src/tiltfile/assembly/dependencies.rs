//! `resource_deps`, and the resources that start enabled.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::{
    model::Name,
    tiltfile::{connection::RemoteOutput, declared::DraftResource, language::Site},
};

/// Drops what is repeated or unknown, and refuses cycles.
pub fn resolve(drafts: &mut [DraftResource], output: &RemoteOutput) -> Result<()> {
    let known: HashSet<_> = drafts.iter().map(|draft| draft.name.clone()).collect();
    for DraftResource { name, options, .. } in drafts.iter_mut() {
        let mut seen = HashSet::new();
        options.resource_deps.retain(|(dep, site)| {
            if !known.contains(dep) {
                output.warn(format!("{site}: resource {name} specified a dependency on unknown resource {dep} - dependency ignored"));
            }
            known.contains(dep) && seen.insert(dep.clone())
        });
    }
    let mut walk = DependencyWalk::over(drafts);
    drafts.iter().try_for_each(|draft| walk.visit(&draft.name))
}

/// The resources that were not requested, and that no requested one depends on. A `requested` of
/// `None` enables all.
pub fn disabled(
    drafts: &[DraftResource],
    requested: Option<(Vec<String>, Site)>,
) -> Result<BTreeSet<Name>> {
    let Some((requested, site)) = requested else { return Ok(BTreeSet::new()) };
    let mut walk = DependencyWalk::over(drafts);
    let unknown = requested
        .iter()
        .filter(|name| !walk.drafts.contains_key(name.as_str()))
        .map(|name| format!("{name:?}"))
        .join(", ");
    if !unknown.is_empty() {
        let known = drafts.iter().map(|draft| format!("{:?}", draft.name)).join(", ");
        let labels = || drafts.iter().flat_map(|draft| &draft.options.labels);
        let label = (requested.iter())
            .find(|name| !walk.drafts.contains_key(name.as_str()) && labels().contains(name));
        let hint = label.map(|it| format!("\n{it:?} is a label. Did you mean `-l {it}`?"));
        let hint = hint.unwrap_or_default();
        return Err(site.error(format_args!(
            "You specified some resources that could not be found: {unknown}\nExisting resources: {known}{hint}"
        )));
    }
    requested.iter().try_for_each(|name| walk.visit(name))?;
    if !requested.is_empty() {
        walk.done.insert(Name::UNCATEGORIZED);
    }
    Ok(drafts
        .iter()
        .map(|draft| &*draft.name)
        .filter(|name| !walk.done.contains(name))
        .map(Name::from)
        .collect())
}

struct DependencyWalk<'a> {
    drafts: HashMap<&'a str, &'a DraftResource>,
    path: IndexSet<&'a str>,
    done: HashSet<&'a str>,
}

impl<'a> DependencyWalk<'a> {
    fn over(drafts: &'a [DraftResource]) -> Self {
        let drafts = drafts.iter().map(|draft| (&*draft.name, draft)).collect();
        Self { drafts, path: IndexSet::new(), done: HashSet::new() }
    }

    fn visit(&mut self, name: &'a str) -> Result<()> {
        if !self.done.insert(name) {
            return Ok(());
        }
        self.path.insert(name);
        for (dep, site) in &self.drafts[name].options.resource_deps {
            if dep == name {
                return Err(
                    site.error(format_args!("resource {name} specified a dependency on itself"))
                );
            } else if let Some(start) = self.path.get_index_of(dep.as_str()) {
                let cycle = self.path[start..].iter().join(" -> ");
                return Err(site.error(format_args!(
                    "cycle detected in resource dependency graph: {cycle} -> {dep}"
                )));
            }
            self.visit(dep)?;
        }
        self.path.pop();
        Ok(())
    }
}
