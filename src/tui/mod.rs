//! The terminal UI.

use crate::handle::Handle;

/// Runs until the user quits or the instance starts to stop, and restores the terminal before it
/// returns, is dropped or panics. It sends no `Quit`: the caller decides what leaving means.
/// `attached` only changes the wording from "quit" to "detach".
pub async fn run(_handle: Handle, _attached: bool) -> anyhow::Result<()> {
    todo!()
}
