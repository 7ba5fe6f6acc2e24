//! The row filter. What the user typed comes in, and whether a resource passes goes out.
//!
//! Every word must hold. A word is alternatives between `|` or `,`, and a leading `!` negates it.

use crate::{
    model::{ResourceStatus, TriggerMode, Verdict},
    tui::status::Status,
};

/// It also gets whether the resource is marked.
type State = fn(&ResourceStatus, bool) -> bool;

const STATES: [(&str, State); 6] = [
    ("unhealthy", |it, _| {
        !matches!(Status::of(it), Status::Ok | Status::Manual | Status::Disabled)
    }),
    ("failed", |it, _| Status::of(it).is_broken()),
    ("ready", |it, _| it.verdict().is_ready()),
    ("disabled", |it, _| it.verdict() == Verdict::Disabled),
    ("manual", |it, _| it.trigger_mode == TriggerMode::Manual || !it.auto_init),
    ("marked", |_, marked| marked),
];

#[derive(Default)]
pub struct RowFilter {
    /// Each word's alternatives, and whether it is negated.
    words: Vec<(Vec<Test>, bool)>,
    /// A state that does not exist. Nothing has it.
    pub mistake: Option<String>,
}

enum Test {
    /// A part of a name or a label, in lower case.
    Text(String),
    State(State),
}

impl RowFilter {
    /// What is only half typed, such as `api|` or `is:`, narrows nothing yet.
    pub fn new(typed: &str) -> Self {
        let mut filter = Self::default();
        // Spaces beside a separator do not end the word.
        let parts: Vec<_> = typed.split(['|', ',']).map(str::trim).collect();
        for word in parts.join("|").to_lowercase().split_whitespace() {
            let rest = word.strip_prefix('!');
            let alternatives =
                rest.unwrap_or(word).split('|').filter(|it| !matches!(*it, "" | "is:"));
            let tests: Vec<_> = alternatives.map(|text| filter.test(text)).collect();
            if !tests.is_empty() {
                filter.words.push((tests, rest.is_some()));
            }
        }
        filter
    }

    fn test(&mut self, text: &str) -> Test {
        let Some(start) = text.strip_prefix("is:") else { return Test::Text(text.into()) };
        let found = STATES.iter().find(|(name, _)| name.starts_with(start));
        if found.is_none() {
            self.mistake = Some(format!("try is:{}", STATES.map(|(name, _)| name).join(", ")));
        }
        Test::State(found.map_or(|_, _| false, |(_, state)| *state))
    }

    pub fn passes(&self, resource: &ResourceStatus, marked: bool) -> bool {
        let holds = |test: &Test| match test {
            Test::State(state) => state(resource, marked),
            Test::Text(text) => {
                let has_it = |it: &str| it.to_lowercase().contains(text);
                has_it(&resource.name) || resource.labels.iter().any(|label| has_it(label))
            }
        };
        self.words.iter().all(|(tests, negated)| tests.iter().any(holds) != *negated)
    }
}
