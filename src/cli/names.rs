//! The resources that a command line names, by their names or their labels.

use anyhow::{Result, anyhow, bail};
use clap::{Arg, Args};
use itertools::Itertools;

use crate::model::{Name, ResourceStatus, Snapshot, check_label};

#[derive(Args, Clone, Default)]
pub struct Names {
    /// The resources, by name.
    #[arg(value_name = "RESOURCE")]
    pub names: Vec<String>,
    /// The resources that have one of these labels.
    #[arg(short, long, value_name = "LABEL", value_delimiter = ',')]
    pub labels: Vec<String>,
}

impl Names {
    /// For `#[command(mut_arg("names", Names::required))]`, on a command that must be given some.
    pub fn required(names: Arg) -> Arg {
        names.required_unless_present("labels")
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.labels.is_empty()
    }

    /// The named resources and then the labelled ones, each once. A name that matches nothing is
    /// kept, since its resource may have been removed, or be about to be declared.
    pub fn resolve(&self, snapshot: &Snapshot) -> Result<Vec<Name>> {
        let known = snapshot.resources.iter().flat_map(|it| &it.labels).map(String::as_str);
        let known: Vec<_> = known.collect();
        for label in &self.labels {
            check_label(label, &known).map_err(|why| anyhow!(why))?;
        }
        let is_label =
            |name: &&String| snapshot.resource(name).is_none() && known.contains(&name.as_str());
        if let Some(label) = self.names.iter().find(is_label) {
            bail!("{label:?} is a label, and not a resource. Did you mean `-l {label}`?");
        }
        let labelled = (snapshot.resources.iter())
            .filter(|resource| self.labels.iter().any(|label| resource.labels.contains(label)));
        let named = self.names.iter().map(|name| Name::from(name.as_str()));
        Ok(named.chain(labelled.map(|resource| resource.name.clone())).unique().collect())
    }

    /// As [`Self::resolve`], but each must exist.
    pub fn find<'a>(&self, snapshot: &'a Snapshot) -> Result<Vec<&'a ResourceStatus>> {
        let find = |name: &Name| snapshot.find(name).map_err(|why| anyhow!(why));
        self.resolve(snapshot)?.iter().map(find).collect()
    }

    /// The resources to act on. Where a label stands for several, those that `can` not be acted on
    /// are left out, unless that leaves none.
    pub fn to_act_on(
        &self,
        snapshot: &Snapshot,
        can: fn(&ResourceStatus) -> bool,
    ) -> Result<Vec<Name>> {
        let mut found = self.find(snapshot)?;
        let stays =
            |it: &&ResourceStatus| can(it) || self.names.iter().any(|name| **name == *it.name);
        if found.iter().any(stays) {
            found.retain(stays);
        }
        Ok(found.into_iter().map(|resource| resource.name.clone()).collect())
    }
}
