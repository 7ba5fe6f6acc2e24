//! Checkouts on one Docker engine.

use super::*;
use crate::compose::Stack;

/// `web` serves `index.html` from its image, and has a volume with a fixed name and an anonymous one.
fn web(more: &str) -> Stack {
    let port = free_port();
    let stack = Stack::new(
        "compose()\ndocker_build(STACK, '.', only=['index.html'])",
        &format!(
            "
  web:
    image: $STACK
    command: httpd -f -p 8000 -h /www
    stop_signal: SIGKILL
    ports: ['127.0.0.1:{port}:8000']
    volumes: [data:/data, /scratch]{more}
volumes: {{data: {{name: $STACK-data}}}}"
        ),
    );
    stack.write("Dockerfile", "FROM localhost:5001/base\nCOPY index.html /www/\n");
    stack.write("index.html", "first");
    stack
}

#[test]
#[ignore = "needs the rig"]
fn three_checkouts_run_side_by_side_through_edits_a_crash_and_down() {
    let stack =
        web("\n  child: {<<: *base, image: $STACK-child, build: {dockerfile_inline: FROM $STACK}}");
    let [main, one, two] = &checkouts(&stack);
    let main_up = main.up("");
    main.await_page(&main_up, "web", "first");
    stack.exec("web", "echo main >/data/who");
    assert_has(&one.fails("ci --down-on-exit"), "belongs to the kilter that runs");
    let (one_up, two_up) = (one.up("--isolate"), two.up("--isolate"));
    let exec = |checkout: &Checkout, service: &str, script: &str| {
        checkout.sh(&format!("docker compose exec -T {service} sh -c '{script}'"))
    };
    for (checkout, up) in [(one, &one_up), (two, &two_up)] {
        checkout.await_page(up, "web", "first");
        assert_eq!(exec(checkout, "web", "ls /data; echo own >/data/who"), "");
    }
    let first_outputs = one_up.output() + &two_up.output();

    one.write("index.html", "one");
    two.write("index.html", "two");
    for (checkout, up, text) in
        [(one, &one_up, "one"), (two, &two_up, "two"), (main, &main_up, "first")]
    {
        checkout.await_page(up, "web", text);
    }
    one.ok("wait child");
    assert_eq!(exec(one, "child", "cat /www/index.html"), "one");
    assert_eq!(stack.docker("run --rm --network none $STACK cat /www/index.html"), "first");

    let port = one.port("web");
    crash(one_up);
    let one_up = one.up("--isolate");
    one.await_page(&one_up, "web", "one");
    assert_eq!((one.port("web"), &*exec(one, "web", "cat /data/who")), (port, "own"));

    let names = [one, two].map(|checkout| checkout.var("KILTER_INSTANCE"));
    let anonymous = two
        .sh("docker inspect -f '{{range .Mounts}}{{.Name}} {{end}}' $COMPOSE_PROJECT_NAME-web-1");
    let all =
        || stack.sh("docker ps -a; docker volume ls; docker network ls; docker images").stdout;
    one.ok("down --isolate");
    assert!(!all().contains(&names[0]), "{}", all());
    two.await_page(&two_up, "web", "two");
    crash(two_up);
    fs::remove_dir_all(&two.dir).unwrap();
    stack.ok(&format!("ls --down {}", names[1]));
    let left = all();
    assert!(anonymous.split(' ').chain([&*names[1]]).all(|it| !left.contains(it)), "{left}");
    assert_eq!(stack.exec("web", "cat /data/who"), "main\n");

    one.write("compose.yaml", &stack.read("compose.yaml").replace("-h /www", "-h /"));
    stack.sh("cd ../one && docker compose -p $STACK up -d web").expect_code(0);
    main_up.until("the notice", || stack.ok("why web").contains("was replaced from outside"));
    main.ok("trigger web");
    main.await_page(&main_up, "web", "first");
    let building = format!("Building {} from", stack.namespace.as_ref().unwrap());
    assert!(!first_outputs.contains(&building), "{first_outputs}");
}

#[test]
#[ignore = "needs the rig"]
fn a_fixed_container_name_fails_unless_it_is_shared() {
    let stack = web("
    depends_on: [db]
  db:
    image: localhost:5001/base
    command: sh -c 'printf db >/tmp/index.html; httpd -f -p 80 -h /tmp'
    stop_signal: SIGKILL
    container_name: $STACK-db-1");
    let [_, one, two] = &checkouts(&stack);
    assert_has(&one.fails("plan --isolate"), "compose.yaml:14: db cannot be isolated");
    assert_has(&one.fails("ci --isolate"), "`shared: [db]`");
    assert_eq!(stack.container("db"), "");

    let mut ids = Vec::new();
    for checkout in [one, two] {
        checkout.write("kilter.yaml", "shared: [db]");
        let up = checkout.up("--isolate");
        checkout.await_page(&up, "web", "first");
        assert_eq!(checkout.sh("docker compose exec -T web wget -qO- http://db/"), "db");
        ids.push(stack.container("db"));
    }
    for checkout in [one, two] {
        checkout.ok("down --isolate");
        ids.push(stack.container("db"));
    }
    assert!(!ids[0].is_empty() && ids.iter().all(|id| *id == ids[0]), "{ids:?}");
}
