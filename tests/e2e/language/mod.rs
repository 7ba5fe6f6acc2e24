//! Runs Starlark through kilter and through the rig's Tilt, which must agree: on the value, or on
//! failing.
//!
//! `KILTER_DIFFERENTIAL_ROUNDS` sets how many cases are generated, and `KILTER_DIFFERENTIAL_SEED`
//! which.

mod generate;

use generate::Generator;

use crate::project::Project;

/// Parts of the errors for what only Tilt can compute. docs/tiltfile.md lists them all.
const REFUSALS: [&str; 5] =
    ["is not supported", "are not supported", "not UTF-8", "is not hashable", "fit in 64 bits"];
const BATCH: usize = 40;

/// What a case printed, or all the output of the load that it ended.
type Outcome = Result<String, String>;

/// A Tiltfile cannot catch an error, so each failure costs a new load for the cases after it.
fn outcomes(program: &str, cases: &[String]) -> Vec<Outcome> {
    let (project, mut outcomes) = (Project::new(""), Vec::new());
    while outcomes.len() < cases.len() {
        let batch = &cases[outcomes.len()..cases.len().min(outcomes.len() + BATCH)];
        let show = |case| format!("{case}\nprint('result:', repr(result))\n");
        // Tilt shows its log only if the load fails.
        project.write("Tiltfile", batch.iter().map(show).collect::<String>() + "fail('end')");
        let output = project.command(program).args(["alpha", "tiltfile-result"]).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(5), "{program}: {log}");
        let values: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("result: ")).collect();
        outcomes.extend(values.iter().map(|value| Ok(value.to_string())));
        if values.len() < batch.len() {
            let rest = log.lines().filter(|line| !line.starts_with("result: "));
            outcomes.push(Err(rest.collect::<Vec<_>>().join("\n")));
        }
    }
    outcomes
}

/// Each case assigns `result`. Returns how many of them gave a value.
fn assert_agreement<'a>(batches: impl IntoIterator<Item = &'a [String]>) -> usize {
    assert!(std::env::var("TILT_DISABLE_ANALYTICS").is_ok(), "this needs the rig's environment");
    let (mut differences, mut values) = (Vec::new(), 0);
    for cases in batches {
        let ours = outcomes(env!("CARGO_BIN_EXE_kilter"), cases);
        for ((case, ours), theirs) in cases.iter().zip(ours).zip(outcomes("tilt", cases)) {
            match (&ours, &theirs) {
                (Ok(ours), Ok(theirs)) if ours == theirs => values += 1,
                (Err(error), Err(_)) if !error.contains("crashed") => {}
                (Err(error), Ok(_)) if REFUSALS.iter().any(|part| error.contains(part)) => {}
                _ => differences.push(format!("{case}\n  kilter: {ours:?}\n  Tilt:   {theirs:?}")),
            }
        }
    }
    assert!(
        differences.is_empty(),
        "{} differ:\n\n{}",
        differences.len(),
        differences.join("\n\n")
    );
    values
}

#[test]
#[ignore = "needs the rig's Tilt"]
fn generated_programs_agree_with_tilt() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut generator = Generator::new(setting("KILTER_DIFFERENTIAL_SEED", 1));
    let rounds = setting("KILTER_DIFFERENTIAL_ROUNDS", 1000);
    let cases: Vec<_> = (0..rounds).map(|_| generator.case()).collect();
    let values = assert_agreement([&cases[..]]);
    assert!(values * 2 > cases.len(), "only {values} cases gave a value");
}

/// Each runs alone, since an error of syntax would take a whole batch with it.
#[test]
#[ignore = "needs the rig's Tilt"]
fn written_programs_agree_with_tilt() {
    let cases: Vec<_> = include_str!("cases.star").split("\n\n").map(String::from).collect();
    let values = assert_agreement(cases.chunks(1));
    assert!(values * 2 > cases.len(), "only {values} cases gave a value");
}
