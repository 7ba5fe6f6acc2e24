use serde::{Deserialize, Serialize};

use super::{
    Input, Name, PartAction, PartId, TriggerMode,
    v1alpha1::{Declaration, ObjectKind},
};

/// What a user can ask of a running instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Trigger(Name),
    /// Replace its server, pods or containers, and build nothing. A Job or CronJob runs again.
    Restart(Name),
    /// Cancel the current run.
    Cancel(Name),
    /// Enabling a resource also enables its dependencies. An unknown name changes nothing.
    SetEnabled {
        enable: Vec<Name>,
        disable: Vec<Name>,
    },
    SetTriggerMode(Name, TriggerMode),
    /// Replace the main Tiltfile's args.
    SetArgs(Vec<String>),
    /// Click a button, with its inputs as the user left them.
    Press {
        button: String,
        inputs: Vec<Input>,
    },
    /// Create or replace a `v1alpha1` object. Its relative paths start at `dir`.
    Store {
        object: Box<Declaration>,
        dir: std::path::PathBuf,
    },
    Unstore {
        kind: ObjectKind,
        name: String,
    },
    /// Do something with one of a resource's pods, containers or objects. The answer is text to show.
    Inspect {
        resource: Name,
        part: PartId,
        action: PartAction,
    },
    /// Answered by the JSON of a [`super::Cmd`], with its whole environment, that runs `argv` in this
    /// pod or container. With no part it runs where the resource's own commands do.
    PrepareExec {
        resource: Name,
        part: Option<PartId>,
        argv: Vec<String>,
        tty: bool,
    },
    /// Send keys to a process that has a pseudo-terminal.
    Type(Name, Vec<u8>),
    ResizeTty {
        name: Name,
        columns: u16,
        rows: u16,
    },
    /// Returns once the snapshot reflects all that the engine has been told.
    Refresh,
    /// Returns once the snapshot reflects every edit made before it was sent.
    Flush,
    /// Stop everything.
    Quit,
    /// Quit, and skip the grace periods.
    Hurry,
}
