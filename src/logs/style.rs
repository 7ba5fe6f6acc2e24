//! Colour and style: the only escape sequences that the store keeps.

use std::{borrow::Cow, fmt::Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextColor {
    Indexed(u8),
    Rgb(u8, u8, u8),
}

/// What SGR sequences have set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextStyle {
    pub fg: Option<TextColor>,
    pub bg: Option<TextColor>,
    /// Bit `n` is set by the code `n`.
    attributes: u16,
}

impl TextStyle {
    pub const BOLD: u16 = 1;
    pub const DIM: u16 = 2;
    pub const ITALIC: u16 = 3;
    pub const UNDERLINE: u16 = 4;
    pub const REVERSE: u16 = 7;
    pub const STRIKE: u16 = 9;

    pub fn has(&self, attribute: u16) -> bool {
        self.attributes & 1 << attribute != 0
    }

    /// Applies the parameters of one sequence. Blinking and hiding are left out.
    pub(super) fn apply(&mut self, codes: impl IntoIterator<Item = u16>) {
        let mut codes = codes.into_iter();
        while let Some(code) = codes.next() {
            let basic = |base: u16| Some(TextColor::Indexed((code - base) as u8));
            match code {
                0 => *self = Self::default(),
                1..=4 | 7 | 9 => self.attributes |= 1 << code,
                22 => self.attributes &= !(1 << Self::BOLD | 1 << Self::DIM),
                23 | 24 | 27 | 29 => self.attributes &= !(1 << (code - 20)),
                30..=37 => self.fg = basic(30),
                40..=47 => self.bg = basic(40),
                90..=97 => self.fg = basic(82),
                100..=107 => self.bg = basic(92),
                38 => self.fg = extended(&mut codes),
                48 => self.bg = extended(&mut codes),
                58 => _ = extended(&mut codes),
                39 => self.fg = None,
                49 => self.bg = None,
                _ => {}
            }
        }
    }

    /// Writes the one sequence that changes `from` into this.
    pub(super) fn write(&self, from: Self, out: &mut String) {
        if *self == Self::default() {
            return out.push_str("\x1b[0m");
        }
        out.push_str(if from == Self::default() { "\x1b[" } else { "\x1b[0;" });
        for attribute in (1..=9).filter(|&attribute| self.has(attribute)) {
            let _ = write!(out, "{attribute};");
        }
        for (color, base) in [(self.fg, 30), (self.bg, 40)] {
            let _ = match color {
                None => Ok(()),
                Some(TextColor::Indexed(index @ 0..8)) => write!(out, "{};", base + index),
                Some(TextColor::Indexed(index @ 8..16)) => write!(out, "{};", base + 52 + index),
                Some(TextColor::Indexed(index)) => write!(out, "{};5;{index};", base + 8),
                Some(TextColor::Rgb(r, g, b)) => write!(out, "{};2;{r};{g};{b};", base + 8),
            };
        }
        out.pop();
        out.push('m');
    }
}

fn extended(codes: &mut impl Iterator<Item = u16>) -> Option<TextColor> {
    let mut next = || codes.next().map(|code| code as u8);
    match next()? {
        5 => Some(TextColor::Indexed(next()?)),
        2 => Some(TextColor::Rgb(next()?, next()?, next()?)),
        _ => None,
    }
}

/// Stored text, as stretches of one style each.
pub fn spans(text: &str) -> impl Iterator<Item = (TextStyle, &str)> {
    let mut style = TextStyle::default();
    let mut parts = text.split('\x1b');
    let first = parts.next().map(|first| (style, first));
    first.into_iter().chain(parts.filter_map(move |part| {
        let (codes, text) = part.strip_prefix('[')?.split_once('m')?;
        style.apply(codes.split(';').filter_map(|code| code.parse().ok()));
        Some((style, text))
    }))
}

/// Stored text without its colours.
pub fn unstyled(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(0x1b, text).is_none() {
        return text.into();
    }
    let (mut out, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(start) = memchr::memchr(0x1b, rest) {
        out.extend_from_slice(&rest[..start]);
        let end = rest[start..].iter().position(|&byte| byte == b'm');
        rest = end.map_or(&[], |end| &rest[start + end + 1..]);
    }
    out.extend_from_slice(rest);
    out.into()
}
