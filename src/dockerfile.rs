//! The images that a Dockerfile names, and the lines of its steps.
//!
//! Judging a Dockerfile is the builder's job, since `# syntax=` can name any dialect. So what does
//! not parse here is no error: it only ends the search.

use std::{collections::HashMap, ops::Range, str::Chars};

use anyhow::{Result, ensure};
use itertools::Itertools;
use parse_dockerfile::{Flag, Instruction, Keyword, Source, UnescapedString};

use crate::reference::Reference;

/// How deep `${A:-${B:-...}}` is followed.
const MAX_NESTING: usize = 32;
/// Far above any reference. It stops `ARG A=$A$A` from doubling without end.
const MAX_VALUE: usize = 4096;

/// What `FROM` and `COPY --from` name, less stages and `scratch`, with `ARG`s expanded.
pub fn images(text: &str, build_args: &[(String, String)]) -> Result<Vec<Reference>> {
    let is_instruction = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    ensure!(text.lines().any(is_instruction), "the Dockerfile has no instructions");
    let mentions = Dockerfile::parse(text, build_args).mentions;
    Ok(mentions.into_iter().map(|mention| mention.image).unique().collect())
}

/// The text with a value written into each declaration of an `ARG`, as if it were a build arg.
pub fn with_arg(text: &str, name: &str, value: &str) -> Result<String> {
    ensure!(!value.contains(['\n', '\r']), "its value has a line break");
    let mut text = text.trim_start_matches('\u{feff}').to_owned();
    let declaration = format!("{name}='{}'", value.replace('\'', r#"'"'"'"#));
    let declares = |word: &str| word.split('=').next() == Some(name);
    let mut edits = Vec::new();
    for instruction in parse_dockerfile::parse_iter(&text)? {
        if let Instruction::Arg(arg) = instruction?
            && words(&arg.arguments.value).any(declares)
        {
            let mut new =
                words(&arg.arguments.value).map(|w| if declares(w) { &declaration } else { w });
            edits.push((arg.arguments.span.clone(), new.join(" ")));
        }
    }
    ensure!(!edits.is_empty(), "the Dockerfile has no `ARG {name}`");
    edits.into_iter().rev().for_each(|(span, new)| text.replace_range(span, &new));
    Ok(text)
}

pub struct Dockerfile<'a> {
    text: &'a str,
    mentions: Vec<Mention>,
    mounted: Vec<Reference>,
    stages: Vec<Stage>,
    /// Every input other than the context is known to be one of its images.
    closed: bool,
}

struct Stage {
    /// In lower case. One that has none is `stage-N`, as in BuildKit's progress.
    name: String,
    /// Where each instruction that BuildKit numbers begins.
    steps: Vec<usize>,
}

struct Mention {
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
            closed: true,
        };
        let mut args = Args::default();
        let instructions = parse_dockerfile::parse_iter(text);
        file.closed = instructions.is_ok();
        for instruction in instructions.into_iter().flatten() {
            match instruction {
                Ok(Instruction::Arg(arg)) => {
                    args.declare(&arg.arguments.value, build_args, !file.stages.is_empty())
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
                    file.closed &= pinned || !add.src.iter().any(may_be_remote);
                }
                Ok(Instruction::Workdir(workdir)) => file.step(&workdir.workdir),
                Ok(_) => {}
                Err(_) => file.closed = false,
            }
        }
        file
    }

    /// Every image that a build may read. `None` if it may also read something else from outside
    /// its context, such as a URL.
    pub fn inputs(&self) -> Option<Vec<&Reference>> {
        let mentioned = self.mentions.iter().map(|mention| &mention.image);
        self.closed.then(|| mentioned.chain(&self.mounted).unique().collect())
    }

    /// The text with some images replaced. Every instruction stays on its line.
    pub fn rewrite(&self, replacement: impl Fn(&Reference) -> Option<String>) -> String {
        let mut text = self.text.to_owned();
        for Mention { image, span } in self.mentions.iter().rev() {
            if let Some(new) = replacement(image) {
                text.replace_range(span.clone(), &new);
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
            let same_tag = |m: &&Mention| m.image.tag.is_none() || m.image.tag == image.tag;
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
        Some(self.text[..offset].matches('\n').count() + 1)
    }

    fn step(&mut self, keyword: &Keyword) {
        if let Some(stage) = self.stages.last_mut() {
            stage.steps.push(keyword.span.start);
        }
    }

    fn mention(&mut self, word: &UnescapedString, args: &Args) {
        if let Some(image) = self.resolve(&word.value, args) {
            self.mentions.push(Mention { image, span: word.span.clone() });
        }
    }

    fn resolve(&mut self, word: &str, args: &Args) -> Option<Reference> {
        let name = args.expand(word);
        self.closed &= !(word.contains('$') && args.staged.iter().any(|arg| word.contains(arg)));
        let is_stage = |name: &String| {
            let named = self.stages.iter().any(|stage| stage.name.eq_ignore_ascii_case(name));
            named || name == "scratch" || name.parse::<usize>().is_ok()
        };
        if name.as_ref().is_some_and(is_stage) {
            return None;
        }
        let image = name.and_then(|name| Reference::parse(&name).ok());
        self.closed &= image.is_some();
        image
    }
}

fn flags<'a>(all: &'a [Flag<'a>], name: &'a str) -> impl Iterator<Item = &'a UnescapedString<'a>> {
    all.iter().filter(move |flag| flag.name.value == name).filter_map(|flag| flag.value.as_ref())
}

fn may_be_remote(source: &Source) -> bool {
    matches!(source, Source::Path(path) if path.value.contains([':', '$']))
}

/// Splits at white space outside quotes.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut escaped) = (None, false);
    let is_gap = move |c: char| {
        match quote {
            _ if std::mem::take(&mut escaped) => return false,
            None | Some('"') if c == '\\' => escaped = true,
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c.is_whitespace()
    };
    line.split(is_gap).filter(|word| !word.is_empty())
}

#[derive(Default)]
struct Args {
    /// `None` is a value that only the builder can work out.
    values: HashMap<String, Option<String>>,
    /// Those first declared inside a stage. Docker does not expand them in a later `FROM`, but Tilt
    /// does when it looks for a base to rewrite, and Tiltfiles rely on that.
    staged: Vec<String>,
}

impl Args {
    fn declare(&mut self, line: &str, build_args: &[(String, String)], in_stage: bool) {
        for word in words(line) {
            let (name, default) = word.split_once('=').map_or((word, None), |(n, d)| (n, Some(d)));
            let given = build_args.iter().find(|(key, value)| key == name && !value.is_empty());
            let given = given.map(|(_, value)| Some(value.clone()));
            if let Some(value) = given.or_else(|| default.map(|default| self.expand(default))) {
                match self.values.contains_key(name) {
                    true if in_stage => continue,
                    false if in_stage => self.staged.push(name.to_owned()),
                    _ => {}
                }
                self.values.insert(name.to_owned(), value);
            }
        }
    }

    fn expand(&self, word: &str) -> Option<String> {
        self.expand_until(&mut word.chars(), 0)
    }

    /// Expands up to the end or, inside `${...}`, the closing brace.
    fn expand_until(&self, rest: &mut Chars, depth: usize) -> Option<String> {
        let mut text = String::new();
        while let Some(c) = rest.next() {
            match c {
                '}' if depth > 0 => return Some(text),
                '"' => {}
                '\'' => text.extend(rest.take_while(|c| *c != '\'')),
                '\\' => text.extend(rest.next()),
                '$' if depth < MAX_NESTING => text += &self.substitute(rest, depth)?,
                _ => text.push(c),
            }
            if text.len() > MAX_VALUE {
                return None;
            }
        }
        (depth == 0).then_some(text)
    }

    fn substitute(&self, rest: &mut Chars, depth: usize) -> Option<String> {
        let braced = rest.peeking_take_while(|c| *c == '{').count() > 0;
        let name: String = rest.peeking_take_while(|c| c.is_alphanumeric() || *c == '_').collect();
        let value = match self.values.get(&name) {
            Some(value) => Some(value.clone()?),
            None if name.starts_with("TARGET") || name.starts_with("BUILD") => return None,
            None => None,
        };
        let (operator, value) = match if braced { rest.next()? } else { '}' } {
            '}' => return Some(value.unwrap_or_default()),
            ':' => (rest.next()?, value.filter(|value| !value.is_empty())),
            operator => (operator, value),
        };
        let word = self.expand_until(rest, depth + 1)?;
        match operator {
            '-' => Some(value.unwrap_or(word)),
            '+' => Some(value.map(|_| word).unwrap_or_default()),
            '?' => value,
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn names(text: &str, args: &[(&str, &str)]) -> String {
        let args: Vec<_> = args.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        images(text, &args).unwrap().iter().join(" ")
    }

    #[test]
    fn stages_and_scratch_are_not_images() {
        let text = "FROM go:1 AS Build\nFROM build\nFROM scratch\nCOPY --from=0 a b\n\
                    COPY --chown=1 --from=tools a b\nRUN --mount=from=other true\nFROM go:1";
        assert_eq!(names(text, &[]), "go:1 tools");
    }

    #[test]
    fn args_are_expanded_and_build_args_win() {
        let text = "ARG A=\"x\" B=${A}y\nARG C\nFROM $B:${C:-1}${A:+z}";
        assert_eq!(names(text, &[]), "xy:1z");
        assert_eq!(names(text, &[("A", "q"), ("C", "2")]), "qy:2z");
        let staged = "ARG A=a\nFROM x\nARG A=no B\nFROM $A/$B";
        assert_eq!(names(staged, &[("B", "b")]), "x a/b");
    }

    #[test]
    fn rewriting_touches_only_the_image() {
        let text = "\u{feff}ARG B=base\r\nfrom --platform=x $B as a\r\nCOPY --from=base a b\r\n";
        let rewritten = Dockerfile::parse(text, &[]).rewrite(|_| Some("new:1".into()));
        let expected = "ARG B=base\r\nfrom --platform=x new:1 as a\r\nCOPY --from=new:1 a b\r\n";
        assert_eq!(rewritten, expected);
    }

    #[test]
    fn inputs_are_unknown_when_something_is_fetched_or_not_understood() {
        let inputs = |text| Dockerfile::parse(text, &[]).inputs().map(|all| all.iter().join(" "));
        assert_eq!(inputs("FROM a\nRUN --mount=type=bind,from=b true").unwrap(), "a b");
        assert_eq!(inputs("FROM a\nADD https://example.com/x /"), None);
        assert_eq!(inputs("FROM a:1$TARGETARCH"), None);
        assert_eq!(inputs("FROM a\nINCLUDE b"), None);
    }

    #[test]
    fn steps_lead_back_to_their_lines() {
        let text = "FROM a AS one\nENV A=1\nRUN x \\\n y\nWORKDIR /\nFROM one\n\nCOPY . .\nRUN z";
        let file = Dockerfile::parse(text, &[]);
        assert_eq!(file.line_of_step("[one 2/3] RUN x y"), Some(3));
        assert_eq!(file.line_of_step("[linux/amd64 stage-1  1/2] COPY . ."), Some(8));
        assert_eq!(
            file.line_of_step("[internal] load metadata for docker.io/library/a:latest"),
            Some(1)
        );
        assert_eq!(file.line_of_step("exporting to image"), None);
    }

    #[test]
    fn a_value_written_into_an_arg_stays_text() {
        let text = with_arg("ARG A=\"x y\" B\nFROM $A\nARG A\nARG AB", "A", "it's $5").unwrap();
        let quoted = r#"A='it'"'"'s $5'"#;
        assert_eq!(text, format!("ARG {quoted} B\nFROM $A\nARG {quoted}\nARG AB"));
        assert!(with_arg("FROM a", "A", "$").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn replacing_nothing_changes_nothing(
            text in r#"((FROM |ARG |COPY --from=)[a${}:+='"é\\ -]{0,12}\n){1,4}"#
        ) {
            let file = Dockerfile::parse(&text, &[]);
            prop_assert_eq!(file.rewrite(|_| None), text.as_str());
            prop_assert!(file.rewrite(|_| Some("new".into())).lines().count() <= text.lines().count());
        }
    }
}
