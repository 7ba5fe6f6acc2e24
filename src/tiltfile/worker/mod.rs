//! Workers: the processes in which Tiltfiles are evaluated, so that none can end kilter.
//!
//! A worker only computes and reads files. It tells kilter what it prints and reads as it goes, and
//! asks kilter to run each command. So nothing is lost when it runs out of memory or stack, and it
//! can be ended at any moment. One that finishes also serves a load that follows soon.

mod evaluate;
mod memory;
mod remote;
mod serve;

pub use self::{
    memory::Allocator,
    remote::{Worker, Workers, warm_up},
    serve::serve_if_worker,
};
