//! Restarts, the pod view and `exec`.
