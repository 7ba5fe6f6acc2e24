use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

fn sample() -> Value {
    json!({"a-b": {"x.y/z": 1}, "items": [
        {"name": "p", "port": 80, "tags": ["t"]},
        {"name": "q", "port": 443},
        {"name": "r", "port": 8080, "ready": true},
    ]})
}

#[test]
fn renders_as_kubectl_does() {
    for (template, expected) in [
        (r"n={.a-b.x\.y/z}{.missing}", "n=1"),
        (r"{.a-b['x\.y/z']}", "1"),
        ("{.items[*].name}", "p q r"),
        ("{$.items[-1].port} {.items[0:2].name} {.items[0,2].name}", "8080 p q p r"),
        ("{..port}", "80 443 8080"),
        ("{.items[0].tags}", r#"["t"]"#),
        (r#"{.items[?(@.name=="q")].port} {.items[?(@.port > 100)].name}"#, "443 q r"),
        ("{.items[?(@.ready)].name}", "r"),
        (r#"{range .items[*]}{.name}{"\n"}{end}."#, "p\nq\nr\n."),
    ] {
        assert_eq!(Template::parse(template).unwrap().render(&sample()), expected, "{template}");
    }
}

#[test]
fn points_at_its_matches() {
    let template = Template::parse("{.a-b.*}{.items[1:].name}").unwrap();
    assert_eq!(template.pointers(&sample()), ["/a-b/x.y~1z", "/items/1/name", "/items/2/name"]);
}

#[test]
fn refuses_malformed_templates() {
    for template in ["{.a", "{a}", "{.a[x]}", "{end}", "{.a[::0]}", &"{range .a}".repeat(99)] {
        assert!(Template::parse(template).is_err(), "{template}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_pointer_resolves(path in r"(\.items|\.name|\.\.|\.\*|\[-?[0-4]?:?[0-4]?\]|[\[\]?(@é'\\]){0,5}") {
        if let Ok(template) = Template::parse(&format!("{{{path}}}")) {
            for pointer in template.pointers(&sample()) {
                prop_assert!(sample().pointer(&pointer).is_some());
            }
        }
    }
}
