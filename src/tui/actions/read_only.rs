//! What a snapshot file's UI leaves out. The file may come from anyone, so nothing that it names is
//! opened or run.

use jiff::Timestamp;

use crate::{
    handle::READ_ONLY,
    tui::{
        app::{App, Clickable},
        config::Action,
    },
};

impl App {
    /// In a snapshot, time stands still.
    pub fn now(&self) -> Timestamp {
        self.taken.unwrap_or_else(Timestamp::now)
    }

    pub fn offers(&self, action: Action) -> bool {
        use Action::*;
        let steers = matches!(action, Trigger | Restart | Cancel | Disable | TriggerMode | Buttons);
        self.taken.is_none() || !(steers || matches!(action, Edit | Shell | Type | Endpoint))
    }

    /// If it does, it says why.
    pub(super) fn refuses(&mut self, target: &Clickable) -> bool {
        let refuses = match target {
            Clickable::Action(action) => !self.offers(*action),
            Clickable::Link(_) | Clickable::Button(_) | Clickable::Shell(_) => self.taken.is_some(),
            _ => false,
        };
        if refuses {
            self.tell(READ_ONLY);
        }
        refuses
    }
}
