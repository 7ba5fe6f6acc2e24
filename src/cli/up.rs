use std::io::{IsTerminal, stdin, stdout};

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{
    ci::Patience,
    detach,
    flags::{Global, RunFlags},
    instance::Instance,
};
use crate::{runtime, tui};

/// Run everything, watch the files, and show the terminal UI.
#[derive(Args, Default)]
pub struct Up {
    #[command(flatten)]
    flags: RunFlags,
    /// Print the logs instead of showing the UI. This is the default without a terminal, and with a
    /// --log-* filter.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    stream: Option<bool>,
    /// Run in the background. `attach` shows it and `stop` ends it.
    #[arg(long, conflicts_with_all = ["stream", "log_level", "log_resource", "log_source"])]
    detach: bool,
    /// With --detach: return once `ci` would, with its exit code, and leave kilter running.
    #[arg(long, requires = "detach")]
    wait: bool,
    #[command(flatten)]
    patience: Patience,
    /// `image` turns live updates off. The others all mean: sync where possible.
    #[arg(long, value_name = "MODE")]
    update_mode: Option<UpdateMode>,
    /// Tilt's terminal UI, which here is the default.
    #[arg(long, hide = true, alias = "hud", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    legacy: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum UpdateMode {
    Auto,
    Image,
    Container,
    Exec,
}

impl Up {
    pub fn with(flags: RunFlags) -> Self {
        Self { flags, ..Self::default() }
    }

    pub async fn run(self, global: &Global) -> Result<()> {
        anyhow::ensure!(
            self.wait || self.patience.timeout.is_none(),
            "--timeout needs --detach --wait"
        );
        if self.detach && !detach::is_background() {
            return detach::launch(
                global,
                &self.flags,
                self.wait.then(|| self.patience.options(false)),
            )
            .await;
        }
        let no_live_update = self.update_mode == Some(UpdateMode::Image);
        let options = runtime::Options { no_live_update, ..Default::default() };
        let mut instance = Instance::start(global, &self.flags, options)?;
        let has_terminal = stdout().is_terminal() && stdin().is_terminal();
        let stream = self.stream.or(self.legacy.map(|ui| !ui)).unwrap_or(self.flags.filters_logs());
        if self.detach {
            detach::let_go()?;
        } else if stream || !has_terminal {
            instance.print(self.flags.query());
        } else {
            let shown = tui::run(instance.handle.clone(), false).await;
            return shown.and(instance.stop().await);
        }
        let _ = instance.handle.snapshots.wait_for(|snapshot| snapshot.stopping).await;
        instance.stop().await
    }
}
