//! Holds panic messages back while the alternate screen would swallow them.

use std::{io::Write, sync::Once};

use parking_lot::Mutex;

static HELD: Mutex<Option<String>> = Mutex::new(None);

/// Prints the messages when it is dropped.
pub struct Deferred;

pub fn defer() -> Deferred {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| match &mut *HELD.lock() {
            Some(held) => held.push_str(&format!("kilter {panic}\n")),
            None => usual(panic),
        }));
    });
    *HELD.lock() = Some(String::new());
    Deferred
}

impl Drop for Deferred {
    fn drop(&mut self) {
        let held = HELD.lock().take().unwrap_or_default();
        let _ = std::io::stderr().write_all(held.as_bytes());
    }
}
