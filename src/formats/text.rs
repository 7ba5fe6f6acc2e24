//! Between bytes and text, with no byte ever replaced.
//!
//! A string in Tilt holds any bytes, and one in Rust only UTF-8. So [`from_bytes`] gives each stray
//! byte a private-use character that stands for it, and [`to_bytes`] turns that back.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStringExt,
};

use anyhow::{Result, anyhow, bail};

/// The stand-in for the byte `b`, which is at least 0x80, is this code point plus `b`.
const STAND_INS: u32 = 0x10_FE00;
/// What every stand-in's UTF-8 starts with.
const LEAD_BYTE: u8 = 0xF4;

/// UTF-8, without its byte-order mark. The error for anything else names `source` and the line.
pub fn decode<'a>(bytes: &'a [u8], source: &str) -> Result<&'a str> {
    refuse_nul(bytes, source)?;
    Ok(utf8(bytes, source, 1)?.trim_start_matches('\u{feff}'))
}

/// As [`decode`], but stray bytes get their stand-ins.
pub fn decode_any(bytes: &[u8], source: &str) -> Result<String> {
    refuse_nul(bytes, source)?;
    Ok(from_bytes(bytes).trim_start_matches('\u{feff}').into())
}

/// For Dockerfiles and ignore files: only a `#` line may hold stray bytes. Elsewhere Docker would
/// silently replace them, or match nothing with them.
pub fn decode_commented(bytes: &[u8], source: &str) -> Result<String> {
    let text = decode_any(bytes, source)?;
    for (line, number) in bytes.split(|byte| *byte == b'\n').zip(1..) {
        if !line.trim_ascii_start().starts_with(b"#") {
            utf8(line, source, number)?;
        }
    }
    Ok(text)
}

fn utf8<'a>(bytes: &'a [u8], source: &str, first_line: usize) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        let (line, byte) = (first_line + lines_before(bytes, at), bytes[at]);
        anyhow!("{source}:{line}: the byte {byte:#04X} is not UTF-8: save the text as UTF-8")
    })
}

/// UTF-16 with no byte-order mark can be valid UTF-8, but text has no NUL.
fn refuse_nul(bytes: &[u8], source: &str) -> Result<()> {
    let Some(at) = memchr::memchr(0, bytes) else { return Ok(()) };
    bail!(
        "{source}:{}: a NUL byte, as in UTF-16: save the text as UTF-8",
        1 + lines_before(bytes, at)
    )
}

fn lines_before(bytes: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &bytes[..offset]).count()
}

/// Any bytes, as a string that [`to_bytes`] turns back into exactly those.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| first_stray_byte(text).is_none()) {
        return text.into();
    }
    let stand_in = |byte: &u8| char::from_u32(STAND_INS + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match stray_byte(c) {
                // The real character must not be taken for the byte.
                Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(stand_in)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text.into()
}

pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if first_stray_byte(text).is_none() {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}

/// [`from_bytes`], for a path, an argument or a variable.
pub fn from_os(word: impl AsRef<OsStr>) -> String {
    from_bytes(word.as_ref().as_encoded_bytes()).into()
}

pub fn to_os(text: &str) -> OsString {
    OsString::from_vec(to_bytes(text).into())
}

/// The byte that this character stands for, if it is a stand-in.
pub fn stray_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(STAND_INS)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn first_stray_byte(text: &str) -> Option<u8> {
    memchr::memchr_iter(LEAD_BYTE, text.as_bytes())
        .find_map(|at| text[at..].chars().next().and_then(stray_byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_and_so_do_their_parts_joined() {
        let pieces: [&[u8]; 7] =
            [b"a", b"\0", "é".as_bytes(), b"\xe9", b"\xf4", b"\x8f\xbb", "\u{10fee9}".as_bytes()];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut piece = || pieces[random.usize(..pieces.len())];
            let bytes = [piece(), piece(), piece(), piece(), piece()].concat();
            let (head, tail) = bytes.split_at(random.usize(..=bytes.len()));
            assert_eq!(to_bytes(&(from_bytes(head) + from_bytes(tail))), bytes);
        }
        assert_eq!(from_bytes("é\u{10ffff}".as_bytes()), "é\u{10ffff}");
    }

    #[test]
    fn what_is_not_utf8_is_refused_by_line() {
        assert_eq!(decode("\u{feff}é".as_bytes(), "a").unwrap(), "é");
        let error = decode(b"one\ncaf\xe9\n", "a.yaml").unwrap_err().to_string();
        assert!(error.starts_with("a.yaml:2: the byte 0xE9 "), "{error}");
    }
}
