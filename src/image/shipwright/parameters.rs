//! A `docker_build`'s options as the parameters of a build strategy.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    formats::dockerfile,
    image::{
        context::Context,
        recipe::DockerRecipe,
        secrets::{self, Secrets},
    },
    model::Shipwright,
    process::Host,
};

/// What Tekton, the kubelet or a strategy's shell script would interpret.
const SPECIAL: [char; 6] = ['$', '"', '\\', '`', '\n', '\r'];

/// A strategy's parameters, each with whether it takes a list.
pub type Declared = BTreeMap<String, bool>;

pub struct Parameters<'a> {
    set: ParamValues<'a>,
    pub dockerfile: String,
    /// The contents of the Secret that the values refer to.
    pub secrets: Secrets,
}

impl<'a> Parameters<'a> {
    /// If `declared` is `None`, the parameters are not checked here, and Shipwright judges them.
    pub fn map(
        recipe: &DockerRecipe,
        settings: &'a Shipwright,
        declared: Option<Declared>,
        secret_name: &str,
        host: &Host,
    ) -> Result<Self> {
        let build = recipe.build;
        for (option, is_used) in [
            ("ssh", !build.ssh.is_empty()),
            ("network", build.network.is_some()),
            ("cache_from", !build.cache_from.is_empty()),
            ("extra_hosts", !build.extra_hosts.is_empty()),
            ("extra_tag", !build.extra_tags.is_empty()),
        ] {
            ensure!(
                !is_used,
                "Shipwright has no equivalent of `{option}`. Remove it, or build this image with Docker."
            );
        }

        let mut set =
            ParamValues { strategy: &settings.strategy, declared, values: BTreeMap::new() };
        set.add("dockerfile", "a Dockerfile", false, json!({"value": Context::DOCKERFILE}))?;
        if let Some(target) = &build.target {
            set.add("target", "`target`", false, json!({"value": word(target, "")?}))?;
        }
        for platform in build.platform.iter().flat_map(|all| all.split(',')) {
            set.add("platforms", "`platform`", true, json!({"value": word(platform, "/")?}))?;
        }

        let mut dockerfile = recipe.dockerfile.clone();
        let takes_args = set.declared.as_ref().is_none_or(|all| all.contains_key("build-args"));
        for (key, value) in recipe.build_args() {
            let mut args = vec![(word(key, "")?.to_owned(), value.to_owned())];
            if value.contains(SPECIAL) {
                // No one way of escaping is right for every strategy, so these characters bypass it.
                let is_written = |c| SPECIAL.contains(&c) || !takes_args;
                (dockerfile, args) = dockerfile::with_arg(&dockerfile, key, value, is_written)
                    .with_context(|| format!("cannot pass the build arg {key} to Shipwright"))?;
            }
            for (key, value) in args {
                set.add(
                    "build-args",
                    "`build_args`",
                    true,
                    json!({"value": format!("{key}={value}")}),
                )?;
            }
        }

        let secrets = secrets::read(&build.secrets, host)?;
        for (id, data) in &secrets {
            let is_text = !data.contains(&0) && str::from_utf8(data).is_ok();
            ensure!(is_text, "the secret {id} is not text, and Shipwright passes secrets as text");
            let format = format!("{}=${{SECRET_VALUE}}", word(id, "")?);
            let value = json!({"secretValue": {"name": secret_name, "key": id, "format": format}});
            set.add("secrets", "`secret`", true, value)?;
        }

        for (name, value) in &settings.params {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for item in items {
                let text = item.as_str().map_or_else(|| item.to_string(), str::to_owned);
                set.add(name, "`params` in kilter.yaml", value.is_array(), json!({"value": text}))?;
            }
        }
        Ok(Self { set, dockerfile, secrets })
    }

    /// Buildah's strategies pull bases, and push, over plain HTTP only with hosts that they are given.
    pub fn allow_plain_http(&mut self, hosts: [&str; 2]) -> Result<()> {
        let name = "registries-insecure";
        if self.set.declared.as_ref().and_then(|all| all.get(name)) == Some(&true) {
            for host in hosts.into_iter().dedup() {
                self.set.add(name, "plain HTTP", true, json!({"value": host}))?;
            }
        }
        Ok(())
    }

    /// The BuildRun's `paramValues`.
    pub fn values(&self) -> Vec<&Value> {
        self.set.values.values().collect()
    }
}

/// Strategies paste names into scripts without quotes.
fn word<'a>(text: &'a str, also: &str) -> Result<&'a str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c) || also.contains(c);
    ensure!(
        text.chars().all(is_plain) && !text.starts_with('-'),
        "cannot pass the name {text:?} to Shipwright: use letters, digits, `_`, `.` and `-`"
    );
    Ok(text)
}

struct ParamValues<'a> {
    strategy: &'a str,
    declared: Option<Declared>,
    values: BTreeMap<String, Value>,
}

impl ParamValues<'_> {
    fn add(&mut self, name: &str, purpose: &str, is_list: bool, mut value: Value) -> Result<()> {
        let strategy = self.strategy;
        if let Some(declared) = &self.declared {
            let Some(&takes_list) = declared.get(name) else {
                bail!(
                    "strategy {strategy} has no parameter `{name}`, which is needed for {purpose}. \
                     Its parameters are: {}. Choose another strategy, or build with Docker.",
                    declared.keys().join(", ")
                );
            };
            let shape = if takes_list { "a list" } else { "one string" };
            ensure!(
                takes_list == is_list,
                "parameter `{name}` of strategy {strategy} takes {shape}, unlike {purpose}"
            );
        }
        match self.values.get_mut(name).map(|earlier| &mut earlier["values"]) {
            Some(Value::Array(items)) if is_list => items.push(value),
            Some(_) => {
                bail!("parameter `{name}` is set by docker_build: remove it from kilter.yaml")
            }
            None => {
                if is_list {
                    value = json!({"values": [value]});
                }
                value["name"] = name.into();
                self.values.insert(name.to_owned(), value);
            }
        }
        Ok(())
    }
}
