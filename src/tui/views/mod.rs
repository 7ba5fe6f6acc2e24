//! What the detail pane can show instead of the log. Each view is a list of lines, of which only
//! those on the screen are drawn.

mod graph;
mod pods;
mod runs;
mod timeline;

use jiff::Timestamp;

use super::{
    app::Clickable,
    config::{Action, Role},
    draw::Strip,
    list::List,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Log,
    Pods,
    Runs,
    Graph,
    Timeline,
}

pub struct Line<'a> {
    /// Where Enter leads.
    pub target: Clickable,
    pub draw: Box<dyn Fn(&mut Strip) + 'a>,
}

impl<'a> Line<'a> {
    fn new(target: Clickable, draw: impl Fn(&mut Strip) + 'a) -> Self {
        Self { target, draw: Box::new(draw) }
    }

    fn words(text: &'static str, role: Role) -> Self {
        Self::new(Clickable::Nothing, move |strip| _ = strip.put(text, role))
    }
}

impl View {
    pub const ALL: [(Self, &str, Action); 5] = [
        (Self::Log, "Log", Action::ShowLog),
        (Self::Pods, "Pods", Action::ShowPods),
        (Self::Runs, "Runs", Action::ShowRuns),
        (Self::Graph, "Graph", Action::ShowGraph),
        (Self::Timeline, "Timeline", Action::ShowTimeline),
    ];

    pub fn lines(self, list: &List, now: Timestamp) -> Vec<Line<'_>> {
        let lines = match self {
            Self::Log => return Vec::new(),
            Self::Pods => pods::lines(list),
            Self::Runs => runs::lines(list),
            Self::Graph => graph::lines(list),
            Self::Timeline => timeline::lines(list, now),
        };
        if lines.is_empty() { vec![Line::words("Nothing has run yet", Role::Muted)] } else { lines }
    }
}
