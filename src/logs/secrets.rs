//! Replaces secrets before they reach the disk.

use std::{borrow::Cow, collections::BTreeMap, ops::Bound, sync::OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};

/// As in Tilt: scrubbing shorter values would mangle ordinary text.
const SHORTEST: usize = 5;
/// A longer value is a file, and no part of a login.
const LONGEST_ENCODED: usize = 256;

#[derive(Clone, Default)]
pub struct Secrets {
    replacements: BTreeMap<Vec<u8>, String>,
    /// Built on first use, since secrets come in batches.
    finder: OnceLock<Finder>,
}

#[derive(Clone)]
struct Finder {
    automaton: AhoCorasick,
    /// Whether a secret starts with these two bytes.
    starts: Vec<bool>,
}

impl Secrets {
    pub fn add(&mut self, name: &str, key: &str, value: &[u8]) {
        if value.len() < SHORTEST {
            return;
        }
        // A value read from a file ends in a newline, which a program may well leave off.
        let core = Some(value.trim_ascii()).filter(|core| core.len() >= SHORTEST).unwrap_or(value);
        let through_a_terminal = core.split(|&byte| byte == b'\n').collect::<Vec<_>>();
        let through_a_terminal = through_a_terminal.join(&b"\r\n"[..]);
        let quoted = |text: &str| format!("{text:?}");
        let inside = |text: &str, quotes: usize| text[quotes..text.len() - quotes].into();
        let once = quoted(&String::from_utf8_lossy(core));
        let replacement = format!("[redacted secret {name}:{key}]");
        let forms = [
            core.to_vec(),
            through_a_terminal,
            BASE64_STANDARD.encode(value).into(),
            // In a quoted command, and in a message that quotes that.
            inside(&once, 1),
            inside(&quoted(&once), 3),
            // It stands for itself, so that scrubbing twice changes nothing more.
            replacement.clone().into(),
        ];
        for form in forms.into_iter().chain(inside_base64(core)) {
            if self.replacements.insert(form, replacement.clone()).is_none() {
                self.finder.take();
            }
        }
    }

    /// Finds the secrets in stored text. It goes line by line, since each stored line may have a prefix.
    pub fn line_finder(&self) -> Option<AhoCorasick> {
        let values = self.replacements.iter().filter(|(form, mask)| **form != mask.as_bytes());
        let lines = values.filter_map(|(form, _)| str::from_utf8(form).ok()).flat_map(str::lines);
        let lines = lines.map(str::trim_ascii).filter(|line| line.len() >= SHORTEST);
        AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(lines).ok()
    }

    /// Scrubs `held` and then `bytes`. If `more` may follow, an ending that could be the start of
    /// a secret is left in `held`.
    pub fn scrub<'a>(&self, held: &mut Vec<u8>, bytes: &'a [u8], more: bool) -> Cow<'a, [u8]> {
        if self.replacements.is_empty() {
            return bytes.into();
        }
        let finder = self.finder.get_or_init(|| self.build());
        held.extend_from_slice(bytes);
        let undecided = |from| if more { self.undecided(finder, held, from) } else { held.len() };
        let (mut out, mut done, mut end) = (Vec::with_capacity(held.len()), 0, undecided(0));
        for found in finder.automaton.find_iter(&held) {
            if found.start() >= end {
                break;
            }
            out.extend_from_slice(&held[done..found.start()]);
            out.extend_from_slice(self.replacements[&held[found.range()]].as_bytes());
            done = found.end();
            if done > end {
                end = undecided(done);
            }
        }
        out.extend_from_slice(&held[done..end]);
        held.drain(..end);
        out.into()
    }

    pub fn scrub_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.scrub(&mut Vec::new(), text.as_bytes(), false)).into_owned()
    }

    /// Cleaned lines can show a secret that colours or edits had broken up in the raw bytes. Such
    /// lines lose their colours. A `draft` also loses what could be the start of one.
    pub fn scrub_cleaned<'a>(&self, lines: &'a str, draft: bool) -> Cow<'a, str> {
        if self.replacements.is_empty() {
            return lines.into();
        }
        let bare = super::unstyled(lines.strip_suffix('\n').unwrap_or(lines).as_bytes());
        match self.scrub(&mut Vec::new(), &bare, draft) {
            scrubbed if scrubbed == bare => lines.into(),
            scrubbed => format!("{}\n", String::from_utf8_lossy(&scrubbed)).into(),
        }
    }

    /// Where the longest ending of `text[from..]` starts that more bytes could turn into a secret.
    fn undecided(&self, finder: &Finder, text: &[u8], from: usize) -> usize {
        let from = from.max(text.len().saturating_sub(finder.automaton.max_pattern_len()));
        let begins_a_secret = |ending: &[u8]| {
            let after = (Bound::Excluded(ending), Bound::Unbounded);
            (ending.len() < 2 || finder.starts[pair(ending)])
                && (self.replacements.range::<[u8], _>(after).next())
                    .is_some_and(|(secret, _)| secret.starts_with(ending))
        };
        (from..text.len()).find(|&at| begins_a_secret(&text[at..])).unwrap_or(text.len())
    }

    fn build(&self) -> Finder {
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA))
            .build(self.replacements.keys())
            .expect(
                "secrets come from manifests, which are far smaller than the automaton's limit",
            );
        let mut starts = vec![false; 1 << 16];
        self.replacements.keys().for_each(|secret| starts[pair(secret)] = true);
        Finder { automaton, starts }
    }
}

fn pair(bytes: &[u8]) -> usize {
    u16::from_le_bytes([bytes[0], bytes[1]]).into()
}

/// What base64 makes of a value that has neighbours, as in a login or before a newline. That depends on
/// where the value begins, and leaves up to two of its bytes at each end.
fn inside_base64(value: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let whole_groups = |start: usize| &value[start..][..(value.len() - start) / 3 * 3];
    let parts =
        (0..3).map(whole_groups).filter(|part| (SHORTEST..LONGEST_ENCODED).contains(&part.len()));
    parts.map(|part| BASE64_STANDARD.encode(part).into())
}
