//! Connections to Docker that stay open and carry nothing.

use super::*;
use crate::{compose::Stack, project::KILTER, relay::Relay};

fn up_through(relay: &Relay, project: &Project) -> Running {
    let host = format!("tcp://127.0.0.1:{}", relay.port);
    project.spawn(project.command(KILTER).args(["up", "--stream"]).env("DOCKER_HOST", host))
}

fn assert_recovers(up: &Running, project: &Project) {
    up.await_output("Docker has not answered");
    up.await_output("went silent");
    project.await_status("app", "update", "succeeded");
}

#[test]
#[ignore = "needs the rig"]
fn a_silenced_build_is_run_again_and_a_quiet_one_is_left_alone() {
    let step = |seconds| format!("{BASE}RUN echo began-$((1 + 1)) APP_IMAGE; sleep {seconds}");
    let [silenced, quiet] = [5, 45].map(|it| App::new("docker_build('APP_IMAGE', '.')", &step(it)));
    let relays = [(); 2].map(|()| Relay::to_docker());
    let (up, quiet_up) = (up_through(&relays[0], &silenced), up_through(&relays[1], &quiet));
    up.await_output("began-2");
    relays[0].silence();
    assert_recovers(&up, &silenced);

    quiet.await_status("app", "update", "succeeded");
    assert_eq!((quiet_up.count("began-2"), quiet_up.count("has not answered")), (1, 0));
}

#[test]
#[ignore = "needs the rig"]
fn a_silenced_command_is_ended_and_run_again() {
    let command = "if [ -e ../again ]; then docker build -t $EXPECTED_REF .; \
                   else touch ../again; echo began-$((1 + 1)); docker events; fi";
    let app = App::new(&format!("custom_build('APP_IMAGE', '{command}', ['Dockerfile'])"), BASE);
    let relay = Relay::to_docker();
    let up = up_through(&relay, &app);
    up.await_output("began-2");
    relay.silence();
    assert_recovers(&up, &app);
}

#[test]
#[ignore = "needs the rig"]
fn a_silenced_step_of_a_live_update_is_run_again() {
    let tiltfile = "compose()
docker_build(STACK, 'app', live_update=[sync('app', '/app'), run('echo began-$((1 + 1)); sleep 5')])";
    let stack = Stack::new(tiltfile, "\n  app: {<<: *base, image: $STACK}");
    stack.write("app/Dockerfile", "FROM localhost:5001/base\nCOPY . /app");
    let relay = Relay::to_docker();
    let up = up_through(&relay, &stack);
    stack.await_runs(&up, "app", 1);
    stack.write("app/page", "new");
    up.await_output("began-2");
    relay.silence();
    assert_recovers(&up, &stack);
    assert_eq!(up.count("began-2"), 2);
}
