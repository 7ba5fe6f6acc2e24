//! The language server for Tiltfiles.
