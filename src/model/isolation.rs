//! The names under which an isolated checkout runs beside the others.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{ComposeProject, ObjectId, Resource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    pub name: String,
    /// Stands for this name, Tiltfile, user and machine. All that the checkout owns is labelled with it.
    pub id: String,
    pub port_offset: u16,
    /// If it is a linked worktree: its folder, and that of the main one.
    pub worktree: Option<(PathBuf, PathBuf)>,
}

impl Isolation {
    /// What its namespace, Compose projects and image tags begin with, so that none is the user's own.
    pub const PREFIX: &str = "kilter-";
    const MAX_NAME: usize = 40;

    pub fn check_name(name: &str) -> Result<(), String> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_valid = (1..=Self::MAX_NAME).contains(&name.len())
            && name.chars().all(is_allowed)
            && name.trim_matches('-') == name;
        is_valid.then_some(()).ok_or_else(|| {
            format!(
                "a name has up to {} lower-case letters, digits and inner hyphens, and {name:?} does not",
                Self::MAX_NAME
            )
        })
    }

    /// A name that people recognise by `folder`. `key` tells apart folders that are called alike.
    pub fn name_for(folder: &str, key: &str) -> String {
        let folder = folder.to_ascii_lowercase();
        let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let words = words.collect::<Vec<_>>().join("-");
        let stem = words[..words.len().min(Self::MAX_NAME - 7)].trim_end_matches('-');
        format!("{stem}-{key:.6}").trim_start_matches('-').to_owned()
    }

    pub fn namespace(&self) -> String {
        format!("{}{}", Self::PREFIX, self.name)
    }

    /// Whether an object is its namespace or lies in it. `id` is as the cluster places it.
    pub fn owns(&self, id: &ObjectId) -> bool {
        let is_namespace = (&*id.api_version, &*id.kind) == ("v1", "Namespace");
        let namespace = if is_namespace { Some(&id.name) } else { id.namespace.as_ref() };
        namespace.is_some_and(|it| *it == self.namespace())
    }

    /// The namespace that an object names, if that is another one.
    pub fn pin<'a>(&self, id: &'a ObjectId) -> Option<&'a str> {
        id.namespace.as_deref().filter(|it| *it != self.namespace())
    }

    /// No name has an underscore, so two checkouts never come to the same project.
    pub fn compose_project(&self, project: &ComposeProject) -> String {
        format!("{}_{}", self.namespace(), self.plain_project(project))
    }

    /// What the main checkout calls this project. By default a project is named after its folder.
    pub fn plain_project(&self, project: &ComposeProject) -> String {
        if let Some(plain) = project.name.strip_prefix(&format!("{}_", self.namespace())) {
            return plain.to_owned();
        }
        match &self.worktree {
            Some((own, main))
                if *own == project.dir && project.name == ComposeProject::default_name(own) =>
            {
                ComposeProject::default_name(main)
            }
            _ => project.name.clone(),
        }
    }
}

/// `shared` in `kilter.yaml`: resources by name, and objects as `Kind/name`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedList(pub Vec<String>);

impl SharedList {
    pub fn has(&self, resource: &Resource) -> bool {
        self.0.iter().any(|entry| *entry == *resource.name)
    }

    pub fn has_object(&self, resource: &Resource, id: &ObjectId) -> bool {
        self.has(resource) || self.0.iter().any(|it| it.eq_ignore_ascii_case(&id.to_string()))
    }
}

/// Where something was written, for messages. Moving it changes nothing, so all of these are equal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WrittenAt(pub String);

impl PartialEq for WrittenAt {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// As the start of a message.
impl fmt::Display for WrittenAt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "{}: ", self.0) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn any_folder_gives_a_valid_name(folder in "[a-zA-Z0-9 ._é-]{0,70}") {
            prop_assert_eq!(Isolation::check_name(&Isolation::name_for(&folder, "0123456789")), Ok(()));
        }
    }

    #[test]
    fn a_worktrees_project_is_named_after_the_main_one() {
        let worktree = Some(("/src/Shop.fix".into(), "/src/shop".into()));
        let isolation = Isolation { name: "a".into(), worktree, ..Isolation::default() };
        let name = |name: &str| {
            let (name, dir) = (name.into(), "/src/Shop.fix".into());
            isolation.compose_project(&ComposeProject { name, dir, ..<_>::default() })
        };
        assert_eq!(["shopfix", "kilter-a_shop"].map(name), ["kilter-a_shop"; 2]);
        assert_eq!(name("given"), "kilter-a_given");
    }
}
