//! What `docker_build` is given reaches the build, and what goes wrong is explained.

use super::{App, BASE};
use crate::project::assert_has;

#[test]
#[ignore = "needs the rig"]
fn every_option_reaches_the_build() {
    let mut app = App::new(
        r#"docker_build('APP_IMAGE', '.', target='wanted', build_args={'A': 'a "$b"', 'B': ''},
            secret=['id=file,src=../secret', 'id=var,env=TOKEN'], extra_hosts=['db:10.1.2.3'],
            network='none', platform='linux/amd64', extra_tag=['APP_IMAGE:extra'],
            cache_from=['localhost:5001/APP_IMAGE:none'])"#,
        "FROM localhost:5001/base AS wanted\nARG A B=default\n\
         RUN --mount=type=secret,id=file --mount=type=secret,id=var --mount=type=cache,target=/c \
         echo $A $B $(cat /run/secrets/*) $(grep -w db /etc/hosts) $(ls /sys/class/net | grep -c eth) APP_IMAGE > /saw\n\
         FROM wanted\nRUN false",
    );
    let tiltfile =
        app.read("Tiltfile").replace("amd64", &app.shell("docker version -f {{.Server.Arch}}"));
    app.put("Tiltfile", &tiltfile).put("../secret", "hush");
    app.project.set_env("TOKEN", "-token");
    app.ok("ci");
    assert_eq!(
        app.inside("cat /saw"),
        format!("a \"$b\" default hush-token 10.1.2.3 db 0 {}", app.image)
    );
    app.shell(&format!("docker inspect {}:extra", app.image));
}

#[test]
#[ignore = "needs the rig"]
fn a_step_can_talk_to_an_agent_that_holds_a_key_file() {
    let app = App::new(
        "docker_build('APP_IMAGE', '.', ssh='default=../key')",
        &format!(
            "{BASE}COPY root /\nRUN --mount=type=ssh ! /ssh-add -D && /ssh-add -T /key.pub && /ssh-add -l > /keys"
        ),
    );
    // The base image has no SSH client, so it gets this machine's, with its libraries.
    app.shell(
        "ssh-keygen -q -t ed25519 -N '' -C the-test-key -f ../key && chmod 644 ../key && mkdir root &&
         cp ../key.pub root &&
         cp $(which ssh-add) root && cp -L --parents $(ldd root/ssh-add | grep -o '/[^ ]*') root",
    );
    app.ok("ci");
    assert_has(&app.inside("cat /keys"), "the-test-key");
}

#[test]
#[ignore = "needs the rig"]
fn the_context_is_filtered_and_keeps_links_and_odd_names() {
    let build = "docker_build('APP_IMAGE', '.', ignore=['*.log'])";
    let copies = "COPY . /all\nCOPY link/kept *.json /some/";
    let mut app = App::new(build, &format!("\u{feff}{BASE}{copies}").replace('\n', "\r\n"));
    app.put(".dockerignore", "*.yaml\r\nDockerfile\r\ndir\r\n!dir/kept\r\n.dockerignore");
    for file in ["dir/kept", "dir/dropped", "dir.json", "a b%.json", "x.log", ".git/HEAD"] {
        app.put(file, "x");
    }
    app.shell("ln -s dir link && mkdir empty && mkfifo pipe");
    for buildkit in ["1", "0"] {
        app.project.set_env("DOCKER_BUILDKIT", buildkit);
        app.put("dir/kept", buildkit).ok("ci");
        let found =
            app.inside("find all some -mindepth 1 | sort | tr \"\\n\" :; readlink all/link");
        let all = "all/a b%.json:all/dir:all/dir.json:all/dir/kept:all/empty:all/link";
        assert_eq!(found, format!("{all}:some/a b%.json:some/dir.json:some/kept:dir"));
    }
}

#[test]
#[ignore = "needs the rig"]
fn bases_are_built_first_and_never_pushed() {
    let app = App::new(
        "docker_build('APP_IMAGE-base', 'base')\ndocker_build('APP_IMAGE', '.')",
        "ARG FROM=APP_IMAGE-base\nFROM $FROM\nCOPY --from=APP_IMAGE-base /version /copy",
    );
    app.put("base/Dockerfile", &format!("{BASE}COPY version /"));
    for version in ["1", "2"] {
        let output = app.put("base/version", version).ok("ci");
        assert_eq!(output.matches("Pushing").count(), 1, "{output}");
        assert_eq!(app.inside("cat /version /copy"), version.repeat(2));
    }
}

#[test]
#[ignore = "needs the rig"]
fn errors_name_the_dockerfile_and_its_line() {
    let app = App::new("docker_build('APP_IMAGE', '.', dockerfile='ops/app.docker')", "");
    for (rest, expected) in [
        ("RUN echo last words; exit 3", "→ last words"),
        ("ENV A=1\nRUN exit \\\n 3\nRUN true", "ops/app.docker:4: "),
        ("\nFORM x", "ops/app.docker:4: unknown instruction"),
        ("COPY missing /", "ops/app.docker:3: "),
        ("FROM localhost:5001/APP_IMAGE-missing", "ops/app.docker:3: "),
    ] {
        assert_has(&app.put("ops/app.docker", &format!("{BASE}{rest}")).fails("ci"), expected);
    }
    app.put("Dockerfile", BASE)
        .declare("docker_build('APP_IMAGE', '.', secret='id=a,src=missing')");
    assert_has(&app.fails("ci"), "cannot read missing");
}
