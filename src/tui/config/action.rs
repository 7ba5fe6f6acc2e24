//! Everything that a key can do. The keymap, the palette, the help and the hints all read this table.

use serde::Deserialize;

/// A section of `keys` in the config: where a key works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Global,
    List,
    Log,
}

/// A heading in the help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Global,
    Resource,
    Views,
    List,
    Log,
    Move,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "Anywhere",
            Self::Resource => "Resource",
            Self::Views => "Views",
            Self::List => "List",
            Self::Log => "Log",
            Self::Move => "Move",
        }
    }

    pub fn scope(self) -> Scope {
        match self {
            Self::List => Scope::List,
            Self::Log => Scope::Log,
            _ => Scope::Global,
        }
    }
}

pub struct Spec {
    pub action: Action,
    pub group: Group,
    /// In the config.
    pub name: &'static str,
    /// The default keys, between spaces.
    pub keys: &'static str,
    pub about: &'static str,
}

macro_rules! actions {
    ($($group:ident { $($action:ident $name:literal $keys:literal $about:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        impl Action {
            pub const ALL: &[Spec] = &[$($(
                Spec { action: Self::$action, group: Group::$group, name: $name, keys: $keys, about: $about },
            )*)*];
        }
    };
}

actions! {
    Global {
        Quit "quit" "q ctrl-c" "quit",
        Help "help" "?" "help",
        Palette "palette" ":" "command palette",
        Theme "theme" "T" "theme",
        Mouse "mouse" "M" "mouse on or off",
        Zoom "zoom" "z" "zoom the pane",
        Error "error" "e" "go to the next error",
        Edit "edit" "o" "edit the nearest file:line",
    }
    Resource {
        Trigger "trigger" "r" "trigger (All: what failed)",
        Cancel "cancel" "x" "cancel the run",
        Disable "disable" "d" "disable or enable",
        TriggerMode "trigger-mode" "m" "manual or automatic",
        Buttons "buttons" "b" "buttons",
        Shell "shell" "s" "shell in the container",
        Type "type" "i" "type into the process",
        Endpoint "endpoint" "1 2 3 4 5 6 7 8 9" "open an endpoint",
    }
    Views {
        ShowLog "log" "L" "log",
        ShowRuns "runs" "H" "history of runs",
        ShowGraph "graph" "D" "dependency graph",
        ShowTimeline "timeline" "S" "start-up timeline",
    }
    List {
        FilterList "filter-rows" "/" "filter the list",
        Fold "fold" "space" "fold or unfold the group",
    }
    Log {
        Search "search" "/" "search all history",
        NextMatch "next-match" "n" "older match",
        PreviousMatch "previous-match" "N" "newer match",
        Filter "filter" "&" "filter lines (! negates)",
        Level "level" "l" "filter by level",
        Source "source" "c" "filter by source",
        PreviousRun "previous-run" "[" "previous run",
        NextRun "next-run" "]" "next run",
        Follow "follow" "f" "follow",
        Wrap "wrap" "w" "wrap",
        Timestamps "timestamps" "t" "timestamps",
        Json "json" "J" "readable JSON lines",
        Select "select" "v" "select lines",
        Copy "copy" "y" "copy",
        Export "export" "E" "export to a file",
    }
    Move {
        Down "down" "j down" "down",
        Up "up" "k up" "up",
        Top "top" "g home" "top",
        Bottom "bottom" "G end" "bottom",
        PageDown "page-down" "pgdn ctrl-d" "page down",
        PageUp "page-up" "pgup ctrl-u" "page up",
        Left "left" "left" "left, when not wrapping",
        Right "right" "right" "right, when not wrapping",
        Open "open" "enter" "open",
        OtherPane "other-pane" "tab shift-tab" "other pane",
        Back "back" "esc" "back",
    }
}

impl Action {
    pub fn spec(self) -> &'static Spec {
        &Self::ALL[self as usize]
    }

    /// How far it moves a cursor in something that shows `page` lines.
    pub fn distance(self, page: usize) -> Option<isize> {
        const ALL_THE_WAY: isize = isize::MAX / 2;
        let page = page.saturating_sub(1).max(1) as isize;
        Some(match self {
            Self::Down => 1,
            Self::Up => -1,
            Self::PageDown => page,
            Self::PageUp => -page,
            Self::Bottom => ALL_THE_WAY,
            Self::Top => -ALL_THE_WAY,
            _ => return None,
        })
    }
}
