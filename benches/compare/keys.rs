//! How soon the terminal UI answers a key: from writing `?` until the help has been drawn.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use pty_process::{Size, blocking};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{
    process::{PATIENCE, Running},
    table::{Figure, Goal},
    trial::Trial,
};

const ROWS: NonZeroU16 = NonZeroU16::new(50).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(160).unwrap();
const BETWEEN_KEYS: Duration = Duration::from_millis(30);

pub fn many_resources_and_a_flood(trial: &mut Trial) -> Result<()> {
    let many = "[local_resource('listed-%d' % n, 'true', auto_init=False) for n in range(1000)]";
    time_keys(trial, "a key in the UI, with 1,000 resources", many, "listed-9")?;
    let flood = "local_resource('flood', serve_cmd=['seq', '7000000000', '9000000000'])";
    time_keys(trial, "a key in the UI, during a log flood", flood, "700")
}

/// It begins once the screen shows `sign`.
fn time_keys(trial: &mut Trial, label: &'static str, tiltfile: &str, sign: &str) -> Result<()> {
    trial.write("Tiltfile", tiltfile)?;
    let (pty, pts) = blocking::open()?;
    pty.resize(Size::new(ROWS.get(), COLUMNS.get()))?;
    let up = blocking::Command::new(&trial.tool).arg("up").current_dir(trial.path(""));
    let child = up.envs(trial.env.iter().cloned()).env("TERM", "xterm-256color").spawn(pts)?;
    let _up = Running { child, log: "/dev/null".into(), started: Instant::now() };
    let mut terminal = Terminal { pty, parser: vt100::Parser::new(ROWS, COLUMNS, 0) };
    terminal.until(|screen| screen.contains(sign))?;
    for _ in 0..trial.runs {
        let rested = Instant::now() + BETWEEN_KEYS;
        terminal.until(|screen| !screen.contains("Help") && Instant::now() > rested)?;
        let began = Instant::now();
        terminal.pty.write_all(b"?")?;
        terminal.until(|screen| screen.contains("Help"))?;
        trial.record_time(Figure { label, unit: "ms", goal: Goal::AtMost(16.0) }, began.elapsed());
        terminal.pty.write_all(b"\x1b")?;
    }
    Ok(())
}

struct Terminal {
    pty: blocking::Pty,
    parser: vt100::Parser,
}

impl Terminal {
    fn until(&mut self, condition: impl Fn(&str) -> bool) -> Result<()> {
        let (began, mut bytes) = (Instant::now(), vec![0; 64 << 10]);
        while !condition(&self.parser.screen().contents()) {
            ensure!(began.elapsed() < PATIENCE, "stuck at:\n{}", self.parser.screen().contents());
            let wait = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };
            if poll(&mut [PollFd::new(&self.pty, PollFlags::IN)], Some(&wait)) == Ok(1) {
                let length = self.pty.read(&mut bytes)?;
                self.parser.process(&bytes[..length]);
            }
        }
        Ok(())
    }
}
