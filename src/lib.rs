//! kilter runs a Tiltfile from the terminal. `docs/architecture.md` is the map of these modules.

pub mod model;

pub mod children;
pub mod diagnostics;
pub mod dirs;
pub mod dockerfile;
pub mod generated;
pub mod jsonpath;
pub mod patterns;
pub mod reference;
pub mod text;
pub mod yaml;

pub mod settings;
pub mod tiltfile;

pub mod engine;

pub mod compose;
pub mod image;
pub mod k8s;
pub mod live_update;
pub mod logs;
pub mod process;
pub mod watch;

pub mod handle;
pub mod runtime;

pub mod api;
pub mod ci;
pub mod tui;

pub mod cli;
