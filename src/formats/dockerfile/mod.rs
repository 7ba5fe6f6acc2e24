//! The images and files that a Dockerfile names, and the lines of its steps.
//!
//! Judging a Dockerfile is the builder's job, since `# syntax=` can name any dialect. So what does
//! not parse here is no error: it only ends the search.

mod args;
mod reads;
mod tail;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::{Result, ensure};
use itertools::Itertools;
use parse_dockerfile::{Flag, Instruction, Keyword, Source, UnescapedString};

use self::args::Args;
pub use self::{
    args::with_arg,
    reads::{BaseImage, BuildOptions, ContextRead},
    tail::{Action, Copying, Step, Tail},
};
use crate::formats::reference::Reference;

/// What `FROM` and `COPY --from` name, less stages and `scratch`, with `ARG`s expanded.
pub fn images(text: &str, build_args: &[(String, String)]) -> Result<Vec<Reference>> {
    let is_instruction = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    ensure!(text.lines().any(is_instruction), "the Dockerfile has no instructions");
    let mentions = Dockerfile::parse(text, build_args).mentions;
    Ok(mentions.into_iter().map(|mention| mention.image).unique().collect())
}

/// The parser refuses `ENTRYPOINT []`, which is how an image drops that of its base. So that becomes a
/// `CMD` of the same length, and every position stays as it was.
pub fn parsable(text: &str) -> String {
    const KEYWORD: &str = "ENTRYPOINT";
    let line = |line: &str| {
        let words = line.split_whitespace().join("").to_ascii_uppercase();
        let is_reset = words.trim_start_matches("ONBUILD").strip_prefix(KEYWORD) == Some("[]");
        let stand_in = |line: String| line.replace(KEYWORD, "CMD       ");
        if is_reset { stand_in(line.to_ascii_uppercase()) } else { line.to_owned() }
    };
    text.split_inclusive('\n').map(line).collect()
}

pub struct Dockerfile<'a> {
    text: &'a str,
    mentions: Vec<ImageMention>,
    mounted: Vec<Reference>,
    stages: Vec<Stage>,
    /// Every input other than the context is known to be one of its images.
    knows_all_inputs: bool,
}

struct Stage {
    /// The name is in lower case. A stage without one is `stage-N`, as in BuildKit's progress.
    name: String,
    /// Where each instruction that BuildKit numbers begins.
    steps: Vec<usize>,
}

/// Docker expands only the `ARG`s before the first `FROM`. Tilt, looking for a base to rewrite, takes
/// every build arg and every earlier `ARG`, and some Dockerfiles build only for that reason.
struct VisibleArgs {
    to_docker: Args,
    to_tilt: Args,
}

struct ImageMention {
    image: Reference,
    span: Range<usize>,
}

impl<'a> Dockerfile<'a> {
    pub fn parse(text: &'a str, build_args: &[(String, String)]) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let mut file = Self {
            text,
            mentions: Vec::new(),
            mounted: Vec::new(),
            stages: Vec::new(),
            knows_all_inputs: true,
        };
        let given = Args::given(build_args);
        let mut args = VisibleArgs { to_docker: Args::default(), to_tilt: Args::given(build_args) };
        let parsable = parsable(text);
        let instructions = parse_dockerfile::parse_iter(&parsable);
        file.knows_all_inputs = instructions.is_ok();
        for instruction in instructions.into_iter().flatten() {
            match instruction {
                Ok(Instruction::Arg(arg)) => {
                    if file.stages.is_empty() {
                        args.to_docker.declare(&arg.arguments.value, &given);
                    }
                    args.to_tilt.supplement(&arg.arguments.value);
                }
                Ok(Instruction::From(from)) => {
                    file.mention(&from.image, &args);
                    let unnamed = format!("stage-{}", file.stages.len());
                    let name = from.as_.map_or(unnamed, |(_, name)| name.value.to_lowercase());
                    file.stages.push(Stage { name, steps: vec![from.from.span.start] });
                }
                Ok(Instruction::Copy(copy)) => {
                    file.step(&copy.copy);
                    flags(&copy.options, "from").for_each(|from| file.mention(from, &args))
                }
                Ok(Instruction::Run(run)) => {
                    file.step(&run.run);
                    let fields = flags(&run.options, "mount").flat_map(|m| m.value.split(','));
                    for from in fields.filter_map(|field| field.strip_prefix("from=")) {
                        let image = file.resolve(from, &args);
                        file.mounted.extend(image);
                    }
                }
                Ok(Instruction::Add(add)) => {
                    file.step(&add.add);
                    let pinned = flags(&add.options, "checksum").next().is_some();
                    file.knows_all_inputs &= pinned || !add.src.iter().any(may_be_remote);
                }
                Ok(Instruction::Workdir(workdir)) => file.step(&workdir.workdir),
                Ok(_) => {}
                Err(_) => file.knows_all_inputs = false,
            }
        }
        file
    }

    /// Every image that a build may read. `None` if it may also read something else from outside
    /// its context, such as a URL.
    pub fn inputs(&self) -> Option<Vec<&Reference>> {
        let mentioned = self.mentions.iter().map(|mention| &mention.image);
        self.knows_all_inputs.then(|| mentioned.chain(&self.mounted).unique().collect())
    }

    /// The text with some images replaced. Every instruction stays on its line.
    pub fn rewrite(&self, replacement: impl Fn(&Reference) -> Option<String>) -> String {
        let mut text = self.text.to_owned();
        for ImageMention { image, span } in self.mentions.iter().rev() {
            if let Some(new) = replacement(image) {
                // A line that was continued inside the name is continued before the new one.
                let old = &self.text[span.clone()];
                let continuation = if old.contains('`') { "`\n" } else { "\\\n" };
                let breaks = continuation.repeat(old.matches('\n').count());
                text.replace_range(span.clone(), &(breaks + &new));
            }
        }
        text
    }

    /// The line behind a step that BuildKit calls `[build 2/5] RUN make`, or
    /// `[internal] load metadata for IMAGE`.
    pub fn line_of_step(&self, name: &str) -> Option<usize> {
        let (label, action) = name.strip_prefix('[')?.split_once("] ")?;
        let offset = if let Some(image) = action.strip_prefix("load metadata for ") {
            let image = Reference::parse(image).ok()?;
            let same_tag = |m: &&ImageMention| m.image.tag.is_none() || m.image.tag == image.tag;
            self.mentions.iter().filter(same_tag).find(|m| m.image.same_name(&image))?.span.start
        } else {
            let mut words = label.split_whitespace().rev();
            let (number, total) = words.next()?.split_once('/')?;
            let stage = words.next();
            let stage =
                self.stages.iter().find(|s| Some(&*s.name) == stage).or(self.stages.last())?;
            // Count from the end: not every `FROM` is a step, and `ONBUILD` adds some at the start.
            let from_end = total.parse::<usize>().ok()?.checked_sub(number.parse().ok()?)?;
            *stage.steps.iter().nth_back(from_end).or(stage.steps.first())?
        };
        Some(tail::line_at(self.text, offset))
    }

    fn step(&mut self, keyword: &Keyword) {
        if let Some(stage) = self.stages.last_mut() {
            stage.steps.push(keyword.span.start);
        }
    }

    fn mention(&mut self, word: &UnescapedString, args: &VisibleArgs) {
        if let Some(image) = self.resolve(&word.value, args) {
            self.mentions.push(ImageMention { image, span: word.span.clone() });
        }
    }

    fn resolve(&mut self, word: &str, args: &VisibleArgs) -> Option<Reference> {
        let name = args.to_docker.expand(word);
        let is_stage = |name: &String| {
            let named = self.stages.iter().any(|stage| stage.name.eq_ignore_ascii_case(name));
            named || name == "scratch" || name.parse::<usize>().is_ok()
        };
        if name.as_ref().is_some_and(is_stage) {
            return None;
        }
        let image = name.and_then(|name| Reference::parse(&name).ok());
        self.knows_all_inputs &= image.is_some();
        image.or_else(|| Reference::parse(&args.to_tilt.expand(word)?).ok())
    }
}

fn flags<'a>(all: &'a [Flag<'a>], name: &'a str) -> impl Iterator<Item = &'a UnescapedString<'a>> {
    all.iter().filter(move |flag| flag.name.value == name).filter_map(|flag| flag.value.as_ref())
}

fn may_be_remote(source: &Source) -> bool {
    matches!(source, Source::Path(path) if path.value.contains([':', '$']))
}
