//! Restarts, the pod view and `exec`.

mod restarts;
