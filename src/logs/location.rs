//! The file and line that a line of output names.
//!
//! A path may hold spaces and brackets, so nothing in the text says where it starts. The disk does:
//! it is the longest text before the line number that names a file.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use url::Url;

/// The end of the path and the number, in `db.go:41`, `main.ts(7,2)`, `run.sh: line 3` and `File "app.py", line 3`.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[\w)\]+~](?<mark>: line |:|\(|", line )(?<line>\d+)"#).expect("it is tested")
});
/// Each try asks the disk, and a screen of lines must be searched between two frames.
const NUMBERS_TRIED: usize = 12;
const STARTS_TRIED: usize = 48;

pub fn find(text: &str, dirs: [&Path; 2]) -> Option<(PathBuf, u32)> {
    find_all(text, dirs).next()
}

/// Relative paths start at one of `dirs`.
pub fn find_all(text: &str, dirs: [&Path; 2]) -> impl Iterator<Item = (PathBuf, u32)> {
    NUMBER.captures_iter(text).take(NUMBERS_TRIED).filter_map(move |found| {
        let before = &text[..found.name("mark")?.start()];
        let url = before.rfind("file://").and_then(|start| Url::parse(&before[start..]).ok());
        let decoded = url.and_then(|url| url.to_file_path().ok());
        let before = decoded.as_ref().and_then(|path| path.to_str()).unwrap_or(before);
        Some((longest_file(before, dirs)?, found["line"].parse().ok()?))
    })
}

/// A path may also start after a slash, which finds one from inside a container.
fn longest_file(text: &str, dirs: [&Path; 2]) -> Option<PathBuf> {
    let is_gap = |it: char| !(it.is_alphanumeric() || "_.@+~-".contains(it));
    let after_gaps = text.rmatch_indices(is_gap).map(|(at, gap)| at + gap.len());
    let starts: Vec<_> = after_gaps.chain([0]).take(STARTS_TRIED).collect();
    let endings = starts.into_iter().rev().map(|start| &text[start..]);
    let mut paths = endings.flat_map(|file| dirs.map(|dir| dir.join(file)));
    paths.find(|path| path.is_absolute() && path.is_file())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// The file that is found in a project that has this one, and every ending of its path too.
    fn opened(file: &str, text: &str) -> Option<(String, u32)> {
        let dir = tempfile::tempdir().unwrap();
        let decoys = file.match_indices(['/', ' ']).map(|(at, _)| &file[at + 1..]);
        for path in decoys.chain([file]).map(|file| dir.path().join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let text = text.replace("ROOT", dir.path().to_str().unwrap());
        let (path, line) = find(&text, [dir.path(); 2])?;
        Some((path.strip_prefix(&dir).unwrap().to_str()?.to_owned(), line))
    }

    #[test]
    fn a_path_is_found_whole_in_what_tools_print() {
        for (file, text) in [
            ("app/(shop)/page.tsx", "app/(shop)/page.tsx:12:3"),
            ("app/(shop)/page.tsx", " ⨯ ./app/(shop)/page.tsx:12:3 failed"),
            ("app/[...id]/page.tsx", "    at Page (/srv/app/[...id]/page.tsx:12:3)"),
            ("app/(a)/@b/$c.tsx", "at f (webpack-internal:///(rsc)/./app/(a)/@b/$c.tsx:12:3)"),
            ("My App/old (2)/main.ts", "12:00:01 error in My App/old (2)/main.ts(12,3): no"),
            ("My App/[id].js", "at file://ROOT/My%20App/%5Bid%5D.js:12:3"),
            ("My App/é, b.py", "  File \"ROOT/My App/é, b.py\", line 12, in main"),
            ("bin/run.sh", "/app/bin/run.sh: line 12: syntax error"),
            ("src/db.go", "gone.go:3: called from [ERROR]src/db.go:12"),
        ] {
            assert_eq!(opened(file, text), Some((file.into(), 12)), "{text}");
        }
        assert_eq!(opened("db.go", "my-db.go:12 localhost:8080"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_is_found_after_any_words(
            file in r"([a(\[][ab()\[\] $,'é]{0,3}[b)\]]/){0,3}[a(\[][ab()\[\] ]{0,3}\.x",
            words in r#"([c:( \[-]{0,8}[ ("'])?"#,
        ) {
            prop_assert_eq!(opened(&file, &format!("{words}{file}:12:3 bad")), Some((file, 12)));
        }
    }
}
