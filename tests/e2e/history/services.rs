//! Colour and annotations in the log of a CI service.

use itertools::Itertools;

use crate::project::*;

#[test]
fn a_pipe_gets_colour_when_it_is_asked_for_or_shown() {
    let project = Project::new(r#"local_resource('a', 'cat red; echo "force=$FORCE_COLOR"')"#);
    project.write("red", "\x1b[31mred\x1b[0m\n");
    for (variables, is_colored) in [
        ("CI=true", false),
        ("FORCE_COLOR=1", true),
        ("CLICOLOR_FORCE=1", true),
        ("CLICOLOR_FORCE=0", false),
        ("GITLAB_CI=true", true),
        ("GITHUB_ACTIONS=true", true),
        ("GITHUB_ACTIONS=true FORCE_COLOR=0", false),
        ("GITHUB_ACTIONS=true NO_COLOR=1", false),
    ] {
        let output = project.sh(&format!("{variables} $KILTER ci --log-dir out | cat")).stdout;
        let has = (output.contains("\x1b[31mred"), output.contains("force=1"));
        assert_eq!(has, (is_colored, is_colored), "{variables}: {output}");
        assert_has(&project.read("out/a.log"), "\nred\n");
    }
}

fn on_github(tiltfile: &str) -> Project {
    let mut project = Project::new(tiltfile);
    project.set_env("GITHUB_ACTIONS", "true");
    let repository = project.dir.parent().unwrap().to_owned();
    project.set_env("GITHUB_WORKSPACE", repository.to_str().unwrap());
    project
}

/// The lines in which GitHub's runner would look for a command.
fn commands(output: &str) -> Vec<&str> {
    let is_command = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
    output.lines().filter(is_command).collect_vec()
}

#[test]
fn each_failure_is_annotated_at_its_line() {
    let project = on_github(
        "local_resource('a, b', 'cat said; exit 2', allow_parallel=True)
local_resource('c', 'exit 3', allow_parallel=True)
local_resource('fine', 'true', allow_parallel=True)",
    );
    project.write("src/db.go", "").write("said", "src/db.go:41:2: 100% wrong\n");
    let output = project.fails("ci --keep-going");
    let [c, a] = commands(&output).into_iter().sorted().rev().collect_vec()[..] else {
        panic!("{output}")
    };
    assert_has(
        a,
        "::error file=project/src/db.go,line=41,title=a%2C b failed::src/db.go:41:2: 100%25 wrong (Command ",
    );
    assert_has(a, "%0Asrc/db.go:41:2: 100%25 wrong");
    assert_has(c, "::error title=c failed::Command \"exit 3\" failed");

    let output = project.write("Tiltfile", "\nfail('no')").fails("ci");
    assert_has(&output, "\n::error file=project/Tiltfile,line=2,title=(Tiltfile) failed::");
    let output =
        project.write("Tiltfile", "local_resource('a', 'sleep 600')").fails("ci --timeout 1ms");
    assert_has(&output, "\n::error title=kilter did not finish::Timeout after 1ms");
    assert_eq!(
        commands(&project.write("Tiltfile", "local_resource('a', 'true')").ok("ci")),
        [""; 0]
    );
}

#[test]
fn users_text_is_no_workflow_command() {
    let project = on_github(
        r"print('::warning::loaded')
local_resource('::notice::name', 'cat said; exit 1\n::debug::command')",
    );
    project
        .write("said", "::add-path::x\n\u{a0} ::stop-commands::x\na ##[error]x\n%0A::error::x\n");
    let output = project.fails("ci");
    let [annotation] = commands(&output)[..] else { panic!("{output}") };
    assert!(annotation.starts_with("::error title=%3A%3Anotice%3A%3Aname failed::"), "{output}");
    assert!(!annotation.contains("##[") && annotation.contains("%250A::error"), "{output}");
    for command in ["logs", "logs ::notice::name", "logs --json", "down"] {
        let output = project.run(command).expect_code(0).all();
        assert!(
            commands(&output).is_empty() && output.contains(r":\:") != command.ends_with("json")
        );
    }
}
