//! One list of rules, matched all at once.
//!
//! One scan of a path finds the few rules whose rarest literal it contains, and only those are
//! tried. So a path costs about the same under a list of any length.

use std::{
    cmp::Reverse,
    collections::HashMap,
    path::Path,
    sync::{Arc, LazyLock, Weak},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use anyhow::{Context, Result};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{IgnoreRules, rule::Rule};

#[derive(Debug)]
pub struct List {
    rules: Vec<Rule>,
    /// One literal of each rule, in the same order.
    literals: AhoCorasick,
}

impl List {
    /// Every resource repeats its Tiltfile's lists, so those in use are shared.
    pub fn shared(declared: &IgnoreRules) -> Result<Arc<Self>> {
        static IN_USE: LazyLock<Mutex<HashMap<IgnoreRules, Weak<List>>>> =
            LazyLock::new(Mutex::default);
        let mut in_use = IN_USE.lock();
        if let Some(list) = in_use.get(declared).and_then(Weak::upgrade) {
            return Ok(list);
        }
        // Sweeping only when the map would grow keeps the cost of an insertion constant.
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, list| list.strong_count() > 0);
        }
        let list = Arc::new(Self::new(declared)?);
        in_use.insert(declared.clone(), Arc::downgrade(&list));
        Ok(list)
    }

    fn new(IgnoreRules { base, patterns }: &IgnoreRules) -> Result<Self> {
        let given = patterns.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
        let rule = |pattern| {
            Rule::new(base, pattern).with_context(|| format!("bad ignore pattern {pattern:?}"))
        };
        let rules: Vec<_> =
            given.chain(patterns.is_empty().then_some(".")).map(rule).try_collect()?;
        let counts = rules.iter().flat_map(Rule::literals).counts();
        // Every path contains the base, so it tells nothing.
        let rarity = |literal: &&[u8]| {
            let is_base = *literal == base.as_os_str().as_encoded_bytes();
            (is_base, counts[literal], Reverse(literal.len()))
        };
        let rarest = rules.iter().filter_map(|rule| rule.literals().min_by_key(rarity));
        // The other kinds take longer to build than a short list takes to match.
        let kind = Some(AhoCorasickKind::ContiguousNFA);
        let literals = AhoCorasick::builder().kind(kind).build(rarest)?;
        Ok(Self { rules, literals })
    }

    /// The rules that follow the one that ignores `path`, or `None` if the list does not ignore it.
    pub fn rules_after_ignoring(&self, path: &Path) -> Option<&[Rule]> {
        let candidates = self.literals.find_overlapping_iter(path.as_os_str().as_encoded_bytes());
        let last = candidates.map(|found| found.pattern().as_usize()).fold(None, |last, at| {
            if Some(at) > last && self.rules[at].matches(path) { Some(at) } else { last }
        })?;
        (!self.rules[last].is_exception).then(|| &self.rules[last + 1..])
    }
}
