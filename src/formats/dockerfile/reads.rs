//! What a Dockerfile reads of its context, for a builder that cannot ask for it.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use itertools::Itertools;
use parse_dockerfile::{Flag, Instruction, Source};

use super::{
    args::Args,
    flags,
    tail::{Action, Copying, Step, line_at},
};
use crate::formats::{patterns::clean, reference::Reference};

/// One source of a `COPY`, an `ADD` or a bind mount.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ContextRead {
    /// A clean path pattern, relative to the context. An empty one means the whole context.
    pub pattern: String,
    /// The patterns to leave out, relative to `pattern`.
    pub except: Vec<String>,
}

/// What an image hands down to a stage that is built on it.
#[derive(Default)]
pub struct BaseImage {
    pub env: Vec<String>,
    /// Its `ONBUILD` instructions.
    pub triggers: Vec<String>,
}

/// All that decides what a Dockerfile reads, besides its text.
#[derive(Default)]
pub struct BuildOptions {
    pub build_args: Vec<(String, String)>,
    pub target: Option<String>,
    /// The builder builds every stage before the target, needed or not.
    pub builds_unused_stages: bool,
    pub bases: HashMap<Reference, BaseImage>,
}

#[derive(Default)]
pub(super) struct Stage<'a, 'text> {
    pub name: Option<&'a str>,
    vars: Args,
    triggers: Vec<&'a Instruction<'text>>,
    /// The stages or images that this stage uses, its base first. `None` is a name that only the
    /// builder knows.
    pub uses: Vec<Option<String>>,
    reads: Vec<ContextRead>,
    /// The instruction at hand has a source with a variable that only the builder knows.
    has_guessed: bool,
    pub steps: Vec<Step>,
}

impl BuildOptions {
    /// A source with a variable that only the builder knows becomes a pattern for all it may be.
    pub fn reads(&self, text: &str) -> Result<Vec<ContextRead>> {
        let text = &super::parsable(text.trim_start_matches('\u{feff}'));
        let file = parse_dockerfile::parse(text)?;
        let stages = self.stages(&file, text)?;
        let built = self.built(&stages).into_iter().sorted();
        Ok(built.flat_map(|stage| stages[stage].reads.clone()).unique().collect())
    }

    pub(super) fn stages<'a, 'text>(
        &self,
        file: &'a parse_dockerfile::Dockerfile<'text>,
        text: &str,
    ) -> Result<Vec<Stage<'a, 'text>>> {
        let (given, mut global) = (Args::given(&self.build_args), Args::default());
        file.global_args().for_each(|arg| global.declare(&arg.arguments.value, &given));
        let mut stages: Vec<Stage> = Vec::new();
        for written in file.stages() {
            let from = global.expand(&written.from.image.value);
            let parents = named(&stages, from.as_deref());
            let image =
                from.as_deref().and_then(|from| self.bases.get(&Reference::parse(from).ok()?));
            let vars = match (from.as_deref(), &parents[..]) {
                (Some(_), &[parent]) => stages[parent].vars.clone(),
                (Some("scratch"), _) => Args::default(),
                _ => Args::of_image(image.map(|image| &image.env[..])),
            };
            let name = written.from.as_.as_ref().map(|(_, name)| &*name.value);
            let mut stage = Stage { name, vars, uses: vec![from], ..Stage::default() };

            let triggers = image.into_iter().flat_map(|image| &image.triggers).join("\n");
            let triggers = super::parsable(&format!("FROM scratch\n{triggers}"));
            let of_image = parse_dockerfile::parse(&triggers)?.instructions;
            let of_parents = parents.iter().flat_map(|parent| stages[*parent].triggers.clone());
            of_image.iter().for_each(|trigger| stage.follow(trigger, &triggers, &given, &global));
            for instruction in of_parents.chain(written.instructions) {
                match instruction {
                    Instruction::Onbuild(later) => stage.triggers.push(&later.instruction),
                    _ => stage.follow(instruction, text, &given, &global),
                }
            }
            stages.push(stage);
        }
        Ok(stages)
    }

    /// The stages that are built, the target first. There are none if the target is no stage, which
    /// the builder reports.
    pub(super) fn built(&self, stages: &[Stage]) -> Vec<usize> {
        let mut built = match &self.target {
            Some(target) => named(stages, Some(target)),
            None => Vec::from_iter(stages.len().checked_sub(1)),
        };
        let mut next = 0;
        while let Some(&stage) = built.get(next) {
            let unused = self.builds_unused_stages.then_some(&None);
            for name in stages[stage].uses.iter().chain(unused) {
                let among = if name.is_some() { stages } else { &stages[..stage] };
                built.extend(named(among, name.as_deref()));
            }
            built = built.into_iter().unique().collect();
            next += 1;
        }
        built
    }
}

/// The stages that a name or a number may mean.
pub(super) fn named(stages: &[Stage], name: Option<&str>) -> Vec<usize> {
    let Some(name) = name.filter(|name| !name.contains('*')) else {
        return (0..stages.len()).collect();
    };
    let is_named = |stage: &Stage| stage.name.is_some_and(|own| own.eq_ignore_ascii_case(name));
    let numbered = name.parse().ok().filter(|number| *number < stages.len());
    Vec::from_iter(stages.iter().position(is_named).or(numbered))
}

impl Stage<'_, '_> {
    /// `text` is what the instruction was parsed from.
    fn follow(&mut self, instruction: &Instruction, text: &str, given: &Args, global: &Args) {
        let earlier_reads = self.reads.len();
        let (keyword, action) = match instruction {
            Instruction::Arg(arg) => {
                return self.vars.declare_in_stage(&arg.arguments.value, given, global);
            }
            Instruction::Env(env) => return self.vars.set_env(&env.arguments.value),
            Instruction::Copy(copy) => {
                self.copy(&copy.options, &copy.src);
                let copying = Copying::new(&copy.options, &copy.src, &copy.dest.value, &self.vars);
                (&copy.copy, Action::Copy(copying))
            }
            Instruction::Add(add) => {
                self.copy(&add.options, &add.src);
                let copying = Copying::new(&add.options, &add.src, &add.dest.value, &self.vars);
                (&add.add, Action::Copy(Copying { is_add: true, ..copying }))
            }
            Instruction::Run(run) => {
                flags(&run.options, "mount").for_each(|it| self.mount(&it.value));
                (&run.run, Action::Run)
            }
            Instruction::Workdir(workdir) => (&workdir.workdir, Action::Workdir),
            _ => return,
        };
        let patterns = self.reads[earlier_reads..].iter().map(|read| read.pattern.clone());
        let reads =
            patterns.chain(std::mem::take(&mut self.has_guessed).then(String::new)).collect();
        self.steps.push(Step { line: line_at(text, keyword.span.start), reads, action });
    }

    fn copy(&mut self, options: &[Flag], sources: &[Source]) {
        if let Some(from) = flags(options, "from").next() {
            return self.use_stage(&from.value);
        }
        let excludes = flags(options, "exclude").filter_map(|it| self.vars.expand(&it.value));
        let excludes = excludes.collect_vec();
        // With these, an exclusion does not simply cut from the source's own folder.
        let is_plain = options.iter().all(|flag| flag.name.value != "parents")
            && excludes.iter().all(|exclude| !exclude.starts_with('!'));
        for source in sources {
            let Source::Path(path) = source else { continue };
            let path = self.widened(&path.value);
            let is_exact = is_plain && !path.contains(['*', '?', '[']);
            if !path.contains("://") && !path.starts_with("git@") {
                self.read(&path, if is_exact { excludes.clone() } else { Vec::new() });
            }
        }
    }

    fn mount(&mut self, fields: &str) {
        let fields =
            fields.split(',').filter_map(|field| field.trim_matches(['"', '\'']).split_once('='));
        let fields: HashMap<_, _> =
            fields.map(|(key, value)| (key.to_lowercase(), value)).collect();
        if let Some(from) = fields.get("from") {
            self.use_stage(from);
        } else if fields.get("type").is_none_or(|kind| kind.eq_ignore_ascii_case("bind")) {
            let source = fields.get("source").or(fields.get("src")).unwrap_or(&".");
            // A mount takes no patterns, so its brackets are part of a name.
            let source = self.widened(source).replace('[', "[[]");
            self.read(&source, Vec::new());
        }
    }

    fn use_stage(&mut self, name: &str) {
        self.uses.push(self.vars.expand(name));
    }

    fn widened(&mut self, path: &str) -> String {
        // A wildcard stands in for a variable of the platform, which may also be empty.
        let expanded = self.vars.expand(path);
        self.has_guessed |=
            expanded.as_ref().is_none_or(|it| it.contains('*') && path.contains('$'));
        expanded.unwrap_or_else(|| {
            let mut starts = path.rmatch_indices('$').map(|(at, _)| &path[..at]);
            starts.find_map(|start| self.vars.expand(start)).unwrap_or_default() + "*"
        })
    }

    fn read(&mut self, path: &str, except: Vec<String>) {
        let path = clean(&Path::new("/").join(path));
        self.reads.push(ContextRead { pattern: path.to_string_lossy()[1..].to_owned(), except });
    }
}
