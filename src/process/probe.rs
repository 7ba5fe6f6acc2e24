//! Readiness probes.

use std::{convert::Infallible, time::Duration};

use anyhow::{Result, anyhow, ensure};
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

/// Probes until dropped, and reports each change of readiness. It starts out not ready.
pub async fn probe(probe: &Probe, scope: &Scope, ready: impl FnMut(bool) + Send) -> Infallible {
    // A probe's command is dropped with the probe, never stopped as the server is.
    let scope = &Scope::new(scope.host.clone(), scope.log.clone());
    repeat(probe, || check(&probe.action, scope), ready, |why| scope.log.info(why)).await
}

async fn repeat<F: Future<Output = Result<()>>>(
    probe: &Probe,
    mut check: impl FnMut() -> F,
    mut report: impl FnMut(bool),
    mut log: impl FnMut(String),
) -> Infallible {
    sleep(probe.initial_delay).await;
    let began = Instant::now();
    let (mut ready, mut answered, mut against) = (false, false, 0);
    let mut logged = None;
    loop {
        let attempt = Instant::now();
        let timed_out = |_| Err(anyhow!("no answer in {}", brief(probe.timeout)));
        let result = timeout(probe.timeout, check()).await.unwrap_or_else(timed_out);
        answered |= result.is_ok();
        match &result {
            Ok(()) => logged = None,
            Err(_) if !answered && began.elapsed() < STARTING => {}
            // Only the headline is compared, since a command's output may differ every time.
            Err(why) if logged == Some(why.to_string()) => {}
            Err(why) => {
                log(format!("Readiness probe failed: {why:#}"));
                logged = Some(why.to_string());
            }
        }
        against = if result.is_ok() == ready { 0 } else { against + 1 };
        let threshold = if ready { probe.failure_threshold } else { probe.success_threshold };
        if against >= threshold.max(1) {
            (ready, against) = (!ready, 0);
            report(ready);
        }
        let wait = match answered {
            true => probe.period.saturating_sub(attempt.elapsed()),
            // So a start is noticed at most an eighth later than it happened.
            false => (began.elapsed() / 8).min(EAGER.1).min(probe.period),
        };
        sleep(wait.max(EAGER.0)).await;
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
