//! The commands of the guide.
