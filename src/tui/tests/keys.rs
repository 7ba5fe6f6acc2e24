//! Makes `docs/keys.md` from the table of actions.

use std::fmt::Write;

use itertools::Itertools;

use crate::tui::{config::Action, terminal::Key};

const OPENING: &str = "\
<!-- Made from src/tui/config/action.rs by `INSTA_UPDATE=always cargo test --lib keys`. -->
# Keys

This page lists every key of the [terminal UI](ui.md). In the UI, `?` shows them and `:` searches them.
To [change one](ui.md#change-the-keys), put its name under its section in `config.yaml`:

```yaml
keys:
  log: { ctrl-f: search }
```

The keys of the `log` section also work from the list, unless the list has a use for the same key.
In a text field, letters are text.
";

fn reference() -> String {
    let mut page = OPENING.to_owned();
    for specs in Action::ALL.chunk_by(|a, b| a.group == b.group) {
        let (name, scope) = (specs[0].group.name(), format!("{:?}", specs[0].group.scope()));
        write!(page, "\n## {name}\n\nSection: `{}`\n\n", scope.to_lowercase()).unwrap();
        page += "| Key | Name | What it does |\n|---|---|---|\n";
        for spec in specs {
            let keys = spec.keys.split(' ').map(|key| format!("`{}`", key.parse::<Key>().unwrap()));
            let keys = keys.collect_vec().join(" ").replace('|', "\\|");
            writeln!(page, "| {keys} | `{}` | {} |", spec.name, spec.docs.trim()).unwrap();
        }
    }
    page
}

#[test]
fn the_reference_is_current() {
    crate::support::generated::assert_current("docs/keys.md", &reference());
}

#[test]
fn no_two_defaults_share_a_key() {
    use crate::tui::config::Scope::*;
    for pane in [List, Log] {
        let specs = Action::ALL.iter().filter(|it| [Global, pane].contains(&it.group.scope()));
        assert_eq!(specs.flat_map(|it| it.keys.split(' ')).duplicates().collect_vec(), [""; 0]);
    }
}
