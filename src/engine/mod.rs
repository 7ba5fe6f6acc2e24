//! The reconcile core: one [`State`], and one pure [`update`] that turns an [`Event`] into
//! [`Effect`]s. It does no I/O and reads no clock.
//!
//! Every event is handled in two moves: record what happened, then start whatever is no longer
//! held. The runtime must begin the effects in the order given.
//!
//! Each effect that reports back carries a run id, and a report under an id that is no longer
//! current is dropped. A resource never has two tasks at once: a cancelled run keeps its place until
//! its task has reported that it is over.
//!
//! `resource` holds the state of one resource, and its transitions. The other files are methods of
//! [`State`], by subject, and do what involves several resources or has an effect.

mod awaits;
mod buttons;
mod commands;
mod configs;
mod effect;
mod event;
mod files;
mod graph;
mod hooks;
mod leftovers;
mod objects;
mod plan_change;
mod queue;
mod rebuild;
mod reload;
mod resource;
mod restart;
mod retire;
mod runs;
mod scheduler;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod workloads;

pub use effect::*;
pub use event::*;
pub use state::{Launch, State};

use crate::model::Moment;

pub fn update(state: &mut State, event: Event, now: Moment) -> Vec<Effect> {
    state.now = now;
    match event {
        Event::Commanded(command) => state.obey(command),
        Event::ObjectStored(object) => state.store(object),
        Event::FilesNoticed(notices) => notices.into_iter().for_each(|it| state.notice(it)),
        Event::Run { resource, run, report } => state.run_reported(&resource, run, report),
        Event::Workload { resource, run, report } => {
            state.workload_reported(&resource, run, report);
        }
        Event::Removed { resource } => state.removed(&resource),
        Event::Connected { system, result } => state.connected(system, result),
        Event::TimePassed => state.wake_due_timers(),
    }
    state.start_what_is_free();
    std::mem::take(&mut state.effects)
}
