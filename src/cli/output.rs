//! What the reader of kilter's output makes of it: whether it shows colour, and whether it obeys
//! commands in it.

use std::{
    env,
    io::{IsTerminal, Write, stdout},
};

use crate::{
    api::SOCKET_VARIABLE,
    logs::{Inert, Query},
};

/// Each is set by a CI service whose log shows colour.
const COLORFUL_SERVICES: [&str; 10] = [
    "GITHUB_ACTIONS",
    "GITLAB_CI",
    "BUILDKITE",
    "CIRCLECI",
    "TRAVIS",
    "TF_BUILD",
    "TEAMCITY_VERSION",
    "BITBUCKET_BUILD_NUMBER",
    "DRONE",
    "APPVEYOR",
];

/// `None` if the variable is missing or empty.
fn switch(name: &str) -> Option<bool> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value != "0" && !value.eq_ignore_ascii_case("false"))
}

pub fn has_color() -> bool {
    // A Tiltfile's script that reads `tilt logs` has its FORCE_COLOR from kilter, not from the user.
    let is_own_script = switch(SOCKET_VARIABLE).is_some();
    let is_on = |name: &&str| switch(name) == Some(true);
    let asked_for = || is_on(&"FORCE_COLOR") || is_on(&"CLICOLOR_FORCE");
    switch("NO_COLOR").is_none()
        && switch("FORCE_COLOR") != Some(false)
        && (stdout().is_terminal()
            || !is_own_script && (asked_for() || COLORFUL_SERVICES.iter().any(is_on)))
}

pub fn on_github() -> bool {
    switch("GITHUB_ACTIONS") == Some(true)
}

/// For stdout or stderr, when users' text goes there.
pub fn inert<W: Write>(out: W) -> Inert<W> {
    Inert::new(out, on_github())
}

/// The whole log, as stdout takes it.
pub fn to_stdout() -> Query {
    Query { color: has_color(), inert: on_github(), ..Query::default() }
}
