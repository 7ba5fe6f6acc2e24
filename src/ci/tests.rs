use super::{Options, *};
use crate::model::*;

const OPTIONS: Options = Options {
    waiter: Waiter::Ci,
    names: Vec::new(),
    timeout: Some(Duration::from_mins(30)),
    keep_going: false,
};
const POD: ResourceType = ResourceType::Kubernetes { job: false };
const TASK: ResourceType = ResourceType::Local { cmd: true, server: false };

fn resource(name: &str, kind: ResourceType, update: Update, health: Health) -> ResourceStatus {
    let end = match update {
        Update::Finished(outcome) => {
            Some(End { at: jiff::Timestamp::default(), outcome, message: format!("{name} broke") })
        }
        _ => None,
    };
    let workload = Workload { health, message: "in words".into(), ..Workload::default() };
    let runs = Arc::new(vec![Run { end, ..Run::default() }]);
    ResourceStatus { name: name.into(), kind, update, workload, runs, ..ResourceStatus::default() }
}

fn deployed(name: &str, kind: ResourceType, health: Health) -> ResourceStatus {
    resource(name, kind, Update::Finished(Outcome::Succeeded), health)
}

fn waiting(name: &str, on: &str) -> ResourceStatus {
    ResourceStatus {
        awaits: vec![on.into()],
        ..resource(name, TASK, Update::Held(Hold::Dependency(on.into())), Health::None)
    }
}

/// An [`Assessment`] that borrows nothing.
#[derive(Debug, PartialEq)]
enum Seen {
    Over(Result<(), String>),
    CutShort(String),
    Open(Duration),
}

fn look(judge: &mut Judge, seconds: u64, resources: &[ResourceStatus], ci: CiOptions) -> Seen {
    let resources = resources.iter().cloned().map(Arc::new).collect();
    let snapshot = Snapshot { resources, ci, ..Snapshot::default() };
    match judge.assess(&snapshot, Uptime::default() + Duration::from_secs(seconds)) {
        Assessment::Over(result) => Seen::Over(result),
        Assessment::CutShort(why) => Seen::CutShort(why),
        Assessment::Open(_, wait) => Seen::Open(wait),
    }
}

fn after(seconds: u64, resources: &[ResourceStatus], ci: CiOptions, options: Options) -> Seen {
    look(&mut Judge::new(options, Uptime::default()), seconds, resources, ci)
}

fn now(resources: &[ResourceStatus]) -> Seen {
    after(0, resources, CiOptions::default(), OPTIONS)
}

fn failure(message: &str) -> Seen {
    Seen::Over(Err(message.into()))
}

fn open(seconds: u64) -> Seen {
    Seen::Open(Duration::from_secs(seconds))
}

#[test]
fn servers_must_be_ready_and_jobs_complete() {
    let job = |health| deployed("job", ResourceType::Kubernetes { job: true }, health);
    let skipped = resource("off", TASK, Update::Disabled, Health::None);
    assert_eq!(
        now(&[deployed("api", POD, Health::Ready), job(Health::Completed), skipped]),
        Seen::Over(Ok(()))
    );
    assert_eq!(now(&[job(Health::Ready)]), open(1800));
}

#[test]
fn a_crash_is_tolerated_for_the_grace_period() {
    let resources = [deployed("api", POD, Health::Crashed)];
    let ci = CiOptions { k8s_grace_period: Some(Duration::from_secs(10)), ..CiOptions::default() };
    assert_eq!(now(&resources), failure("api: in words"));
    assert_eq!(after(4, &resources, ci, OPTIONS), open(6));
    assert_eq!(after(10, &resources, ci, OPTIONS), failure("exceeded grace period: api: in words"));
}

#[test]
fn timeouts_say_what_was_left() {
    let ci = CiOptions::default();
    let unready = [deployed("api", POD, Health::Starting)];
    assert_eq!(
        after(300, &unready, ci, OPTIONS),
        failure("Readiness timeout after 5m00s: api not ready: in words")
    );
    let slow = [resource("a", TASK, Update::Running, Health::None), waiting("b", "a")];
    let ci = CiOptions { timeout: Some(Duration::from_secs(2)), ..ci };
    assert_eq!(
        after(2, &slow, ci, OPTIONS),
        Seen::CutShort("Timeout after 2.0s: a is updating; b waits for a".into())
    );
    let never = CiOptions { timeout: Some(Duration::ZERO), ..ci };
    assert_eq!(after(9999, &slow, never, OPTIONS), Seen::Open(Duration::MAX));
}

#[test]
fn it_fails_at_once_when_it_can_never_finish() {
    let mut resources = vec![
        resource("seed", TASK, Update::Idle, Health::None),
        waiting("a", "seed"),
        waiting("b", "a"),
    ];
    resources.push(deployed("api", POD, Health::Starting));
    let never =
        "ci can never finish: a waits for seed, which has auto_init=False and is never triggered";
    assert_eq!(now(&resources), Seen::CutShort(never.into()));
    resources.push(resource("script", TASK, Update::Running, Health::None));
    assert_eq!(now(&resources), open(300), "the script could still trigger it");
    let down = Hold::Unreachable { system: System::Docker, error: Some("refused".into()) };
    assert_eq!(
        now(&[resource("web", POD, Update::Held(down), Health::None)]),
        failure("cannot reach Docker: refused")
    );
}

#[test]
fn keep_going_ends_when_only_blocked_resources_are_left() {
    let options = Options { keep_going: true, ..OPTIONS };
    let mut resources = vec![
        resource("a", TASK, Update::Finished(Outcome::Failed), Health::None),
        waiting("b", "a"),
    ];
    assert_eq!(after(0, &resources, CiOptions::default(), options.clone()), failure("a broke"));
    resources.push(resource("c", TASK, Update::Running, Health::None));
    assert_eq!(after(0, &resources, CiOptions::default(), options), open(1800));
    assert_eq!(now(&resources), failure("a broke"));
}

#[test]
fn a_resource_that_recovers_while_others_keep_going_has_still_failed() {
    let mut judge = Judge::new(Options { keep_going: true, ..OPTIONS }, Uptime::default());
    let mut see = |api, other| {
        let resources = [deployed("api", POD, api), deployed("other", POD, other)];
        look(&mut judge, 0, &resources, CiOptions::default())
    };
    assert_eq!(see(Health::Crashed, Health::Pending), open(1800));
    assert_eq!(see(Health::Ready, Health::Ready), failure("api: in words"));
}

#[test]
fn a_failure_that_may_pass_is_given_time() {
    let at = |seconds, health| {
        after(seconds, &[deployed("api", POD, health)], CiOptions::default(), OPTIONS)
    };
    assert_eq!(at(10, Health::Failing), open(290));
    assert_eq!(
        at(300, Health::Failing),
        failure("Readiness timeout after 5m00s: api not ready: in words")
    );
    assert_eq!(at(1, Health::PortTaken), open(4));
    assert_eq!(at(5, Health::PortTaken), failure("api: in words"));
}

#[test]
fn a_wait_covers_only_its_names_and_counts_from_its_own_start() {
    let resources = [
        resource("other", TASK, Update::Finished(Outcome::Failed), Health::None),
        deployed("db", POD, Health::Failing),
        waiting("api", "db"),
    ];
    let at = |seconds, waiter| {
        let options = Options { waiter, names: vec!["api".into()], ..OPTIONS };
        let mut judge = Judge::new(options, Uptime::default() + Duration::from_secs(1000));
        look(&mut judge, seconds, &resources, CiOptions::default())
    };
    assert_eq!(at(1000, Waiter::Wait), open(300));
    assert_eq!(at(1300, Waiter::Wait), failure("api waits for db\n  db is failing: in words"));
    assert_eq!(at(1300, Waiter::TiltWait), open(1500));
}

#[test]
fn a_wait_gives_an_outage_time_to_end() {
    let down = Hold::Unreachable { system: System::Docker, error: Some("refused".into()) };
    let resources = [resource("web", POD, Update::Held(down), Health::None)];
    let at = |seconds, waiter| {
        after(seconds, &resources, CiOptions::default(), Options { waiter, ..OPTIONS })
    };
    assert_eq!(at(1, Waiter::Wait), open(4));
    assert_eq!(at(5, Waiter::Wait), failure("web waits for Docker: refused"));
    assert_eq!(at(5, Waiter::TiltWait), open(1795));
}
