//! A question before something that is hard to take back.

use crate::tui::{app::App, config::Role, terminal::Key};

pub struct Confirm {
    pub question: String,
    /// What will happen, in paragraphs.
    pub details: Vec<(String, Role)>,
    /// What the button for yes says.
    pub verb: &'static str,
    pub on_yes: Box<dyn FnOnce(&mut App) + Send>,
}

impl Confirm {
    pub fn key(self, key: Key, app: &mut App) -> Option<Self> {
        match key {
            Key::Char('y') | Key::Enter => (self.on_yes)(app),
            Key::Char('n') | Key::Esc => {}
            _ => return Some(self),
        }
        None
    }
}
