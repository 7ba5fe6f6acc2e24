use crate::project::{Project, assert_has};

const FLOOD: &str = "
local_resource('a', 'seq 300000', allow_parallel=True)
local_resource('b', 'seq 300000', allow_parallel=True)
";

#[track_caller]
fn assert_complete(output: &str) {
    for name in ["a", "b"] {
        let prefix = format!("{name:>13} │ ");
        let numbers =
            output.lines().filter_map(|line| line.strip_prefix(&prefix)?.parse::<u32>().ok());
        // On a slow machine the start of a line can show, as a prompt would, before all of it.
        let last = numbers.fold(0, |last, number| if number == last + 1 { number } else { last });
        assert_eq!(last, 300_000, "{name} lost a line");
    }
}

#[test]
fn ci_prints_every_line_in_order() {
    assert_complete(&Project::new(FLOOD).ok("ci"));
}

#[test]
fn ci_loses_nothing_when_its_files_cannot_grow() {
    let output = Project::new(FLOOD).sh("( ulimit -f 200; $KILTER ci) | cat").stdout;
    assert_has(&output, "WARNING: Cannot write logs to");
    assert_has(&output, "SUCCESS");
    assert_complete(&output);
}
