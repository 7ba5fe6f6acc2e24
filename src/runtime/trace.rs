//! What the trace says of the engine's events and effects. Plans, manifests and what users type are
//! left out: they can hold credentials that the scrubber does not know.

use tracing::debug;

use crate::{
    engine::{Effect, Event, RunReport},
    model::Command,
};

pub fn event(event: &Event) {
    match event {
        Event::Run { resource, run, report: RunReport::Ended(Ok(_)) } => {
            debug!(%resource, ?run, "event: Ended");
        }
        Event::Run { resource, run, report: RunReport::Deployed(_) } => {
            debug!(%resource, ?run, "event: Deployed");
        }
        Event::Commanded(Command::Press { button, .. }) => debug!(%button, "event: Press"),
        Event::Commanded(Command::SetArgs(_)) => debug!("event: SetArgs"),
        Event::ObjectStored(_) => debug!("event: ObjectStored"),
        event => debug!("event: {event:?}"),
    }
}

pub fn effect(effect: &Effect) {
    match effect {
        Effect::Run(job, _) => debug!(resource = %job.name(), run = ?job.run, "effect: Run"),
        Effect::Supervise(job, _) => debug!(resource = %job.name(), "effect: Supervise"),
        Effect::Remove(removal) => debug!(resource = %removal.job.name(), "effect: Remove"),
        effect => debug!("effect: {effect:?}"),
    }
}
