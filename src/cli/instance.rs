//! Starting an instance in this process, and seeing it to its end.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::{
    flags::{Global, ProjectFlags, RunFlags},
    output::{has_color, on_github, to_stdout},
    printed,
    remains::Remains,
    say,
};
use crate::{
    api::{self, Claim},
    handle::Handle,
    logs::{self, Query, Source, Store, history::Owner},
    model::{Command, Name},
    runtime::{self, Workspace},
    support::diagnostics::{self, TRACE_VARIABLE},
};

pub struct Instance {
    pub handle: Handle,
    pub remains: Arc<Remains>,
    server: Option<JoinHandle<()>>,
    printer: Option<JoinHandle<Result<()>>>,
    /// Cancelled by a signal that comes after the engine has ended, to stop waiting for the printer.
    impatient: CancellationToken,
}

impl Instance {
    pub fn start(global: &Global, flags: &RunFlags, options: runtime::Options) -> Result<Self> {
        let project = flags.project.project()?;
        let port = global.port.unwrap_or(api::DEFAULT_PORT);
        let mut signals = stop_signals()?;
        let isolation = project.checkout(false)?.isolation.map(|it| it.name);
        let owner = Owner::new(&project.tiltfile, port, isolation.clone());
        let claim =
            (port != 0).then(|| Claim::take(&project.tiltfile, port, isolation)).transpose()?;
        let store = Store::create(&owner)?;
        diagnostics::start(store.scrubber())?;
        let workspace = Workspace::open(project, if options.ci { "ci" } else { "up" }, store)?;

        let host = &workspace.host;
        host.set_var(
            api::SOCKET_VARIABLE,
            claim.as_ref().and_then(|claim| claim.socket().to_str()),
        );
        host.set_var(super::detach::VARIABLE, None);
        host.set_var(TRACE_VARIABLE, None);
        host.set_var("TILT_PORT", Some(&port.to_string()));
        host.set_var("TILT_HOST", Some(global.host.as_deref().unwrap_or("localhost")));
        if has_color() && host.var("FORCE_COLOR").is_none() {
            host.set_var("FORCE_COLOR", Some("1"));
        }
        let log = workspace.store.log(&Name::tiltfile(), Source::Build);
        flags.notices().for_each(|notice| log.warn(notice));
        // As in Tilt, an empty name asks for none.
        let snapshot_file = flags.output_snapshot_on_exit.clone().filter(|file| !file.is_empty());
        let remains = Remains::begin(&workspace.store, &owner, snapshot_file.map(Into::into));

        let options = runtime::Options {
            host: global.host.clone().filter(|host| host != "localhost").unwrap_or_default(),
            down_on_exit: flags.down_on_exit,
            no_port_forwards: flags.disable_port_forwards,
            verbose: global.verbose,
            ..options
        };
        let (handle, details) = runtime::start(workspace, options);
        let server = claim.map(|claim| api::serve(claim, handle.clone(), details)).transpose()?;
        let impatient = CancellationToken::new();
        tokio::spawn(remains.clone().keep_labels(handle.clone()));
        tokio::spawn({
            let (handle, impatient, remains) = (handle.clone(), impatient.clone(), remains.clone());
            async move {
                while let Some(kind) = signals.next().await {
                    remains.capture(handle.snapshot());
                    // A closing terminal sends SIGHUP more than once, which must not skip the grace periods.
                    let insists = kind != SignalKind::hangup() && handle.snapshot().stopping;
                    if handle
                        .send(if insists { Command::Hurry } else { Command::Quit })
                        .await
                        .is_err()
                    {
                        break;
                    }
                }
                impatient.cancel();
            }
        });
        Ok(Self { handle, remains, server, printer: None, impatient })
    }

    /// Prints the log until the end. If it cannot, the instance quits.
    pub fn print(&mut self, query: Query) {
        let (handle, mut snapshots) = (self.handle.clone(), self.handle.snapshots.clone());
        let (wanted, remains) = (query.resources.clone(), self.remains.clone());
        let printer = tokio::task::spawn_blocking(move || {
            let result = logs::print(&handle.logs, &query, io::stdout());
            if result.is_err() {
                remains.capture(handle.snapshot());
                drop(handle.send(Command::Quit));
            }
            printed(result)
        });
        self.printer = Some(tokio::spawn(async move {
            // A misspelt name would otherwise only show as silence.
            if let Ok(loaded) = snapshots.wait_for(|it| !it.is_loading()).await.map(|it| it.clone())
            {
                let unknown = wanted.iter().filter_map(|name| loaded.find(name).err());
                unknown.for_each(|why| say(format!("--log-resource: {why}")));
            }
            printer.await?
        }));
    }

    /// Returns once all its processes have ended and all its log has been printed. Fails if it
    /// has crashed, or could not take everything down.
    pub async fn stop(mut self) -> Result<()> {
        let goes_down = self.handle.snapshot().instance.down_on_exit;
        if goes_down && self.printer.is_none() {
            self.print(from_now_on());
        }
        self.remains.capture(self.handle.snapshot());
        drop(self.handle.send(Command::Quit));
        let patience = Duration::from_millis(500);
        if tokio::time::timeout(patience, self.handle.ended()).await.is_err() {
            let notice = match goes_down {
                true => "Waiting for everything to be taken down. Press Ctrl-C to give up.",
                false => "Waiting for processes to stop. Press Ctrl-C to kill them.",
            };
            // On its own thread, since the terminal may be stalled.
            tokio::task::spawn_blocking(move || say(notice));
            self.give_time(self.remains.save_early(&self.handle)).await;
            self.handle.ended().await;
        }
        let saved = self.give_time(self.remains.clone().finish(self.handle.clone())).await;
        let saved = saved.unwrap_or_else(|| Err(anyhow!("stopped before all was saved")));
        if let Some(server) = self.server {
            self.impatient.run_until_cancelled(server).await;
        }
        let printed = match self.printer {
            Some(printer) => {
                self.impatient.run_until_cancelled(printer).await.unwrap_or(Ok(Ok(())))?
            }
            None => Ok(()),
        };
        fail_if_crashed(&self.handle).and(fail_if_left_up(&self.handle)).and(saved).and(printed)
    }

    /// A closing terminal and a CI service each send several signals, which must not cost what
    /// `saving` keeps. But a disk that is stuck must not keep kilter.
    async fn give_time<T>(&self, saving: impl Future<Output = T>) -> Option<T> {
        let last_chance = async {
            self.impatient.cancelled().await;
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            saved = saving => Some(saved),
            () = last_chance => None,
        }
    }
}

/// The log of an instance's last moments.
pub fn from_now_on() -> Query {
    Query { since: Some(Timestamp::now()), follow: true, ..to_stdout() }
}

pub fn fail_if_left_up(handle: &Handle) -> Result<()> {
    let failure = handle.snapshot().down_failure.clone();
    failure.map_or(Ok(()), |why| Err(anyhow!("not everything was taken down: {why}")))
}

pub fn fail_if_crashed(handle: &Handle) -> Result<()> {
    handle.snapshot().crash.clone().map_or(Ok(()), |report| Err(anyhow!(report)))
}

/// The usual signals that end a program, but for SIGHUP if `nohup` has asked for it to be ignored.
fn stop_signals() -> io::Result<impl Stream<Item = SignalKind> + Unpin> {
    // SAFETY: a null action only reads the current one, into a struct for which zeroes are valid.
    let nohup = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    };
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
        SignalKind::user_defined1(),
    ]
    .into_iter();
    let streams = kinds.chain((!nohup).then(SignalKind::hangup)).map(|kind| {
        signal(kind).map(|mut signal| {
            stream::poll_fn(move |context| signal.poll_recv(context).map(|got| got.map(|()| kind)))
        })
    });
    Ok(stream::select_all(streams.collect::<io::Result<Vec<_>>>()?))
}

/// For a command that evaluates the Tiltfile but starts no engine. Its log goes to `out` as it
/// comes, and a signal cancels the token that `work` is given.
pub async fn with_workspace<T>(
    flags: &ProjectFlags,
    subcommand: &str,
    out: impl io::Write + Send + 'static,
    work: impl AsyncFnOnce(Arc<Workspace>, CancellationToken) -> Result<T>,
) -> Result<T> {
    let project = flags.project()?;
    // `down` must work on a full disk, since it is a way to free one.
    let store = Store::temporary().or_else(|_| Store::create(&Owner::default()))?;
    diagnostics::start(store.scrubber())?;
    let workspace = Arc::new(Workspace::open(project, subcommand, store)?);
    workspace.host.set_var(TRACE_VARIABLE, None);
    let (reader, cancel) = (workspace.store.reader(), CancellationToken::new());
    let query = Query { follow: true, inert: on_github(), ..Query::default() };
    let printer = tokio::task::spawn_blocking(move || logs::print(&reader, &query, out));
    let mut signals = stop_signals()?;
    let interruptions = async {
        signals.next().await;
        cancel.cancel();
        signals.next().await;
        workspace.host.hurry();
        std::future::pending().await
    };
    let result = tokio::select! {
        result = work(workspace.clone(), cancel.clone()) => result,
        never = interruptions => never,
    };
    let result = result.map_err(|error| anyhow!(workspace.store.scrub(&format!("{error:#}"))));
    workspace.close();
    let printed = printed(printer.await?);
    result.and_then(|done| printed.map(|()| done))
}

pub async fn stop_signal() -> Result<()> {
    stop_signals()?.next().await;
    Ok(())
}
