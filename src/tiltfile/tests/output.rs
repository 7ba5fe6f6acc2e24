use super::*;

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {a: aHVudGVyMjI=}\n\
    stringData:\n  b: |\n    first-line\n    second-line\n  c: \"quo\\\"ted-value\"\n";
const VALUES: [&str; 5] = ["aHVudGVyMjI", "hunter22", "first-line", "second-line", "ted-value"];

#[test]
fn a_command_that_prints_a_secret_is_scrubbed_even_if_the_load_fails() {
    for ending in ["k8s_yaml(out)", "fail(str(out))"] {
        let project =
            project(&format!("print('a')\nout = local('cat s')\nprint('hunter22')\n{ending}"))
                .with("s", SECRET);
        assert!(!project.load().plan.is_err_and(|error| error.contains("aHVudGVyMjI")));
        let log = project.log();
        assert!(
            log.starts_with("a\nlocal: cat s\n → apiVersion: v1\n")
                && log.ends_with("\n[redacted secret s:a]\n"),
            "{log}"
        );
        assert!(!VALUES.iter().any(|value| log.contains(value)), "{log}");
    }
}

#[test]
fn a_malformed_secret_is_hidden() {
    let project = project("k8s_yaml(local(\"cat s; echo 'oops: ['\"))").with("s", SECRET);
    let all = project.error() + &project.log();
    assert!(
        all.contains("invalid YAML") && !VALUES.iter().any(|value| all.contains(value)),
        "{all}"
    );
}

#[test]
fn a_repositorys_token_is_hidden() {
    let project = project(
        "v1alpha1.extension_repo('default', url='https://me:' + 'TO' + 'KEN@localhost/../r')\nload('ext://a', 'a')",
    );
    assert!(project.error().contains("its repository https://localhost/../r is not ready"));
    project.scope.log.info("Cloning https://me:TOKEN@localhost/r");
    assert!(!project.log().contains("TOKEN"));
}

#[test]
fn scrubbing_can_be_turned_off_afterwards() {
    let project =
        project("k8s_yaml(local('cat s'))\nsecret_settings(disable_scrub=True)").with("s", SECRET);
    assert!(project.printed().contains("aHVudGVyMjI="));
}

#[test]
fn a_slow_command_shows_progress_but_no_result() {
    let project = project(
        "password = str(local('cat p')).strip()
print('using', password)
slow = local('echo working; echo note >&2; cat s; while [ ! -e go ]; do sleep 0.02; done; echo ---')
k8s_yaml(blob(str(slow).removeprefix('working')))",
    )
    .with("p", "hunter22")
    .with("s", SECRET);
    std::thread::scope(|threads| {
        let load = threads.spawn(|| project.plan());
        while !(project.log().contains(" → working") && project.log().contains(" → note")
            || load.is_finished())
        {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        fs::write(project.dir.join("go"), "").unwrap();
    });
    let log = project.log();
    assert!(
        log.contains("using [redacted") && !VALUES.iter().any(|value| log.contains(value)),
        "{log}"
    );
}
