//! The real binary, in fresh projects. Tests that need Docker or a cluster are marked ignored:
//! `.ci/run` starts the rig and runs them.

mod compose;
mod images;
mod kubernetes;
mod live_update;
mod processes;
mod project;
mod relay;
mod shipwright;
mod terminal;
mod tiltfile;
mod watching;
