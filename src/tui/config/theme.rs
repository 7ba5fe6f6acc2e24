//! Themes: a style for each role. What draws names a role, never a colour.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Index,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use serde_saphyr::Spanned;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/themes");
/// How many themes may extend one another in a chain.
const DEEPEST: usize = 16;
const ANSI_NAMES: [&str; 8] =
    ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Text,
    Muted,
    Border,
    Focus,
    Selection,
    Header,
    Key,
    Ok,
    Running,
    Held,
    Warning,
    Error,
    Disabled,
    Match,
    Boundary,
    Link,
}

#[derive(Debug)]
pub struct Theme {
    pub name: String,
    styles: [Style; Role::Link as usize + 1],
    prefixes: Vec<Color>,
    /// What stands in for the sixteen ANSI colours.
    ansi: [Option<Color>; 16],
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    extends: Option<String>,
    palette: HashMap<String, Spanned<String>>,
    styles: HashMap<Role, StyleSpec>,
    prefixes: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StyleSpec {
    fg: Option<Spanned<String>>,
    bg: Option<Spanned<String>>,
    mods: Vec<Mod>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mod {
    Bold,
    Dim,
    Italic,
    Underline,
    Reverse,
}

impl Theme {
    pub const DEFAULT: &str = "default";

    /// The built-in themes and those beside the config, `default` first.
    pub fn names(dir: Option<&Path>) -> Vec<String> {
        let own = dir.and_then(|dir| dir.join("themes").read_dir().ok()).into_iter().flatten();
        let files = own.flatten().map(|file| file.file_name().into());
        let files = files.chain(BUILT_IN.files().map(|file| file.path().to_owned()));
        let name =
            |file: std::path::PathBuf| Some(file.to_str()?.strip_suffix(".yaml")?.to_owned());
        let mut names = Vec::from_iter(files.filter_map(name).collect::<BTreeSet<_>>());
        names.sort_by_key(|name| name != Self::DEFAULT);
        names
    }

    pub fn load(dir: Option<&Path>, name: &str) -> Result<Self> {
        Self::extend(dir, name, 0)
    }

    fn extend(dir: Option<&Path>, name: &str, depth: usize) -> Result<Self> {
        let path = format!("themes/{name}.yaml");
        ensure!(depth < DEEPEST, "{path}: themes extend one another in a circle");
        let built_in =
            || BUILT_IN.get_file(format!("{name}.yaml"))?.contents_utf8().map(Into::into);
        let text = super::read(dir, &path)?.or_else(built_in).with_context(|| {
            format!("no theme is named `{name}`: choose from {}", Self::names(dir).join(", "))
        })?;
        let file: File = super::parse(&path, &text)?;
        let mut theme = match (file.extends.as_deref(), dir) {
            // The user's own copy of a theme can extend the built-in one that it overrides.
            (Some(base), _) => Self::extend(dir.filter(|_| base != name), base, depth + 1)?,
            (None, None) if name == Self::DEFAULT => Self {
                name: String::new(),
                styles: Default::default(),
                prefixes: Vec::new(),
                ansi: [None; 16],
            },
            (None, _) => Self::default(),
        };
        let color = |name: &Spanned<String>| {
            let Spanned { value, referenced, .. } = file.palette.get(&name.value).unwrap_or(name);
            let line = referenced.line();
            parse_color(value).with_context(|| format!("{path}:{line}: unknown colour `{value}`"))
        };
        for (&role, spec) in &file.styles {
            theme.styles[role as usize] = Style {
                fg: spec.fg.as_ref().map(color).transpose()?,
                bg: spec.bg.as_ref().map(color).transpose()?,
                add_modifier: spec.mods.iter().map(|it| it.modifier()).collect(),
                ..Style::new()
            };
        }
        for (index, name) in ANSI_NAMES.into_iter().enumerate() {
            let normal = file.palette.get(name);
            let bright = file.palette.get(&format!("bright-{name}")).or(normal);
            for (slot, value) in [(index, normal), (index + 8, bright)] {
                theme.ansi[slot] = value.map(color).transpose()?.or(theme.ansi[slot]);
            }
        }
        if !file.prefixes.is_empty() {
            theme.prefixes = file.prefixes.iter().map(color).collect::<Result<_>>()?;
        }
        Ok(Self { name: name.into(), ..theme })
    }

    /// A command's colour. The terminal's own may not show on this theme's background.
    pub fn indexed(&self, index: u8) -> Color {
        self.ansi.get(usize::from(index)).copied().flatten().unwrap_or(Color::Indexed(index))
    }

    /// The style of the `index`th resource's name in All.
    pub fn prefix(&self, index: usize) -> Style {
        Style::new().fg(self.prefixes[index % self.prefixes.len()])
    }
}

impl Default for Theme {
    fn default() -> Self {
        Self::load(None, Self::DEFAULT).expect("the built-in themes are tested")
    }
}

impl Index<Role> for Theme {
    type Output = Style;

    fn index(&self, role: Role) -> &Style {
        &self.styles[role as usize]
    }
}

impl Mod {
    fn modifier(self) -> Modifier {
        match self {
            Self::Bold => Modifier::BOLD,
            Self::Dim => Modifier::DIM,
            Self::Italic => Modifier::ITALIC,
            Self::Underline => Modifier::UNDERLINED,
            Self::Reverse => Modifier::REVERSED,
        }
    }
}

fn parse_color(text: &str) -> Option<Color> {
    if let Some(hex) = text.strip_prefix('#').filter(|hex| hex.len() == 6) {
        return u32::from_str_radix(hex, 16).ok().map(Color::from_u32);
    }
    let (name, offset) = text.strip_prefix("bright-").map_or((text, 0), |name| (name, 8));
    let named =
        ANSI_NAMES.iter().position(|known| *known == name).map(|index| index as u8 + offset);
    let indexed = named.or_else(|| text.parse().ok()).map(Color::Indexed);
    indexed.or((text == "default").then_some(Color::Reset))
}
