use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

fn one(text: &str) -> Value {
    decode_stream(text).unwrap().remove(0)
}

fn error(text: &str) -> String {
    decode_stream(text).unwrap_err().to_string()
}

#[test]
fn scalars_follow_version_1_1() {
    assert_eq!(
        one(
            "[yes, Off, yEs, 0644, 0x1f, 1_000, 1e3, 1.0, 1.5, 09, 2001-01-01, 1:30, ~, '1', !!str 2, -inf]"
        ),
        json!([
            true,
            false,
            "yEs",
            420,
            31,
            1000,
            1000,
            1,
            1.5,
            9,
            "2001-01-01",
            "1:30",
            null,
            "1",
            "2",
            "-inf"
        ])
    );
    assert_eq!(
        one("{on: 1, 2: 2, a: 3, a: 4, e: }"),
        json!({"true": 1, "2": 2, "a": 4, "e": null})
    );
}

#[test]
fn takes_what_only_version_1_1_allows() {
    assert_eq!(one("é: [-, -f, -]\nb: 'x'#note"), json!({"é": ["-", "-f", "-"], "b": "x"}));
}

#[test]
fn numbers_survive_a_round_trip() {
    let text = "- 9007199254740993\n- 123456789012345678901234567890\n- -5\n- 0.1\n- 1000000\n";
    assert_eq!(encode(&one(text)), text);
}

#[test]
fn anchors_and_merge_keys_expand() {
    let value = one("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc:\n  <<: [*a, *b]\n  z: 3\n");
    assert_eq!(value["c"], json!({"x": 1, "w": 2, "z": 3}));
}

#[test]
fn streams_skip_empty_documents_and_keep_line_numbers() {
    let text =
        "\u{feff}---\r\n# none\r\n---# next\r\n\r\na: |\r\n  b\r\n---\r\nnull\r\n--- \r\nc: 1\r\n";
    let found: Vec<_> = documents(text).unwrap().into_iter().map(|d| (d.line, d.value)).collect();
    assert_eq!(found, [(5, json!({"a": "b\n"})), (10, json!({"c": 1}))]);
    assert!(error("a: 1\n---\nb: 1\nc: d: e\n").starts_with("line 4, column 5: "));
}

#[test]
fn json_objects_need_no_separator() {
    assert_eq!(
        decode_stream("{\"a\":\t1}\n{\"b\": 2.0}").unwrap(),
        [json!({"a": 1}), json!({"b": 2})]
    );
}

#[test]
fn a_number_too_large_for_a_float_is_text() {
    assert_eq!(one("{\"a\": 1e+999}"), one("a: '1e+999'"));
}

#[test]
fn bombs_are_refused() {
    let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{}, ", n - 1).repeat(9));
    let bomb = format!("k0: &k0 x\n{}", (1..30).map(level).collect::<String>());
    assert!(error(&bomb).contains("aliases expand past the limit"));
    assert!(error(&"- ".repeat(100_000)).contains("nested deeper than the limit"));
    let chain = |n: usize| format!("k{n}: &k{n} [*k{}]\n", n - 1);
    let deep = format!("k0: &k0 x\n{}", (1..500).map(chain).collect::<String>());
    assert!(error(&deep).contains("nested deeper than the limit"));
    assert!(error("&a [*a]").contains("itself"));
}

#[test]
fn encodes_as_kubernetes_does() {
    let value =
        json!({"b": [{"k": "yes", "j": [[1, 2], {}]}], "a": {"s": "x\n\ny\n", "q": "a: b"}});
    let text = "a:\n  q: 'a: b'\n  s: |\n    x\n\n    y\nb:\n- j:\n  - - 1\n    - 2\n  - {}\n  k: \"yes\"\n";
    assert_eq!(encode(&value), text);
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["[ -~\n\t]{0,6}", "[-:#. 01eny_\n]{0,6}", "\\PC{0,4}", "k{1100}"];
    let leaf = prop_oneof![text().prop_map(Value::from), any::<i64>().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_encoded_decodes_to_itself(value in any_value()) {
        prop_assert_eq!(decode_stream(&encode(&value)).unwrap(), [value]);
    }

    #[test]
    fn no_text_causes_a_panic(text in "([-:#&*!|>{}\\[\\],'\"a1é \n]|\n---|<<){0,24}") {
        _ = decode_stream(&text);
    }
}

#[test]
fn a_large_stream_keeps_its_order_its_lines_and_its_first_error() {
    let document = |number| format!("---\nnumber: {number}\ntext: {}\n", "x".repeat(300));
    let stream: String = (0..1000).map(document).collect();
    let found = super::documents(&stream).unwrap();
    let places = found.iter().map(|it| (it.value["number"].as_u64().unwrap() as usize, it.line));
    assert!(places.eq((0..1000).map(|number| (number, 3 * number + 2))));
    let broken = stream.replace("number: 400\n", "a: b: c\n").replace("number: 900\n", "a: b: c\n");
    assert_eq!(super::documents(&broken).err().unwrap().line, 1202);
}
