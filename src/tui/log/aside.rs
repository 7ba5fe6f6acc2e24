//! Turning the pane to something else for a while: one replica's lines, or a text such as a pod's YAML.
//! A text is read as a log of its own, so that it can be searched and copied as any log can.

use super::{Filter, Pane, pane::Top};
use crate::{
    logs::Reader,
    model::{Name, PartId},
};

/// What the pane shows, and what it goes back to.
pub struct Aside {
    /// As in "events" of the subject.
    pub what: &'static str,
    pub subject: (Name, PartId),
    reader: Reader,
    filter: Filter,
}

impl Pane {
    /// Shows only the lines of this pod or container.
    pub fn show_replica(&mut self, subject: (Name, PartId)) {
        let replica = subject.1.to_string();
        self.turn_aside("log", subject, None, Some(replica));
    }

    /// The subject's resource must be among the pane's, and the one that `text` is filed under.
    pub fn show_text(
        &mut self,
        what: &'static str,
        subject: (Name, PartId),
        text: Reader,
        from_top: bool,
    ) {
        self.turn_aside(what, subject, Some(text), None);
        if from_top {
            self.place(Top::default());
        }
    }

    fn turn_aside(
        &mut self,
        what: &'static str,
        subject: (Name, PartId),
        reader: Option<Reader>,
        replica: Option<String>,
    ) {
        self.end_aside();
        let resources = self.filter.resources.clone();
        self.aside =
            Some(Aside { what, subject, reader: self.reader.clone(), filter: self.filter.clone() });
        let reader = reader.unwrap_or_else(|| self.reader.clone());
        self.turn_to(reader, Filter { resources, replica, ..Filter::default() });
    }

    /// The log's own filter, even while something else is shown.
    pub fn lasting_filter(&self) -> &Filter {
        self.aside.as_ref().map_or(&self.filter, |aside| &aside.filter)
    }

    /// False if it showed the log already.
    pub fn end_aside(&mut self) -> bool {
        self.aside.take().map(|earlier| self.turn_to(earlier.reader, earlier.filter)).is_some()
    }

    fn turn_to(&mut self, reader: Reader, filter: Filter) {
        self.layout.mixed = self.aside.is_none() && filter.resources.len() != 1;
        (self.reader, self.search) = (reader, None);
        self.follow();
        self.refilter(|old| *old = filter);
    }
}
