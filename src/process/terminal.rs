//! A pseudo-terminal for a child.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use pty_process::Size;
use tokio::{io::AsyncWriteExt, sync::mpsc};

/// The input side of a pseudo-terminal. Never blocks.
#[derive(Clone)]
pub struct Keyboard(mpsc::UnboundedSender<Input>);

enum Input {
    Keys(Vec<u8>),
    Resize(Size),
}

impl Keyboard {
    pub fn send(&self, bytes: Vec<u8>) {
        // Keys for a child that has gone are dropped.
        let _ = self.0.send(Input::Keys(bytes));
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let _ = self.0.send(Input::Resize(Size::new(rows, columns)));
    }
}

/// The screen to read, the keyboard, and the child's side.
pub(super) fn open() -> Result<(OwnedFd, Keyboard, OwnedFd)> {
    let (mut ours, theirs) = pty_process::open()?;
    ours.resize(Size::new(24, 80))?;
    let screen = ours.as_fd().try_clone_to_owned()?;
    let (keyboard, mut inputs) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(input) = inputs.recv().await {
            match input {
                Input::Keys(bytes) => ours.write_all(&bytes).await?,
                Input::Resize(size) => ours.resize(size)?,
            }
        }
        anyhow::Ok(())
    });
    Ok((screen, Keyboard(keyboard), theirs.as_fd().try_clone_to_owned()?))
}
