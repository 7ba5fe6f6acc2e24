//! The engine, driven with no I/O: `bench` plays the runtime, `rules` pins single behaviours and
//! `random` checks the invariants under any order of events.

mod fake_runtime;
mod random;
mod rules;
