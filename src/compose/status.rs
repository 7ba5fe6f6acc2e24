//! What the state of a service's containers means.

use std::{net::SocketAddr, time::Duration};

use bollard::models::{
    ContainerInspectResponse as Inspected, ContainerStateStatusEnum as Phase,
    HealthStatusEnum as Check,
};
use jiff::Timestamp;

use super::{containers, published, replaced::Origin};
use crate::model::*;

/// Without a health check, a container is ready once it has survived this long.
const SURVIVAL: Duration = Duration::from_millis(300);

/// One container, as Docker last described it.
#[derive(Clone, Debug, Default)]
pub struct ContainerStatus {
    pub container: Container,
    pub created: Timestamp,
    pub started: Timestamp,
    pub published: Vec<SocketAddr>,
    pub origin: Origin,
    pub health: Health,
    pub message: String,
    /// In Docker's word: `running`, `exited`.
    pub phase: String,
    /// How it ended, for as long as it has not started again.
    pub exit: Option<String>,
    pub check: Option<Check>,
    /// What a failing health check last printed.
    pub check_output: Option<String>,
    /// When its health will change with no event to say so.
    pub recheck_in: Option<Duration>,
}

impl ContainerStatus {
    pub fn new(inspected: &Inspected, now: Timestamp) -> Self {
        let state = inspected.state.clone().unwrap_or_default();
        let started = state.started_at.and_then(|it| it.parse().ok()).unwrap_or_default();
        let running = state.status == Some(Phase::RUNNING);
        let checks = state.health.filter(|_| running).unwrap_or_default();
        let check = checks.status.filter(|it| !matches!(it, Check::EMPTY | Check::NONE));
        let young =
            SURVIVAL.checked_sub(elapsed(started, now)).filter(|_| running && check.is_none());
        let (code, error) = (state.exit_code.unwrap_or_default(), state.error.unwrap_or_default());

        let phase = state.status.unwrap_or(Phase::EMPTY);
        let (health, what) = match (phase, check) {
            (Phase::RUNNING, Some(Check::HEALTHY)) => (Health::Ready, "is healthy".into()),
            (Phase::RUNNING, Some(Check::UNHEALTHY)) => (Health::Crashed, "is unhealthy".into()),
            (Phase::RUNNING, Some(_)) => (Health::Starting, "is not healthy yet".into()),
            (Phase::RUNNING, None) if young.is_some() => (Health::Starting, "has started".into()),
            (Phase::RUNNING, None) => (Health::Ready, "is running".into()),
            (Phase::PAUSED, _) => (Health::Starting, "is paused".into()),
            _ if !error.is_empty() => (Health::Crashed, error),
            _ if code != 0 && state.oom_killed == Some(true) => {
                (Health::Crashed, format!("out of memory (exit code {code})"))
            }
            _ if code != 0 => (Health::Crashed, format!("exited with code {code}")),
            (Phase::EXITED | Phase::STOPPED, _) => (Health::Completed, "exited with code 0".into()),
            (phase, _) => (Health::Pending, format!("is {phase}")),
        };
        let restarts = inspected.restart_count.unwrap_or_default() as u32;
        // Docker restarts it by its policy, so it may yet recover.
        let (health, what) = match (phase, health) {
            (Phase::RESTARTING, Health::Crashed) => (Health::Failing, what),
            (Phase::RUNNING, Health::Starting) if restarts > 0 => {
                (Health::Failing, format!("keeps ending, and is on restart {restarts}"))
            }
            _ => (health, what),
        };
        let name = containers::name(inspected);
        let cause = match code {
            0 => "Completed",
            _ if state.oom_killed == Some(true) => "OOMKilled",
            _ => "Error",
        };
        let has_ended =
            matches!(phase, Phase::EXITED | Phase::STOPPED | Phase::RESTARTING | Phase::DEAD);
        let last_output = || checks.log?.pop()?.output;
        let check_output =
            (check == Some(Check::UNHEALTHY)).then(|| last_output().unwrap_or_default());
        let said = check_output.as_deref().and_then(|it| it.trim().lines().last());
        // A row of the UI has room for only the first words.
        let message = match said {
            Some(said) => format!("health check failed: {said:.300} (container {name} {what})"),
            None if health.is_failure() && !running => format!("{what}: container {name}"),
            None => format!("container {name} {what}"),
        };
        Self {
            container: Container {
                id: containers::id(inspected).to_owned(),
                name: name.to_owned(),
                image: inspected
                    .config
                    .as_ref()
                    .and_then(|it| it.image.clone())
                    .unwrap_or_default(),
                pod: None,
                state: match health {
                    _ if running => ContainerState::Running,
                    Health::Failing | Health::Crashed | Health::Completed => ContainerState::Ended,
                    _ => ContainerState::Waiting,
                },
                ready: health == Health::Ready,
                restarts,
                volumes: containers::volume_paths(&inspected.mounts),
                ..Container::default()
            },
            created: inspected
                .created
                .and_then(|it| Timestamp::from_nanosecond(it.unix_timestamp_nanos()).ok())
                .unwrap_or_default(),
            started,
            published: published::opened(inspected),
            origin: Origin::of(inspected.config.as_ref().and_then(|it| it.labels.as_ref())),
            health,
            message,
            phase: phase.to_string(),
            exit: has_ended.then(|| format!("{cause} ({code})")),
            check,
            check_output,
            recheck_in: young,
        }
    }

    /// One that was only created has no start time.
    pub fn has_started(&self) -> bool {
        self.started > Timestamp::UNIX_EPOCH
    }

    pub fn part(&self, last_exit: String) -> Part {
        let check = self.check.map(|check| format!(", {check}")).unwrap_or_default();
        Part {
            id: (&self.container).into(),
            health: self.health,
            state: format!("{}{check}", self.phase),
            since: Some(if self.has_started() { self.started } else { self.created }),
            restarts: Some(self.container.restarts),
            last_exit,
        }
    }

    /// It was stopped on purpose, and it or its successor is about to start.
    pub fn mark_as_replaced(&mut self) {
        if self.container.state == ContainerState::Ended {
            self.container.state = ContainerState::Waiting;
            self.health = Health::Pending;
            self.message = format!("container {} is being restarted", self.container.name);
        }
    }
}

/// How many containers it should have. One that a `provider` runs has none.
pub fn replicas(ComposeService { config, .. }: &ComposeService) -> u64 {
    let stated = config["scale"].as_u64().or(config["deploy"]["replicas"].as_u64());
    stated.unwrap_or(config.get("provider").is_none().into())
}

/// A service is as well as the worst of its containers.
pub fn workload(service: &ComposeService, statuses: &[ContainerStatus]) -> Workload {
    use Health::*;
    let rank = |it: &&ContainerStatus| {
        [Crashed, Failing, Pending, Starting, Ready]
            .iter()
            .position(|health| *health == it.health)
            .unwrap_or(usize::MAX)
    };
    let Some(worst) = statuses.iter().min_by_key(rank) else {
        let health = if replicas(service) == 0 { Completed } else { Pending };
        return Workload { health, message: "no container".into(), ..Workload::default() };
    };
    let (there, wanted) = (statuses.len() as u64, replicas(service));
    let lack = (there < wanted).then(|| format!("it has only {there} of its {wanted} containers"));
    Workload {
        health: worst.health,
        message: worst.message.clone(),
        warnings: lack.into_iter().collect(),
        containers: statuses.iter().map(|it| it.container.clone()).collect(),
        health_check: worst.check.map(|check| check.to_string()),
        ..Workload::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(mut state: Value) -> ContainerStatus {
        state["StartedAt"] = "2026-01-01T00:00:00Z".into();
        let inspected = json!({"Id": "1", "Name": "/db-1", "State": state}).to_string();
        ContainerStatus::new(
            &serde_json::from_str(&inspected).unwrap(),
            "2026-01-01T00:00:00.1Z".parse().unwrap(),
        )
    }

    #[test]
    fn health_follows_the_check_and_the_exit_code() {
        let checked =
            |check: &str| status(json!({"Status": "running", "Health": {"Status": check}}));
        assert_eq!(checked("starting").health, Health::Starting);
        assert_eq!(checked("healthy").health, Health::Ready);
        assert_eq!(checked("unhealthy").health, Health::Crashed);
        assert_eq!(checked("unhealthy").container.state, ContainerState::Running);

        let ended = |phase: &str, code: i32| status(json!({"Status": phase, "ExitCode": code}));
        assert_eq!(ended("created", 0).health, Health::Pending);
        assert_eq!(ended("exited", 0).health, Health::Completed);
        assert_eq!(ended("restarting", 0).health, Health::Pending);
        assert_eq!(ended("restarting", 3).health, Health::Failing);
        assert_eq!(ended("exited", 3).health, Health::Crashed);
        assert_eq!(ended("restarting", 3).message, "exited with code 3: container db-1");
    }

    #[test]
    fn a_container_without_a_check_must_survive_its_start() {
        let young = status(json!({"Status": "running"}));
        assert_eq!(
            (young.health, young.recheck_in),
            (Health::Starting, Some(Duration::from_millis(200)))
        );
    }

    #[test]
    fn a_service_is_as_well_as_its_worst_replica() {
        let of = |healths: &[Health]| {
            let statuses = healths
                .iter()
                .map(|health| ContainerStatus { health: *health, ..ContainerStatus::default() });
            workload(&ComposeService::default(), &Vec::from_iter(statuses)).health
        };
        assert_eq!(of(&[Health::Completed, Health::Ready]), Health::Ready);
        assert_eq!(of(&[Health::Ready, Health::Crashed, Health::Starting]), Health::Crashed);
        assert_eq!(of(&[]), Health::Pending);
    }
}
