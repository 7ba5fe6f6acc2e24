//! The reconcile core: one [`State`], and one pure [`update`] that turns an [`Event`] into
//! [`Effect`]s. It does no I/O and reads no clock.
//!
//! Every event is handled in two moves: record what happened, then start whatever is no longer
//! held. Each effect that reports back carries a run id, and a report under an id that is no longer
//! current is dropped. A row never has two tasks at once: a cancelled run keeps its place until its
//! task has reported that it is over.

mod commands;
mod effect;
mod entry;
mod event;
mod files;
mod graph;
mod leftovers;
mod objects;
mod pending;
mod queue;
mod reload;
mod retire;
mod runs;
mod scheduler;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod turnover;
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
        Event::ProcessChanged { row, run, process } => state.process_changed(&row, run, process),
        Event::FilesNoticed(notices) => notices.into_iter().for_each(|it| state.notice(it)),
        Event::StepStarted { row, run, name, image } => state.step_started(&row, run, name, image),
        Event::BuildsDone { row, run } => state.give_up_slot(&row, run),
        Event::Deployed { row, run, footprint } => state.record_footprint(&row, run, footprint),
        Event::RunEnded { row, run, result } => state.run_ended(&row, run, result),
        Event::WorkloadChanged { row, run, workload } => {
            state.workload_changed(&row, run, workload)
        }
        Event::ServerExited { row, run, success, message } => {
            state.server_exited(&row, run, success, message);
        }
        Event::ContainerFellBehind { row, run } => state.container_fell_behind(&row, run),
        Event::ContainerIsStale { row, run, why } => state.container_is_stale(&row, run, why),
        Event::Removed { row } => state.removed(&row),
        Event::Connected { system, result } => state.connected(system, result),
        Event::TimePassed => state.wake_due_timers(),
    }
    state.start_what_is_free();
    std::mem::take(&mut state.effects)
}
