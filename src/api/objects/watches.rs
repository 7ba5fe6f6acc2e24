//! `FileWatch`.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{View, micros, omit_empty, switches};
use crate::model::{
    ResourceDetail,
    v1alpha1::{FileWatchSpec, IgnoreDef},
};

pub fn file_watches(view: &View) -> Vec<Value> {
    let watches = view.resources().flat_map(|detail| {
        detail
            .watches
            .iter()
            .map(move |(key, spec)| (key.object_name(&detail.resource), detail, &spec.files))
    });
    // Resources that share an image each have a watch of it.
    let watches = watches.unique_by(|(name, ..)| name.clone());
    watches
        .map(|(name, detail, files)| {
            let paths = files.paths.iter().map(|path| path.to_string_lossy().into_owned());
            let spec = FileWatchSpec {
                watched_paths: paths.collect_vec().into(),
                ignores: files.ignores.iter().map(IgnoreDef::from).collect_vec().into(),
                ..FileWatchSpec::default()
            };
            view.part(detail, &name, spec, status(view, detail, &name))
        })
        .collect()
}

pub fn status(view: &View, detail: &ResourceDetail, name: &str) -> Value {
    let mut events = detail.file_events.iter().filter(|event| event.watch == name);
    let seen = events.clone().map(|event| {
        let files = event.files.iter().map(|file| file.to_string_lossy());
        json!({"time": micros(event.at), "seenFiles": files.collect_vec()})
    });
    let mut status = omit_empty(json!({
        "monitorStartTime": micros(view.snapshot.instance.started.wall),
        "fileEvents": seen.collect_vec(),
        "error": detail.object.as_ref().and(detail.status.warnings.first()),
        "disableStatus": switches::disable_status(detail),
    }));
    status["lastEventTime"] = json!(events.next_back().map(|event| micros(event.at)));
    status
}
