//! Small tools that several parts of kilter need.

pub mod checkout;
pub mod children;
pub mod diagnostics;
pub mod dirs;
#[cfg(test)]
pub mod generated;
pub mod graph;
pub mod proxy;
