//! Files in, and the diagnostics of those and of the project's files that they load out, as lines.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{problems::problems, with_deep_stack, workspace::Workspace};
use crate::tiltfile::dialect::clean;

pub struct Finding {
    /// `FILE:LINE:COLUMN: error: MESSAGE`
    pub line: String,
    pub is_error: bool,
}

pub fn check(paths: &[PathBuf]) -> Result<Vec<Finding>> {
    with_deep_stack(|| {
        let (workspace, here) = (Workspace::default(), std::env::current_dir()?);
        let read = |path: &PathBuf| {
            let is_missing = path == Path::new("Tiltfile") && !path.exists();
            ensure!(
                !is_missing,
                "No Tiltfile found. `kilter init` writes one from what the project holds"
            );
            let file = workspace.read(&clean(&here.join(path)));
            file.with_context(|| format!("cannot read {}", path.display()))
        };
        let mut queue = paths.iter().map(read).collect::<Result<VecDeque<_>>>()?;
        let (mut seen, mut findings) = (HashSet::new(), Vec::new());
        while let Some(file) = queue.pop_front() {
            // A symlink can give one file any number of names.
            if !seen.insert(file.path.canonicalize()?) {
                continue;
            }
            let name = file.path.strip_prefix(&here).unwrap_or(&file.path).display();
            for problem in problems(&workspace, &file) {
                let (number, before) = file.line_up_to(problem.range.start);
                let place = format!("{name}:{}:{}", number + 1, before.chars().count() + 1);
                let level = if problem.is_error { "error" } else { "warning" };
                let line = format!("{place}: {level}: {}", problem.message);
                findings.push(Finding { line, is_error: problem.is_error });
            }
            queue.extend(workspace.neighbors(&file));
        }
        Ok(findings)
    })
}
