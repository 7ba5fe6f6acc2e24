//! The conclusion as JUnit XML: one test case per resource.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Conclusion, Standing, report::tail};
use crate::logs::{Reader, plain};

/// The most that is kept of each resource's log, since CI systems refuse or choke on huge reports.
const LINES: usize = 1000;
const BYTES: usize = 1 << 20;

pub fn junit(conclusion: &Conclusion, logs: &Reader) -> Result<String> {
    let mut suite = TestSuite::new("kilter");
    for (resource, standing) in conclusion.standings() {
        let failure = || TestCaseStatus::non_success(NonSuccessKind::Failure);
        let (mut status, message) = match (standing, &conclusion.result) {
            (Standing::Done, _) => (TestCaseStatus::success(), None),
            (Standing::Failed(message), _) => (failure(), Some(message)),
            // No resource may have failed, yet the report must not be green.
            (Standing::Working { .. }, Err(why)) if conclusion.cut_short => {
                (failure(), Some(why.clone()))
            }
            _ => (TestCaseStatus::skipped(), Some(resource.verdict().to_string())),
        };
        if let Some(message) = message {
            status.set_message(xml(&message));
        }
        let mut case = TestCase::new(xml(&plain(&resource.name)), status);
        let output = tail(logs, resource, LINES, None);
        let output = &output[output.ceil_char_boundary(output.len().saturating_sub(BYTES))..];
        case.set_classname("kilter").set_system_out(xml(output));
        case.set_time(conclusion.duration(resource).unwrap_or_default());
        suite.add_test_case(case);
    }
    let mut report = Report::new("kilter");
    report
        .set_time(conclusion.at.uptime.since(conclusion.snapshot.instance.started.uptime))
        .add_test_suite(suite);
    Ok(report.to_string()?)
}

/// The library drops control characters, but not these two, which XML also forbids.
fn xml(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
