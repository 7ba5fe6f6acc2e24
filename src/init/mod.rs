//! Writes a first Tiltfile from what a project holds.
