use std::{
    fs::File,
    io::{self, IsTerminal, Write, stdin, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use tokio::task::spawn_blocking;

use super::{flags::Global, instance::stop_signal, output::to_stdout, say};
use crate::{
    handle::Handle,
    logs::{self, archive},
    tui,
};

/// Save states, runs and logs to one file, or look at such a file.
#[derive(Args)]
pub struct Snapshot {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Save the running kilter's states, runs and logs, with secrets scrubbed.
    Create {
        /// Where to write the snapshot [default: stdout].
        file: Option<PathBuf>,
    },
    /// Open a snapshot in the UI, read-only. Without a terminal, print its log.
    View {
        /// The snapshot, or `-` for stdin.
        file: PathBuf,
    },
}

impl Snapshot {
    pub async fn run(self, global: &Global) -> Result<()> {
        match self.action {
            Action::Create { file } => create(global, file.filter(|file| !is_dash(file))).await,
            Action::View { file } => view(file).await,
        }
    }
}

fn is_dash(file: &Path) -> bool {
    file.as_os_str() == "-"
}

/// The instance writes it, since only that knows the secrets.
async fn create(global: &Global, file: Option<PathBuf>) -> Result<()> {
    ensure!(
        file.is_some() || !stdout().is_terminal(),
        "name a file, as in `kilter snapshot create bug.snapshot`"
    );
    let mut client = global.client().await?;
    if let Some(file) = file.as_ref().filter(|file| !archive::is_special(file)) {
        client.save_snapshot(std::path::absolute(file)?).await?;
        say(format!("Saved. Open it with `kilter snapshot view {}`", file.display()));
        return Ok(());
    }
    // A path such as /dev/stdout means something else in the instance.
    let folder = tempfile::tempdir()?;
    let saved = std::path::absolute(folder.path().join("snapshot"))?;
    client.save_snapshot(saved.clone()).await?;
    let mut saved = File::open(saved)?;
    drop(folder);
    let copy = move || match file {
        Some(file) => File::create(&file)
            .and_then(|mut out| io::copy(&mut saved, &mut out).map(drop))
            .with_context(|| format!("cannot write {}", file.display())),
        None => Ok(io::copy(&mut saved, &mut stdout()).and_then(|_| stdout().flush())?),
    };
    spawn_blocking(copy).await?
}

async fn view(file: PathBuf) -> Result<()> {
    let read = || {
        let from: Box<dyn io::Read> =
            if is_dash(&file) { Box::new(stdin()) } else { Box::new(File::open(&file)?) };
        archive::read(from)
    };
    let (capture, logs) = read().with_context(|| format!("cannot open {}", file.display()))?;
    if !stdout().is_terminal() {
        return Ok(logs::print(&logs, &to_stdout(), stdout())?);
    }
    if !stdin().is_terminal() {
        // The keys come from the same terminal. On macOS, /dev/tty cannot be polled.
        rustix::stdio::dup2_stdin(stdout())?;
    }
    tokio::select! {
        shown = tui::view(Handle::frozen(capture.state, logs), capture.taken) => shown,
        signalled = stop_signal() => signalled,
    }
}
