//! Reduces colours to those that the terminal has.

use ratatui::style::Color;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colors {
    None,
    Sixteen,
    Indexed,
    Rgb,
}

impl Colors {
    pub fn from_env(var: impl Fn(&str) -> String) -> Self {
        match (&*var("NO_COLOR"), &*var("COLORTERM"), var("TERM")) {
            (no_color, ..) if !no_color.is_empty() => Self::None,
            (_, "truecolor" | "24bit", _) => Self::Rgb,
            (.., term) if ["256", "kitty", "direct"].iter().any(|it| term.contains(it)) => {
                Self::Indexed
            }
            _ => Self::Sixteen,
        }
    }

    pub fn reduce(self, color: Color) -> Color {
        match (self, color) {
            (Self::None, _) => Color::Reset,
            (Self::Sixteen, Color::Indexed(index @ 16..)) => nearest_basic(rgb(index)),
            (Self::Sixteen, Color::Rgb(r, g, b)) => nearest_basic([r, g, b]),
            (Self::Indexed, Color::Rgb(r, g, b)) => {
                let level = |value: u8| (0..6).min_by_key(|&at| LEVELS[at].abs_diff(value));
                let cube = [r, g, b].into_iter().flat_map(level).fold(0, |sum, at| sum * 6 + at);
                let grey = ((r / 3 + g / 3 + b / 3).saturating_sub(3) / 10).min(23);
                let choices = [16 + cube as u8, 232 + grey].into_iter();
                Color::Indexed(
                    choices.min_by_key(|&index| distance(rgb(index), [r, g, b])).unwrap_or(0),
                )
            }
            _ => color,
        }
    }
}

/// The steps of each channel in the 256 colours' cube.
const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];

/// Of an index from 16 up.
fn rgb(index: u8) -> [u8; 3] {
    match usize::from(index - 16) {
        grey @ 216.. => [8 + 10 * (grey - 216) as u8; 3],
        cube => [cube / 36, cube / 6 % 6, cube % 6].map(|at| LEVELS[at]),
    }
}

fn distance(a: [u8; 3], b: [u8; 3]) -> u32 {
    a.into_iter().zip(b).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
}

/// By hue, since by distance every soft colour would turn grey.
fn nearest_basic([r, g, b]: [u8; 3]) -> Color {
    let (low, high) = (r.min(g).min(b), r.max(g).max(b));
    let has = |value: u8| u8::from(value > low.midpoint(high));
    Color::Indexed(match high {
        _ if high - low > 48 => has(r) + 2 * has(g) + 4 * has(b) + 8 * u8::from(high > 220),
        0..56 => 0,
        56..170 => 8,
        170..250 => 7,
        250.. => 15,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_keep_their_hue() {
        let rose = Color::Rgb(0xe0, 0x6c, 0x75);
        let reduced = [Colors::Rgb, Colors::Indexed, Colors::Sixteen, Colors::None];
        let expected = [rose, Color::Indexed(168), Color::Indexed(9), Color::Reset];
        assert_eq!(reduced.map(|colors| colors.reduce(rose)), expected);
        assert_eq!(Colors::Indexed.reduce(Color::Rgb(28, 28, 30)), Color::Indexed(234));
    }
}
