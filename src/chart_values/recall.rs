//! Finding the generated values in the live text of a field, whose fixed text may have been edited.

use std::{cmp::Reverse, collections::HashMap, ops::Range};

use itertools::Itertools;
use regex::Regex;

use super::{
    field::joined,
    split::{SHAPED, common_end, common_start, is_word},
};
use crate::model::{GeneratedValue, Piece};

/// The live text of each value that can be found, by its index.
pub type Recalled<'a> = HashMap<usize, &'a str>;

pub fn recall<'a>(pieces: &[Piece], values: &[GeneratedValue], live: &'a str) -> Recalled<'a> {
    let rendered = joined(pieces, |index| &values[index].text);
    let mut end = 0;
    let spans = pieces.iter().filter_map(|piece| {
        let start = end;
        match piece {
            Piece::Fixed(text) => end += text.len(),
            Piece::Value(index) => {
                end += values[*index].text.len();
                return Some((*index, start..end));
            }
        }
        None
    });
    let template = Template { pieces, spans: spans.collect(), rendered };
    template.at_the_same_places(live).unwrap_or_else(|| {
        // From the least sure to the most, since a later find replaces an earlier one.
        let mut found = template.between_fixed_text(live);
        found.extend(template.by_shape(live));
        found.extend(template.by_likeness(live));
        found
    })
}

struct Template<'t> {
    pieces: &'t [Piece],
    rendered: String,
    /// Each value, and where it is in `rendered`.
    spans: Vec<(usize, Range<usize>)>,
}

impl Template<'_> {
    fn at_the_same_places<'a>(&self, live: &'a str) -> Option<Recalled<'a>> {
        let (mut refilled, mut found) = (self.rendered.clone(), Recalled::new());
        for (index, span) in &self.spans {
            let text = live.get(span.clone())?;
            refilled.replace_range(span.clone(), text);
            found.insert(*index, text);
        }
        (refilled == live).then_some(found)
    }

    /// Certificates and the like, in their order.
    fn by_shape<'a>(&self, live: &'a str) -> Recalled<'a> {
        let ours = SHAPED.find_iter(&self.rendered).collect_vec();
        let theirs = SHAPED.find_iter(live).collect_vec();
        let pairs = ours.iter().zip(&theirs).filter(|_| ours.len() == theirs.len());
        let value_at = |at| self.spans.iter().find(|(_, span)| *span == at);
        pairs
            .filter_map(|(ours, theirs)| Some((value_at(ours.range())?.0, theirs.as_str())))
            .collect()
    }

    /// After an edit: words of the same length and alphabet, with the most alike text around them.
    fn by_likeness<'a>(&self, live: &'a str) -> Recalled<'a> {
        let candidates = self.spans.iter().flat_map(|(index, span)| {
            let starts = 0..(live.len() + 1).saturating_sub(span.len());
            starts.filter_map(move |start| {
                let at = start..start + span.len();
                Some((self.likeness(span, live, &at)?, *index, at))
            })
        });
        let (mut found, mut taken) = (Recalled::new(), Vec::<Range<usize>>::new());
        for (_, index, at) in candidates.sorted_by_key(|(likeness, ..)| Reverse(*likeness)) {
            let word = &live[at.clone()];
            let is_fixed = |piece: &Piece| matches!(piece, Piece::Fixed(it) if it.contains(word));
            if !found.contains_key(&index)
                && taken.iter().all(|other| other.end <= at.start || at.end <= other.start)
                && !self.pieces.iter().any(is_fixed)
            {
                found.insert(index, word);
                taken.push(at);
            }
        }
        found
    }

    /// How many bytes around the two are the same. `None` if `at` cannot be that value.
    fn likeness(&self, span: &Range<usize>, live: &str, at: &Range<usize>) -> Option<usize> {
        let (word, value) = (live.get(at.clone())?, &self.rendered[span.clone()]);
        let is_base64 = |c: char| is_word(c) || "+/=_-".contains(c);
        let before = common_end(&live[..at.start], &self.rendered[..span.start]);
        // The next line says nothing about whose value this is.
        let rest_of_line = self.rendered[span.end..].split_inclusive('\n').next().unwrap_or("");
        let after = common_start(&live[at.end..], rest_of_line);
        let stands_alone = (before > 0 || !live[..at.start].ends_with(is_word))
            && (after > 0 || !live[at.end..].starts_with(is_word));
        let looks_random = || {
            word.chars().all(is_word)
                && word.contains(char::is_uppercase)
                && word.contains(char::is_lowercase)
        };
        let is_shaped = |text: &str| SHAPED.find(text).is_some_and(|it| it.len() == text.len());
        let fits = stands_alone
            && !word.contains('\n')
            && (word.chars().all(is_base64) || !value.chars().all(is_base64))
            && (before + after > 0 || looks_random())
            && is_shaped(word) == is_shaped(value);
        fits.then_some(before + after)
    }

    /// Values of another length, such as one that was set by hand.
    fn between_fixed_text<'a>(&self, live: &'a str) -> Recalled<'a> {
        let parts = self.pieces.iter().map(|piece| match piece {
            Piece::Fixed(text) => regex::escape(text),
            Piece::Value(_) if self.pieces.len() == 1 => "(?s)(.+)".into(),
            Piece::Value(_) => "(.+?)".into(),
        });
        let pattern = Regex::new(&format!("^{}$", parts.format(""))).ok();
        let found = pattern.and_then(|pattern| pattern.captures(live));
        let texts = found.iter().flat_map(|found| found.iter().skip(1).flatten());
        self.spans.iter().zip(texts).map(|((index, _), text)| (*index, text.as_str())).collect()
    }
}
