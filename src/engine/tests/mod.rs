//! The engine, driven with no I/O. `fake_runtime` plays the runtime, `random` checks the invariants
//! under any order of events, and the other files pin single rules.

mod fake_runtime;
mod hooks;
mod loading;
mod random;
mod removal;
mod restarts;
mod retries;
mod scheduling;
mod syncing;
mod verdicts;
