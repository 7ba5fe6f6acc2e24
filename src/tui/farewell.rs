//! The line that stays on the terminal after the UI has gone. The last snapshot that was shown comes
//! in, and what still runs goes out.

use super::text::some_of;
use crate::model::{ResourceStatus, ResourceType, Snapshot, Update};

const MOST_NAMES: usize = 5;

/// `None` if the instance takes everything down, which it reports by itself.
pub fn line(snapshot: &Snapshot, detaches: bool) -> Option<String> {
    if detaches {
        return Some(
            "kilter still runs. `kilter attach` shows it, and `kilter stop` ends it.".into(),
        );
    }
    let names = |wanted: fn(ResourceType) -> bool| {
        let left = snapshot.resources.iter().filter(|it| wanted(it.kind) && is_deployed(it));
        some_of(left.map(|it| &*it.name).collect::<Vec<_>>().into_iter(), MOST_NAMES)
    };
    let context = snapshot.instance.context.as_ref();
    let cluster = context.map_or("the cluster".into(), |it| format!("cluster {}", it.name));
    let places = [
        (names(|kind| matches!(kind, ResourceType::Kubernetes { .. })), &*cluster),
        (names(|kind| kind == ResourceType::Compose), "Docker"),
    ];
    let left = places.iter().filter(|(names, _)| !names.is_empty());
    let left: Vec<_> = left.map(|(names, place)| format!("{names} in {place}")).collect();
    (!snapshot.instance.down_on_exit).then(|| match left.join("; ") {
        left if left.is_empty() => "kilter stops, and leaves nothing running.".into(),
        left => format!("Still running: {left}. `kilter down` removes them."),
    })
}

/// Whether it may have objects or containers. Even a run that failed can have made some.
pub fn is_deployed(resource: &ResourceStatus) -> bool {
    matches!(resource.kind, ResourceType::Kubernetes { .. } | ResourceType::Compose)
        && resource.update != Update::Disabled
        && resource.runs.iter().any(|run| !run.ahead)
}
