//! Starlark's text. Names from the project pass only through [`quote`] and [`comment`], so that they
//! never become code.

use std::path::Path;

use itertools::Itertools;

const WIDTH: usize = 100;
/// A longer list of suggestions would bury the Tiltfile.
const MAX_SUGGESTIONS: usize = 6;

pub fn quote(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('\'', "\\'");
    format!("'{}'", visible(&escaped))
}

/// Escapes whatever could end a line, or would not show in an editor or a terminal.
fn visible(text: &str) -> String {
    let shows = |c: char| matches!(c, '\'' | '"' | '\\') || c.escape_debug().len() == 1;
    let escape = |c: char| match u32::from(c) {
        _ if shows(c) => c.to_string(),
        code @ ..0x1_0000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    text.chars().map(escape).collect()
}

/// Quoted, and relative to `root` if it lies there.
pub fn path(path: &Path, root: &Path) -> String {
    match &*path.strip_prefix(root).unwrap_or(path).to_string_lossy() {
        "" => quote("."),
        relative => quote(relative),
    }
}

pub fn comment(text: &str) -> String {
    text.lines().map(|line| format!("# {}", visible(line)).trim_end().to_owned()).join("\n")
}

/// Statements that are commented out, under the reason. It is empty if there are none.
pub fn suggestions(why: &str, statements: impl IntoIterator<Item = String>) -> String {
    let mut lines = statements.into_iter().collect_vec();
    if lines.len() > MAX_SUGGESTIONS {
        let more = lines.drain(MAX_SUGGESTIONS..).count();
        lines.push(format!("# ...and {more} more"));
    }
    comment(&section(why, lines))
}

/// The lines under a heading, or nothing if there are none.
pub fn section(heading: &str, lines: Vec<String>) -> String {
    if lines.is_empty() { String::new() } else { format!("{heading}\n{}", lines.join("\n")) }
}

pub fn paragraphs(all: impl IntoIterator<Item = String>) -> String {
    all.into_iter().filter(|text| !text.is_empty()).join("\n\n")
}

/// An argument may be a comment.
pub fn call(function: &str, args: &[String]) -> String {
    match args {
        [list] if list.starts_with('[') => format!("{function}({list})"),
        _ => bracket(&format!("{function}("), args, ")"),
    }
}

pub fn list(items: &[String]) -> String {
    bracket("[", items, "]")
}

/// For a parameter that takes one value or a list.
pub fn one_or_list(items: &[String]) -> String {
    if let [one] = items { one.clone() } else { list(items) }
}

fn bracket(open: &str, items: &[String], close: &str) -> String {
    let line = format!("{open}{}{close}", items.join(", "));
    if line.len() <= WIDTH && !line.contains('\n') && !items.iter().any(|it| it.starts_with('#')) {
        return line;
    }
    let items = items.iter().map(|item| format!("    {},\n", item.replace('\n', "\n    ")));
    format!("{open}\n{}{close}", items.format(""))
}
