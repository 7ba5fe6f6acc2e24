//! Parses the text of `kilter.yaml` and resolves it into `Settings`. The keys of a resource or an
//! image are merged over those of `'*'`, and those over the defaults.

use std::collections::BTreeMap;

use serde_saphyr::{Error, Spanned};

use super::{
    FILE,
    keys::{BuilderName, ImageKeys, IsolateWhen, ResourceKeys, SettingsFile, WatchKeys},
};
use crate::{
    formats::reference::Reference,
    k8s::is_built_in,
    model::{
        Build, Image, ImageBuilder, ImageSettings, Kind, Plan, PortForward, ReadyWhen, Resource,
        ResourceSettings, Restart, Settings, Shipwright, Stop, WatchSettings, suggestion,
    },
};

const ALL: &str = "*";

pub fn parse(text: &str) -> Result<SettingsFile, String> {
    serde_saphyr::from_str::<Option<SettingsFile>>(text).map(Option::unwrap_or_default).map_err(
        |error| {
            let line = error.location().map(|at| format!(":{}", at.line())).unwrap_or_default();
            let cause = match error.without_snippet() {
                Error::SerdeUnknownField { field, expected, .. } => unknown("key", field, expected),
                Error::SerdeUnknownVariant { variant, expected, .. } => {
                    unknown("value", variant, expected)
                }
                other => {
                    let text = other.to_string();
                    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
                    cause.replace("invalid u32", "expected a whole number, without quotes")
                }
            };
            format!("{FILE}{line}: {cause}")
        },
    )
}

fn unknown(what: &str, found: &str, known: &[&str]) -> String {
    match suggestion(found, known.iter().copied()) {
        nearest if nearest.is_empty() => {
            format!("unknown {what} {found:?}. Use one of: {}", known.join(", "))
        }
        nearest => format!("unknown {what} {found:?}{nearest}"),
    }
}

fn location<T>(found: &Spanned<T>) -> String {
    format!("{FILE}:{}", found.referenced.line())
}

/// What a custom deploy makes is not known until it has run.
fn has_objects_for(ready_when: &ReadyWhen, resource: &Resource) -> bool {
    let custom = resource.objects().iter().filter(|object| !is_built_in(&object.id));
    let kinds: Vec<_> = custom.map(|object| &object.id.kind).collect();
    resource.custom_deploy().is_some()
        || (!kinds.is_empty() && ready_when.by_kind.keys().all(|kind| kinds.contains(&kind)))
}

/// The name by which a plan knows an image.
fn image_name(written: &str) -> String {
    Reference::parse(written).map_or_else(|_| written.to_owned(), |image| image.to_string())
}

impl SettingsFile {
    pub fn resolve(&self) -> Result<Settings, String> {
        let mut settings = Settings::default();
        let WatchKeys { debounce, poll, gitignore } = self.watch.unwrap_or_default();
        let debounce = debounce.map_or(settings.watch.debounce, |it| it.0);
        settings.watch = WatchSettings { debounce, poll, gitignore };
        for (profile, members) in &self.profiles.0 {
            let names = members.iter().map(|name| name.value.as_str().into());
            settings.profiles.insert(profile.value.clone(), names.clone().collect());
            settings.mentions.extend(names.zip(members.iter().map(location)));
        }
        settings.isolate_worktrees = self.isolate == Some(IsolateWhen::Worktrees);
        for entry in self.shared.iter().flatten() {
            settings.shared.0.push(entry.value.clone());
            if !entry.value.contains('/') {
                settings.mentions.push((entry.value.as_str().into(), location(entry)));
            }
        }
        if let Some(all) = self.resources.get(ALL) {
            if let Some(first) = all.forwards.iter().flatten().next() {
                let at = location(first);
                return Err(format!(
                    "{at}: a port leads to one resource, so '*' takes no `forwards`"
                ));
            }
            settings.defaults = all.over(&settings.defaults);
        }
        for (name, written) in self.resources.0.iter().filter(|(name, _)| name.value != ALL) {
            let own = ResourceSettings {
                forwards: written.forwards()?,
                ..written.over(&settings.defaults)
            };
            settings.resources.insert(name.value.as_str().into(), own);
            settings.mentions.push((name.value.as_str().into(), location(name)));
        }
        let all = self.images.get(ALL).cloned().unwrap_or_default();
        settings.image_defaults = all.over(&ImageKeys::default());
        for (name, written) in self.images.0.iter().filter(|(name, _)| name.value != ALL) {
            let merged = written.over(&all);
            if !merged.builder.is_in_cluster() && written.has_shipwright_keys() {
                return Err(format!(
                    "{}: {} has keys that need `builder: shipwright`",
                    location(name),
                    name.value
                ));
            }
            settings.images.insert(image_name(&name.value), merged);
        }
        Ok(settings)
    }

    /// Fails if a resource is given a key that can have no effect on it.
    pub fn check_keys(&self, plan: &Plan) -> Result<(), String> {
        let resources: BTreeMap<_, _> = plan.resources.iter().map(|it| (&*it.name, it)).collect();
        for (name, written) in &self.resources.0 {
            let Some(resource) = resources.get(&*name.value) else { continue };
            let keys = [
                (
                    "restart",
                    written.restart.is_some_and(|it| it != Restart::Never),
                    resource.server().is_some(),
                    "a serve_cmd",
                ),
                ("cache", written.cache == Some(true), resource.cmd().is_some(), "a local cmd"),
                ("teardown", written.teardown.is_some(), resource.cmd().is_some(), "a local cmd"),
                (
                    "forwards",
                    written.forwards.as_ref().is_some_and(|all| !all.is_empty()),
                    matches!(resource.kind, Kind::Kubernetes(_)),
                    "a Kubernetes deploy",
                ),
                (
                    "tty",
                    written.tty == Some(true),
                    matches!(resource.kind, Kind::Local(_)),
                    "a local command",
                ),
                (
                    "ready_when",
                    written.ready_when.is_some(),
                    written.ready_when.iter().all(|it| has_objects_for(it, resource)),
                    "custom objects (of each kind that it names)",
                ),
            ];
            if let Some((key, .., what)) = keys.iter().find(|(_, set, fits, _)| *set && !fits) {
                return Err(format!(
                    "{}: `{key}` is for {what}, and {} has none",
                    location(name),
                    name.value
                ));
            }
        }
        Ok(())
    }

    /// What a custom deploy makes is not known until it has run.
    pub fn check_shared_objects(&self, plan: &Plan) -> Result<(), String> {
        let all_known = plan.resources.iter().all(|resource| resource.custom_deploy().is_none());
        for entry in self.shared.iter().flatten().filter(|it| all_known && it.value.contains('/')) {
            let objects = plan.resources.iter().flat_map(|resource| resource.objects());
            let known: Vec<_> = objects.map(|object| object.id.to_string()).collect();
            if !known.iter().any(|it| it.eq_ignore_ascii_case(&entry.value)) {
                let nearest = suggestion(&entry.value, known.iter().map(String::as_str));
                return Err(format!(
                    "{}: no object is named {:?}{nearest}",
                    location(entry),
                    entry.value
                ));
            }
        }
        Ok(())
    }

    pub fn check_images(&self, images: &[&Image]) -> Result<(), String> {
        for (name, written) in self.images.0.iter().filter(|(name, _)| name.value != ALL) {
            let (at, name) = (location(name), image_name(&name.value));
            let Some(image) = images.iter().find(|image| image.name == name) else {
                let nearest = suggestion(&name, images.iter().map(|image| image.name.as_str()));
                return Err(format!("{at}: no resource uses an image named {name:?}{nearest}"));
            };
            if written.builder == Some(BuilderName::Shipwright)
                && !matches!(image.build, Build::Docker(_))
            {
                return Err(format!(
                    "{at}: Shipwright can only run a docker_build, and {name} is not one"
                ));
            }
            if written.patch == Some(true) && !matches!(image.build, Build::Docker(_)) {
                return Err(format!("{at}: `patch` is for a docker_build, and {name} is not one"));
            }
        }
        Ok(())
    }
}

impl ResourceKeys {
    fn over(&self, base: &ResourceSettings) -> ResourceSettings {
        let stop = self.stop.clone().unwrap_or_default();
        ResourceSettings {
            timeout: self.timeout.map_or(base.timeout, |it| it.0),
            retries: self.retries.unwrap_or(base.retries),
            restart: self.restart.unwrap_or(base.restart),
            on_change: self.on_change.or(base.on_change),
            rerun_with_deps: self.rerun_with_deps.unwrap_or(base.rerun_with_deps),
            stop: Stop {
                signal: stop.signal.map_or(base.stop.signal, |it| it.0),
                grace: stop.grace.map_or(base.stop.grace, |it| it.0),
                cmd: stop.cmd.or(base.stop.cmd.clone()),
            },
            tty: self.tty.unwrap_or(base.tty),
            debounce: self.debounce.map(|it| it.0).or(base.debounce),
            ready_when: self.ready_when.as_ref().unwrap_or(&base.ready_when).clone(),
            restart_on_config: self.restart_on_config.unwrap_or(base.restart_on_config),
            cache: self.cache.unwrap_or(base.cache),
            teardown: self.teardown.clone().or(base.teardown.clone()),
            forwards: Vec::new(),
        }
    }

    fn forwards(&self) -> Result<Vec<PortForward>, String> {
        let mut all: Vec<PortForward> = Vec::new();
        for written in self.forwards.iter().flatten() {
            let at = location(written);
            let forward = written.value.resolve().map_err(|cause| format!("{at}: {cause}"))?;
            if all.iter().any(|it| it.local_port == forward.local_port) {
                return Err(format!("{at}: port {} is forwarded twice", forward.local_port));
            }
            all.push(forward);
        }
        Ok(all)
    }
}

impl ImageKeys {
    fn has_shipwright_keys(&self) -> bool {
        let names = [&self.strategy, &self.push_secret, &self.pull_secret, &self.service_account];
        names.iter().any(|name| name.is_some())
            || self.strategy_kind.is_some()
            || self.params.is_some()
    }

    fn over(&self, base: &Self) -> ImageSettings {
        let (own, base) = (self.clone(), base.clone());
        let shipwright = Shipwright {
            strategy: own.strategy.or(base.strategy).unwrap_or_else(|| "buildkit".into()),
            strategy_kind: own.strategy_kind.or(base.strategy_kind).unwrap_or_default(),
            push_secret: own.push_secret.or(base.push_secret),
            pull_secret: own.pull_secret.or(base.pull_secret),
            service_account: own.service_account.or(base.service_account),
            params: base.params.into_iter().chain(own.params).flatten().collect(),
        };
        ImageSettings {
            timeout: own.timeout.or(base.timeout).and_then(|it| it.0),
            patch: own.patch.or(base.patch).unwrap_or(true),
            builder: match own.builder.or(base.builder) {
                Some(BuilderName::Shipwright) => ImageBuilder::Shipwright(shipwright),
                Some(BuilderName::Docker) | None => ImageBuilder::Local,
            },
        }
    }
}
