use std::io::Read;

use pty_process::blocking;
use rustix::termios::{LocalModes, tcgetattr};

use super::{ENTER, LEAVE, Terminal};

/// Runs itself in a pseudo-terminal, where it panics.
#[tokio::test]
async fn a_panic_restores_the_terminal_and_is_then_shown() {
    const INNER: &str = "KILTER_TEST_PANICS";
    if std::env::var_os(INNER).is_some() {
        let _terminal = Terminal::open().unwrap();
        panic!("on purpose");
    }
    let (mut pty, pts) = blocking::open().unwrap();
    let test = blocking::Command::new(std::env::current_exe().unwrap()).env(INNER, "1");
    let mut child = test.arg("a_panic_restores_the_terminal").spawn(pts).unwrap();
    let mut output = Vec::new();
    // Linux ends a pseudo-terminal's output with an error.
    let _ = pty.read_to_end(&mut output);
    assert!(!child.wait().unwrap().success());
    let output = String::from_utf8_lossy(&output);
    let places = [ENTER, LEAVE, "on purpose"].map(|part| output.find(part).expect(&output));
    assert!(places.is_sorted(), "{output:?}");
    assert!(tcgetattr(&pty).unwrap().local_modes.contains(LocalModes::ICANON));
}
