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

/// Users have these in their fingers and in their `config.yaml`, so they stay whatever is added.
#[test]
fn released_keys_and_names_keep_their_meaning() {
    use crate::tui::config::{Keymap, Scope::*};
    let global = "q=quit ctrl-c=quit ?=help :=palette T=theme M=mouse z=zoom e=error o=edit r=trigger \
        x=cancel d=disable m=trigger-mode b=buttons s=shell i=type 1=endpoint 9=endpoint L=log H=runs \
        D=graph S=timeline j=down down=down k=up up=up g=top home=top G=bottom end=bottom \
        pgdn=page-down ctrl-d=page-down pgup=page-up ctrl-u=page-up left=left right=right enter=open \
        tab=other-pane shift-tab=other-pane esc=back";
    let log = "n=next-match N=previous-match &=filter l=level c=source [=previous-run ]=next-run \
        f=follow w=wrap t=timestamps J=json v=select y=copy E=export";
    let (keymap, _) = Keymap::new(Default::default());
    for (pane, own) in [(List, "/=filter-rows space=fold"), (Log, "/=search")] {
        for pair in [global, log, own].into_iter().flat_map(str::split_whitespace) {
            let (key, name) = pair.split_once('=').unwrap();
            let action = keymap.action(pane, key.parse().unwrap());
            assert_eq!(action.map(|it| it.spec().name), Some(name), "{key}");
        }
    }
}

#[test]
fn every_default_gives_way_to_a_rebinding_in_any_section() {
    use crate::tui::config::{Keymap, Scope::*};
    for key in Action::ALL.iter().flat_map(|spec| spec.keys.split(' ')) {
        for (section, panes) in [("global", &[List, Log][..]), ("list", &[List]), ("log", &[Log])] {
            let config = format!("{section}: {{ '{key}': wrap }}");
            let (keymap, mistakes) = Keymap::new(serde_saphyr::from_str(&config).unwrap());
            assert!(mistakes.is_empty(), "{config}: {mistakes:?}");
            for &pane in panes {
                assert_eq!(
                    keymap.action(pane, key.parse().unwrap()),
                    Some(Action::Wrap),
                    "{config}"
                );
            }
        }
    }
}
