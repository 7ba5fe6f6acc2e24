//! One Docker engine, and several checkouts of a project.
//!
//! An isolated checkout's projects have names of their own from the load on. An `overlay` moves what
//! such a name does not: ports, image tags, and volumes and networks with fixed names. It also labels
//! all of it, and only what has that label is ever taken down (`remove`). A service that `kilter.yaml`
//! lists as `shared` runs in the main checkout's project instead.

mod overlay;
mod remove;
mod shared;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, bail, ensure};
use bollard::{models::ContainerSummary, query_parameters::ListContainersOptions};

pub use self::overlay::{isolate, published_ports};
use super::{
    Compose,
    config::{read, text},
    containers::{PROJECT_LABEL, label, listed_name as name},
};
use crate::{
    model::{ComposeService, Isolation, Resource, WrittenAt},
    support::checkout::{Checkout, Want},
};

/// Its value is the [`Isolation::id`].
const CHECKOUT_LABEL: &str = "dev.kilter.checkout";
/// The external volumes of a container, which may be named as anonymous ones are.
const EXTERNAL_LABEL: &str = "dev.kilter.external-volumes";
/// Where a shared service's configuration has the name of the isolated project that uses it.
const OWN_PROJECT: &str = "x-own-project";

/// What a load needs to know of the containers that are there.
#[derive(Default)]
pub struct Existing {
    /// Those that this checkout's containers publish.
    pub own_ports: Vec<u16>,
    /// By the name of each container.
    projects: HashMap<String, String>,
}

impl Compose {
    pub async fn existing(&self, isolation: &Isolation) -> Result<Existing> {
        let all = self.labelled(vec![PROJECT_LABEL.into()]).await?;
        let own = all.iter().filter(|it| label(it, CHECKOUT_LABEL) == Some(&isolation.id));
        let project = |it| Some((name(it).to_owned(), label(it, PROJECT_LABEL)?.to_owned()));
        Ok(Existing {
            own_ports: own
                .flat_map(|it| it.ports.iter().flatten())
                .filter_map(|it| it.public_port)
                .collect(),
            projects: all.iter().filter_map(project).collect(),
        })
    }

    async fn labelled(&self, labels: Vec<String>) -> Result<Vec<ContainerSummary>> {
        let filters = Some(HashMap::from([("label".to_owned(), labels)]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        Ok(self.api().list_containers(Some(options)).await?)
    }

    /// Fails if the service cannot be isolated, or another running checkout has it. Otherwise it is
    /// this checkout's from now on.
    pub async fn admit(
        &self,
        resource: &Resource,
        service: &ComposeService,
        checkout: &Checkout,
    ) -> Result<()> {
        let project = &service.project.name;
        let mut wants = vec![Want { key: self.project_key(project), exclusive: None }];
        if let Some(isolation) = &checkout.isolation {
            if let Some(why) = pin(resource, service, isolation) {
                bail!(why);
            }
            let is_others = |it: &ContainerSummary| {
                !service.shared && label(it, CHECKOUT_LABEL).is_some_and(|id| id != isolation.id)
            };
            ensure!(
                !self.listings.of(self.api(), project).await?.iter().any(is_others),
                "the Compose project {project} belongs to another checkout or user. Choose another \
                 name with --isolate=NAME"
            );
            checkout.remember(|record| _ = record.engines.insert(self.engine.address().into()))?;
        }
        if !service.shared {
            let what = format!("The service {} of the Compose project {project}", service.service);
            let key = format!("{} {}", self.project_key(project), service.service);
            wants.push(Want { key, exclusive: Some(what) });
        }
        Ok(checkout.holdings.take(&resource.name, &wants)?)
    }

    /// The Tiltfile of another checkout whose running instance uses a service of this project.
    pub fn other_user(&self, project: &str, checkout: &Checkout) -> Option<PathBuf> {
        checkout.holdings.holder(&self.project_key(project))
    }

    fn project_key(&self, project: &str) -> String {
        format!("{} compose {project}", self.engine.address())
    }
}

/// What keeps a service from being isolated.
pub fn pin(resource: &Resource, service: &ComposeService, isolation: &Isolation) -> Option<String> {
    let fixed = text(&service.config["container_name"]).filter(|_| !service.shared)?;
    // One that has `${COMPOSE_PROJECT_NAME}` or `${KILTER_INSTANCE}` in it differs for each checkout.
    let words = format!("-{}-", fixed.replace(['_', '.'], "-"));
    if words.contains(&format!("-{}-", isolation.name)) {
        return None;
    }
    Some(format!(
        "{}{} cannot be isolated, since it has `container_name: {fixed}`. Remove that line, or put \
         ${{COMPOSE_PROJECT_NAME}} in the name. To let all checkouts use this one container, add \
         `shared: [{}]` to kilter.yaml",
        line_of(service, &fixed).unwrap_or_default(),
        service.service,
        resource.name,
    ))
}

/// Compose does not say where a value came from. Of several files, the last one decides.
fn line_of(
    ComposeService { project, service, .. }: &ComposeService,
    fixed: &str,
) -> Option<WrittenAt> {
    let find = |mark: &str| {
        project.files.iter().rev().find_map(|file| {
            let content = read(file)?;
            let mut from_mark =
                content.lines().zip(1..).skip_while(|(line, _)| !line.contains(mark));
            let (_, number) = from_mark.find(|(line, _)| line.contains("container_name"))?;
            let file = file.strip_prefix(&project.dir).unwrap_or(file);
            Some(WrittenAt(format!("{}:{number}", file.display())))
        })
    };
    find(&format!("container_name: {fixed}")).or_else(|| find(&format!(" {service}:")))
}
