//! The terminal itself: its modes, its input, and frames written by a thread of their own, so that
//! a terminal which has stopped reading holds up nothing else.

mod colors;
mod input;
mod lend;

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
    process::Command,
    sync::mpsc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
pub use colors::Colors;
pub use input::{Event, Key, Mouse, decode};
use ratatui::{
    backend::{Backend, CrosstermBackend},
    buffer::{Buffer, Cell},
    layout::Rect,
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process,
    termios::{self, OptionalActions, Termios},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
};

use crate::logs::plain;

/// Esc may be the first byte of a key or click whose rest is still on its way, as over SSH.
const ESCAPE_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// The alternate screen, with no cursor and no wrapping at the edge.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
/// Clicks, the wheel and drags, in SGR's encoding. Plain movement would wake the UI for nothing.
const MOUSE: &[u16] = &[1000, 1002, 1006];
const PASTE: &[u16] = &[2004];
/// How long leaving waits for a terminal that has stopped reading.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Frame {
    pub buffer: Buffer,
    pub mouse: bool,
    /// Pasted text is marked, so that it is not taken for keys.
    pub paste: bool,
}

pub enum TerminalEvent {
    Input(Vec<u8>),
    Resized,
    /// The last frame has been written.
    Shown,
}

pub struct Terminal {
    keyboard: AsyncFd<File>,
    resizes: Signal,
    suspends: Signal,
    resumes: Signal,
    original: Termios,
    writer: mpsc::Sender<(Vec<u8>, Done)>,
    writing: Option<oneshot::Receiver<io::Result<()>>>,
    /// What the screen holds. `None` while it is not ours.
    shown: Option<Frame>,
    /// What to write once the shell's screen is back.
    last_words: String,
}

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let keyboard = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        // Not `io::stdout`, whose lock a stalled write would keep from everyone else.
        let mut screen = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (writer, writes) = mpsc::channel::<(Vec<u8>, Done)>();
        std::thread::Builder::new().name("screen".into()).spawn(move || {
            writes.into_iter().for_each(|(bytes, done)| done(write_all(&mut screen, &bytes)));
        })?;
        let mut terminal = Self {
            original: termios::tcgetattr(&keyboard)?,
            suspends: signal(SignalKind::from_raw(libc::SIGTSTP))?,
            resumes: signal(SignalKind::from_raw(libc::SIGCONT))?,
            // SAFETY: the file owns its descriptor.
            keyboard: unsafe { AsyncFd::register_with_interest(keyboard, Interest::READABLE) }?,
            resizes: signal(SignalKind::window_change())?,
            writer,
            writing: None,
            shown: None,
            last_words: String::new(),
        };
        terminal.enter()?;
        Ok(terminal)
    }

    pub fn area(&self) -> Rect {
        let size = termios::tcgetwinsize(&self.keyboard).map(|size| (size.ws_col, size.ws_row));
        match size {
            Ok((columns @ 1.., rows @ 1..)) => Rect::new(0, 0, columns.min(1000), rows.min(1000)),
            // A pseudo-terminal whose size nobody has set.
            _ => Rect::new(0, 0, 80, 24),
        }
    }

    /// Whether the last frame has been written.
    pub fn is_ready(&self) -> bool {
        self.writing.is_none()
    }

    /// Fails once the terminal has closed.
    pub async fn next(&mut self) -> io::Result<TerminalEvent> {
        let written = async {
            match &mut self.writing {
                Some(written) => written.await.map_err(io::Error::other)?,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            written = written => {
                self.writing = None;
                written.map(|()| TerminalEvent::Shown)
            }
            _ = self.suspends.recv() => {
                self.leave();
                process::kill_process(process::getpid(), process::Signal::STOP)?;
                Ok(TerminalEvent::Shown)
            }
            // The shell has had the terminal meanwhile.
            _ = self.resumes.recv() => self.enter().map(|()| TerminalEvent::Resized),
            input = read(&self.keyboard) => input.map(TerminalEvent::Input),
            _ = self.resizes.recv() => {
                // Shrinking and growing back leaves the size, but not the screen, as it was.
                self.shown.iter_mut().for_each(|shown| shown.buffer = Buffer::default());
                Ok(TerminalEvent::Resized)
            }
        }
    }

    /// Writes what differs from the last frame, which may be nothing.
    pub fn show(&mut self, frame: Frame) {
        let Some(shown) = &mut self.shown else { return };
        let mut bytes = Vec::new();
        for (modes, was, is) in
            [(MOUSE, shown.mouse, frame.mouse), (PASTE, shown.paste, frame.paste)]
        {
            bytes.extend(switch(modes, is).bytes().filter(|_| was != is));
        }
        if shown.buffer.area != frame.buffer.area {
            bytes.extend(b"\x1b[2J");
            shown.buffer = Buffer::empty(frame.buffer.area);
        }
        erase_unsure_rows(&mut shown.buffer, &frame.buffer, &mut bytes);
        let changes = shown.buffer.diff(&frame.buffer);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter()).expect("memory takes it");
        }
        *shown = frame;
        if !bytes.is_empty() {
            let (done, written) = oneshot::channel();
            self.write(bytes, |result| drop(done.send(result)));
            self.writing = Some(written);
        }
    }

    /// Puts text on the clipboard by OSC 52, which also works over SSH.
    pub fn copy(&self, text: &str) {
        self.write(format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)), drop);
    }

    /// Gives the terminal back, with this line on it.
    pub fn part_with(mut self, line: Option<String>) {
        self.last_words = line.map(|line| format!("{}\r\n", plain(&line))).unwrap_or_default();
    }

    /// Runs a program on the terminal until it ends, or until `stopping`.
    pub async fn lend(&mut self, command: Command, stopping: impl Future) -> anyhow::Result<()> {
        self.leave();
        let result = lend::run(command, stopping).await;
        self.enter()?;
        result
    }

    fn enter(&mut self) -> io::Result<()> {
        let mut raw = self.original.clone();
        raw.make_raw();
        termios::tcsetattr(&self.keyboard, OptionalActions::Now, &raw)?;
        self.write(ENTER, drop);
        self.shown = Some(Frame { buffer: Buffer::default(), mouse: false, paste: false });
        Ok(())
    }

    fn leave(&mut self) {
        if self.shown.take().is_some() {
            let (done, written) = mpsc::channel();
            let bytes =
                [&switch(MOUSE, false), &switch(PASTE, false), LEAVE, &self.last_words].concat();
            self.write(bytes, move |result| drop(done.send(result)));
            let _ = written.recv_timeout(PATIENCE);
        }
        // A terminal that has closed has no modes to restore.
        let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &self.original);
    }

    fn write(&self, bytes: impl Into<Vec<u8>>, done: impl FnOnce(io::Result<()>) + Send + 'static) {
        // The thread runs for as long as the sender lives.
        let _ = self.writer.send((bytes.into(), Box::new(done)));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Terminals disagree on the width of emoji and of rare characters, which shifts the rest of a row.
/// Such a row is written anew when it changes, or leftovers of it would stay.
fn erase_unsure_rows(shown: &mut Buffer, next: &Buffer, out: &mut Vec<u8>) {
    let is_sure =
        |character| matches!(character, ..'\u{300}' | '…' | '←'..='◿' | '✓' | '✗' | '⠀'..='⣿');
    let is_unsure = |row: &[Cell]| !row.iter().flat_map(|cell| cell.symbol().chars()).all(is_sure);
    let width = usize::from(next.area.width);
    for (y, (old, new)) in
        shown.content.chunks_mut(width).zip(next.content.chunks(width)).enumerate()
    {
        if old != new && (is_unsure(old) || is_unsure(new)) {
            out.extend(format!("\x1b[{};1H\x1b[2K", y + 1).bytes());
            old.iter_mut().for_each(Cell::reset);
        }
    }
}

fn switch(modes: &[u16], on: bool) -> String {
    modes.iter().map(|mode| format!("\x1b[?{mode}{}", if on { 'h' } else { 'l' })).collect()
}

/// The descriptor stays blocking, since the user's shell shares that flag.
async fn read(keyboard: &AsyncFd<File>) -> io::Result<Vec<u8>> {
    loop {
        let mut readiness = keyboard.readable().await?;
        if !has_input(keyboard, Timespec::default()) {
            readiness.clear_ready();
            continue;
        }
        let mut bytes = read_some(keyboard.get_ref())?;
        if bytes.ends_with(b"\x1b") && has_input(keyboard, ESCAPE_WAIT) {
            bytes.extend(read_some(keyboard.get_ref())?);
        }
        return Ok(bytes);
    }
}

fn has_input(keyboard: &AsyncFd<File>, within: Timespec) -> bool {
    poll(&mut [PollFd::new(keyboard, PollFlags::IN)], Some(&within)) == Ok(1)
}

fn read_some(mut keyboard: &File) -> io::Result<Vec<u8>> {
    let mut bytes = [0; 4096];
    match keyboard.read(&mut bytes)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        count => Ok(bytes[..count].to_vec()),
    }
}

/// Waits even if an earlier program has left the terminal non-blocking, as Node does.
fn write_all(screen: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match screen.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let _ = poll(&mut [PollFd::new(screen, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
