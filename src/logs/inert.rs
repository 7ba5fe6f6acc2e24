//! Output in which GitHub Actions finds no workflow command but `add-mask`.
//!
//! Its runner obeys a line that starts with `::` after any blanks, and `##[` anywhere in a line.
//! Its `stop-commands` would not do: it reads stdout and stderr in no fixed order, and a kilter
//! that is killed could not turn commands on again.

use std::io::{self, Write};

/// Writes `:\:` for the one, and `##\u005b` for the other, which in JSON means the same as before.
pub struct Inert<W> {
    out: W,
    /// Otherwise all passes unchanged.
    is_on: bool,
    /// How many colons the line has after its blanks, or `None` once it has anything else.
    colons: Option<u8>,
    hashes: u8,
}

impl<W: Write> Inert<W> {
    pub fn new(out: W, is_on: bool) -> Self {
        Self { out, is_on, colons: Some(0), hashes: 0 }
    }
}

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_on {
            return self.out.write(bytes);
        }
        let mut done = 0;
        for (at, &byte) in bytes.iter().enumerate() {
            let escape: &[u8] = match byte {
                // Breaking this one would show the very secret that it is to hide.
                b':' if bytes[at..].starts_with(b":add-mask::") => b"",
                b':' if self.colons == Some(1) => br"\:",
                b'[' if self.hashes >= 2 => br"\u005b",
                _ => b"",
            };
            if !escape.is_empty() {
                self.out.write_all(&[&bytes[done..at], escape].concat())?;
                done = at + 1;
            }
            self.hashes = if byte == b'#' { self.hashes.saturating_add(1) } else { 0 };
            self.colons = match (byte, self.colons) {
                (b'\n' | b'\r', _) => Some(0),
                (b':', Some(0)) => Some(1),
                // Unicode has blanks of its own.
                (..=b' ' | 0x80.., Some(0)) => Some(0),
                _ => None,
            };
        }
        self.out.write_all(&bytes[done..]).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn written(text: &str, size: usize) -> String {
        let mut inert = Inert::new(Vec::new(), true);
        text.as_bytes().chunks(size).for_each(|part| inert.write_all(part).unwrap());
        String::from_utf8(inert.out).unwrap()
    }

    #[test]
    fn other_text_and_the_meaning_of_json_stay() {
        let text = "api │ ::1 std::io #[test] ## [a]\n";
        assert_eq!(written(text, 9), text);
        assert_eq!(written("::add-mask::a\n::add-path::b", 99), "::add-mask::a\n:\\:add-path::b");
        assert_eq!(serde_json::from_str::<String>(&written("\"###[a]\"", 9)).unwrap(), "###[a]");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_command_is_left(text in "[:#\\[a \t\n\u{a0}\u{3000}]{0,30}", size in 1..9usize) {
            let text = written(&text, size);
            let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
            prop_assert!(!text.lines().any(is_command), "{text:?}");
        }
    }
}
