use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn names(text: &str, args: &[(&str, &str)]) -> String {
    let args: Vec<_> = args.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
    images(text, &args).unwrap().iter().join(" ")
}

#[test]
fn stages_and_scratch_are_not_images() {
    let text = "FROM go:1 AS Build\nFROM build\nFROM scratch\nCOPY --from=0 a b\n\
                    COPY --chown=1 --from=tools a b\nRUN --mount=from=other true\nFROM go:1";
    assert_eq!(names(text, &[]), "go:1 tools");
}

#[test]
fn args_are_expanded_and_build_args_win() {
    let text = "ARG A=\"x\" B=${A}y\nARG C\nFROM $B:${C:-1}${A:+z}";
    assert_eq!(names(text, &[]), "xy:1z");
    assert_eq!(names(text, &[("A", "q"), ("C", "2")]), "qy:2z");
    let staged = "ARG A=a\nFROM x\nARG A=no B\nFROM $A/$B";
    assert_eq!(names(staged, &[("B", "b")]), "x a/b");
}

#[test]
fn rewriting_touches_only_the_image() {
    let text = "\u{feff}ARG B=base\r\nfrom --platform=x $B as a\r\nCOPY --from=base a b\r\n";
    let rewritten = Dockerfile::parse(text, &[]).rewrite(|_| Some("new:1".into()));
    let expected = "ARG B=base\r\nfrom --platform=x new:1 as a\r\nCOPY --from=new:1 a b\r\n";
    assert_eq!(rewritten, expected);
    let continued = Dockerfile::parse("FROM a\\\nb\nCOPY --from=c\\\n d e", &[]);
    assert_eq!(continued.rewrite(|_| Some("n".into())), "FROM \\\nn\nCOPY --from=\\\nn d e");
}

#[test]
fn inputs_are_unknown_when_something_is_fetched_or_not_understood() {
    let inputs = |text| Dockerfile::parse(text, &[]).inputs().map(|all| all.iter().join(" "));
    assert_eq!(inputs("FROM a\nRUN --mount=type=bind,from=b true").unwrap(), "a b");
    assert_eq!(inputs("FROM a\nADD https://example.com/x /"), None);
    assert_eq!(inputs("FROM a:1$TARGETARCH"), None);
    assert_eq!(inputs("FROM a\nINCLUDE b"), None);
}

#[test]
fn steps_lead_back_to_their_lines() {
    let text = "FROM a AS one\nENV A=1\nRUN x \\\n y\nWORKDIR /\nFROM one\n\nCOPY . .\nRUN z";
    let file = Dockerfile::parse(text, &[]);
    assert_eq!(file.line_of_step("[one 2/3] RUN x y"), Some(3));
    assert_eq!(file.line_of_step("[linux/amd64 stage-1  1/2] COPY . ."), Some(8));
    assert_eq!(
        file.line_of_step("[internal] load metadata for docker.io/library/a:latest"),
        Some(1)
    );
    assert_eq!(file.line_of_step("exporting to image"), None);
}

#[test]
fn a_value_written_into_an_arg_stays_text() {
    let text = with_arg("ARG A=\"x y\" B\nFROM $A\nARG A\nARG AB", "A", "it's $5").unwrap();
    let quoted = r#"A='it'"'"'s $5'"#;
    assert_eq!(text, format!("ARG {quoted} B\nFROM $A\nARG {quoted}\nARG AB"));
    assert!(with_arg("FROM a", "A", "$").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn replacing_nothing_changes_nothing(
        text in r#"((FROM |ARG |COPY --from=)[a${}:+='"é\\ -]{0,12}\n){1,4}"#
    ) {
        let file = Dockerfile::parse(&text, &[]);
        prop_assert_eq!(file.rewrite(|_| None), text.as_str());
        prop_assert!(file.rewrite(|_| Some("new".into())).lines().count() == text.lines().count());
    }
}
