//! Kubernetes label and field selectors.

use std::{str::FromStr, sync::LazyLock};

use anyhow::Context;
use regex::Regex;
use serde_json::Value;

use super::output::relaxed;
use crate::{formats::jsonpath::Template, model::LabelRule};

#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<LabelRule>);

static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let (word, blank) = ("[A-Za-z0-9_./-]", "[ \t]");
    let comparison = format!("{blank}*(?<op>==|!=|=){blank}*(?<value>{word}*)");
    let set = format!(r"{blank}+(?<set>in|notin){blank}*\((?<values>[^()]*)\)");
    let pattern = format!(
        "^{blank}*(?:!{blank}*(?<absent>{word}+)|(?<key>{word}+)(?:{comparison}|{set})?){blank}*(?:,|$)"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

impl FromStr for Selector {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut requirements = Vec::new();
        while !rest.trim().is_empty() {
            let found = REQUIREMENT
                .captures(rest)
                .ok_or_else(|| format!("{rest:?} is not like a=b, a!=b, a, !a or a in (b,c)"))?;
            let part = |name| found.name(name).map(|it| it.as_str());
            let values = part("value").or(part("values"));
            requirements.push(LabelRule {
                key: part("key").or(part("absent")).unwrap_or_default().into(),
                values: values
                    .map(|list| list.split(',').map(|value| value.trim().into()).collect()),
                negated: part("absent").is_some()
                    || part("op") == Some("!=")
                    || part("set") == Some("notin"),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(requirements))
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The labels, if it is just a list of them.
    pub fn bare_labels(&self) -> Option<Vec<String>> {
        let bare =
            |rule: &LabelRule| (rule.values.is_none() && !rule.negated).then(|| rule.key.clone());
        self.0.iter().map(bare).collect()
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|rule| rule.holds(object["metadata"]["labels"][&rule.key].as_str()))
    }
}

#[derive(Clone)]
pub struct FieldSelector {
    path: Template,
    value: String,
    negated: bool,
}

impl FromStr for FieldSelector {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (field, value) = text.split_once('=').context("it is not like metadata.name=a")?;
        let path = relaxed(field.trim_end_matches('!'))?;
        Ok(Self {
            path,
            value: value.trim_start_matches('=').into(),
            negated: field.ends_with('!'),
        })
    }
}

impl FieldSelector {
    pub fn matches(&self, object: &Value) -> bool {
        (self.path.render(object) == self.value) != self.negated
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_requirement() {
        let object = json!({"metadata": {"labels": {"tier": "web", "tilt.dev/by": "me"}}});
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&object);
        for text in [
            "",
            "tier",
            "tier=web",
            "tier == web, tilt.dev/by",
            "!x",
            "x!=y",
            "tier in (db, web),x notin (a)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in
            ["x", "!tier", "tier!=web", "tier=web,x=y", "tier notin (web)", "x in (a)", "tier="]
        {
            assert!(!matches(text), "{text}");
        }
        assert!("a b".parse::<Selector>().is_err());
    }

    #[test]
    fn a_selector_and_its_negation_never_agree() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut word = || rng.choice(["a", "b", "in", "a.b/c"]).unwrap();
            let object = json!({"metadata": {"labels": {word(): word()}}});
            let (key, value) = (word(), word());
            let matches = |text: String| text.parse::<Selector>().unwrap().matches(&object);
            assert_ne!(
                matches(format!("{key}={value}")),
                matches(format!("{key} notin ({value})"))
            );
            assert_ne!(matches(key.into()), matches(format!("!{key}")));
        }
    }
}
