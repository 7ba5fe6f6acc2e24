//! The line at the bottom that takes a search or a filter.

use super::TextField;
use crate::{
    logs::Pattern,
    tui::{app::App, terminal::Key},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Search,
    FilterLines,
    FilterList,
}

pub struct Prompt {
    pub purpose: Purpose,
    pub field: TextField,
    pub is_regex: bool,
}

impl Prompt {
    /// A filter starts out as it is now, to be edited.
    pub fn new(purpose: Purpose, app: &App) -> Self {
        let (text, is_regex) = match (purpose, app.log.filter().patterns.first()) {
            (Purpose::FilterList, _) => (app.list.filter(), false),
            (Purpose::FilterLines, Some(pattern)) => (&*pattern.typed, pattern.is_regex),
            _ => ("", false),
        };
        Self { purpose, field: TextField::new(text), is_regex }
    }

    /// `None` while nothing has been typed.
    pub fn pattern(&self) -> Option<Result<Pattern, String>> {
        let text = Some(self.field.text()).filter(|text| !text.is_empty())?;
        match self.purpose {
            Purpose::Search => Some(Pattern::search(&text, self.is_regex)),
            Purpose::FilterLines => Some(Pattern::filter(&text, self.is_regex)),
            Purpose::FilterList => None,
        }
    }

    pub fn key(mut self, key: Key, app: &mut App) -> Option<Self> {
        match (key, self.purpose) {
            (Key::Esc, Purpose::FilterList) => app.list.set_filter(""),
            (Key::Esc, _) | (Key::Enter, Purpose::FilterList) => {}
            (Key::Enter, purpose) => match (self.pattern().transpose(), purpose) {
                (Err(_), _) => return Some(self),
                (Ok(Some(pattern)), Purpose::Search) => app.log.search(pattern),
                (Ok(None), Purpose::Search) => app.log.search = None,
                (Ok(pattern), _) => {
                    app.log.refilter(|filter| filter.patterns = Vec::from_iter(pattern))
                }
            },
            (Key::Up | Key::Down, Purpose::FilterList) => {
                app.list.move_by(if key == Key::Up { -1 } else { 1 });
                return Some(self);
            }
            (_, purpose) => {
                self.is_regex ^= key == Key::Ctrl('r') && purpose != Purpose::FilterList;
                self.field.key(key);
                if purpose == Purpose::FilterList {
                    app.list.set_filter(&self.field.text());
                }
                return Some(self);
            }
        }
        None
    }
}
