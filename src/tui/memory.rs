//! What the UI remembers of each project from one start to the next: marks, folds, filters and the
//! inputs of buttons. It is one private JSON file, and a damaged one is as good as none.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    jobs::Spawner,
    list::Arrangement,
    log::{Filter, Origin},
};
use crate::{
    logs::{Level, Pattern},
    model::{Button, Field},
    support::dirs,
};

/// An input whose name has one of these is never written to the disk.
const SECRET_WORDS: [&str; 6] = ["pass", "pwd", "secret", "token", "key", "credential"];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    pub list: Arrangement,
    pub side_by_side: bool,
    pub log: LogFilter,
    pub inputs: Inputs,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogFilter {
    pattern: String,
    is_regex: bool,
    level: usize,
    origin: Origin,
}

impl LogFilter {
    pub fn of(filter: &Filter) -> Self {
        let pattern = filter.patterns.first().map(|it| (it.typed.clone(), it.is_regex));
        let (pattern, is_regex) = pattern.unwrap_or_default();
        Self { pattern, is_regex, level: filter.level as usize, origin: filter.origin.clone() }
    }

    pub fn restore(&self, filter: &mut Filter) {
        let pattern = Pattern::filter(&self.pattern, self.is_regex).ok();
        filter.patterns = Vec::from_iter(pattern.filter(|it| !it.typed.is_empty()));
        filter.level = [Level::Info, Level::Warn, Level::Error][self.level.min(2)];
        filter.origin = self.origin.clone();
    }
}

/// The values that each button was last pressed with, by the names of the button and the input.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs(BTreeMap<String, BTreeMap<String, String>>);

impl Inputs {
    /// Keeps only what differs from the `declared` button, so that a changed default takes effect.
    pub fn note(&mut self, pressed: &Button, declared: Option<&Button>) {
        let changed =
            pressed.inputs.iter().filter(|it| !declared.is_some_and(|b| b.inputs.contains(it)));
        let values = changed.filter_map(|input| {
            let name = format!("{} {}", input.name, input.label).to_lowercase();
            let value = match &input.field {
                Field::Text { .. } if SECRET_WORDS.iter().any(|it| name.contains(it)) => {
                    return None;
                }
                Field::Text { value, .. } => value.clone(),
                Field::Bool(on) => on.to_string(),
                Field::Choice { choices, chosen } => choices.get(*chosen)?.clone(),
                Field::Hidden(_) => return None,
            };
            Some((input.name.clone(), value))
        });
        self.0.insert(pressed.name.clone(), values.collect());
        self.0.retain(|_, values| !values.is_empty());
    }

    pub fn restore(&self, button: &mut Button) {
        for input in &mut button.inputs {
            let Some(kept) = self.0.get(&button.name).and_then(|it| it.get(&input.name)) else {
                continue;
            };
            match &mut input.field {
                Field::Text { value, .. } => value.clone_from(kept),
                Field::Bool(on) => *on = kept.parse().unwrap_or(*on),
                Field::Choice { choices, chosen } => {
                    *chosen = choices.iter().position(|it| it == kept).unwrap_or(*chosen);
                }
                Field::Hidden(_) => {}
            }
        }
    }
}

pub struct Memory {
    latest: Remembered,
    file: Option<Arc<File>>,
}

struct File {
    path: PathBuf,
    unwritten: Mutex<Option<Vec<u8>>>,
    /// Held while writing, so that the latest text is written last.
    writing: Mutex<()>,
}

impl Memory {
    pub fn open(dir: Option<&Path>, tiltfile: &Path) -> Self {
        let path = dir.map(|dir| dir.join(dirs::key(tiltfile) + ".json"));
        let read = |path| serde_json::from_slice(&fs::read(path).ok()?).ok();
        let latest = path.as_ref().and_then(read).unwrap_or_default();
        let file =
            path.map(|path| File { path, unwritten: <_>::default(), writing: <_>::default() });
        Self { latest, file: file.map(Arc::new) }
    }

    pub fn latest(&self) -> &Remembered {
        &self.latest
    }

    /// Writes it in the background, if it has changed.
    pub fn keep(&mut self, now: Remembered, jobs: &Spawner) {
        if let Some(file) = self.file.clone().filter(|_| now != self.latest) {
            *file.unwritten.lock() = serde_json::to_vec(&now).ok();
            jobs.spawn(move |_| drop(file.write())).disarm();
        }
        self.latest = now;
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.file.iter().for_each(|file| drop(file.write()));
    }
}

impl File {
    /// A full disk only makes the UI forget.
    fn write(&self) -> io::Result<()> {
        let _turn = self.writing.lock();
        let Some(text) = self.unwritten.lock().take() else { return Ok(()) };
        let mut new = tempfile::NamedTempFile::new_in(self.path.with_file_name(""))?;
        new.write_all(&text)?;
        new.persist(&self.path)?;
        Ok(())
    }
}
