//! kilter in a pseudo-terminal, and the screen that its output makes.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    os::fd::AsFd,
    process::{Child, ExitStatus},
    time::{Duration, Instant},
};

use pty_process::{Size, blocking};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, WaitOptions, kill_process, waitpid},
    termios::{LocalModes, tcgetattr},
};

use crate::project::{KILTER, Project, until};

pub struct Terminal {
    /// `None` once it has been closed.
    pty: Option<blocking::Pty>,
    pts: blocking::Pts,
    child: Child,
    parser: vt100::Parser,
    /// All that kilter has written. Nothing is read but while a test waits.
    pub bytes: Vec<u8>,
}

fn size(value: u16) -> NonZeroU16 {
    value.try_into().unwrap()
}

impl Terminal {
    /// At 120x32, once the first frame shows.
    pub fn start(project: &Project, command: &str) -> Self {
        let mut terminal = Self::launch(project, command);
        terminal.see("? help");
        terminal
    }

    pub fn launch(project: &Project, command: &str) -> Self {
        let (pty, pts) = blocking::open().unwrap();
        pty.resize(Size::new(32, 120)).unwrap();
        let launch = blocking::Command::new(KILTER)
            .args(shlex::split(command).unwrap())
            .current_dir(&project.dir);
        let launch =
            launch.env_remove("NO_COLOR").env_remove("KILTER_SOCKET").env("LC_ALL", "C.UTF-8");
        // SAFETY: it is a copy of a pseudo-terminal's descriptor.
        let theirs = unsafe { blocking::Pts::from_fd(pts.as_fd().try_clone_to_owned().unwrap()) };
        let child = launch.envs(project.env().iter().cloned()).spawn(theirs).unwrap();
        let parser = vt100::Parser::new(size(32), size(120), 0);
        Self { pty: Some(pty), pts, child, parser, bytes: Vec::new() }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.pty.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.set_size(size(rows), size(columns));
        self.pty.as_ref().unwrap().resize(Size::new(rows, columns)).unwrap();
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_stopped(&self) -> bool {
        let pid = Some(Pid::from_child(&self.child));
        matches!(waitpid(pid, WaitOptions::UNTRACED | WaitOptions::NOHANG), Ok(Some(_)))
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    #[track_caller]
    pub fn see(&mut self, text: &str) -> &mut Self {
        self.until(text, |terminal| terminal.screen().contents().contains(text))
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !condition(self) {
            assert!(Instant::now() < deadline, "no {what:?} on:\n{}", self.screen().contents());
            self.read();
        }
        self
    }

    /// False if nothing came.
    fn read(&mut self) -> bool {
        let (pty, mut bytes) = (self.pty.as_mut().unwrap(), [0; 4096]);
        let wait = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
        let ready = poll(&mut [PollFd::new(pty, PollFlags::IN)], Some(&wait)) == Ok(1);
        let count = if ready { pty.read(&mut bytes).unwrap_or(0) } else { 0 };
        self.parser.process(&bytes[..count]);
        self.bytes.extend(&bytes[..count]);
        count > 0
    }

    /// Waits for kilter to end with success, and to leave the terminal as it found it.
    #[track_caller]
    pub fn expect_restored(&mut self) {
        self.expect_restored_with_code(0);
    }

    #[track_caller]
    pub fn expect_restored_with_code(&mut self, code: i32) {
        self.until("exit", |terminal| terminal.child.try_wait().unwrap().is_some());
        while self.read() {}
        assert_eq!(self.wait_unread().code(), Some(code), "{}", self.screen().contents());
        let screen = self.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(self.is_cooked());
    }

    pub fn is_cooked(&self) -> bool {
        tcgetattr(&self.pts).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
    }

    /// Waits for kilter to end, and reads nothing meanwhile.
    pub fn wait_unread(&mut self) -> ExitStatus {
        until("kilter to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    pub fn close(&mut self) {
        self.pty = None;
    }

    /// Stops its output, as Ctrl-S or a frozen connection does.
    pub fn stall(&self) {
        rustix::termios::tcflow(&self.pts, rustix::termios::Action::OOff).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
