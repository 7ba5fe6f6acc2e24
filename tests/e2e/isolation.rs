//! Several checkouts of one project at once.
