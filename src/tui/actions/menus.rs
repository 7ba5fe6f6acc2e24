//! The pickers of commands, themes and buttons.

use std::sync::Arc;

use crate::{
    model::Button,
    tui::{
        app::{App, Clickable},
        config::{Action, Group, Theme},
        overlay::{Choice, Form, Overlay, Picker, TextField},
        status::label,
    },
};

impl App {
    pub(super) fn open_palette(&mut self) {
        let snapshot = &self.list.snapshot;
        let useful =
            Action::ALL.iter().filter(|it| it.group != Group::Move && it.action != Action::Palette);
        let useful = useful.filter(|it| self.offers(it.action));
        // Enter on an empty palette should not quit.
        let (quit, rest): (Vec<_>, Vec<_>) = useful.partition(|it| it.action == Action::Quit);
        let actions = rest.into_iter().chain(quit).map(|spec| Choice {
            key: self.config.keymap.hint(spec.action),
            ..Choice::new(
                self.describe(spec.action),
                spec.group.name().to_lowercase(),
                Clickable::Action(spec.action),
            )
        });
        let resources = snapshot.resources.iter();
        let resources = resources.map(|resource| {
            Choice::new(
                label(&resource.name),
                "resource",
                Clickable::Resource(resource.name.clone()),
            )
        });
        let choices =
            actions.chain(snapshot.buttons.iter().map(button_choice)).chain(resources).collect();
        let picker =
            Picker { query: Some(TextField::default()), ..Picker::new("Commands", choices) };
        self.overlay = Some(Overlay::Picker(picker));
    }

    pub fn describe(&self, action: Action) -> &'static str {
        if action == Action::Quit && self.attached { "detach" } else { action.spec().about }
    }

    pub(super) fn open_themes(&mut self) {
        let (names, current) =
            (Theme::names(self.config.dir.as_deref()), self.config.theme.clone());
        let choice = |name: &String| {
            Choice::new(
                name,
                if *name == current.name { "in use" } else { "" },
                Clickable::Theme(name.clone()),
            )
        };
        let mut picker = Picker::new("Theme", names.iter().map(choice).collect());
        picker.cursor.at = names.iter().position(|name| *name == current.name).unwrap_or(0);
        picker.theme_before = Some(current);
        self.overlay = Some(Overlay::Picker(picker));
    }

    /// Shows the UI in this theme. Returns false if the theme's file is bad.
    pub fn preview_theme(&mut self, name: &str) -> bool {
        let theme = Theme::load(self.config.dir.as_deref(), name);
        let theme = theme.map_err(|error| self.complain(format!("{error:#}"))).ok();
        let is_good = theme.is_some();
        self.config.theme = Arc::new(theme.unwrap_or_default());
        is_good
    }

    pub(super) fn choose_theme(&mut self, name: &str) {
        match self.preview_theme(name).then(|| self.config.save_theme()) {
            Some(Ok(())) => self.tell(format!("Theme {name} saved")),
            Some(Err(error)) => self.complain(format!("Cannot save the theme: {error:#}")),
            None => {}
        }
    }

    /// The buttons of the selected resources, and then the global ones.
    pub fn buttons(&self) -> impl Iterator<Item = &Button> {
        let (shown, buttons) = (&self.log.filter().resources, &self.list.snapshot.buttons);
        let is_shown = |name| shown.is_empty() || shown.contains(name);
        let own =
            buttons.iter().filter(move |button| button.resource.as_ref().is_some_and(is_shown));
        own.chain(buttons.iter().filter(|button| button.resource.is_none()))
    }

    pub(super) fn open_buttons(&mut self) {
        let choices: Vec<_> = self.buttons().map(button_choice).collect();
        match choices.is_empty() {
            true => self.tell("There are no buttons here"),
            false => self.overlay = Some(Overlay::Picker(Picker::new("Buttons", choices))),
        }
    }

    /// A button can be pressed from any row, so its failure is a notice.
    pub fn show_failed_button(&mut self, latest: &[Button]) {
        let before = &self.list.snapshot.buttons;
        let is_news = |now: &&Button| {
            before.iter().any(|it| it.name == now.name && it.failure != now.failure)
        };
        let failed = latest.iter().filter(|it| it.failure.is_some()).find(is_news);
        if let Some(trouble) = failed.and_then(Button::trouble) {
            self.complain(trouble);
        }
    }

    pub(super) fn press(&mut self, name: &str) {
        match self.list.snapshot.buttons.iter().find(|button| button.name == name).cloned() {
            Some(button) if button.disabled => self.tell(format!("{} is disabled", button.text)),
            Some(button) => self.overlay = Form::open(button, self).map(Overlay::Form),
            None => self.tell("That button is gone"),
        }
    }
}

fn button_choice(button: &Button) -> Choice {
    let owner = button.resource.as_deref().map_or("global", label);
    let state = if button.disabled { ", disabled" } else { "" };
    Choice::new(
        &button.text,
        format!("{owner} button{state}"),
        Clickable::Button(button.name.clone()),
    )
}
