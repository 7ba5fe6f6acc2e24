//! Tilt's functions, by subject. Each file lists its own in `BUILTINS`.

mod api_objects;
mod commands;
mod compose;
mod config;
mod control;
mod encoding;
mod files;
mod helm;
mod images;
mod kubernetes;
mod kustomize;
mod live_update;
mod local_resource;
mod manifests;
mod os;
mod rows;
mod settings;

use std::path::Path;

pub use self::{config::Config, files::git_ignores, local_resource::probe_url, rows::check_name};

use super::{
    language::{Predeclared, Word},
    paths,
    worker::Job,
};
use crate::{model::TriggerMode, process::Host, text};

pub fn predeclared(job: &Job, main: &Path, host: &Host) -> Predeclared {
    let mut names = Predeclared::new();
    for builtins in [
        api_objects::BUILTINS,
        commands::BUILTINS,
        compose::BUILTINS,
        config::BUILTINS,
        control::BUILTINS,
        encoding::BUILTINS,
        files::BUILTINS,
        helm::BUILTINS,
        images::BUILTINS,
        kubernetes::BUILTINS,
        kustomize::BUILTINS,
        live_update::BUILTINS,
        local_resource::BUILTINS,
        manifests::BUILTINS,
        os::BUILTINS,
        rows::BUILTINS,
        settings::BUILTINS,
    ] {
        names.builtins(builtins);
    }
    names.opaque("TRIGGER_MODE_AUTO", "TriggerMode", TriggerMode::Auto);
    names.opaque("TRIGGER_MODE_MANUAL", "TriggerMode", TriggerMode::Manual);
    names.value("config.tilt_subcommand", &*job.subcommand);
    names.value("config.main_path", Word(text::from_os(main)));
    names.value("config.main_dir", Word(text::from_os(paths::parent(main))));
    names.value("os.name", "posix");
    names.value("os.environ", os::Environ(host.clone()));
    names.value("sys.argv", job.argv.iter().cloned().map(Word).collect::<Vec<_>>());
    names.value("sys.executable", Word(job.executable.clone()));
    names
}
