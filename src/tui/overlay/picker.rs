//! A choice from a list: of everything in the palette, or of themes, buttons or containers.

use std::{cmp::Reverse, sync::Arc};

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};

use super::TextField;
use crate::tui::{
    app::{App, Clickable},
    config::{Action, Theme},
    list::Cursor,
    terminal::Key,
};

pub struct Choice {
    pub label: String,
    /// Shown beside the name, to say what kind of choice this is.
    pub detail: String,
    pub key: String,
    pub target: Clickable,
}

impl Choice {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, target: Clickable) -> Self {
        Self { label: label.into(), detail: detail.into(), key: String::new(), target }
    }
}

pub struct Picker {
    pub title: &'static str,
    /// What has been typed. A picker with no query lets letters move the cursor instead.
    pub query: Option<TextField>,
    pub choices: Vec<Choice>,
    /// Indices of the choices that match, the best first.
    pub matches: Vec<usize>,
    pub cursor: Cursor,
    /// What to go back to if a previewed theme is not chosen.
    pub theme_before: Option<Arc<Theme>>,
}

impl Picker {
    pub fn new(title: &'static str, choices: Vec<Choice>) -> Self {
        let (matches, cursor) = ((0..choices.len()).collect(), Cursor::default());
        Self { title, query: None, choices, matches, cursor, theme_before: None }
    }

    pub fn key(mut self, key: Key, action: Option<Action>, app: &mut App) -> Option<Self> {
        let action = match key {
            Key::Tab | Key::Ctrl('n') => Some(Action::Down),
            Key::BackTab | Key::Ctrl('p') => Some(Action::Up),
            Key::Up | Key::Down | Key::PageUp | Key::PageDown => action,
            _ => action.filter(|_| self.query.is_none()),
        };
        match (key, action.and_then(|action| action.distance(self.cursor.page))) {
            (Key::Esc, _) => {
                app.config.theme = self.theme_before.unwrap_or_else(|| app.config.theme.clone());
                return None;
            }
            (Key::Enter, _) => {
                app.go_to(self.target()?);
                return None;
            }
            (_, Some(distance)) => self.cursor.move_by(distance, self.matches.len()),
            (_, None) => self.edit_query(key),
        }
        if let Some(Clickable::Theme(name)) = self.target() {
            app.preview_theme(&name);
        }
        Some(self)
    }

    fn target(&self) -> Option<Clickable> {
        Some(self.choices[*self.matches.get(self.cursor.at)?].target.clone())
    }

    fn edit_query(&mut self, key: Key) {
        let Some(query) = &mut self.query else { return };
        query.key(key);
        let text = query.text();
        let pattern =
            Pattern::new(&text, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT), Vec::new());
        let scored = self.choices.iter().enumerate().filter_map(|(index, choice)| {
            let haystack = format!("{} {}", choice.label, choice.detail);
            let score = pattern.score(Utf32Str::new(&haystack, &mut buffer), &mut matcher)?;
            Some((choice.label != text, Reverse(score), index))
        });
        self.matches = itertools::sorted(scored).map(|(.., index)| index).collect();
        self.cursor = Cursor::default();
    }
}
