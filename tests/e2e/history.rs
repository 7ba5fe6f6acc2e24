//! The logs of earlier starts, and snapshots.
