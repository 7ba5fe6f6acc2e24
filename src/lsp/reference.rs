//! Writes `docs/builtins.md` from the table of builtins, and keeps it current.

use itertools::Itertools;

use super::signature::Signature;
use crate::tiltfile::dialect::{self, Builtin, Form, SUBJECTS};

const INTRODUCTION: &str = include_str!("reference.md");

fn page() -> String {
    let (mut contents, mut body) = (String::new(), String::new());
    for (title, tables) in SUBJECTS {
        let builtins = tables.iter().copied().flatten().collect_vec();
        let link = |it: &&Builtin| format!("[`{}`](#{})", it.name, anchor(it.name));
        let names = builtins.iter().map(link).join(", ");
        contents += &format!("| [{title}](#{}) | {names} |\n", anchor(title));
        body += &format!("\n## {title}\n");
        for builtin in builtins {
            body += &format!("\n### `{}`\n\n{}\n", builtin.name, Signature::from(builtin).page());
        }
    }
    body += "\n## Methods\n\nOnly `format` and `update` take named arguments.\n";
    for (type_name, methods) in dialect::methods() {
        body +=
            &format!("\n### Methods of `{type_name}`\n\n| method | what it does |\n|---|---|\n");
        for method in methods.iter().sorted_by_key(|method| method.name) {
            let signature = Signature::from(method);
            let params = method.params.iter().filter(|param| param.form != Form::Mark);
            let params = params.map(|it| format!(" `{}`: {}", it.name, it.about)).join("");
            body += &format!("| `{}` | {}{params} |\n", signature.label(), signature.about);
        }
    }
    format!("{INTRODUCTION}\n## Contents\n\n| subject | names |\n|---|---|\n{contents}{body}")
}

/// As GitHub makes one from a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(['.', '\''], "").replace(' ', "-")
}

#[test]
fn the_reference_is_current() {
    crate::support::generated::assert_current("docs/builtins.md", &page());
}

#[test]
fn every_builtin_and_parameter_is_described() {
    let methods = dialect::methods().flat_map(|(_, methods)| methods);
    for builtin in dialect::builtins().chain(methods) {
        assert!(builtin.about().lines().next().is_some_and(|it| it.len() > 10), "{}", builtin.name);
        for param in builtin.params.iter().filter(|param| param.form != Form::Mark) {
            assert!(param.about.ends_with('.'), "{} of {}", param.name, builtin.name);
        }
    }
    assert!(dialect::builtins().map(|builtin| builtin.name).all_unique());
}
