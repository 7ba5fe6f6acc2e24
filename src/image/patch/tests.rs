use itertools::Itertools;

use super::tree::{self, Kind, Node, Tree, View};

/// `a/` is a folder, `a/!` one that only its owner may enter, `a>b` a link, and `a` a file.
fn tree(entries: &str) -> Tree {
    let entry = |text: &str| {
        let (path, kind, mode, target) = match (text.split_once('>'), text.rsplit_once('/')) {
            (Some((path, target)), _) => (path, Kind::Link, 0o777, target),
            (_, Some((path, ""))) => (path, Kind::Folder, 0o755, ""),
            (_, Some((path, "!"))) => (path, Kind::Folder, 0o700, ""),
            _ => (text, Kind::File, 0o644, ""),
        };
        (
            path.to_owned(),
            Node { kind: kind.into(), mode, target: target.into(), ..Node::default() },
        )
    };
    entries.split_whitespace().map(entry).collect()
}

#[test]
fn layers_stack_as_in_a_container() {
    for (layers, expected) in [
        (["a/ a/b a-b", ".wh.a"], "a-b"),
        (["a/ a/b/ a/b/c", "a/ a/.wh..wh..opq a/d"], "a a/d"),
        (["a/ a/b", "a>c"], "a"),
        (["a/ a/b", "a/c/d"], "a a/b a/c a/c/d"),
        (["a/! l>a", "a/b l/c"], "a? a/b l? l/c"),
    ] {
        let mut stacked = Tree::new();
        layers.iter().for_each(|layer| tree::stack(&mut stacked, &tree(layer)));
        let show = |(path, node): (&String, &Node)| {
            format!("{path}{}", if node.is_odd { "?" } else { "" })
        };
        assert_eq!(stacked.iter().map(show).join(" "), expected, "{layers:?}");
    }
}

#[test]
fn a_path_leads_through_its_links_and_never_above_the_root() {
    let under = tree("usr/ usr/bin/ bin>usr/bin usr/up>../../.. usr/abs>/bin/x loop>loop");
    let view = View::new(&under);
    assert_eq!(view.resolve("/bin/new/file").unwrap(), "usr/bin/new/file");
    assert_eq!(view.resolve("usr/up/usr/abs").unwrap(), "usr/bin/x");
    assert_eq!(view.resolve("loop/x"), None);
}
