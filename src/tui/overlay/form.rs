//! A button's inputs, and the confirmation that it may ask for.

use super::TextField;
use crate::{
    model::{Button, Command, Field},
    tui::{app::App, list::Cursor, terminal::Key},
};

pub struct Form {
    pub button: Button,
    /// The inputs that show: the index of each, and its text while it is edited.
    pub shown: Vec<(usize, TextField)>,
    pub cursor: Cursor,
    pub confirming: bool,
}

impl Form {
    /// Presses the button at once if it has nothing to ask.
    pub fn open(mut button: Button, app: &mut App) -> Option<Self> {
        app.inputs.restore(&mut button);
        let shown =
            button.inputs.iter().enumerate().filter_map(|(index, input)| match &input.field {
                Field::Hidden(_) => None,
                Field::Text { value, .. } => Some((index, TextField::new(value))),
                _ => Some((index, TextField::default())),
            });
        let form =
            Self { shown: shown.collect(), button, cursor: Cursor::default(), confirming: false };
        if form.shown.is_empty() { form.submit(app) } else { Some(form) }
    }

    pub fn takes_text(&self) -> bool {
        let field =
            self.shown.get(self.cursor.at).map(|(index, _)| &self.button.inputs[*index].field);
        !self.confirming && matches!(field, Some(Field::Text { .. }))
    }

    pub fn key(mut self, key: Key, app: &mut App) -> Option<Self> {
        let count = self.shown.len();
        match (key, self.confirming) {
            (Key::Esc, _) | (Key::Char('n'), true) => return None,
            (Key::Enter, _) | (Key::Char('y'), true) => return self.submit(app),
            (_, true) => {}
            (Key::Tab | Key::Down, _) => self.cursor.at = (self.cursor.at + 1) % count,
            (Key::BackTab | Key::Up, _) => self.cursor.at = (self.cursor.at + count - 1) % count,
            _ => self.edit(key),
        }
        Some(self)
    }

    pub fn edit(&mut self, key: Key) {
        let (index, text) = &mut self.shown[self.cursor.at];
        match (&mut self.button.inputs[*index].field, key) {
            (Field::Text { value, .. }, _) => {
                text.key(key);
                *value = text.text();
            }
            (Field::Bool(on), Key::Char(' ') | Key::Left | Key::Right) => *on = !*on,
            (Field::Choice { choices, chosen }, Key::Char(' ') | Key::Left | Key::Right) => {
                let count = choices.len().max(1);
                *chosen = (*chosen + if key == Key::Left { count - 1 } else { 1 }) % count;
            }
            _ => {}
        }
    }

    fn submit(mut self, app: &mut App) -> Option<Self> {
        if self.button.requires_confirmation && !std::mem::replace(&mut self.confirming, true) {
            return Some(self);
        }
        let declared = app.list.snapshot.buttons.iter().find(|it| it.name == self.button.name);
        app.inputs.note(&self.button, declared);
        app.tell(format!("Pressed {}", self.button.text));
        app.send(Command::Press { button: self.button.name, inputs: self.button.inputs });
        None
    }
}
