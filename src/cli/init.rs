use std::{fs::File, io::Write};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{flags::ProjectFlags, instance::with_workspace, print};
use crate::{init, logs::Source, model::Name, process::Scope};

/// Write a first Tiltfile for the project in this folder.
///
/// It looks for Dockerfiles, Kubernetes manifests, Helm charts, kustomizations, Compose files, a
/// Procfile and the scripts of package.json. What it is unsure of, it writes as a comment. It builds
/// and deploys nothing, and never overwrites a Tiltfile.
#[derive(Args)]
pub struct Init {
    /// Print the Tiltfile instead of writing it.
    #[arg(long)]
    print: bool,
}

impl Init {
    pub async fn run(self) -> Result<()> {
        let flags = ProjectFlags::default();
        let project = flags.project()?;
        ensure!(
            self.print || project.tiltfile.symlink_metadata().is_err(),
            "there is a Tiltfile here already. `kilter init --print` shows a new one without writing it"
        );
        let text = with_workspace(&flags, "init", std::io::sink(), async |workspace, cancel| {
            let scope = Scope { cancel, ..workspace.scope(&Name::tiltfile(), Source::Build) };
            init::tiltfile(project.dir(), &scope).await
        })
        .await?;
        if self.print {
            return print(text);
        }
        File::create_new(&project.tiltfile)
            .and_then(|mut file| writeln!(file, "{text}"))
            .with_context(|| format!("cannot write {}", project.tiltfile.display()))?;
        print("Wrote Tiltfile. Read it through, then start it with `kilter up`.")
    }
}
