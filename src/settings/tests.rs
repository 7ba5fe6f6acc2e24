use std::{sync::Arc, time::Duration};

use proptest::prelude::*;

use super::*;
use crate::{
    formats::go::parse_duration,
    model::{Cmd, Local, OnChange, Restart},
};

fn plan() -> Plan {
    let resource = |name: &str, deps: &[&str]| {
        let resource_deps = deps.iter().map(|dep| (*dep).into()).collect();
        let local = Local { serve_cmd: Some(Cmd::shell(name)), ..Local::default() };
        Arc::new(Resource { resource_deps, ..Resource::new(name, Kind::Local(Box::new(local))) })
    };
    Plan {
        resources: vec![resource("db", &[]), resource("api", &["db"]), resource("web", &[])],
        ..Plan::default()
    }
}

fn error(text: &str) -> String {
    parse(text, Some(&plan())).unwrap_err()
}

#[test]
fn a_resource_is_merged_over_the_defaults() {
    let text = "watch: {debounce: 25ms, poll: true}
resources:
  '*': {stop: {grace: 10s}, timeout: 1m, retries: 1}
  api: {timeout: 0, restart: on-failure, on_change: cancel, stop: {signal: INT, cmd: ./drain.sh}}
  web:
";
    let settings = parse(text, Some(&plan())).unwrap();
    assert_eq!((settings.watch.debounce, settings.watch.poll), (Duration::from_millis(25), true));
    let api = &settings.resources["api"];
    assert_eq!((api.timeout, api.retries), (None, 1));
    assert_eq!((api.restart, api.on_change), (Restart::OnFailure, Some(OnChange::Cancel)));
    assert_eq!((api.stop.signal, api.stop.grace), (libc::SIGINT, Duration::from_secs(10)));
    assert_eq!(settings.resources["web"].timeout, Some(Duration::from_mins(1)));
}

#[test]
fn empty_files_and_sections_are_the_defaults() {
    for text in ["", "# nothing\n", "---\n", "\u{feff}watch:\r\nresources:\r\nprofiles:\r\n"] {
        assert_eq!(parse(text, Some(&plan())), Ok(Settings::default()), "{text:?}");
    }
}

#[test]
fn a_mistaken_forward_names_its_line() {
    for (entry, cause) in [
        ("{port: 0}", "`port` must be a number from 1 to 65535"),
        ("{port: 2, to: 70000}", "`to` must be a number"),
        ("{port: 1, service: db}", "port 1 is forwarded twice"),
        ("{port: 2, service: db, selector: {a: b}}", "not both"),
        ("{port: 2, selector: {}}", "needs a label"),
        ("{port: 2, selector: {a: 'b,c'}}", "`selector` takes only"),
        ("{port: 2, service: db, namespace: ../x}", "`namespace` takes only"),
        ("{port: 2, namespace: shop}", "needs a `service` or a `selector`"),
        ("{port: 2, servce: db}", "Did you mean"),
    ] {
        let said =
            error(&format!("resources:\n  api:\n    forwards:\n    - port: 1\n    - {entry}\n"));
        assert!(said.starts_with("kilter.yaml:5: ") && said.contains(cause), "{said}");
    }
    assert!(
        error("resources: {api: {forwards: [{port: 1}]}}").contains("is for a Kubernetes deploy")
    );
    assert!(error("resources: {'*': {forwards: [{port: 1}]}}").contains("takes no `forwards`"));
}

#[test]
fn mistakes_name_their_line_and_the_nearest_word() {
    assert_eq!(
        error("resources:\n  api:\n    retrys: 2\n"),
        r#"kilter.yaml:3: unknown key "retrys". Did you mean "retries"?"#
    );
    assert_eq!(
        error("resources:\n  db: {}\n  apo: {tty: true}\n"),
        r#"kilter.yaml:3: no resource is named "apo". Did you mean "api"?"#
    );
    assert_eq!(
        error("profiles:\n  back:\n    - db\n    - wbe\n"),
        r#"kilter.yaml:4: no resource is named "wbe". Did you mean "web"?"#
    );
    assert_eq!(
        error("resources:\n  api: {restart: onfailure}\n"),
        r#"kilter.yaml:2: unknown value "onfailure". Did you mean "on-failure"?"#
    );
    assert_eq!(
        error("resources:\n  api: {cache: true}\n"),
        "kilter.yaml:2: `cache` is for a local cmd, and api has none"
    );
    let duration = error("resources:\n  api:\n    tty: true\n    timeout: 5\n");
    assert!(duration.starts_with(r#"kilter.yaml:4: "5" is not a duration"#), "{duration}");
    assert!(
        error("images:\n  web: {timeout: 1m}\n")
            .starts_with("kilter.yaml:2: no resource uses an image")
    );
}

#[test]
fn ready_when_takes_a_condition_or_a_path_and_is_for_custom_objects() {
    let with = |value| error(&format!("resources:\n  api:\n    ready_when: {value}\n"));
    for bad in ["''", "Ready=yes", ".status.phase=Up", "{.status.phase}", "'{.a} b'", "[Ready]"] {
        let error = with(bad);
        assert!(error.starts_with("kilter.yaml:3: `ready_when` takes a condition"), "{error}");
    }
    assert!(with("'{.a[}=1'").starts_with("kilter.yaml:3: invalid JSON path"));
    assert!(with("Synced").starts_with("kilter.yaml:2: `ready_when` is for custom objects"));
}

#[test]
fn a_mistyped_profile_gets_the_nearest() {
    let settings = parse("profiles: {backend: [api]}", Some(&plan())).unwrap();
    assert_eq!(profile(&settings, "backend").unwrap(), ["api".into()]);
    let error = profile(&settings, "backed").unwrap_err();
    assert!(error.ends_with(r#"Did you mean "backend"?"#), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        ..ProptestConfig::default()
    })]

    #[test]
    fn durations_add_up(hours in 0..1000u64, seconds in 0..1000u64, millis in 0..1000u64) {
        let parsed = parse_duration(&format!("{hours}h{seconds}s{millis}ms")).unwrap();
        let expected = Duration::from_millis((hours * 3600 + seconds) * 1000 + millis);
        prop_assert!(parsed.abs_diff(expected) < Duration::from_micros(1));
    }

    #[test]
    fn any_text_is_a_duration_or_a_message(text in "[0-9.hmsµn e-]{0,30}") {
        if let Err(message) = parse_duration(&text) {
            prop_assert!(message.contains("is not a duration"));
        }
    }

    #[test]
    fn any_file_is_settings_or_a_message(
        text in "(resources:|watch:|images:| api:| '\\*':|timeout: |stop: |[{}\\[\\],&*! \n]|1s|a){0,20}"
    ) {
        if let Err(message) = parse(&text, Some(&plan())) {
            prop_assert!(message.starts_with("kilter.yaml"), "{}", message);
        }
    }
}
