//! What each action and each click does.

mod disable;
mod errors;
mod menus;
mod navigate;
mod pods;
mod read_only;
mod resources;

use super::{
    app::{App, Clickable, Effect, Focus},
    config::{Action, Group},
    list::Item,
    log::Origin,
    overlay::{Overlay, Prompt, Purpose},
    programs,
    terminal::Key,
    views::View,
};
use crate::{
    logs::{Direction, Level},
    model::{Field, Link},
    support::dirs,
};

impl App {
    pub fn perform(&mut self, action: Action) {
        use Action::*;
        if self.refuses(&Clickable::Action(action)) || self.perform_on_part(action) {
            return;
        }
        if action.spec().group == Group::Log {
            self.view = View::Log;
            self.list.show_table(false);
        }
        match action {
            Quit => self.effects.push(Effect::Quit),
            Help => self.overlay = Some(Overlay::Help { top: 0, page: 0 }),
            Palette => self.open_palette(),
            Theme => self.open_themes(),
            Mouse => {
                self.config.mouse ^= true;
                self.tell(if self.config.mouse {
                    "Mouse on"
                } else {
                    "Mouse off: the terminal selects text"
                });
            }
            Zoom => self.zoomed ^= true,
            Error => self.go_to_error(),
            Edit => self.edit(),

            Trigger => self.trigger(),
            Restart => self.restart(),
            Cancel => self.cancel(),
            Disable => self.toggle_enabled(),
            TriggerMode => self.toggle_trigger_mode(),
            Buttons => self.open_buttons(),
            Shell => self.open_shell(),
            Type => self.start_typing(),
            Endpoint => self.open_endpoint(0),

            Mark => self.list.toggle_mark(),
            Unmark => self.list.rearrange(|list| list.marks.clear()),
            SideBySide => self.toggle_side_by_side(),

            ShowLog => self.show(View::Log),
            ShowPods => self.show_pods(),
            ShowRuns => self.show(View::Runs),
            ShowGraph => self.show(View::Graph),
            ShowTimeline => self.show(View::Timeline),
            Overview => self.show_overview(!self.list.is_table()),
            Sort => self.go_to(Clickable::SortBy(self.list.arrangement().sort.column.next())),
            ReverseSort => self.go_to(Clickable::SortBy(self.list.arrangement().sort.column)),

            PreviousLog | Events | Yaml | DeletePart => self.perform_on_first_part(action),

            FilterList => self.ask(Purpose::FilterList),
            Fold => self.list.fold(self.list.cursor.at),

            Search => self.ask(Purpose::Search),
            NextMatch => self.log.next_match(Direction::Backward),
            PreviousMatch => self.log.next_match(Direction::Forward),
            Filter => self.ask(Purpose::FilterLines),
            Level => self.cycle_level(),
            Source => self.cycle_origin(),
            MarkLog => self.log.divide(self.now(), false),
            ClearLog => self.log.divide(self.now(), true),
            PreviousRun => self.log.next_run(Direction::Backward),
            NextRun => self.log.next_run(Direction::Forward),
            Follow if self.log.is_following() => self.log.stop_following(),
            Follow => self.log.follow(),
            Wrap => (self.log.layout.wrap, self.log.layout.shift) = (!self.log.layout.wrap, 0),
            Timestamps => self.log.layout.timestamps ^= true,
            Json => self.log.layout.json ^= true,
            Select if self.log.selected_from.is_some() => _ = self.log.dismiss(),
            Select => {
                self.focus = Focus::Detail;
                self.log.start_selection(None);
            }
            Copy => self.log.copy(),
            Export => match dirs::state("exports") {
                Ok(dir) => {
                    self.tell_for_good("Exporting");
                    self.log.export(dir);
                }
                Err(error) => self.complain(format!("{error:#}")),
            },

            Down | Up | Top | Bottom | PageDown | PageUp => self.move_cursor(action),
            Left => self.move_sideways(-1),
            Right => self.move_sideways(1),
            Open => self.open(),
            OtherPane if self.focus == Focus::List => self.focus = Focus::Detail,
            OtherPane => self.focus = Focus::List,
            Back => self.back(),
        }
    }

    pub fn go_to(&mut self, target: Clickable) {
        if self.refuses(&target) {
            return;
        }
        match target {
            Clickable::Action(action) => self.perform(action),
            Clickable::Key(key) => self.key(key),
            Clickable::Pane(pane) => self.focus = pane,
            Clickable::Item(index) => match self.list.items.get(index) {
                Some(Item::Group { .. }) => self.list.fold(index),
                Some(_) => (self.list.cursor.at, self.focus) = (index, Focus::List),
                None => {}
            },
            Clickable::ViewLine(index) => {
                let again = self.focus == Focus::Detail && self.view_cursor.at == index;
                (self.view_cursor.at, self.focus) = (index, Focus::Detail);
                if again {
                    self.open();
                }
            }
            Clickable::OverlayLine(index) => self.click_overlay(index),
            Clickable::Resource(name) => {
                self.list.select(&name);
                self.look_past_marks();
            }
            Clickable::SortBy(column) => {
                self.show_overview(true);
                self.list.rearrange(|list| list.sort.choose(column));
            }
            Clickable::Run(name, number) => {
                self.show_log_of(&name);
                self.log.show_run(number);
            }
            Clickable::Link(address) if Link::is_for_a_client(&address) => {
                self.tell(format!("Copied {address}"));
                self.effects.push(Effect::Copy(address));
            }
            Clickable::Link(url) => {
                self.tell(format!("Opening {url}"));
                self.jobs.spawner().watch(programs::browse(url));
            }
            Clickable::Button(name) => self.press(&name),
            Clickable::Part(resource, index) => {
                self.open_part(resource.name.clone(), resource.workload.parts[index].id.clone());
            }
            Clickable::Shell(resource, container) => self.enter(resource, container),
            Clickable::Theme(name) => self.choose_theme(&name),
            Clickable::LogLine(_) | Clickable::Nothing => {}
        }
    }

    fn click_overlay(&mut self, index: usize) {
        match &mut self.overlay {
            Some(Overlay::Picker(picker)) => {
                picker.cursor.at = index;
                self.key(Key::Enter);
            }
            Some(Overlay::Form(form)) if index < form.shown.len() => {
                form.cursor.at = index;
                if !matches!(form.button.inputs[form.shown[index].0].field, Field::Text { .. }) {
                    form.edit(Key::Right);
                }
            }
            _ => {}
        }
    }

    fn ask(&mut self, purpose: Purpose) {
        self.focus = if purpose == Purpose::FilterList { Focus::List } else { Focus::Detail };
        self.overlay = Some(Overlay::Prompt(Prompt::new(purpose, self)));
    }

    fn cycle_level(&mut self) {
        self.log.refilter(|filter| {
            filter.level = [Level::Warn, Level::Error, Level::Info][filter.level as usize];
        });
    }

    fn cycle_origin(&mut self) {
        let containers =
            self.list.resource().into_iter().flat_map(|resource| &resource.workload.containers);
        let mut names: Vec<_> = itertools::sorted(containers.map(|it| it.name.clone())).collect();
        names.dedup();
        let containers = names.iter().filter(|_| names.len() > 1).cloned().map(Origin::Container);
        let origins = [Origin::Any, Origin::Build, Origin::Runtime].into_iter().chain(containers);
        self.log.refilter(|filter| {
            filter.origin =
                origins.skip_while(|it| *it != filter.origin).nth(1).unwrap_or_default();
        });
    }

    fn edit(&mut self) {
        let snapshot = &self.list.snapshot;
        let project = snapshot.instance.project();
        let dirs = |name: &str| {
            [snapshot.resource(name).map_or(project, |resource| &resource.dir), project]
        };
        match self.log.location(dirs) {
            Some((file, line)) => self.effects.push(Effect::Lend(programs::editor(&file, line))),
            None => self.tell("No line near here names a file:line that exists"),
        }
    }
}
