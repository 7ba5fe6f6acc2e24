//! Personal settings: `config.yaml` and `themes/` in the user's config folder, and what the
//! environment says about the terminal.

mod action;
mod keymap;
mod theme;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use action::{Action, Group, Scope};
use anyhow::{Context, Result, anyhow};
use jiff::tz::TimeZone;
pub use keymap::Keymap;
use serde::{Deserialize, de::DeserializeOwned};
pub use theme::{Role, Theme};

use super::terminal::Colors;
use crate::support::dirs;

const FILE: &str = "config.yaml";

pub struct Config {
    /// `None` if there is no home folder.
    pub dir: Option<PathBuf>,
    /// Where each project's marks, folds and filters are kept. With `None` they are not.
    pub memories: Option<PathBuf>,
    pub theme: Arc<Theme>,
    pub keymap: Keymap,
    pub colors: Colors,
    pub ascii: bool,
    pub mouse: bool,
    pub zone: TimeZone,
    /// What was wrong with the files. The defaults stand in for it.
    pub problems: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    theme: Option<String>,
    ascii: Option<bool>,
    mouse: Option<bool>,
    keys: Option<keymap::Rebindings>,
}

impl Config {
    pub fn from_env() -> Self {
        let config =
            Self::load(dirs::config().ok(), |name| std::env::var(name).unwrap_or_default());
        Self { memories: dirs::state("ui").ok(), ..config }
    }

    pub fn load(dir: Option<PathBuf>, var: impl Fn(&str) -> String) -> Self {
        let mut problems = Vec::new();
        let file =
            read(dir.as_deref(), FILE).and_then(|text| parse(FILE, &text.unwrap_or_default()));
        let file: File =
            file.map_err(|error| problems.push(format!("{error:#}"))).unwrap_or_default();
        let (keymap, mistakes) = Keymap::new(file.keys.unwrap_or_default());
        problems.extend(mistakes.iter().map(|(line, what)| format!("{FILE}:{line}: {what}")));
        let theme = Theme::load(dir.as_deref(), file.theme.as_deref().unwrap_or(Theme::DEFAULT));
        let theme = theme.map_err(|error| problems.push(format!("{error:#}"))).unwrap_or_default();
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].map(&var).into_iter().find(|it| !it.is_empty());
        let utf8 = locale.is_some_and(|it| it.to_lowercase().replace('-', "").contains("utf8"));
        Self {
            dir,
            memories: None,
            theme: Arc::new(theme),
            keymap,
            colors: Colors::from_env(var),
            ascii: file.ascii.unwrap_or(!utf8),
            mouse: file.mouse.unwrap_or(true),
            zone: TimeZone::system(),
            problems,
        }
    }

    /// Rewrites the `theme:` line, and leaves the rest of the file as the user wrote it.
    pub fn save_theme(&self) -> Result<()> {
        let dir = self.dir.as_deref().context("there is no home folder")?;
        let old = read(Some(dir), FILE)?.unwrap_or_default();
        let name = &self.theme.name;
        let simple = name.chars().all(|it| it.is_ascii_alphabetic() || it == '-');
        let setting = if simple { format!("theme: {name}") } else { format!("theme: {name:?}") };
        let mut lines: Vec<&str> = old.lines().collect();
        match lines.iter().position(|line| line.starts_with("theme:")) {
            Some(at) => lines[at] = &setting,
            None => lines.push(&setting),
        }
        let new = lines.join("\n") + "\n";
        parse::<File>(FILE, &new)?;
        fs::create_dir_all(dir)?;
        Ok(fs::write(dir.join(FILE), new)?)
    }
}

/// `None` if there is no such file.
fn read(dir: Option<&Path>, file: &str) -> Result<Option<String>> {
    match dir.map(|dir| fs::read_to_string(dir.join(file))).transpose() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => Ok(text.context(file.to_owned())?.map(|text| text.replace('\u{feff}', ""))),
    }
}

fn parse<T: DeserializeOwned + Default>(file: &str, text: &str) -> Result<T> {
    let parsed = serde_saphyr::from_str::<Option<T>>(text).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line());
        let message = error.without_snippet().to_string();
        anyhow!("{file}:{line}: {}", message.split(" at line ").next().unwrap_or_default())
    });
    Ok(parsed?.unwrap_or_default())
}
