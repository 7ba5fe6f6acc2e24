//! What takes the keys for a moment: a prompt, a picker, a form, a question or the help.

mod confirm;
mod field;
mod form;
mod picker;
mod prompt;

pub use confirm::Confirm;
pub use field::TextField;
pub use form::Form;
pub use picker::{Choice, Picker};
pub use prompt::{Prompt, Purpose};

use super::{
    app::App,
    config::{Action, Scope},
    terminal::Key,
};

pub enum Overlay {
    Help { top: usize, page: usize },
    Picker(Picker),
    Form(Form),
    Prompt(Prompt),
    Confirm(Confirm),
}

impl Overlay {
    /// Returns what stays open.
    pub fn key(self, key: Key, app: &mut App) -> Option<Self> {
        let action = app.config.keymap.action(Scope::Global, key);
        match key {
            _ if action != Some(Action::Quit) => {}
            Key::Char(_) if self.takes_text() => {}
            // Whoever presses `q` here means the overlay, not every server.
            Key::Char(_) => return self.close(app),
            _ => {
                app.perform(Action::Quit);
                return None;
            }
        }
        match self {
            Self::Picker(picker) => picker.key(key, action, app).map(Self::Picker),
            Self::Form(form) => form.key(key, app).map(Self::Form),
            Self::Prompt(prompt) => prompt.key(key, app).map(Self::Prompt),
            Self::Confirm(confirm) => confirm.key(key, app).map(Self::Confirm),
            Self::Help { top, page } => match (action, action.and_then(|it| it.distance(page))) {
                (_, Some(distance)) => {
                    Some(Self::Help { top: top.saturating_add_signed(distance), page })
                }
                (None | Some(Action::Help | Action::Back | Action::Open), _) => None,
                // A key that the help has just taught works at once.
                _ => {
                    app.key(key);
                    app.overlay.take()
                }
            },
        }
    }

    /// As Esc does, whatever that key is bound to.
    fn close(self, app: &mut App) -> Option<Self> {
        match self {
            Self::Picker(picker) => picker.key(Key::Esc, None, app).map(Self::Picker),
            _ => None,
        }
    }

    pub fn filters_resources(&self) -> bool {
        matches!(self, Self::Prompt(Prompt { purpose: Purpose::FilterList, .. }))
    }

    pub fn takes_text(&self) -> bool {
        match self {
            Self::Help { .. } | Self::Confirm(_) => false,
            Self::Picker(picker) => picker.query.is_some(),
            Self::Form(form) => form.takes_text(),
            Self::Prompt(_) => true,
        }
    }
}
