//! The terminal UI.
//!
//! One task owns the [`App`]: input and snapshots change it, and `draw` turns it into a frame.
//! Whatever can be slow happens elsewhere: log files are read by `jobs`, and frames are written by
//! the `terminal`'s own thread.

mod actions;
mod app;
mod config;
mod draw;
mod farewell;
mod jobs;
mod list;
mod log;
mod memory;
mod overlay;
mod programs;
mod status;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod views;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use self::{
    app::{App, Effect},
    config::Config,
    terminal::{Terminal, TerminalEvent},
};
use crate::{
    handle::{Handle, READ_ONLY},
    support::diagnostics::crash,
};

/// The least time between frames that no key has asked for.
const FRAME_GAP: Duration = Duration::from_millis(33);
/// How long the answer to a key waits for log lines, so that the pane does not blink empty.
const LOAD_WAIT: Duration = Duration::from_millis(6);

/// Runs until the user quits or the instance starts to stop, and restores the terminal before it
/// returns or is dropped. A panic becomes an error. It leaves a line on what still runs, but
/// sends no `Quit`: unless it is `attached`, the caller is to stop the instance.
pub async fn run(handle: Handle, attached: bool) -> Result<()> {
    contained(|| App::new(handle, Config::from_env(), attached)).await
}

/// As [`run`], for a snapshot file that was `taken` then. It is no project of the user's, so nothing
/// is remembered of it.
pub async fn view(handle: Handle, taken: Timestamp) -> Result<()> {
    contained(|| {
        let mut app = App::new(handle, Config { memories: None, ..Config::from_env() }, false);
        app.taken = Some(taken);
        app
    })
    .await
}

async fn contained(app: impl FnOnce() -> App) -> Result<()> {
    crash::contain(async { show(app()).await }).await.map_err(|panic| anyhow!(panic.report()))?
}

async fn show(mut app: App) -> Result<()> {
    // The alternate screen would swallow what the standard panic hook prints.
    let mut panics = crash::unsupervised();
    let mut terminal = Terminal::open().context("cannot use the terminal")?;
    let (mut snapshots, mut grown) = (app.handle.snapshots.clone(), app.handle.logs.grown());
    let mut pace = Pace { drawn: Instant::now() - FRAME_GAP, key: None, changed: true, tick: None };
    // New lines are fetched once a frame, however fast they come.
    let (mut logs_open, mut fetched) = (true, false);
    // Only `changed` marks a snapshot as seen, or one that came during a frame would never be drawn.
    while !snapshots.borrow().stopping {
        let due = pace.due(app.is_loading()).filter(|_| terminal.is_ready());
        if due.is_some_and(|due| due <= Instant::now()) {
            let now = app.now();
            let (frame, tick) = draw::frame(&mut app, terminal.area(), now);
            terminal.show(frame);
            let drawn = Instant::now();
            pace = Pace { drawn, key: None, changed: false, tick: tick.map(|tick| drawn + tick) };
            fetched = false;
            continue;
        }
        tokio::select! {
            biased;
            event = terminal.next() => match event.context("the terminal has closed")? {
                TerminalEvent::Input(bytes) => {
                    crash::test_point("ui");
                    app.input(&bytes);
                    pace.key.get_or_insert_with(Instant::now);
                }
                TerminalEvent::Resized => {}
                TerminalEvent::Shown => continue,
            },
            report = app.jobs.next() => app.receive(report),
            Some(panic) = panics.next() => app.complain(panic.report()),
            changed = grown.changed(), if logs_open && !fetched => {
                (logs_open, fetched) = (changed.is_ok(), true);
                app.logs_have_grown();
            }
            changed = snapshots.changed() => if changed.is_err() { break },
            () = sleep_until(due.unwrap_or(pace.drawn)), if due.is_some() => {}
        }
        pace.changed = true;
        for effect in std::mem::take(&mut app.effects) {
            match effect {
                Effect::Quit if app.taken.is_some() => return Ok(()),
                Effect::Lend(_) if app.taken.is_some() => app.tell(READ_ONLY),
                Effect::Quit => {
                    terminal.part_with(farewell::line(&app.list.snapshot, app.attached));
                    return Ok(());
                }
                Effect::Copy(text) => terminal.copy(&text),
                Effect::Lend(command) => {
                    let stopping = async { drop(snapshots.wait_for(|now| now.stopping).await) };
                    if let Err(error) = terminal.lend(command, stopping).await {
                        app.complain(format!("{error:#}"));
                    }
                }
            }
        }
    }
    if snapshots.borrow().stopping {
        terminal.part_with(farewell::line(&app.list.snapshot, false));
    }
    Ok(())
}

/// When to draw next.
struct Pace {
    drawn: Instant,
    /// When a key came that no frame has answered.
    key: Option<Instant>,
    changed: bool,
    /// When a spinner or a clock on the screen moves on.
    tick: Option<Instant>,
}

impl Pace {
    fn due(&self, loading: bool) -> Option<Instant> {
        match self.key {
            Some(key) => Some(if loading { key + LOAD_WAIT } else { key }),
            None if self.changed => Some(self.drawn + FRAME_GAP),
            None => self.tick,
        }
    }
}
