//! The real binary, in fresh projects. Tests that need Docker or a cluster are marked ignored:
//! `.ci/run` starts the rig and runs them.

mod against_tilt;
mod agents;
mod compose;
mod control;
mod daily;
mod diagnostics;
mod down;
mod engines;
mod faults;
mod guide;
mod headless;
mod history;
mod images;
mod init;
mod install;
mod isolation;
mod json;
mod kubernetes;
mod language;
mod limits;
mod live_update;
mod logins;
mod lsp;
mod objects;
#[cfg(target_os = "linux")]
mod oversize;
mod patching;
mod pods;
mod processes;
mod project;
mod relay;
mod reloads;
mod shipwright;
mod soak;
mod terminal;
mod tiltfile;
mod waiting;
mod watching;
