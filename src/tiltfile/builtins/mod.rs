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

pub use self::{
    api_objects::{API_KINDS, api_fields},
    config::Config,
    files::git_ignores,
    local_resource::probe_url,
    rows::check_name,
};

use super::{Loader, language::Predeclared, paths};
use crate::{model::TriggerMode, process::Scope};

pub fn predeclared(loader: &Loader, main: &Path, scope: &Scope) -> Predeclared {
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
    names.value("config.tilt_subcommand", &*loader.subcommand);
    names.value("config.main_path", &*main.to_string_lossy());
    names.value("config.main_dir", &*paths::parent(main).to_string_lossy());
    names.value("os.name", "posix");
    names.value("os.environ", os::Environ(scope.host.clone()));
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    names.value("sys.argv", std::env::args_os().map(lossy).collect::<Vec<_>>());
    names.value("sys.executable", lossy(std::env::current_exe().unwrap_or_default().into()));
    names
}
