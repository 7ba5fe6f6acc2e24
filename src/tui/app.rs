//! The UI's state, and how input reaches the right part of it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ratatui::layout::{Position, Rect};

use super::{
    config::{Action, Config, Scope},
    jobs::{Jobs, Report},
    list::{Column, Cursor, List},
    log::{Columns, Layout, Pane},
    memory::{Inputs, LogFilter, Memory, Remembered},
    overlay::Overlay,
    terminal::{Event, Key, Mouse, decode},
    views::View,
};
use crate::{
    handle::Handle,
    logs,
    model::{Command, Name, PartId, ResourceStatus, RunId},
};

/// Ctrl-], which ends typing into a process.
const STOP_TYPING: u8 = 0x1d;
const NOTICE_TIME: Duration = Duration::from_secs(4);
const WHEEL_ROWS: isize = 3;

pub struct App {
    pub handle: Handle,
    pub attached: bool,
    /// When the snapshot file that it shows was taken. `None` for a live instance.
    pub taken: Option<jiff::Timestamp>,
    pub config: Config,
    pub jobs: Jobs,
    pub list: List,
    pub log: Pane,
    /// The logs that are side by side. The one that has the keys is `log`.
    pub columns: Columns,
    /// The broken resource whose error the log was turned to, and its latest run at the time.
    pub visited_error: Option<(Name, RunId)>,
    pub inputs: Inputs,
    memory: Memory,
    pub view: View,
    /// The cursor of the detail pane, in any view but the log.
    pub view_cursor: Cursor,
    pub focus: Focus,
    pub zoomed: bool,
    pub overlay: Option<Overlay>,
    pub typing: Option<Typing>,
    pub notice: Option<Notice>,
    /// What the last frame put where, the topmost last.
    pub targets: Vec<(Rect, Clickable)>,
    /// The log line on which the mouse button went down.
    pressed: Option<logs::Position>,
    dragged: bool,
    /// Input that is not a whole event yet.
    unread: Vec<u8>,
    /// What the loop is to do with the terminal before the next frame.
    pub effects: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    List,
    Detail,
}

pub enum Effect {
    Quit,
    Copy(String),
    Lend(std::process::Command),
}

pub struct Typing {
    pub name: Name,
    /// The size that the process has been told.
    pub size: Option<(usize, usize)>,
}

pub struct Notice {
    pub text: String,
    pub is_problem: bool,
    /// When the notice goes away. With `None` it stays until the next key.
    pub until: Option<Instant>,
}

/// Something to click on, or to choose.
#[derive(Clone)]
pub enum Clickable {
    Action(Action),
    Key(Key),
    Pane(Focus),
    /// An index in the list, the view or the overlay.
    Item(usize),
    ViewLine(usize),
    OverlayLine(usize),
    LogLine(logs::Position),
    Resource(Name),
    Run(Name, u32),
    Link(String),
    Button(String),
    /// An index in the resource's parts.
    Part(Arc<ResourceStatus>, usize),
    Shell(Name, PartId),
    Theme(String),
    SortBy(Column),
    Nothing,
}

impl App {
    pub fn new(handle: Handle, config: Config, attached: bool) -> Self {
        let jobs = Jobs::new();
        let layout = Layout::new(config.ascii, config.zone.clone());
        let memory = Memory::open(config.memories.as_deref(), &handle.snapshot().instance.tiltfile);
        let Remembered { list, side_by_side, log: filter, inputs } = memory.latest().clone();
        let mut log = Pane::new(handle.logs.clone(), jobs.spawner().clone(), layout);
        log.refilter(|it| filter.restore(it));
        let mut app = Self {
            log,
            columns: Columns::new(side_by_side),
            visited_error: None,
            inputs,
            memory,
            handle,
            attached,
            taken: None,
            config,
            jobs,
            list: List::new(list),
            view: View::Log,
            view_cursor: Cursor::default(),
            focus: Focus::List,
            zoomed: false,
            overlay: None,
            typing: None,
            notice: None,
            targets: Vec::new(),
            pressed: None,
            dragged: false,
            unread: Vec::new(),
            effects: Vec::new(),
        };
        if !app.config.problems.is_empty() {
            app.complain(app.config.problems.join("; "));
        }
        app.refresh();
        app
    }

    /// Takes the latest snapshot.
    pub fn refresh(&mut self) {
        let snapshot = self.handle.snapshot();
        if !Arc::ptr_eq(&snapshot, &self.list.snapshot) {
            self.typing.take_if(|typing| snapshot.resource(&typing.name).is_none());
            self.show_login_prompt(snapshot.login_prompt.as_deref());
            self.show_failed_button(&snapshot.buttons);
            // Pods come and go, and the cursor must not slip to another.
            let chosen = self.is_in_pods().then(|| self.part()).flatten();
            self.list.update(snapshot);
            if let Some((_, id)) = chosen {
                self.point_at(|part| part.id == id);
            }
            self.follow_the_fix();
        }
        self.settle();
    }

    /// It is a notice, so that it is seen whichever log is open.
    fn show_login_prompt(&mut self, prompt: Option<&str>) {
        const LEAD: &str = "Cluster login: ";
        if prompt != self.list.snapshot.login_prompt.as_deref() {
            self.notice.take_if(|notice| notice.text.starts_with(LEAD));
            prompt.inspect(|prompt| self.tell_for_good(format!("{LEAD}{prompt}")));
        }
    }

    /// Brings the log in line with the marks and the selection.
    pub fn settle(&mut self) {
        match self.focus == Focus::List && self.typing.is_none() {
            true => self.list.alone = false,
            false => self.list.show_table(false),
        }
        let list = &self.list;
        let mut names: Vec<Name> = match list.resources() {
            _ if list.shows_all() && list.filter().is_empty() => Vec::new(),
            // No names would mean all, so this is one that no resource has.
            [] => vec![Name::default()],
            resources => resources.iter().map(|resource| resource.name.clone()).collect(),
        };
        let mut columns = Vec::new();
        let shows_log = self.view == View::Log && self.log.aside.is_none();
        if list.shows_marks() && shows_log && self.columns.fit(names.len()) {
            let selected =
                list.selected_resource().map(|it| &it.name).filter(|it| list.is_marked(it));
            let lead = selected.unwrap_or(&names[0]).clone();
            columns = std::mem::replace(&mut names, vec![lead]);
        }
        if names != self.log.filter().resources {
            self.view_cursor = Cursor::default();
        }
        // The table's headings take no cursor.
        self.view_cursor.at = self.view_cursor.at.max((self.view == View::Pods).into());
        self.log.show(names);
        self.log.settle();
        self.columns.settle(&columns, &self.log);
    }

    pub fn logs_have_grown(&mut self) {
        self.log.grown();
        self.columns.panes.iter_mut().for_each(Pane::grown);
    }

    pub fn is_loading(&self) -> bool {
        self.log.is_loading() || self.columns.panes.iter().any(Pane::is_loading)
    }

    pub fn receive(&mut self, report: Report) {
        report.apply(self);
        self.settle();
    }

    pub fn input(&mut self, bytes: &[u8]) {
        self.refresh();
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut rest = &unread[..];
        while let Some(used) = self.take_event(rest) {
            rest = &rest[used..];
            self.settle();
        }
        self.unread = rest.to_vec();
        let now = Remembered {
            list: self.list.arrangement().clone(),
            side_by_side: self.columns.wanted,
            log: LogFilter::of(self.log.lasting_filter()),
            inputs: self.inputs.clone(),
        };
        self.memory.keep(now, self.jobs.spawner());
    }

    /// Acts on the start of `bytes`, and says how much of it that was.
    fn take_event(&mut self, bytes: &[u8]) -> Option<usize> {
        if let Some(typing) = self.typing.as_ref().filter(|_| !bytes.is_empty()) {
            let typed = memchr::memchr(STOP_TYPING, bytes).unwrap_or(bytes.len());
            self.notice = None;
            match typed {
                0 => self.typing = None,
                _ => self.send(Command::Type(typing.name.clone(), bytes[..typed].to_vec())),
            }
            return Some(typed.max(1));
        }
        let (event, used) = decode(bytes)?;
        match event {
            Event::Key(key) => self.key(key),
            Event::Mouse(mouse, at) => self.mouse(mouse, at),
            Event::Paste(text) if self.overlay.as_ref().is_some_and(Overlay::takes_text) => {
                let text = text.chars().filter(|it| !it.is_control());
                text.for_each(|character| self.key(Key::Char(character)));
            }
            Event::Paste(_) | Event::Unknown => {}
        }
        Some(used)
    }

    pub fn key(&mut self, key: Key) {
        self.notice = None;
        if let Some(overlay) = self.overlay.take() {
            self.overlay = overlay.key(key, self).or(self.overlay.take());
            return;
        }
        let scope = if self.focus == Focus::List { Scope::List } else { Scope::Log };
        match self.config.keymap.action(scope, key) {
            Some(Action::Endpoint) if self.offers(Action::Endpoint) => {
                let nth = self.config.keymap.keys(Action::Endpoint).position(|other| other == key);
                self.open_endpoint(nth.unwrap_or(0));
            }
            Some(Action::Quit) if matches!(key, Key::Char(_)) && self.is_covered() => {
                self.uncover()
            }
            Some(action) => self.perform(action),
            None => {}
        }
    }

    fn mouse(&mut self, mouse: Mouse, at: Position) {
        let mut under = self.targets.iter().rev().filter(|(area, _)| area.contains(at));
        match (mouse, under.clone().next().map(|(_, target)| target.clone())) {
            (Mouse::Wheel(way), _) if self.overlay.is_some() => {
                self.key(if way < 0 { Key::Up } else { Key::Down });
            }
            (Mouse::Wheel(way), _) => {
                match under.find(|(_, it)| matches!(it, Clickable::Pane(_))) {
                    Some((_, Clickable::Pane(Focus::List))) => self.list.move_by(way),
                    _ => self.move_in_detail(way * WHEEL_ROWS),
                }
            }
            (Mouse::Press, Some(Clickable::LogLine(line))) if self.overlay.is_none() => {
                (self.focus, self.pressed) = (Focus::Detail, Some(line));
            }
            (Mouse::Press, Some(target)) => {
                self.overlay.take_if(|overlay| overlay.filters_resources());
                self.go_to(target);
            }
            (Mouse::Drag, Some(Clickable::LogLine(line))) => {
                if let Some(pressed) = self.pressed.take() {
                    self.log.start_selection(Some(pressed));
                }
                if self.log.selected_from.is_some() {
                    self.log.select_to(line);
                    self.dragged = true;
                }
            }
            (Mouse::Release, _) => {
                self.pressed = None;
                if std::mem::take(&mut self.dragged) {
                    self.log.copy();
                }
            }
            _ => {}
        }
    }

    /// Sends a command, and shows the reason if the engine refuses it.
    pub fn send(&self, command: Command) {
        self.jobs.spawner().watch(self.handle.send(command));
    }

    pub fn tell(&mut self, text: impl Into<String>) {
        let until = Some(Instant::now() + NOTICE_TIME);
        self.notice = Some(Notice { text: text.into(), is_problem: false, until });
    }

    pub fn tell_for_good(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_problem: false, until: None });
    }

    pub fn complain(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_problem: true, until: None });
    }
}
