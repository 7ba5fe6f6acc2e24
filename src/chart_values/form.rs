//! Telling whether a live value could have come from the chart as it is now.
//!
//! Letters that touch a generated value count as a part of it, since two renders may agree on them by
//! chance. So an edit of those, or of the value's length, cannot be applied. It can only be noticed.

use super::split::{SHAPED, common_end, common_start, is_word};
use crate::model::GeneratedValue;

/// Fewer characters are too often the same by chance.
const TELLING: usize = 3;
/// A shorter number may be from `randInt`, whose length varies.
const LONG_NUMBER: usize = 6;

/// Whether `live` lacks the length, the start or the end that both renders have.
pub fn has_another_form(live: &str, GeneratedValue { text, again, .. }: &GeneratedValue) -> bool {
    if SHAPED.is_match(text) {
        return false;
    }
    let start = common_start(text, again);
    let end = text.len() - common_end(&text[start..], &again[start..]);
    // Two renders of a time agree on nearly all of it.
    let is_number = text[start..end].bytes().all(|it| it.is_ascii_digit());
    if text.len() == again.len() && text.len() != live.len() {
        return !is_number || text.len() >= LONG_NUMBER;
    }
    // The last letter before base64's padding is one of only a few.
    let ending = if text.ends_with('=') { "" } else { &text[end..] };
    !is_number
        && (lacks(&mut text[..start].chars(), &mut live.chars())
            || lacks(&mut ending.chars().rev(), &mut live.chars().rev()))
}

/// Each character that the renders share is one sign of fixed text, and two if the live value has it too.
fn lacks(shared: &mut dyn Iterator<Item = char>, live: &mut dyn Iterator<Item = char>) -> bool {
    let pairs: Vec<_> = shared.zip(live).filter(|(it, _)| is_word(*it)).collect();
    let same = pairs.iter().filter(|(ours, theirs)| ours == theirs).count();
    same < pairs.len() && pairs.len() + same >= TELLING
}
