//! Chooses objects by patterns.

use anyhow::Result;
use regex::{Regex, RegexBuilder};

use super::Manifest;

/// Unanchored patterns that ignore case, for API version, kind, name and namespace.
pub struct Selector([Option<Regex>; 4]);

impl Selector {
    /// An empty pattern matches everything.
    pub fn new(patterns: &[String; 4]) -> Result<Self> {
        let compile = |text: &String| {
            (!text.is_empty())
                .then(|| RegexBuilder::new(text).case_insensitive(true).build())
                .transpose()
        };
        let [api_version, kind, name, namespace] = patterns.each_ref().map(compile);
        Ok(Self([api_version?, kind?, name?, namespace?]))
    }

    pub fn matches(&self, manifest: &Manifest) -> bool {
        let id = &manifest.id;
        let mut tests =
            self.0.iter().zip([&*id.api_version, &id.kind, &id.name, manifest.namespace()]);
        tests.all(|(pattern, text)| pattern.as_ref().is_none_or(|pattern| pattern.is_match(text)))
    }
}
