//! Readiness probes.

use std::{convert::Infallible, mem, time::Duration};

use anyhow::{Error, Result, anyhow, ensure};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{Scope, Sink};
use crate::model::{Cmd, Probe, ProbeAction, brief};

/// The bounds of the wait between probes of a server that has never answered.
const EAGER: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));
/// Nearly every server fails its first probes, so those of its first moments are not logged.
const STARTING: Duration = Duration::from_secs(1);
const MAX_REDIRECTS: usize = 10;

/// Probes until dropped, and reports each change of readiness or of the reason. It starts out not ready,
/// and a server that is not ready comes with what its probe said.
pub async fn probe(
    probe: &Probe,
    scope: &Scope,
    mut report: impl FnMut(Result<(), String>) + Send,
) -> Infallible {
    // A probe's command is dropped with the probe, never stopped as the server is.
    let scope = &Scope::new(scope.host.clone(), scope.log.clone());
    sleep(probe.initial_delay).await;
    let (began, mut tally) = (Instant::now(), Tally::default());
    loop {
        let attempt = Instant::now();
        let timed_out = |_| Err(anyhow!("no answer in {}", brief(probe.timeout)));
        let result = timeout(probe.timeout, check(&probe.action, scope)).await;
        let result = result.unwrap_or_else(timed_out);
        let news = tally.news(&result, began.elapsed());
        if let Some(why) = news {
            scope.log.info(format!("Readiness probe failed: {why:#}"));
        }
        if tally.flips(probe, result.is_ok()) || news.is_some() && !tally.ready {
            report(result.map_err(|why| in_one_line(&why)));
        }
        let wait = match tally.answered {
            true => probe.period.saturating_sub(attempt.elapsed()),
            // So a start is noticed at most an eighth later than it happened.
            false => (began.elapsed() / 8).min(EAGER.1).min(probe.period),
        };
        sleep(wait.max(EAGER.0)).await;
    }
}

/// What a probe's command printed says more than how it exited, so it comes first.
fn in_one_line(failure: &Error) -> String {
    let parts =
        failure.chain().rev().filter_map(|it| Some(it.to_string().lines().last()?.to_owned()));
    parts.collect::<Vec<_>>().join("; ")
}

#[derive(Default)]
struct Tally {
    ready: bool,
    /// A probe has passed at some time.
    answered: bool,
    /// Results in a row that disagree with `ready`.
    against: u32,
    logged: Option<String>,
}

impl Tally {
    fn flips(&mut self, probe: &Probe, passed: bool) -> bool {
        self.answered |= passed;
        self.against = if passed == self.ready { 0 } else { self.against + 1 };
        let threshold = if self.ready { probe.failure_threshold } else { probe.success_threshold };
        let flips = self.against >= threshold.max(1);
        if flips {
            (self.ready, self.against) = (passed, 0);
        }
        flips
    }

    /// A failure that is worth logging. Only headlines are compared, since a command's output may
    /// differ every time.
    fn news<'a>(&mut self, result: &'a Result<()>, age: Duration) -> Option<&'a Error> {
        let failure = result.as_ref().err().filter(|_| self.answered || age >= STARTING);
        let earlier = mem::replace(&mut self.logged, failure.map(Error::to_string));
        failure.filter(|_| earlier != self.logged)
    }
}

async fn check(action: &ProbeAction, scope: &Scope) -> Result<()> {
    match action {
        ProbeAction::Exec(argv) => exec(&Cmd::new(argv), scope).await,
        ProbeAction::HttpGet { url, headers } => http_get(url, headers).await,
        ProbeAction::TcpSocket { host, port } => {
            let connected = TcpStream::connect((host.as_str(), *port)).await;
            connected.map(drop).map_err(|error| anyhow!("{host}:{port}: {error}"))
        }
    }
}

async fn exec(cmd: &Cmd, scope: &Scope) -> Result<()> {
    let exit = scope.command(cmd).stdout(Sink::Capture).stderr(Sink::Capture).spawn()?.wait().await;
    let headline = format!("{cmd}: {exit}");
    match String::from_utf8_lossy(&[exit.stdout, exit.stderr].concat()).trim() {
        _ if exit.status.success() => Ok(()),
        "" => Err(anyhow!(headline)),
        output => Err(anyhow!("{output}").context(headline)),
    }
}

async fn http_get(url: &str, headers: &[(String, String)]) -> Result<()> {
    // It fails if `main` has installed it already.
    #[expect(deprecated, reason = "ring lacks post-quantum ciphers, but needs no CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .redirect(reqwest::redirect::Policy::limited(MAX_REDIRECTS))
        .build()?;
    let request = headers.iter().fold(client.get(url), |get, (key, value)| get.header(key, value));
    let cause = |error| anyhow!("GET {url}: {}", anyhow::Error::from(error).root_cause());
    let status = request.send().await.map_err(cause)?.status();
    ensure!(status.is_success() || status.is_redirection(), "GET {url}: {status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_enough_results_in_a_row_change_readiness() {
        let (action, time) = (ProbeAction::Exec(Vec::new()), Duration::ZERO);
        let probe = Probe {
            action,
            initial_delay: time,
            timeout: time,
            period: time,
            success_threshold: 2,
            failure_threshold: 3,
        };
        let mut tally = Tally::default();
        let results = "+-++--+---++".chars();
        let flips =
            results.map(|result| if tally.flips(&probe, result == '+') { '^' } else { ' ' });
        assert_eq!(flips.collect::<String>(), "   ^     ^ ^");
    }

    #[test]
    fn a_failure_is_logged_once_and_not_while_the_server_starts() {
        let mut tally = Tally::default();
        let logged = [(0, "refused"), (1, "refused"), (2, "refused"), (3, "503")]
            .map(|(age, why)| tally.news(&Err(anyhow!(why)), Duration::from_secs(age)).is_some());
        assert_eq!(logged, [false, true, false, true]);
    }
}
