//! Everything that a key can do. The keymap, the palette, the help, the hints and `docs/keys.md`
//! all come from this table.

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
    Marks,
    Views,
    Pods,
    List,
    Log,
    Move,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "Anywhere",
            Self::Resource => "Resource",
            Self::Marks => "Marks",
            Self::Views => "Views",
            Self::Pods => "Pod view",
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
    /// For the help, which has room for 27 characters.
    pub about: &'static str,
    /// For `docs/keys.md`.
    #[cfg(test)]
    pub docs: &'static str,
}

macro_rules! actions {
    ($($group:ident {
        $($(#[doc = $docs:literal])+ $action:ident $name:literal $keys:literal $about:literal,)*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        impl Action {
            pub const ALL: &[Spec] = &[$($(Spec {
                action: Self::$action,
                group: Group::$group,
                name: $name,
                keys: $keys,
                about: $about,
                #[cfg(test)]
                docs: concat!($($docs),+),
            },)*)*];
        }
    };
}

actions! {
    Global {
        /// Quits, or in `kilter attach` only detaches. While a box, the overview, the pod view or a
        /// zoomed pane is open, `q` closes that instead.
        Quit "quit" "q ctrl-c" "quit",
        /// Shows the keys and the glyphs.
        Help "help" "?" "help",
        /// Searches actions, buttons and resources.
        Palette "palette" ":" "command palette",
        /// Previews themes. Enter saves the choice.
        Theme "theme" "T" "theme",
        /// Gives the mouse back to the terminal, or takes it again.
        Mouse "mouse" "M" "mouse on or off",
        /// Shows only the focused pane.
        Zoom "zoom" "z" "zoom the pane",
        /// Goes to what is broken now: to each error of a failed run, or to the last words of what has
        /// crashed. Then it goes on to the next broken resource.
        Error "error" "e" "go to the next error",
        /// Opens the nearest `file:line` of the log in your editor.
        Edit "edit" "o" "edit the nearest file:line",
    }
    Resource {
        /// Runs the marked or selected resources again. On All or a group, it runs those that are broken.
        Trigger "trigger" "r" "trigger (All: what failed)",
        /// Restarts the servers, pods or containers of the marked or selected resources, and builds
        /// nothing. A Job or CronJob runs now. On All or a group, it restarts those that have crashed.
        Restart "restart" "R" "restart without building",
        /// Cancels the runs of the marked or selected resources.
        Cancel "cancel" "x" "cancel the run",
        /// Disables or enables the marked or selected resources. It asks before it deletes pods or
        /// containers, and before it disables several resources.
        Disable "disable" "d" "disable or enable",
        /// Switches the resource between automatic and manual updates.
        TriggerMode "trigger-mode" "m" "manual or automatic",
        /// Lists the resource's buttons and the global ones. A button with inputs opens a form.
        Buttons "buttons" "b" "buttons",
        /// Opens a shell in the pod or container, with `kubectl` or `docker`.
        Shell "shell" "s" "shell in the container",
        /// Types into a process that has `tty: true`. Ctrl-] leaves.
        Type "type" "i" "type into the process",
        /// Opens that endpoint with `$BROWSER`, or the system's browser. An address that is not for a
        /// browser, such as a database's, is copied instead.
        Endpoint "endpoint" "1 2 3 4 5 6 7 8 9" "open an endpoint",
    }
    Marks {
        /// Marks or unmarks the row. On All or a folded group, it marks all that the filter leaves there.
        Mark "mark" "a" "mark or unmark the row",
        /// Removes every mark.
        Unmark "unmark" "A" "unmark all",
        /// Shows the marked resources' logs side by side, or merged again.
        SideBySide "side-by-side" "|" "logs side by side",
    }
    Views {
        /// Shows the log.
        ShowLog "log" "L" "log",
        /// Lists the pods, containers and other objects. Enter there follows one pod's log.
        ShowPods "pods" "P" "pods and objects",
        /// Shows each run's cause, steps and result.
        ShowRuns "runs" "H" "history of runs",
        /// Shows what the resource needs, and what needs it.
        ShowGraph "graph" "D" "dependency graph",
        /// Shows where the time went at start-up.
        ShowTimeline "timeline" "S" "start-up timeline",
        /// Shows all resources as a table, or goes back to the list.
        Overview "overview" "O" "overview table",
        /// Sorts the overview by its next column.
        Sort "sort" ">" "sort by the next column",
        /// Reverses the overview's order.
        ReverseSort "reverse-sort" "<" "reverse the order",
    }
    Pods {
        /// Shows what the pod or container logged before its last restart.
        PreviousLog "previous-log" "p" "log of the previous run",
        /// Shows the row's events.
        Events "events" "V" "events",
        /// Shows the row's live YAML, with secrets hidden.
        Yaml "yaml" "Y" "live YAML",
        /// Deletes the pod, container or object, after asking.
        DeletePart "delete" "X" "delete",
    }
    List {
        /// Filters the resources by name, label or state.
        FilterList "filter-rows" "/" "filter the list",
        /// Folds or unfolds the group.
        Fold "fold" "space" "fold or unfold the group",
    }
    Log {
        /// Searches the whole history, from the newest line.
        Search "search" "/" "search all history",
        /// Goes to an older match.
        NextMatch "next-match" "n" "older match",
        /// Goes to a newer match.
        PreviousMatch "previous-match" "N" "newer match",
        /// Shows only the lines that match. A leading `!` hides them instead.
        Filter "filter" "&" "filter lines (! negates)",
        /// Shows all lines, only warnings and errors, or only errors.
        Level "level" "l" "filter by level",
        /// Shows all lines, the build's, the runtime's, or one container's.
        Source "source" "c" "filter by source",
        /// Draws a line across every log, so that you can tell what comes after it.
        MarkLog "mark-log" "-" "draw a line in the log",
        /// Hides all that has been logged so far. Nothing is deleted, and Esc brings it back.
        ClearLog "clear-log" "C" "clear the log (Esc undoes)",
        /// Goes to the start of the run before, or to a line that you drew.
        PreviousRun "previous-run" "[" "previous run",
        /// Goes to the start of the next run, or to a line that you drew.
        NextRun "next-run" "]" "next run",
        /// Stops or resumes following. Scrolling up also stops it, and going to the bottom resumes.
        Follow "follow" "f" "follow",
        /// Turns wrapping off or on.
        Wrap "wrap" "w" "wrap",
        /// Shows when each line came.
        Timestamps "timestamps" "t" "timestamps",
        /// Shows JSON lines as level, message and fields.
        Json "json" "J" "readable JSON lines",
        /// Starts a selection, which the moving keys extend.
        Select "select" "v" "select lines",
        /// Copies the selection, or else the line that a jump led to, or else the screen. In the pod
        /// view, it copies the row's name.
        Copy "copy" "y" "copy",
        /// Writes the filtered history to a file, and shows its path.
        Export "export" "E" "export to a file",
    }
    Move {
        /// Moves down a line.
        Down "down" "j down" "down",
        /// Moves up a line.
        Up "up" "k up" "up",
        /// Moves to the top.
        Top "top" "g home" "top",
        /// Moves to the bottom.
        Bottom "bottom" "G end" "bottom",
        /// Moves down a page.
        PageDown "page-down" "pgdn ctrl-d" "page down",
        /// Moves up a page.
        PageUp "page-up" "pgup ctrl-u" "page up",
        /// Goes to the log on the left, or scrolls a log that does not wrap.
        Left "left" "left" "left",
        /// Goes to the log on the right, or scrolls a log that does not wrap.
        Right "right" "right" "right",
        /// Focuses the log, unfolds a group, or opens a view's line.
        Open "open" "enter" "open",
        /// Moves the focus between the list and the pane beside it.
        OtherPane "other-pane" "tab shift-tab" "other pane",
        /// Ends a selection, export, search, filter, clearing or zoom, and then returns to the list.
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
