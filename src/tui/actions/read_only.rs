//! What a snapshot file's UI leaves out. The file may come from anyone, so nothing that it names is
//! opened or run.

use jiff::Timestamp;

use crate::{
    handle::READ_ONLY,
    tui::{
        app::{App, Clickable},
        config::{Action, Group},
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
        let opens = matches!(action, Edit | Shell | Type | Endpoint);
        self.taken.is_none() || !(steers || opens || action.spec().group == Group::Pods)
    }

    /// If it does, it says why.
    pub(super) fn refuses(&mut self, target: &Clickable) -> bool {
        let refuses = match target {
            Clickable::Action(action) => !self.offers(*action),
            Clickable::Link(_) | Clickable::Button(_) | Clickable::Shell(..) => {
                self.taken.is_some()
            }
            // A pod's log is in the file, and an object's YAML is not.
            Clickable::Part(resource, index) => {
                self.taken.is_some() && !resource.workload.parts[*index].id.has_processes()
            }
            _ => false,
        };
        if refuses {
            self.tell(READ_ONLY);
        }
        refuses
    }
}
