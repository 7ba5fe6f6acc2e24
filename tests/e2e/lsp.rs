//! The language server, and `check`.
