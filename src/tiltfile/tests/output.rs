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

/// The log of a load whose `WAIT` ends once the log has shown each of these lines.
fn log_of_slow_load(tiltfile: &str, progress: &[&str]) -> String {
    let tiltfile = tiltfile.replace("WAIT", "while [ ! -e go ]; do sleep 0.02; done");
    let project = project(&tiltfile).with("p", "hunter22\n").with("s", SECRET);
    std::thread::scope(|threads| {
        let load = threads.spawn(|| project.plan());
        while !(progress.iter().all(|line| project.log().contains(line)) || load.is_finished()) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        fs::write(project.dir.join("go"), "").unwrap();
    });
    let log = project.log();
    assert!(!VALUES.iter().any(|value| log.contains(value)), "{log}");
    log
}

#[test]
fn a_slow_command_shows_progress_but_no_manifest() {
    for call in ["local", "sh"] {
        let tiltfile = format!(
            "def sh(command): return local(command)
password = str(local('cat p')).strip()
print('using', password)
{call}('echo working; echo note >&2; cat s; WAIT')
k8s_yaml('s')"
        );
        let log = log_of_slow_load(&tiltfile, &[" → working", " → note"]);
        assert!(log.contains("using [redacted"), "{log}");
    }
}

#[test]
fn a_slow_commands_result_is_never_progress() {
    // Stdout would have been let out by the time that the line on stderr is.
    let command = "'cat p; sleep 1.2; echo later >&2; WAIT'";
    for call in [format!("local({command})"), format!("sh({command})")] {
        let tiltfile = format!("def sh(c): return local(c)\npassword = {call}\nk8s_yaml('s')");
        assert!(log_of_slow_load(&tiltfile, &[" → later"]).contains(" → [redacted"));
    }
}

#[test]
fn a_secret_that_was_shown_as_progress_is_erased_once_it_is_known() {
    let tiltfile = "local('echo + use hunter22 now >&2; cat s >&2; WAIT')\nk8s_yaml('s')";
    let log = log_of_slow_load(&tiltfile.replace("hunter22", "$(cat p)"), &["ted-value"]);
    assert!(log.contains(" → + use ******** now\n"), "{log}");
}
