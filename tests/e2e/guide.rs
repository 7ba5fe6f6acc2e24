//! Follows `docs/guide.md` on the rig. Each `$` line of its `console` blocks is run, and must print
//! the lines below it, in which `...` stands for any text.

use std::{fs, net::TcpListener, path::Path};

use itertools::Itertools;
use regex::Regex;

use crate::{compose::Stack, project::*};

const GUIDE: &str = include_str!("../../docs/guide.md");

struct Step {
    command: String,
    expected: Vec<String>,
}

/// A command goes on over the lines that start with `>`, as a shell shows them.
fn steps(page: &str) -> Vec<Step> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut steps: Vec<Step> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match (line.strip_prefix("$ "), line.strip_prefix("> "), steps.last_mut()) {
            (Some(command), ..) => steps.push(Step { command: command.into(), expected: vec![] }),
            (_, Some(more), Some(step)) => step.command += &format!("\n{more}"),
            (.., step) => step.unwrap().expected.push(line.into()),
        }
    }
    steps
}

/// Whether the output has these lines, in this order.
fn has_lines(output: &str, expected: &[String]) -> bool {
    let squeeze = |line: &str| line.split_whitespace().join(" ");
    let mut lines = output.lines().map(squeeze);
    expected.iter().all(|line| {
        let pattern = squeeze(line).split("...").map(regex::escape).join(".*");
        let pattern = Regex::new(&format!("^{pattern}$")).unwrap();
        line == "..." || lines.any(|line| pattern.is_match(&line))
    })
}

#[test]
#[ignore = "needs the rig"]
fn the_guide_can_be_followed() {
    let mut stack = Stack::new("", "");
    let name = stack.namespace.clone().unwrap();
    // The rig is shared and pulls no image, so the ports, the folder and the base are others.
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let port = std::iter::repeat_with(free_port).find(|it| is_free(it + 1) && is_free(it + 2));
    let adapt = |text: &str| {
        let text = text.replace("my-shop", &name).replace("busybox", "localhost:5001/base");
        let moved = |text: String, n: u16| text.replace(&format!("800{n}"), &format!("<port {n}>"));
        let placed = |text: String, n: u16| {
            text.replace(&format!("<port {n}>"), &(port.unwrap() + n).to_string())
        };
        (0..3).fold((0..3).fold(text, moved), placed)
    };
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    for file in ignore::Walk::new(checkout.join("testdata/shop")).flatten().map(|it| it.into_path())
    {
        if file.is_file() {
            let copy = file.strip_prefix(checkout).unwrap();
            stack.write(copy, adapt(&fs::read_to_string(&file).unwrap()));
            fs::set_permissions(stack.path(copy), file.metadata().unwrap().permissions()).unwrap();
        }
    }
    // Under this name the cluster counts as one for development, as the reader's does.
    let kubeconfig = stack.scratch("kubeconfig");
    let renamed = fs::read_to_string(&kubeconfig).unwrap().replace(": rig\n", ": krucible-rig\n");
    fs::write(kubeconfig, renamed).unwrap();
    let (home, bin) = (stack.scratch(""), Path::new(KILTER).parent().unwrap());
    stack.0.set_env("HOME", home.to_str().unwrap());
    stack.0.set_env("PATH", &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    stack.0.set_env("no_proxy", "localhost");
    stack.write("../cwd", stack.dir.to_str().unwrap());

    let _stops = Stops(&stack);
    let steps = steps(&adapt(GUIDE));
    assert!(steps.len() > 20, "the page has lost its commands");
    for Step { command, expected } in steps {
        let output =
            stack.sh(&format!("cd \"$(cat ~/cwd)\"\nexec 2>&1\nset -e\n{command}\npwd > ~/cwd"));
        let is_to_fail = expected.iter().any(|line| line.starts_with("Error:"));
        let is_right =
            output.status.success() != is_to_fail && has_lines(&output.stdout, &expected);
        assert!(
            is_right,
            "$ {command}\n{}\nThe guide shows:\n{}",
            output.stdout,
            expected.join("\n")
        );
    }
    assert_eq!(stack.kubectl("get deployments,services -o name") + &stack.container("orders"), "");
}

/// Ends the kilter in the background, if a step has failed.
struct Stops<'a>(&'a Project);

impl Drop for Stops<'_> {
    fn drop(&mut self) {
        self.0.sh("cd \"$(cat ~/cwd)\" && kilter stop");
    }
}
