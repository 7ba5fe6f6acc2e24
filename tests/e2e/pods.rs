//! Restarts, the pod view and `exec`.

mod exec;
mod restarts;
mod view;
