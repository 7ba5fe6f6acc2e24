//! Cutting two renders of a string into fixed text and generated values.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::field::decode;
use crate::model::Piece;

/// Values that are one, though parts of them are the same in any two renders.
pub static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"-----BEGIN [A-Z0-9 ]+-----[^-]+-----END [A-Z0-9 ]+-----",
        r"\$2[aby]\$[0-9]{2}\$[./A-Za-z0-9]{53}",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:]{8}(\.[0-9]+)?( [+-][0-9]{4} \S+ m=\+[0-9.]+)?",
    ];
    Regex::new(&shapes.join("|")).expect("a valid pattern")
});

/// Two shorter values may be the same by chance.
const SHORTEST_SHARED: usize = 4;

/// Less fixed text around a value may be the same in two renders by chance.
const SHORTEST_FIXED: usize = 3;

/// Where a value is in the first render, and in the second.
type Spans = (Range<usize>, Range<usize>);

/// The values found so far, as the first render and the second have them.
#[derive(Default)]
pub struct Values(pub Vec<(String, String)>);

impl Values {
    pub fn split(&mut self, mut a: &str, mut b: &str) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while a != b {
            let (in_a, in_b) = (shaped(a, b).or_else(|| self.known(a, b)))
                .unwrap_or_else(|| first_difference(a, b));
            pieces.extend(self.split(&a[..in_a.start], &b[..in_b.start]));
            pieces.push(Piece::Value(self.index_of(&a[in_a.clone()], &b[in_b.clone()])));
            (a, b) = (&a[in_a.end..], &b[in_b.end..]);
        }
        pieces.extend((!a.is_empty()).then(|| Piece::Fixed(a.into())));
        pieces
    }

    /// Adds the values that are only found in base64 with fixed text, such as a login's password.
    pub fn add_encoded(&mut self) {
        let decoded = self.0.iter().filter_map(|(a, b)| decode(a).zip(decode(b)));
        for (a, b) in decoded.collect::<Vec<_>>() {
            if common_start(&a, &b) + common_end(&a, &b) >= SHORTEST_FIXED {
                self.split(&a, &b);
            }
        }
    }

    fn known(&self, a: &str, b: &str) -> Option<Spans> {
        let span = |text: &str, value: &str| text.find(value).map(|at| at..at + value.len());
        (self.0.iter().filter(|(value, _)| value.len() >= SHORTEST_SHARED))
            .filter_map(|(first, second)| span(a, first).zip(span(b, second)))
            .min_by_key(|(in_a, _)| in_a.start)
    }

    fn index_of(&mut self, a: &str, b: &str) -> usize {
        let known = self.0.iter().position(|(first, second)| first == a && second == b);
        known.filter(|_| a.len() >= SHORTEST_SHARED).unwrap_or_else(|| {
            self.0.push((a.into(), b.into()));
            self.0.len() - 1
        })
    }
}

fn shaped(a: &str, b: &str) -> Option<Spans> {
    let mut pairs = SHAPED.find_iter(a).zip(SHAPED.find_iter(b));
    pairs.find(|(a, b)| a.as_str() != b.as_str()).map(|(a, b)| (a.range(), b.range()))
}

/// Some characters of a value are the same in both renders by chance, so it is widened to whole
/// words, and a value in base64 over the signs beside it.
fn first_difference(a: &str, b: &str) -> Spans {
    let same = common_start(a, b);
    let (length_a, length_b) = differing_lengths(&a[same..], &b[same..]);
    let (end_a, end_b) = (same + length_a, same + length_b);
    let is_base64 = [&a[same..end_a], &b[same..end_b]].iter().any(|it| it.contains(['+', '/']))
        || a[end_a..].trim_start_matches(|c| is_word(c) || c == '+' || c == '/').starts_with('=');
    let is_sign = |c: char| is_base64 && "+/=".contains(c);
    let is_only_signs =
        |text: &str| text.len() <= 2 && text.chars().all(|c| c.is_ascii_punctuation());

    let before = a[..same].trim_end_matches(is_word).trim_end_matches(|c| is_sign(c) && c != '=');
    let start = if is_only_signs(before) { 0 } else { before.len() };
    let end = |text: &str, at: usize| {
        let after = text[at..].trim_start_matches(is_word).trim_start_matches(is_sign);
        text.len() - if is_only_signs(after) { 0 } else { after.len() }
    };
    (start..end(a, end_a), start..end(b, end_b))
}

/// How far two texts that start differently go on before they agree again.
fn differing_lengths(a: &str, b: &str) -> (usize, usize) {
    let [line_a, line_b] = [a, b].map(|text| text.split('\n').next().unwrap_or_default());
    if line_a.len() != line_b.len() {
        let tail = common_end(line_a, line_b);
        return (line_a.len() - tail, line_b.len() - tail);
    }
    if line_a.is_empty() {
        return (a.len(), b.len());
    }
    // Most generators give a fixed length, which shows where each of a line's values ends.
    let (a, b) = (line_a.as_bytes(), line_b.as_bytes());
    let is_over = |&at: &usize| {
        let next_word = a[at + 1..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let agreed = at..a.len().min(at + next_word + 2);
        a[at].is_ascii() && !is_word(a[at].into()) && a[agreed.clone()] == b[agreed]
    };
    let length = (0..a.len()).find(is_over).unwrap_or(a.len());
    (length, length)
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric()
}

/// In bytes.
pub fn common_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

/// In bytes.
pub fn common_end(a: &str, b: &str) -> usize {
    let pairs = a.chars().rev().zip(b.chars().rev());
    pairs.take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}
