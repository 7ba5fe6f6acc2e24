//! Keys, clicks and pastes out of the terminal's bytes.
//!
//! No library's decoder fits. Bytes that follow a key may be for a child's pseudo-terminal, and must
//! reach it unchanged, but neither crossterm nor termina says how many bytes an event took. termina
//! also swallows every key after Alt-], and crossterm spins forever on a terminal that has closed.

use std::{fmt, str::FromStr};

use ratatui::layout::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Char(char),
    Ctrl(char),
    F(u8),
    Enter,
    Esc,
    Tab,
    BackTab,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

const NAMES: [(&str, Key); 15] = [
    ("Space", Key::Char(' ')),
    ("Enter", Key::Enter),
    ("Esc", Key::Esc),
    ("Tab", Key::Tab),
    ("Shift-Tab", Key::BackTab),
    ("Backspace", Key::Backspace),
    ("Delete", Key::Delete),
    ("Up", Key::Up),
    ("Down", Key::Down),
    ("Left", Key::Left),
    ("Right", Key::Right),
    ("Home", Key::Home),
    ("End", Key::End),
    ("PgUp", Key::PageUp),
    ("PgDn", Key::PageDown),
];

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (NAMES.iter().find(|(_, key)| key == self), self) {
            (Some((name, _)), _) => f.write_str(name),
            (_, Self::Char(character)) => write!(f, "{character}"),
            (_, Self::Ctrl(letter)) => write!(f, "Ctrl-{}", letter.to_ascii_uppercase()),
            (_, Self::F(number)) => write!(f, "F{number}"),
            _ => Ok(()),
        }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let named =
            NAMES.iter().find(|(name, _)| name.to_lowercase() == lower).map(|(_, key)| *key);
        let control = || Some(Self::Ctrl(lower.strip_prefix("ctrl-")?.parse().ok()?));
        let function = || lower.strip_prefix('f')?.parse().ok().filter(|n| (1..=12).contains(n));
        let key = (text.parse().ok().map(Self::Char).or(named).or_else(control))
            .or_else(|| function().map(Self::F))
            .ok_or_else(|| format!("unknown key `{text}`"))?;
        match key {
            Self::Ctrl(letter @ ('h' | 'i' | 'j' | 'm' | '[')) => {
                let same = control_key(letter as u8 & 0x1f);
                Err(format!("a terminal cannot tell `{text}` from `{same}`"))
            }
            key => Ok(key),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mouse {
    Press,
    Drag,
    Release,
    /// Negative is up.
    Wheel(isize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Key(Key),
    Mouse(Mouse, Position),
    Paste(String),
    Unknown,
}

/// The first event and its length, or `None` until all of it has come.
pub fn decode(bytes: &[u8]) -> Option<(Event, usize)> {
    let key = match *bytes {
        [] => return None,
        [0x1b, b'[' | b'O', ..] => return sequence(bytes),
        // Alt and a key. Read as Esc and that key, it would close a prompt and then act.
        [0x1b, 0x20..=0x7f, ..] => return Some((Event::Unknown, 2)),
        [byte @ (..0x20 | 0x7f), ..] => control_key(byte),
        _ => {
            let start = &bytes[..bytes.len().min(4)];
            return match start.utf8_chunks().next()?.valid().chars().next() {
                Some(character) => Some((Event::Key(Key::Char(character)), character.len_utf8())),
                None => str::from_utf8(start).err()?.error_len().map(|len| (Event::Unknown, len)),
            };
        }
    };
    Some((Event::Key(key), 1))
}

fn control_key(byte: u8) -> Key {
    match byte {
        0x1b => Key::Esc,
        b'\r' | b'\n' => Key::Enter,
        b'\t' => Key::Tab,
        0x7f | 0x08 => Key::Backspace,
        _ => Key::Ctrl(char::from(byte + 0x40).to_ascii_lowercase()),
    }
}

fn sequence(bytes: &[u8]) -> Option<(Event, usize)> {
    const PASTE_END: &[u8] = b"\x1b[201~";
    let last = 2 + bytes[2..].iter().position(|byte| !(0x20..0x40).contains(byte))?;
    let text = String::from_utf8_lossy(&bytes[2..last]);
    let numbers: Vec<u16> = text.split(['<', ';']).filter_map(|n| n.parse().ok()).collect();
    let key = match (bytes[last], &numbers[..]) {
        (b'~', [200]) => {
            let rest = &bytes[last + 1..];
            let end = memchr::memmem::find(rest, PASTE_END)?;
            let pasted = String::from_utf8_lossy(&rest[..end]).into_owned();
            return Some((Event::Paste(pasted), last + 1 + end + PASTE_END.len()));
        }
        (end @ (b'M' | b'm'), &[button, column, row]) => {
            const MODIFIERS: u16 = 0b11100;
            let mouse = match (button & !MODIFIERS, end) {
                (0, b'M') => Mouse::Press,
                (0, _) => Mouse::Release,
                (32, _) => Mouse::Drag,
                (64, _) => Mouse::Wheel(-1),
                (65, _) => Mouse::Wheel(1),
                _ => return Some((Event::Unknown, last + 1)),
            };
            return Some((
                Event::Mouse(mouse, Position::new(column.max(1) - 1, row.max(1) - 1)),
                last + 1,
            ));
        }
        (b'A', _) => Key::Up,
        (b'B', _) => Key::Down,
        (b'C', _) => Key::Right,
        (b'D', _) => Key::Left,
        (b'H', _) | (b'~', [1 | 7, ..]) => Key::Home,
        (b'F', _) | (b'~', [4 | 8, ..]) => Key::End,
        (b'Z', _) => Key::BackTab,
        (b'~', [3, ..]) => Key::Delete,
        (b'~', [5, ..]) => Key::PageUp,
        (b'~', [6, ..]) => Key::PageDown,
        (letter @ b'P'..=b'S', _) => Key::F(letter - b'O'),
        (b'~', &[code @ 11..=24, ..]) => {
            Key::F(code as u8 - 10 - u8::from(code > 16) - u8::from(code > 22))
        }
        _ => return Some((Event::Unknown, last + 1)),
    };
    Some((Event::Key(key), last + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(mut bytes: &[u8]) -> Vec<Event> {
        let next = || decode(bytes).map(|(event, len)| (bytes = &bytes[len..], event).1);
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn keys_have_the_names_that_the_config_uses() {
        let names = "q é Esc Ctrl-C Enter Up Down PgDn F1 F12 Space Shift-Tab".split(' ');
        let expected: Vec<_> = names.map(|name| Event::Key(name.parse().unwrap())).collect();
        let bytes = "qé\x1b\x03\r\x1b[A\x1bOB\x1b[6~\x1bOP\x1b[24~ \x1b[Z";
        assert_eq!(events(bytes.as_bytes()), expected);
        assert_eq!(events(b"\x1bd"), [Event::Unknown]);
        assert!("ctrl-i".parse::<Key>().unwrap_err().ends_with("from `Tab`"));
    }

    #[test]
    fn any_bytes_are_used_up_but_for_an_unfinished_event() {
        let pieces: [&[u8]; 12] = [
            b"\x1b", b"\x1b[", b"\x1bO", b"<", b";", b"0", b"24", b"200", b"99999", b"~", b"M",
            b"\xe7",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = Vec::new();
            for _ in 0..8 {
                bytes.extend(rng.choice(pieces).unwrap());
                bytes.extend(rng.bool().then(|| rng.u8(..)));
            }
            bytes.extend(b"\x1b[201~zzzq");
            assert_eq!(events(&bytes).last(), Some(&Event::Key(Key::Char('q'))), "{bytes:?}");
        }
    }

    #[test]
    fn an_event_waits_for_its_last_byte() {
        let whole = [
            ("\x1b[<0;5;2M", Event::Mouse(Mouse::Press, Position::new(4, 1))),
            ("\x1b[200~q\x1b[201~", Event::Paste("q".into())),
            ("界", Event::Key(Key::Char('界'))),
        ];
        for (text, event) in whole {
            assert!((2..text.len()).all(|len| decode(&text.as_bytes()[..len]).is_none()));
            assert_eq!(events(text.as_bytes()), [event]);
        }
    }
}
