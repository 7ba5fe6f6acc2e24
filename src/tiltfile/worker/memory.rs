//! The limit on a load's memory. It is counted here, since macOS does not enforce `RLIMIT_AS`.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

const LIMIT: isize = 4 << 30;
pub const PAST_LIMIT: &str = "the load needs more than the limit of 4 GiB of memory";
pub const REFUSED: &str = "the load needs more memory than the system gives it";

thread_local! {
    /// The bytes in use. Only a thread that evaluates has a count.
    static USAGE: Cell<Option<isize>> = const { Cell::new(None) };
}

/// Counts this thread's memory from now on. Past the limit, the process ends.
pub fn start_counting() {
    USAGE.set(Some(0));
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
        USAGE.set(USAGE.get().map(|usage| usage - layout.size() as isize));
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn counted(growth: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let Some(usage) = USAGE.get() else { return allocate() };
    let now = usage.saturating_add(growth);
    if now > LIMIT {
        give_up(PAST_LIMIT);
    }
    USAGE.set(Some(now));
    let block = allocate();
    if block.is_null() {
        give_up(REFUSED);
    }
    block
}

#[cold]
fn give_up(reason: &str) -> ! {
    let _ = rustix::io::write(rustix::stdio::stderr(), reason.as_bytes());
    // SAFETY: it ends the process, which has nothing to flush.
    unsafe { libc::_exit(1) }
}
