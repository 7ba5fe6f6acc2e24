//! The limit on a load's memory. It is counted here, since macOS does not enforce `RLIMIT_AS`.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
};

const LIMIT: isize = 4 << 30;
pub const PAST_LIMIT: &str = "the load needs more than the limit of 4 GiB of memory";
pub const REFUSED: &str = "the load needs more memory than the system gives it";

/// A thread adds to the total only in steps of this size, since doing so each time would be slow.
const STEP: isize = 1 << 20;

/// Only a worker counts.
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
/// The bytes that the load holds, on all its threads.
static TOTAL: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    /// What this thread has taken or given back since it last added to the total.
    static UNREPORTED: Cell<isize> = const { Cell::new(0) };
}

/// Counts the process's memory from now on. Past the limit, the process ends.
pub fn start_counting() {
    TOTAL.store(0, Relaxed);
    IS_COUNTING.store(true, Relaxed);
}

/// The system's allocator, with a count of what a load holds.
pub struct Allocator;

// SAFETY: each method is the system's, and the counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        counted(layout.size() as isize, || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        counted(layout.size() as isize, || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let growth = size as isize - layout.size() as isize;
        counted(growth, || unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if IS_COUNTING.load(Relaxed) {
            count(-(layout.size() as isize));
        }
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn counted(growth: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if !IS_COUNTING.load(Relaxed) {
        return allocate();
    }
    count(growth);
    let block = allocate();
    if block.is_null() {
        give_up(REFUSED);
    }
    block
}

#[inline]
fn count(growth: isize) {
    let unreported = UNREPORTED.get().saturating_add(growth);
    if unreported.abs() < STEP {
        return UNREPORTED.set(unreported);
    }
    UNREPORTED.set(0);
    if TOTAL.fetch_add(unreported, Relaxed).saturating_add(unreported) > LIMIT {
        give_up(PAST_LIMIT);
    }
}

#[cold]
fn give_up(reason: &str) -> ! {
    let _ = rustix::io::write(rustix::stdio::stderr(), reason.as_bytes());
    // SAFETY: it ends the process, which has nothing to flush.
    unsafe { libc::_exit(1) }
}
