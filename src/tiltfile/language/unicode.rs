//! Classes and cases of characters as Go has them, where a character always maps to just one.

use std::sync::LazyLock;

use icu_properties::{
    CodePointMapData,
    props::{GeneralCategory, GeneralCategoryGroup as Group},
};
use itertools::Itertools;
use regex::Regex;

/// Whether the version of Unicode that Tilt is built with has it.
fn is_known(c: char) -> bool {
    static KNOWN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Age=15.0}").unwrap());
    c.is_ascii() || KNOWN.is_match(c.encode_utf8(&mut [0; 4]))
}

pub fn is_in(group: Group, c: char) -> bool {
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    group.contains(if is_known(c) { category } else { GeneralCategory::Unassigned })
}

fn if_known(c: char, recased: Option<char>) -> char {
    recased.filter(|recased| is_known(c) && is_known(*recased)).unwrap_or(c)
}

pub fn is_letter(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_alphabetic() } else { is_in(Group::Letter, c) }
}

pub fn is_digit(c: char) -> bool {
    is_in(Group::DecimalNumber, c)
}

pub fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~') || !is_in(Group::Other.union(Group::Separator), c)
}

pub fn is_cased(c: char) -> bool {
    c == 'ß' || !"İı".contains(c) && (lower(c) != c || upper(c) != c)
}

pub fn lower(c: char) -> char {
    if_known(c, c.to_lowercase().next())
}

pub fn upper(c: char) -> char {
    let after = |steps| char::from_u32(c as u32 + steps).unwrap_or(c);
    match c {
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => after(8),
        'ᾳ' | 'ῃ' | 'ῳ' => after(9),
        _ => if_known(c, c.to_uppercase().exactly_one().ok()),
    }
}

pub fn title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but none for the start of a word.
        'ა'..='ჿ' => c,
        _ => upper(c),
    }
}
