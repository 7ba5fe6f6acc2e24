//! One line of editable text.

use crate::tui::terminal::Key;

#[derive(Default)]
pub struct TextField {
    pub before: String,
    /// The text from the cursor to the end.
    pub after: String,
}

impl TextField {
    pub fn new(text: &str) -> Self {
        Self { before: text.into(), after: String::new() }
    }

    pub fn text(&self) -> String {
        [&*self.before, &*self.after].concat()
    }

    pub fn key(&mut self, key: Key) {
        let Self { before, after } = self;
        match key {
            Key::Char(character) => before.push(character),
            Key::Backspace => _ = before.pop(),
            Key::Delete if !after.is_empty() => _ = after.remove(0),
            Key::Left => before.pop().into_iter().for_each(|moved| after.insert(0, moved)),
            Key::Right if !after.is_empty() => before.push(after.remove(0)),
            Key::Home | Key::Ctrl('a') => after.insert_str(0, &std::mem::take(before)),
            Key::End | Key::Ctrl('e') => before.push_str(&std::mem::take(after)),
            Key::Ctrl('u') => before.clear(),
            Key::Ctrl('k') => after.clear(),
            Key::Ctrl('w') => before.truncate(before.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            _ => {}
        }
    }
}
