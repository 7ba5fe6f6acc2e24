//! The steps at the end of a Dockerfile that no `RUN` follows, and what all other steps read.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use parse_dockerfile::{Flag, Instruction, Source};

use super::{
    args::Args,
    flags,
    reads::{BuildOptions, named},
};
use crate::formats::patterns::clean;

#[derive(Clone, Debug)]
pub struct Tail {
    /// Begins with a plain `COPY`, unless it is empty.
    pub steps: Vec<Step>,
    /// The other steps of every stage that is built.
    pub earlier: Vec<Step>,
}

/// An instruction that can change files.
#[derive(Clone, Debug)]
pub struct Step {
    pub line: usize,
    /// Clean patterns of all that it may read in the context. An empty one means everything.
    pub reads: Vec<String>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run,
    Workdir,
    Copy(Copying),
}

/// A `COPY` or an `ADD`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Copying {
    /// As written, with variables expanded. `None` if only the builder knows it.
    pub dest: Option<String>,
    /// It copies just what its step reads, in which `*` is the only wildcard.
    pub is_plain: bool,
    pub is_add: bool,
    pub is_linked: bool,
    pub has_owner: bool,
    pub mode: Option<u32>,
}

impl Step {
    pub fn plain_copy(&self) -> Option<&Copying> {
        match &self.action {
            Action::Copy(copying) if copying.is_plain => Some(copying),
            _ => None,
        }
    }
}

impl BuildOptions {
    /// An error says what keeps the steps from being known.
    pub fn tail(&self, text: &str) -> Result<Tail> {
        let text = &super::parsable(text.trim_start_matches('\u{feff}'));
        check_dialect(text)?;
        let is_set =
            |(name, value): &(String, String)| name == "BUILDKIT_SYNTAX" && !value.is_empty();
        ensure!(!self.build_args.iter().any(is_set), "BUILDKIT_SYNTAX names a dialect of its own");
        let file = parse_dockerfile::parse(text)?;
        for instruction in &file.instructions {
            if let Instruction::Onbuild(onbuild) = instruction {
                bail!("line {} is an ONBUILD", line_at(text, onbuild.onbuild.span.start));
            }
        }
        let stages = self.stages(&file, text)?;
        let mut built = self.built(&stages);
        let users = |built: &[usize], stage| {
            let uses = built.iter().flat_map(|user| &stages[*user].uses);
            uses.filter(|name| named(&stages, name.as_deref()).contains(&stage)).count()
        };
        // A stage that serves only as the base of the image is a part of it.
        let mut chain = Vec::from_iter(built.first().copied());
        while let Some(&child) = chain.last()
            && let Some(from) = &stages[child].uses[0]
            && from.parse::<usize>().is_err()
            && let [parent] = named(&stages[..child], Some(from))[..]
            && stages[parent].name.is_some_and(|name| name.eq_ignore_ascii_case(from))
            && users(&built, parent) == 1
        {
            chain.push(parent);
        }
        built.retain(|stage| !chain.contains(stage));
        let steps_of = |stage: &usize| stages[*stage].steps.clone();
        let mut earlier: Vec<_> = chain.iter().rev().flat_map(steps_of).collect();
        let start =
            earlier.iter().rposition(|step| step.action == Action::Run).map_or(0, |at| at + 1);
        let others = earlier[start..].iter().take_while(|step| step.plain_copy().is_none()).count();
        let steps = earlier.split_off(start + others);
        earlier.extend(built.iter().flat_map(steps_of));
        earlier.sort_by_key(|step| step.line);
        Ok(Tail { steps, earlier })
    }
}

/// Any version of Docker's own dialect will do, since the engine does the copying for all of them.
fn check_dialect(text: &str) -> Result<()> {
    let comments = text.lines().map_while(|line| line.trim().strip_prefix('#'));
    for (index, comment) in comments.enumerate() {
        let Some((key, value)) = comment.split_once('=') else { continue };
        let (line, value) = (index + 1, value.trim());
        match &*key.trim().to_lowercase() {
            "syntax" => {
                let name = value.trim_start_matches("docker.io/").split([':', '@']).next();
                ensure!(
                    name == Some("docker/dockerfile"),
                    "line {line} names a dialect of its own"
                );
            }
            "escape" => ensure!(value == "\\", "line {line} changes the escape character"),
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

impl Copying {
    pub(super) fn new(options: &[Flag], sources: &[Source], dest: &str, vars: &Args) -> Self {
        // The builder's own variables expand to wildcards, which stand for one unknown value.
        let exact =
            |word: &str| vars.expand(word).filter(|it| !(word.contains('$') && it.contains('*')));
        let is_plain_source = |source: &Source| {
            let Source::Path(path) = source else { return false };
            exact(&path.value).is_some_and(|path| {
                !path.contains(['?', '[', '\\', ':', '@'])
                    && !path.is_empty()
                    && !clean(Path::new(&path)).starts_with("..")
            })
        };
        let octal = |mode: String| u32::from_str_radix(&mode, 8).ok().filter(|mode| *mode <= 0o777);
        let mode = flags(options, "chmod").next().and_then(|mode| octal(exact(&mode.value)?));
        let is_known = |flag: &Flag| match &*flag.name.value {
            "chown" => true,
            "chmod" => mode.is_some(),
            "link" => flag.value.as_ref().is_none_or(|value| value.value == "true"),
            _ => false,
        };
        let has = |name| options.iter().any(|flag| flag.name.value == name);
        let dest = exact(dest).filter(|dest| !dest.is_empty());
        Self {
            is_plain: dest.is_some()
                && options.iter().all(is_known)
                && sources.iter().all(is_plain_source),
            dest,
            is_add: false,
            is_linked: has("link"),
            has_owner: has("chown"),
            mode,
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// The lines of the tail, with `!` after a step that is no plain copy, then what the others read.
    fn split(text: &str) -> String {
        let tail = match BuildOptions::default().tail(text) {
            Ok(tail) => tail,
            Err(error) => return error.to_string(),
        };
        let mark = |step: &Step| format!("{}{}", step.line, step.plain_copy().map_or("!", |_| ""));
        let mut reads = tail.earlier.iter().flat_map(|step| &step.reads).map(|it| format!("/{it}"));
        format!("{} | {}", tail.steps.iter().map(mark).join(" "), reads.join(" "))
    }

    #[test]
    fn the_tail_begins_at_the_first_plain_copy_after_the_last_run() {
        for (text, expected) in [
            (
                "FROM a\nCOPY p.json .\nRUN x\nWORKDIR /w\nCOPY . .\nWORKDIR /v\nCMD y",
                "5 6! | /p.json",
            ),
            ("FROM a\nCOPY . .\nRUN --mount=source=m,target=/m x", " | / /m"),
            ("FROM a AS b\nCOPY s .\nFROM a\nCOPY t .\nCOPY --from=b s .", "4 5! | /s"),
            ("FROM a AS b\nCOPY s .\nFROM a AS unused\nCOPY u .\nFROM b\nADD t .", "2 6 | "),
            ("FROM a AS b\nCOPY s .\nFROM b\nCOPY --from=b s t\nCOPY u .", "5 | /s"),
            ("FROM a\nCOPY s/$UNKNOWN .\nCOPY --exclude=x t .\nCOPY u $UNKNOWN", " | /s/* / /t /u"),
            ("FROM a\nARG V=v TARGETARCH\nCOPY $V .\nCOPY $TARGETARCH .\nCOPY ? .", "3 4! 5! | "),
            ("FROM a\nARG TARGETVARIANT\nCOPY b/$TARGETVARIANT/c .", " | /b/*/c /"),
            ("FROM a\nCOPY --chmod=644 --link s .\nCOPY --chmod=u+x t .", "2 3! | "),
            ("# syntax=docker/dockerfile:1.7\r\nFROM a\r\nCOPY s .", "3 | "),
            (
                "#!/bin/x\n# SYNTAX = docker/dockerfile-x\nFROM a",
                "line 2 names a dialect of its own",
            ),
            ("FROM a AS b\nONBUILD RUN x\nFROM b", "line 2 is an ONBUILD"),
        ] {
            assert_eq!(split(text), expected, "{text}");
        }
    }
}
