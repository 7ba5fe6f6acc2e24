//! Names that Tilt allows and the crate does not: `assert`, and those with letters outside ASCII.

use std::borrow::Cow;

/// Starts each name that the translation makes up, and each escaped character.
pub const PREFIX: &str = "kilter__";
/// Starts the name under which a builtin is read while a global of its name is not yet assigned.
pub const SHADOWED: &str = "kilter__shadowed_";

pub fn escape(name: &str) -> Cow<'_, str> {
    if name.is_ascii() && name != "assert" && !name.contains(PREFIX) {
        return name.into();
    }
    // A leading underscore must stay, since it makes a name private.
    let escaped = |c| if c == '_' { "_".into() } else { format!("{PREFIX}{:06x}", c as u32) };
    name.chars().map(escaped).collect()
}

/// Restores every escaped name in a text.
pub fn unescape(text: &str) -> Cow<'_, str> {
    let Some((start, rest)) = text.split_once(PREFIX) else { return text.into() };
    let restore = |part: &str| {
        let (code, rest) = part.split_at_checked(6)?;
        Some(format!("{}{rest}", char::from_u32(u32::from_str_radix(code, 16).ok()?)?))
    };
    let parts = rest.split(PREFIX).map(|part| restore(part).unwrap_or_else(|| part.into()));
    [start.to_owned()].into_iter().chain(parts).collect()
}
