//! `check`: the language server's diagnostics, for a terminal or a commit hook.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use clap::Args;

use super::{Exit, printed};
use crate::{logs::plain, lsp};

/// Look for mistakes in a Tiltfile, without running anything.
///
/// It also checks the project's files that the Tiltfile loads or includes. It prints a line for each
/// mistake, and exits 1 if one of them is an error.
#[derive(Args)]
pub struct Check {
    /// The files to check.
    #[arg(value_name = "FILE", default_value = "Tiltfile")]
    files: Vec<PathBuf>,
    /// Exit 1 for a warning too, such as a call that works in kilter but fails in Tilt.
    #[arg(long)]
    strict: bool,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let findings = lsp::check(&self.files)?;
        let lines: String = findings.iter().map(|it| plain(&it.line) + "\n").collect();
        printed(std::io::stdout().write_all(lines.as_bytes()))?;
        match findings.iter().any(|finding| finding.is_error || self.strict) {
            true => Err(Exit(1).into()),
            false => Ok(()),
        }
    }
}
