//! Making text fit: a message on several lines, and a name in few columns.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::logs::plain;

/// The text without escapes, on lines of at most `width` columns. Only a longer word is split.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for word in plain(text).split_inclusive(' ') {
        let whole = word.trim_end().width() <= width;
        for part in if whole { vec![word] } else { word.graphemes(true).collect() } {
            if used + part.trim_end().width() > width && used > 0 {
                lines.push(line.trim_end().to_owned());
                (line, used) = (String::new(), 0);
            }
            line += part;
            used += part.width();
        }
    }
    lines.push(line.trim_end().to_owned());
    lines
}

/// A name in at most `width` columns. What is cut is what it has in common with the `others`.
pub fn shorten<'a>(
    name: &str,
    width: usize,
    others: impl Iterator<Item = &'a str>,
    ellipsis: &str,
) -> String {
    if name.width() <= width || width < 6 {
        return name.into();
    }
    let shared = |other: &str| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let fork = others.filter(|other| *other != name).map(shared).max().unwrap_or(0);
    let fork = name.floor_char_boundary(fork);
    if name[..fork].width() <= width / 2 {
        return [start(name, width - 1), ellipsis].concat();
    }
    let word = name[..fork].rfind(['-', '_', '.', ':', '/', ' ']).map_or(0, |at| at + 1);
    let rest = &name[if name[word..fork].width() <= width / 3 { word } else { fork }..];
    let room = width - 1 - width / 4;
    let tail = match rest.width() <= room {
        true => end(name, rest.width().max(width / 2)).into(),
        false => [start(rest, room - 1), ellipsis].concat(),
    };
    [start(name, width - 1 - tail.width()), ellipsis, &tail].concat()
}

/// As much of the text's start as fits in `width` columns.
fn start(text: &str, width: usize) -> &str {
    &text[..fitting(text.graphemes(true), width)]
}

/// As much of the text's end as fits in `width` columns.
pub fn end(text: &str, width: usize) -> &str {
    &text[text.len() - fitting(text.graphemes(true).rev(), width)..]
}

/// How many bytes of these fit.
fn fitting<'a>(graphemes: impl Iterator<Item = &'a str>, mut width: usize) -> usize {
    let fits = |it: &&str| width.checked_sub(it.width()).map(|left| width = left).is_some();
    graphemes.take_while(fits).map(str::len).sum()
}

/// `a, b and 3 more`.
pub fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let listed = names.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { listed } else { format!("{listed} and {more} more") }
}

/// `1 pod`, `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn names_that_start_alike_stay_apart() {
        let names = [
            "payments-service-worker-emails",
            "payments-service-worker-exports",
            "payments-service-api",
            "payments-service-eu-west-1-scheduled-reconciliation",
            "payments-service-us-west-1-scheduled-reconciliation",
            "shipping-service-api",
        ];
        let short = |name, width| shorten(name, width, names.into_iter(), "…");
        assert_eq!(short(names[0], 16), "payment…r-emails");
        assert_eq!(short(names[5], 16), "shipping-servic…");
        for width in 8..52 {
            assert!(names.map(|name| short(name, width)).iter().all_unique(), "{width}");
        }
    }

    #[test]
    fn any_text_fits() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let mut text = |most| -> String {
                let count = random.usize(..most);
                (0..count)
                    .map(|_| ["a", "b", "-", " ", "界", "e\u{301}"][random.usize(..6)])
                    .collect()
            };
            let shared = text(30);
            let (name, other) = (shared.clone() + &text(20), shared + &text(20));
            let width = random.usize(6..30);
            assert!(shorten(&name, width, [&*other].into_iter(), "…").width() <= width);
            let lines = wrap(&name, width);
            assert!(lines.iter().all(|line| line.width() <= width), "{lines:?}");
            assert_eq!(lines.concat().replace(' ', ""), name.replace(' ', ""));
        }
    }
}
