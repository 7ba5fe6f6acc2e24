//! Tilt's functions, by subject. Each file lists its own in `BUILTINS`.
//!
//! A builtin checks its arguments, and gives a value or records a declaration in the session.
//! Whatever depends on later calls is left to the assembly.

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
mod resources;
mod settings;

use std::{any::Any, path::Path};

use super::{
    language::{Arg, ByteString, Call, Predeclared},
    paths,
    session::Session,
    wire::LoadRequest,
};
use crate::{formats::text, model::TriggerMode, process::Host};

pub fn predeclared(request: &LoadRequest, main: &Path, host: &Host) -> Predeclared {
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
        resources::BUILTINS,
        settings::BUILTINS,
    ] {
        names.builtins(builtins);
    }
    names.opaque("TRIGGER_MODE_AUTO", "TriggerMode", TriggerMode::Auto);
    names.opaque("TRIGGER_MODE_MANUAL", "TriggerMode", TriggerMode::Manual);
    names.value("config.tilt_subcommand", &*request.subcommand);
    names.value("config.main_path", ByteString(text::from_os(main)));
    names.value("config.main_dir", ByteString(text::from_os(paths::parent(main))));
    names.value("os.name", "posix");
    names.value("os.environ", os::Environ(host.clone()));
    names.value("sys.argv", request.argv.iter().cloned().map(ByteString).collect::<Vec<_>>());
    names.value("sys.executable", ByteString(request.executable.clone()));
    names
}

impl<'c> Call<'_, 'c> {
    fn session(&self) -> &'c Session {
        as_session(self.embedder)
    }
}

impl<'c> Arg<'_, 'c> {
    fn session(self) -> &'c Session {
        as_session(self.embedder)
    }
}

fn as_session(embedder: &dyn Any) -> &Session {
    embedder.downcast_ref().expect("only a session runs these builtins")
}
