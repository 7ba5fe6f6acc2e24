use anyhow::{Context, Result};
use clap::Args;
use include_dir::{Dir, include_dir};

use super::{
    ci::Ci,
    flags::{Global, RunFlags},
    up::Up,
};

static PROJECT: Dir = include_dir!("$CARGO_MANIFEST_DIR/testdata/demo");

/// Run a small example in a temporary folder. It needs no Docker and no cluster.
#[derive(Args)]
pub struct Demo {
    /// Run it once, headless, as `kilter ci` would.
    #[arg(long)]
    ci: bool,
}

impl Demo {
    pub async fn run(self, global: &Global) -> Result<()> {
        let folder = tempfile::Builder::new().prefix("kilter-demo-").tempdir()?;
        let dir = folder.path().join("demo");
        std::fs::create_dir(&dir)
            .and_then(|()| PROJECT.extract(&dir))
            .context("cannot unpack the demo")?;
        let mut flags = RunFlags::default();
        flags.project.file = Some(dir.join("Tiltfile"));
        match self.ci {
            true => Ci::with(flags).run(global).await,
            false => Up::with(flags).run(global).await,
        }
    }
}
