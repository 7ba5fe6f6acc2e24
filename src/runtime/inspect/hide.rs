//! Takes the secrets out of a live object or a container's description, before it is shown.
//!
//! The log's scrubber knows only the values of Kubernetes Secrets. So this also goes by where a
//! value stands, and by what it is called.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const HIDDEN: &str = "[hidden]";
const SECRET_WORDS: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "key", "authorization"];
/// A name that ends so says where a secret is, and not what it is.
const POINTERS: [&str; 7] = ["name", "ref", "file", "path", "dir", "topologykey", "sandboxkey"];

pub fn secrets(live: &mut Value, scrub: &dyn Fn(&str) -> String) {
    let is_secret = live["kind"] == "Secret";
    if let Some(Value::Object(metadata)) = live.get_mut("metadata") {
        metadata.shift_remove("managedFields");
        if let Some(Value::Object(notes)) = metadata.get_mut("annotations") {
            // kubectl and others keep a copy of the whole manifest in one.
            let copies = notes.values_mut().filter(|note| {
                note.as_str().is_some_and(|it| {
                    it.starts_with('{') && (is_secret || it.contains("apiVersion"))
                })
            });
            copies.for_each(|copy| *copy = HIDDEN.into());
        }
    }
    for field in ["data", "stringData"].into_iter().filter(|_| is_secret) {
        let values = live.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten();
        values.for_each(|(_, value)| *value = HIDDEN.into());
    }
    by_name(live, scrub);
}

fn by_name(value: &mut Value, scrub: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = in_text(&scrub(text)),
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag =
                    |it: &str| it.starts_with("--") && !it.contains('=') && sounds_secret(it);
                match std::mem::replace(&mut follows_flag, item.as_str().is_some_and(is_flag)) {
                    true if item.as_str().is_some_and(|it| !it.starts_with("--")) => {
                        *item = HIDDEN.into()
                    }
                    _ => by_name(item, scrub),
                }
            }
        }
        Value::Object(fields) => {
            let variable = fields.get("name").and_then(Value::as_str).is_some_and(sounds_secret);
            for (name, field) in fields {
                // A bare `key` names an entry, as in a `secretKeyRef`.
                let hides =
                    if name == "value" { variable } else { name != "key" && sounds_secret(name) };
                match field {
                    Value::String(text) if hides && !text.is_empty() => *field = HIDDEN.into(),
                    _ => by_name(field, scrub),
                }
            }
        }
        _ => {}
    }
}

/// `NAME=value`, as in a container's environment, and the like within a script, a URL or a file.
fn in_text(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let name = r#"([A-Za-z0-9_.-]+)(?:["']? *= *|["']: *|: +)|(--[A-Za-z0-9_.-]+) +"#;
        // The first two forms are an HTTP credential and a block of YAML.
        let value = r#"^(?:(?i-u:bearer|basic|token) +[^ \t\r\n"']+|[|>][+-]?(?:\r?\n[ \t]+[^\r\n]*)+|"[^"]*"|'[^']*'|-?[^ \t\r\n-][^ \t\r\n]*)"#;
        [name, value, r"(://[^/:@ \n]*:)[^/ \n]+@"]
            .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let [named, value, login] = &*PATTERNS;
    if let Some((name, _)) = text.split_once('=')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it))
        && sounds_secret(name)
    {
        return format!("{name}={HIDDEN}");
    }
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(found) = named.captures(rest) {
        let (_, [name]) = found.extract();
        let before;
        (before, rest) = rest.split_at(found.get(0).map_or(0, |it| it.end()));
        shown.push_str(before);
        if let Some(value) = value.find(rest).filter(|_| sounds_secret(name)) {
            shown.push_str(HIDDEN);
            rest = &rest[value.end()..];
        }
    }
    login.replace_all(&(shown + rest), format!("${{1}}{HIDDEN}@")).into()
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    (SECRET_WORDS.iter().any(|word| name.contains(word)) || ends_with(&["pass", "_pwd"]))
        && !ends_with(&POINTERS)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(mut live: Value) -> String {
        secrets(&mut live, &|text| text.replace("known\nhush", "[redacted]"));
        live.to_string()
    }

    #[test]
    fn secrets_go_wherever_they_stand_and_the_rest_stays() {
        let secret = shown(json!({"kind": "Secret", "data": {"a": "hush"}, "metadata": {
            "annotations": {"copy": r#"{"data": {"a": "hush"}}"#, "team": "kept"},
        }}));
        let pod = shown(
            json!({"kind": "Pod", "spec": {"volumes": [{"secret": {"secretName": "kept"}}],
                "containers": [{"args": ["--token", "hush", "kept", "--api-key=hush", "known\nhush"], "env": [
                    {"name": "DB_PASSWORD", "value": "hush"},
                    {"name": "DB", "value": "postgres://me:hush@db/kept"},
                    {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "kept", "key": "kept"}}},
                ]}],
            }}),
        );
        let container = shown(json!({"Config": {
            "Env": ["STRIPE_KEY=hush hush", "MODE=kept", "OPTS=-Da=kept -Ddb.password=hush"],
            "Cmd": ["run PGPASSWORD='hush hush' kept\npassword: hush", "redis --requirepass hush --no-key --dir kept"],
            "Labels": {"config": r#"{"apiKey":"hush", "url": "db://kept?token=hush"}"#, "ini": "pass = hush"},
        }}));
        let config = shown(json!({"data": {
            "script": r#"curl -H "Authorization: Bearer hush" kept"#,
            "file": "private_key: |\n  hush\n  hush\nmode: kept",
        }}));
        for (text, kept) in [(config, 2), (secret, 1), (pod, 5), (container, 5)] {
            assert!(!text.contains("hush"), "{text}");
            assert_eq!(text.matches("kept").count(), kept, "{text}");
        }
    }
}
