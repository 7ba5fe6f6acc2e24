use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

fn list(base: impl Into<PathBuf>, patterns: &[impl AsRef<str>]) -> IgnoreRules {
    IgnoreRules {
        base: base.into(),
        patterns: patterns.iter().map(|p| p.as_ref().into()).collect(),
    }
}

fn ignores(patterns: &[impl AsRef<str>]) -> Ignores {
    Ignores::new(&[list("/my [app]", patterns)]).unwrap()
}

fn inside(path: &str) -> PathBuf {
    clean(&Path::new("/my [app]").join(path))
}

#[test]
fn patterns_match_as_dockers_do() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("dist/", &["dist", "dist/a/b"], &["a/dist", "distro"]),
        ("./a/../b", &["b"], &["a"]),
        ("*.log", &["a.log", ".log", "a.log/b"], &["a/b.log", "a.logs"]),
        ("**/*.log", &["a.log", "a/b/c.log"], &["a/log"]),
        ("**.go", &["a.go", "a/b.go"], &["a.goo"]),
        ("**", &["a", "a/b"], &["."]),
        ("a/**", &["a/b", "a/b/c"], &["a", "ab"]),
        ("a/**/z", &["a/z", "a/b/c/z"], &["az", "a/bz"]),
        ("?", &["a", "é"], &["ab"]),
        ("[a-c]x[^0-9]", &["bxy"], &["dxy", "ax1", "ax/b"]),
        ("{a,b}+(c)$", &["{a,b}+(c)$"], &["a", "b"]),
        (r"\*", &["*"], &["a"]),
        ("../lib/*.o", &["../lib/a.o"], &["lib/a.o"]),
        ("/etc/*", &["/etc/hosts"], &["etc/hosts"]),
    ];
    for (pattern, matched, missed) in cases {
        let ignores = ignores(&[pattern]);
        matched.iter().for_each(|path| assert!(ignores.ignores(&inside(path)), "{pattern} {path}"));
        missed.iter().for_each(|path| assert!(!ignores.ignores(&inside(path)), "{pattern} {path}"));
    }
    let odd = inside("a").join(OsStr::from_bytes(b"\xff\n.log"));
    assert!(ignores(&["**/*.log"]).ignores(&odd));
}

#[test]
fn an_exception_counts_only_within_its_list() {
    let own = list("/p", &["*.md", "!README.md"]);
    let readme = Path::new("/p/README.md");
    assert!(!Ignores::new(std::slice::from_ref(&own)).unwrap().ignores(readme));
    assert!(Ignores::new(&[list("/p", &["README*"]), own]).unwrap().ignores(readme));
}

#[test]
fn an_empty_list_ignores_its_base() {
    let git = Ignores::new(&[list("/p/.git", &[""; 0])]).unwrap();
    assert!(git.ignores_tree(Path::new("/p/.git")) && !git.ignores(Path::new("/p/.github")));
}

#[test]
fn only_trees_that_an_exception_can_reach_are_entered() {
    let ignores = ignores(&["**", "!src/main", "!*.go", "!pkg/**/*.go"]);
    let pruned = ["node_modules", "src", "src/test", "pkg/a/b"];
    assert_eq!(pruned.map(|dir| ignores.ignores_tree(&inside(dir))), [true, false, true, false]);
}

#[test]
fn a_malformed_pattern_is_named() {
    for pattern in ["!", "[a", "[]", "[z-a]", "a\\", &"?".repeat(4097)] {
        let error = Ignores::new(&[list("/", &[pattern])]).unwrap_err();
        assert_eq!(error.to_string(), format!("bad ignore pattern {pattern:?}"));
    }
}

#[test]
fn files_are_read_as_users_save_them() {
    let text = "\u{feff}# note\r\n/dist\r\n\r\n  *.log\t\r\n! /keep.log\r\n/\r\n.\r\n #kept";
    assert_eq!(parse(text), ["dist", "*.log", "!keep.log", "#kept"]);
}

#[test]
fn a_walk_is_sorted_and_keeps_the_folders_of_exceptions() {
    let root = tempfile::tempdir().unwrap();
    for file in ["a.b", "a/z", "out/keep/x", "out/lose/x", "B"].map(|name| root.path().join(name)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    std::os::unix::fs::symlink("a", root.path().join("link")).unwrap();
    let ignores = Ignores::new(&[list(root.path(), &["out", "!**/keep"])]).unwrap();
    let found = walk(root.path(), &ignores).unwrap();
    let names = found.iter().map(|(path, _)| path.strip_prefix(&root).unwrap().to_str().unwrap());
    let expected = ["B", "a", "a/z", "a.b", "link", "out", "out/keep", "out/keep/x"];
    assert_eq!(names.collect::<Vec<_>>(), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn nothing_in_a_pruned_tree_is_included(
        patterns in vec(r"!?(a|b|\*|\*\*|a\*)(/(a|b|\*|\*\*)){0,2}", 1..4),
        paths in vec("[ab]{1,2}(/[ab]){0,3}", 8),
    ) {
        let ignores = ignores(&patterns);
        for path in paths.iter().map(|path| inside(path)) {
            prop_assert!(ignores.ignores(&path) || !path.ancestors().any(|dir| ignores.ignores_tree(dir)));
        }
    }

    #[test]
    fn any_pattern_is_understood_or_refused(pattern in r"[a/.*?!^\[\]\\é&~-]{1,8}") {
        if let Ok(rule) = Rule::new(Path::new("/"), &pattern) {
            rule.matches(Path::new("/a/a/a/a/a"));
        }
    }

    #[test]
    fn a_list_says_what_its_last_matching_rule_says(
        patterns in vec(r"!?(\.\./)?(a|b|/|\*|\*\*|\?|\[ab\]|\\a){1,5}", 1..8),
        paths in vec("[ab]{1,3}(/[ab]{1,2}){0,3}", 16),
    ) {
        let rules: Vec<_> = patterns.iter().map(|it| Rule::new(&inside(""), it).unwrap()).collect();
        let ignores = ignores(&patterns);
        for path in paths.iter().map(|path| inside(path)) {
            let last = rules.iter().rfind(|rule| rule.matches(&path));
            prop_assert_eq!(ignores.ignores(&path), last.is_some_and(|rule| !rule.is_exception));
        }
    }
}
