//! All that there is to say about how one resource stands.

use itertools::Itertools;
use jiff::Timestamp;

use super::{Reason, ResourceStatus, Snapshot, Update, brief, changed_files, elapsed};

const FILES: usize = 20;

impl Snapshot {
    /// What it waits for, its warnings, and the reasons for its last and its next run, a line each.
    pub fn why(&self, resource: &ResourceStatus, now: Timestamp) -> Vec<String> {
        let mut lines = self.explain(resource).lines().map(String::from).collect_vec();
        // An unready resource's reason is often among its warnings too.
        let reason = resource.verdict().to_string();
        let warnings = resource.warnings.iter().filter(|it| !reason.contains(it.as_str()));
        lines.extend(warnings.map(|warning| format!("Warning: {warning}")));
        let mut explain = |heading: String, reasons: &[Reason]| {
            lines.push(format!("{heading}: {}", reasons.iter().join(", ")));
            if let Some(files) = changed_files(reasons).filter(|files| files.count > 1) {
                lines.extend(files.listed.iter().take(FILES).map(|file| format!("  {file}")));
                lines.extend(
                    (files.count > FILES).then(|| format!("  and {} more", files.count - FILES)),
                );
            }
        };
        if let Some(run) = resource.runs.last() {
            let (age, took) = (brief(elapsed(run.started, now)), brief(run.duration(now)));
            let result =
                run.outcome().map_or("running".into(), |outcome| format!("{outcome} in {took}"));
            explain(format!("Run {} ({result}) began {age} ago", run.number), &run.reasons);
        }
        if !resource.pending.is_empty() {
            let due = matches!(resource.update, Update::Held(_) | Update::Running);
            explain(
                if due { "It runs next for" } else { "A trigger would run it for" }.into(),
                &resource.pending,
            );
        }
        lines
    }
}
