//! The short commands of a working day.
