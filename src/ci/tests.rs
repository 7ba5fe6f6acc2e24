use super::*;
use crate::model::{CiOptions, End, Health, Outcome, Run, System, Workload};

const OPTIONS: Options = Options { timeout: Duration::from_mins(30), keep_going: false };
const POD: RowKind = RowKind::Kubernetes { job: false };
const TASK: RowKind = RowKind::Local { cmd: true, server: false };

fn row(name: &str, kind: RowKind, update: Update, health: Health) -> Row {
    let end = match update {
        Update::Finished(outcome) => {
            Some(End { at: jiff::Timestamp::default(), outcome, message: format!("{name} broke") })
        }
        _ => None,
    };
    let workload = Workload { health, message: "in words".into(), ..Workload::default() };
    let runs = Arc::new(vec![Run { end, ..Run::default() }]);
    Row { name: name.into(), kind, update, workload, runs, ..Row::default() }
}

fn deployed(name: &str, kind: RowKind, health: Health) -> Row {
    row(name, kind, Update::Finished(Outcome::Succeeded), health)
}

fn waiting(name: &str, on: &str) -> Row {
    Row {
        resource_deps: vec![on.into()],
        ..row(name, TASK, Update::Held(Hold::Dependency(on.into())), Health::None)
    }
}

fn after(seconds: u64, rows: &[Row], ci: CiOptions, options: Options) -> Assessment {
    let snapshot =
        Snapshot { rows: rows.iter().cloned().map(Arc::new).collect(), ci, ..Snapshot::default() };
    assess(
        &snapshot,
        options,
        Uptime::default() + Duration::from_secs(seconds),
        &mut Failures::new(),
    )
}

fn now(rows: &[Row]) -> Assessment {
    after(0, rows, CiOptions::default(), OPTIONS)
}

fn failure(message: &str) -> Assessment {
    Assessment::Over(Err(message.into()))
}

fn open(seconds: u64) -> Assessment {
    Assessment::Open(Duration::from_secs(seconds))
}

#[test]
fn servers_must_be_ready_and_jobs_complete() {
    let job = |health| deployed("job", RowKind::Kubernetes { job: true }, health);
    let skipped = row("off", TASK, Update::Disabled, Health::None);
    assert_eq!(
        now(&[deployed("api", POD, Health::Ready), job(Health::Completed), skipped]),
        Assessment::Over(Ok(()))
    );
    assert_eq!(now(&[job(Health::Ready)]), open(1800));
}

#[test]
fn a_crash_is_tolerated_for_the_grace_period() {
    let rows = [deployed("api", POD, Health::Crashed)];
    let ci = CiOptions { k8s_grace_period: Some(Duration::from_secs(10)), ..CiOptions::default() };
    assert_eq!(now(&rows), failure("api: in words"));
    assert_eq!(after(4, &rows, ci, OPTIONS), open(6));
    assert_eq!(after(10, &rows, ci, OPTIONS), failure("exceeded grace period: api: in words"));
}

#[test]
fn timeouts_say_what_was_left() {
    let ci = CiOptions::default();
    let unready = [deployed("api", POD, Health::Starting)];
    assert_eq!(
        after(300, &unready, ci, OPTIONS),
        failure("Readiness timeout after 5m00s: api not ready: in words")
    );
    let slow = [row("a", TASK, Update::Running, Health::None), waiting("b", "a")];
    let ci = CiOptions { timeout: Some(Duration::from_secs(2)), ..ci };
    assert_eq!(
        after(2, &slow, ci, OPTIONS),
        Assessment::CutShort("Timeout after 2.0s: a is updating; b waits for a".into())
    );
    let never = CiOptions { timeout: Some(Duration::ZERO), ..ci };
    assert_eq!(after(9999, &slow, never, OPTIONS), Assessment::Open(Duration::MAX));
}

#[test]
fn it_fails_at_once_when_it_can_never_finish() {
    let mut rows = vec![
        row("seed", TASK, Update::Idle, Health::None),
        waiting("a", "seed"),
        waiting("b", "a"),
    ];
    rows.push(deployed("api", POD, Health::Starting));
    let never =
        "ci can never finish: a waits for seed, which has auto_init=False and is never triggered";
    assert_eq!(now(&rows), Assessment::CutShort(never.into()));
    rows.push(row("script", TASK, Update::Running, Health::None));
    assert_eq!(now(&rows), open(300), "the script could still trigger it");
    let down = Hold::Unreachable { system: System::Docker, error: Some("refused".into()) };
    assert_eq!(
        now(&[row("web", POD, Update::Held(down), Health::None)]),
        failure("cannot reach Docker: refused")
    );
}

#[test]
fn keep_going_ends_when_only_blocked_rows_are_left() {
    let options = Options { keep_going: true, ..OPTIONS };
    let mut rows =
        vec![row("a", TASK, Update::Finished(Outcome::Failed), Health::None), waiting("b", "a")];
    assert_eq!(after(0, &rows, CiOptions::default(), options), failure("a broke"));
    rows.push(row("c", TASK, Update::Running, Health::None));
    assert_eq!(after(0, &rows, CiOptions::default(), options), open(1800));
    assert_eq!(now(&rows), failure("a broke"));
}

#[test]
fn a_row_that_recovers_while_others_keep_going_has_still_failed() {
    let (options, mut failures) = (Options { keep_going: true, ..OPTIONS }, Failures::new());
    let mut look = |api, other| {
        let rows = [deployed("api", POD, api), deployed("other", POD, other)].map(Arc::new).into();
        assess(&Snapshot { rows, ..Snapshot::default() }, options, Uptime::default(), &mut failures)
    };
    assert_eq!(look(Health::Crashed, Health::Pending), open(1800));
    assert_eq!(look(Health::Ready, Health::Ready), failure("api: in words"));
}
