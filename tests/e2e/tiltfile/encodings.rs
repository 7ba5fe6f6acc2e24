//! Bytes that are not UTF-8 survive, or are refused by name.

use crate::{
    compose::Stack,
    images::{App, BASE},
    project::*,
};

/// `.env`, as Windows PowerShell saves it.
const UTF16: &[u8] = b"\xff\xfe.\0e\0n\0v\0\r\0\n\0";

#[test]
fn settings_are_refused_by_line() {
    let project = Project::new("local_resource('a', 'true')");
    project.write("kilter.yaml", b"resources:\n  a: {stop: {cmd: caf\xe9}}");
    assert_has(&project.fails("plan"), "kilter.yaml:2: the byte 0xE9 is not UTF-8");
}

#[test]
fn the_environment_reaches_a_resources_command_through_the_tiltfile() {
    let project = Project::new(
        "a = os.getenv('A')
os.environ['B'] = a
local_resource('it', 'printf %s $B $C ' + a + ' > out', env={'C': a})",
    );
    project.sh(r"A=$(printf '\351') $KILTER ci").expect_code(0);
    assert_eq!(std::fs::read(project.path("out")).unwrap(), b"\xe9\xe9\xe9");
}

#[test]
fn a_gitignore_in_utf16_is_named_until_it_is_mended() {
    let project = Project::new("local_resource('it', 'true', deps=['src'])");
    project.write("kilter.yaml", "watch: {gitignore: true}").write("src/deep/a", "");
    project.write("src/deep/.gitignore", UTF16);
    let up = project.up();
    up.await_output("src/deep/.gitignore:1: a NUL byte, as in UTF-16");
    let is_named = || project.status("it").to_string().contains("as in UTF-16");
    up.until("the row to say so", is_named);
    project.write("src/deep/.gitignore", ".env");
    up.until("the row to recover", || !is_named());
}

#[test]
#[ignore = "needs the rig"]
fn compose_builds_nothing_until_its_ignore_file_is_mended() {
    let stack = Stack::new("compose()", "\n  web: {<<: *base, image: $STACK-web, build: web}");
    stack.write("web/Dockerfile", format!("{BASE}COPY . /all")).write("web/.env", "");
    for file in ["web/Dockerfile.dockerignore", "web/.dockerignore"] {
        stack.sh("rm -f web/*ignore");
        stack.write(file, UTF16);
        assert_has(&stack.fails("ci"), &format!(" {file}:1: a NUL byte, as in UTF-16"));
    }
    let up = stack.up();
    up.await_output("as in UTF-16");
    stack.write("web/.dockerignore", ".env\n*ignore");
    up.until("the container", || stack.exec("web", "ls -A /all") == "Dockerfile\n");

    stack.write("more/.dockerignore", UTF16);
    stack.set_services("\n  web: {build: {context: web, additional_contexts: {more: more}}}");
    up.await_output(" more/.dockerignore:1: ");
}

#[test]
#[ignore = "needs the rig"]
fn a_dockerfile_may_have_stray_bytes_in_a_comment_but_a_link_may_not_in_its_target() {
    let app = App::new("docker_build('APP_IMAGE', '.')", "");
    app.write("Dockerfile", [BASE.as_bytes(), b"# caf\xe9\nRUN echo ran > /out"].concat()).ok("ci");
    assert_eq!(app.inside("cat /out"), "ran");
    app.write("Dockerfile", [BASE.as_bytes(), b"ENV A=caf\xe9"].concat());
    assert_has(&app.fails("ci"), " Dockerfile:3: the byte 0xE9 is not UTF-8");
    app.put("Dockerfile", &format!("{BASE}COPY . /all")).shell(r"ln -s $(printf 'caf\351') link");
    assert_has(&app.fails("ci"), r#"the link "link": the name "caf\xE9" is not UTF-8"#);
}
