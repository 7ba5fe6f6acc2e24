//! Tilt's functions, by subject. Each file lists its own in `BUILTINS`.
//!
//! A builtin checks its arguments, and gives a value or records a declaration in the session.
//! Whatever depends on later calls is left to the assembly.

mod api_objects;
mod api_table;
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
mod phrases;
mod resources;
mod settings;

use std::{any::Any, path::Path};

use super::{
    language::{Arg, Builtin, ByteString, Call, METHODS, Predeclared, UNIVERSE},
    paths,
    session::Session,
    wire::LoadRequest,
};
use crate::{formats::text, model::TriggerMode, process::Host};

/// The table of builtins, under the headings of the reference. A load binds its calls by these rows,
/// and the language server and `docs/builtins.md` show them.
pub static SUBJECTS: &[(&str, &[&[Builtin]])] = &[
    ("Images", &[images::BUILTINS]),
    ("Live update", &[live_update::BUILTINS]),
    ("Kubernetes manifests", &[manifests::BUILTINS, helm::BUILTINS, kustomize::BUILTINS]),
    ("Kubernetes resources", &[kubernetes::BUILTINS]),
    ("Docker Compose", &[compose::BUILTINS]),
    ("Local commands", &[local_resource::BUILTINS, commands::BUILTINS]),
    ("Links and trigger modes", &[resources::BUILTINS]),
    ("Files", &[files::BUILTINS]),
    ("JSON and YAML", &[encoding::BUILTINS]),
    ("Messages and other Tiltfiles", &[control::BUILTINS]),
    ("Arguments of a Tiltfile", &[config::BUILTINS]),
    ("Environment and paths", &[os::BUILTINS]),
    ("Settings", &[settings::BUILTINS]),
    ("API objects", &[api_table::OBJECTS]),
    ("Parts of API objects", &[api_table::PARTS]),
    ("Accepted without effect", &[settings::WITHOUT_EFFECT]),
    ("Starlark's own", &[UNIVERSE]),
];

/// Every function and constant that a Tiltfile can name.
pub fn all() -> impl Iterator<Item = &'static Builtin> + Clone {
    SUBJECTS.iter().flat_map(|(_, tables)| tables.iter().copied().flatten())
}

/// The methods of each type that has some, by the type's name.
pub fn methods() -> impl Iterator<Item = (&'static str, &'static [Builtin])> {
    METHODS.into_iter().chain([("environ", os::METHODS)])
}

pub fn predeclared(request: &LoadRequest, main: &Path, host: &Host) -> Predeclared {
    let mut names = Predeclared::new(all());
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
