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
    let written = |text| with_arg(text, "A", "it's $5", |_| true).map(|(text, _)| text);
    let quoted = r#"A='it'"'"'s $5'"#;
    let text = written("ARG A=\"x y\" B\nFROM $A\nARG A\nARG AB").unwrap();
    assert_eq!(text, format!("ARG {quoted} B\nFROM $A\nARG {quoted}\nARG AB"));
    assert!(written("FROM a").is_err());
}

/// Each pattern, with `.` for the whole context.
fn reads(builder: &BuildOptions, text: &str) -> String {
    let words = |read: ContextRead| {
        let pattern = if read.pattern.is_empty() { ".".into() } else { read.pattern };
        [pattern].into_iter().chain(read.except).join("-")
    };
    builder.reads(text).unwrap().into_iter().map(words).join(" ")
}

#[test]
fn the_context_is_read_by_copies_adds_and_bind_mounts() {
    for (lines, expected) in [
        ("RUN cat .env", ""),
        ("COPY ./a /b/ ../c *.go /to/\nADD [\"d e\", \"/\"]", "a b c *.go d e"),
        ("ADD https://example.com/a git@example.com:b /\nCOPY <<EOF /a\ntext\nEOF", ""),
        ("COPY --from=image a b\nRUN --mount=type=cache,target=/a --mount=type=secret,id=b c", ""),
        ("RUN --mount=type=bind,source=go.mod,target=a --mount=src=[b],dst=b c", "go.mod [[]b]"),
        ("RUN --mount=target=/src make", "."),
        ("COPY --exclude=.env --exclude=*.md . .\nCOPY --exclude=a b* .", ".-.env-*.md b*"),
        ("ARG A=a B\nENV C=$A/c D=${B:-d}\nENV E e f\nCOPY $C $D \"$E\" /", "a/c d e f"),
        ("ARG TARGETARCH\nCOPY bin/$TARGETARCH/app out-${BUILDOS}/x /", "bin/*/app out-*"),
        ("ONBUILD COPY . .", ""),
    ] {
        assert_eq!(reads(&BuildOptions::default(), &format!("FROM scratch\n{lines}\n")), expected);
    }
    assert!(BuildOptions::default().reads("FROM a\nINCLUDE b").is_err());
}

#[test]
fn only_the_stages_that_are_built_read() {
    let text = "ARG DIR=g\nFROM scratch AS deps\nCOPY a /\nONBUILD COPY b /\nFROM deps AS dev\nCOPY . .\n\
                FROM scratch AS tools\nCOPY c /\nFROM scratch AS Prod\nARG DIR\nCOPY $DIR /\n\
                COPY --from=0 x /\nRUN --mount=from=tools true\nFROM dev\nCOPY d /";
    let target = |name: &str| BuildOptions { target: Some(name.into()), ..BuildOptions::default() };
    assert_eq!(reads(&BuildOptions::default(), text), "a b . d");
    assert_eq!(reads(&target("prod"), text), "a c g");
    let build_args = vec![("DIR".into(), "h".into())];
    assert_eq!(reads(&BuildOptions { build_args, ..target("prod") }, text), "a c h");
    assert_eq!(
        reads(&BuildOptions { builds_unused_stages: true, ..target("prod") }, text),
        "a b . c g"
    );
    let by_platform = "FROM scratch AS on-arm64\nCOPY a /\nFROM on-$TARGETARCH";
    assert_eq!(reads(&BuildOptions::default(), by_platform), "a");
}

#[test]
fn a_base_image_adds_its_variables_and_triggers() {
    let text = "FROM base\nCOPY src/$APP/main /";
    assert_eq!(reads(&BuildOptions::default(), text), "src/*");
    let base = BaseImage { env: vec!["APP=web".into()], triggers: vec!["COPY $APP.json /".into()] };
    let bases = [(Reference::parse("base").unwrap(), base)].into();
    assert_eq!(
        reads(&BuildOptions { bases, ..BuildOptions::default() }, text),
        "web.json src/web/main"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_value_that_is_split_into_pieces_is_whole_again(value in r#"[ab '$"`\\{}]{1,12}"#) {
        let is_special = |c| "$\"`\\".contains(c);
        let text = "FROM scratch\nARG A=old\nCOPY x${A}x /";
        let (text, build_args) = with_arg(text, "A", &value, is_special).unwrap();
        prop_assert!(!text.contains('b') && !build_args.iter().any(|(_, it)| it.contains(is_special)));
        prop_assert_eq!(reads(&BuildOptions { build_args, ..BuildOptions::default() }, &text), format!("x{value}x"));
    }

    #[test]
    fn no_text_breaks_the_search_for_reads(
        text in r#"FROM a AS b\n((FROM |ARG |ENV |COPY |COPY --from=|RUN --mount=)[ab0$/.,{}:='"é\\ -]{0,12} a\n){1,5}"#
    ) {
        let reads = BuildOptions::default().reads(&text).unwrap_or_default();
        prop_assert!(reads.iter().all(|read| !read.pattern.starts_with('/') && !read.pattern.starts_with("../")));
    }

    #[test]
    fn replacing_nothing_changes_nothing(
        text in r#"((FROM |ARG |COPY --from=)[a${}:+='"é\\ -]{0,12}\n){1,4}"#
    ) {
        let file = Dockerfile::parse(&text, &[]);
        prop_assert_eq!(file.rewrite(|_| None), text.as_str());
        prop_assert!(file.rewrite(|_| Some("new".into())).lines().count() == text.lines().count());
    }
}

#[test]
fn an_empty_entrypoint_hides_nothing_that_follows() {
    for reset in ["ENTRYPOINT []", "  entrypoint [ ]\r", "ONBUILD ENTRYPOINT []"] {
        let text = format!("FROM a AS first\n{reset}\nFROM b\nARG V\nCOPY src /\n");
        let file = Dockerfile::parse(&text, &[]);
        assert_eq!(file.inputs().map(|all| all.len()), Some(2));
        assert_eq!(file.rewrite(|it| Some(format!("{}2", it.name()))).matches('2').count(), 2);
        assert_eq!(BuildOptions::default().reads(&text).unwrap()[0].pattern, "src");
        assert!(with_arg(&text, "V", "$", |_| true).unwrap().0.contains(reset));
    }
}
