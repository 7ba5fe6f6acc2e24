//! `resource_deps`, and the resources that start enabled.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::{
    model::Name,
    tiltfile::{declared::Draft, language::Site, worker::Printer},
};

/// Drops what is repeated or unknown, and refuses cycles.
pub fn resolve(drafts: &mut [Draft], output: &Printer) -> Result<()> {
    let known: HashSet<_> = drafts.iter().map(|draft| draft.name.clone()).collect();
    for Draft { name, row, .. } in drafts.iter_mut() {
        let mut seen = HashSet::new();
        row.resource_deps.retain(|(dep, site)| {
            if !known.contains(dep) {
                output.warn(format!("{site}: resource {name} specified a dependency on unknown resource {dep} - dependency ignored"));
            }
            known.contains(dep) && seen.insert(dep.clone())
        });
    }
    let mut walk = Walk::over(drafts);
    drafts.iter().try_for_each(|draft| walk.visit(&draft.name))
}

/// `requested` is `None` for all.
pub fn disabled(
    drafts: &[Draft],
    requested: Option<(Vec<String>, Site)>,
) -> Result<BTreeSet<Name>> {
    let Some((requested, site)) = requested else { return Ok(BTreeSet::new()) };
    let mut walk = Walk::over(drafts);
    let unknown = requested
        .iter()
        .filter(|name| !walk.drafts.contains_key(name.as_str()))
        .map(|name| format!("{name:?}"))
        .join(", ");
    if !unknown.is_empty() {
        let known = drafts.iter().map(|draft| format!("{:?}", draft.name)).join(", ");
        return Err(site.error(format_args!(
            "You specified some resources that could not be found: {unknown}\nExisting resources: {known}"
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

struct Walk<'a> {
    drafts: HashMap<&'a str, &'a Draft>,
    path: IndexSet<&'a str>,
    done: HashSet<&'a str>,
}

impl<'a> Walk<'a> {
    fn over(drafts: &'a [Draft]) -> Self {
        let drafts = drafts.iter().map(|draft| (&*draft.name, draft)).collect();
        Self { drafts, path: IndexSet::new(), done: HashSet::new() }
    }

    fn visit(&mut self, name: &'a str) -> Result<()> {
        if !self.done.insert(name) {
            return Ok(());
        }
        self.path.insert(name);
        for (dep, site) in &self.drafts[name].row.resource_deps {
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
