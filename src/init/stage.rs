//! What the stage that a Dockerfile ends in says about the running container: its ports, and where
//! the project's files are.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use parse_dockerfile::{Command, Flag, Instruction, Source, Stage};

use super::{
    dockerfile::matching,
    text::{self, call, list, one_or_list, quote},
};
use crate::formats::patterns::clean;

#[derive(Clone, Default)]
pub struct FinalStage {
    pub exposed: Vec<u16>,
    /// Relative, as long as it depends on that of the base image.
    workdir: PathBuf,
    /// Each source pattern in the context, with its destination.
    copies: Vec<(String, PathBuf)>,
    /// The commands after the last copy, which an edit makes Docker run again.
    reruns: Vec<String>,
}

/// The stages that have a name, except the last, which needs no `target`.
pub fn names(text: &str) -> Vec<String> {
    let Ok(file) = parse_dockerfile::parse(text) else { return Vec::new() };
    let earlier = file.stages().take(file.stages().count().saturating_sub(1));
    earlier.filter_map(|stage| name(&stage).map(str::to_owned)).collect()
}

fn name<'a>(stage: &Stage<'_, 'a>) -> Option<&'a str> {
    stage.from.as_.as_ref().map(|(_, name)| &*name.value)
}

impl FinalStage {
    /// `None` if the Dockerfile cannot be parsed, or has no such target.
    pub fn of(text: &str, target: Option<&str>) -> Option<Self> {
        let file = parse_dockerfile::parse(text).ok()?;
        let mut stages: Vec<(Option<&str>, Self)> = Vec::new();
        let find = |stages: &[(Option<&str>, Self)], wanted: &str| {
            let is_wanted = |name: &str| name.eq_ignore_ascii_case(wanted);
            stages.iter().find(|(name, _)| name.is_some_and(is_wanted)).map(|(_, it)| it.clone())
        };
        for stage in file.stages() {
            let mut this = find(&stages, &stage.from.image.value).unwrap_or_default();
            stage.instructions.iter().for_each(|instruction| this.follow(instruction));
            stages.push((name(&stage), this));
        }
        match target {
            Some(target) => find(&stages, target),
            None => stages.pop().map(|(_, last)| last),
        }
    }

    fn follow(&mut self, instruction: &Instruction) {
        match instruction {
            Instruction::Workdir(it) => self.workdir = self.resolve(&it.arguments.value),
            Instruction::Copy(it) => self.copy(&it.options, &it.src, &it.dest.value),
            Instruction::Add(it) => self.copy(&it.options, &it.src, &it.dest.value),
            Instruction::Expose(it) => {
                let ports = it.arguments.iter().map(|port| port.value.trim_end_matches("/tcp"));
                self.exposed
                    .extend(ports.filter_map(|it| it.parse().ok()).filter(|it: &u16| *it > 0));
            }
            Instruction::Run(it) if it.here_docs.is_empty() => {
                if let Command::Shell(script) = &it.arguments {
                    let words = script.value.split_whitespace().filter(|word| *word != "\\");
                    self.reruns.push(words.format(" ").to_string());
                }
            }
            _ => {}
        }
    }

    fn resolve(&self, path: &str) -> PathBuf {
        clean(&self.workdir.join(path))
    }

    fn copy(&mut self, options: &[Flag], sources: &[Source], destination: &str) {
        let destination = self.resolve(destination);
        let is_known = destination.is_absolute() && !destination.to_string_lossy().contains('$');
        if is_known && options.iter().all(|flag| flag.name.value != "from") {
            for source in sources {
                let Source::Path(source) = source else { continue };
                self.copies.push((source.value.to_string(), destination.clone()));
            }
            self.reruns.clear();
        }
    }

    /// The argument that would sync what it copies, or `None` if it copies no folder. A file that
    /// is copied on its own is taken for a list of dependencies, whose change needs a build.
    pub fn live_update(&self, context: &Path, root: &Path, after: &[&str]) -> Option<String> {
        let copied = self.copies.iter().flat_map(|(pattern, to)| {
            matching(context, pattern).into_iter().map(move |from| (from, to))
        });
        let (folders, files): (Vec<_>, Vec<_>) = copied.partition(|(from, _)| from.is_dir());
        folders.first()?;
        let is_synced = |file: &Path| folders.iter().any(|(dir, _)| file.starts_with(dir));
        let rebuilding = files.iter().filter(|(file, _)| is_synced(file));
        let rebuilding = rebuilding.map(|(file, _)| text::path(file, root)).unique().collect_vec();

        let fall_back =
            (!rebuilding.is_empty()).then(|| call("fall_back_on", &[one_or_list(&rebuilding)]));
        let syncs = folders.iter().map(|(from, to)| {
            call("sync", &[text::path(from, root), quote(&to.to_string_lossy())])
        });
        let runs = self.reruns.iter().map(|script| call("run", &[quote(script)]));
        let steps = fall_back.into_iter().chain(syncs).chain(runs);
        let steps = steps.chain(after.iter().map(|step| (*step).to_owned())).collect_vec();
        Some(format!("live_update={}", list(&steps)))
    }
}
