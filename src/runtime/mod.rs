//! Runs the engine: feeds it events, carries out its effects as tasks, and publishes snapshots.
//!
//! One task owns the state. Effects are started in the order given, and report back through one
//! channel. Output never passes through here: tasks write it straight to the log store.
//!
//! A panic of this task, or of anything else that is vital, ends the instance: the last snapshot
//! names the crash, and every process is stopped before the snapshots close.

mod cause;
mod checkouts;
mod command_cache;
mod deploy;
mod down;
mod endpoints;
mod follow;
mod images;
mod inspect;
mod keyboards;
mod load;
mod local;
mod prompt;
mod remove;
mod restart;
mod selection;
mod shared;
mod systems;
mod tasks;
mod trace;
mod workspace;

use std::{collections::HashMap, path::Path, pin::pin, sync::Arc, time::Duration};

pub use checkouts::Isolate;
pub use down::{DownOptions, down};
use futures::StreamExt;
use shared::Shared;
use tasks::Tasks;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until},
};
pub use workspace::{Project, Workspace};

use crate::{
    engine::{self, Event, Launch, State},
    handle::{Handle, PendingCommand},
    logs::{Log, Source},
    model::{
        ApiObject, Command, Details, Instance, Moment, Name, Snapshot, Update, Uptime,
        v1alpha1::Declaration,
    },
    support::diagnostics::crash::{self, Panic},
    tiltfile,
};

/// How to run a workspace.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Watch no files.
    pub ci: bool,
    pub down_on_exit: bool,
    pub no_live_update: bool,
    pub no_port_forwards: bool,
    /// Log each hold.
    pub verbose: bool,
    /// Where a forward with no host of its own binds. Empty for loopback.
    pub host: String,
}

/// Starts loading the Tiltfile. The handle's snapshots close once it has quit and all has stopped.
///
/// The details are for the socket's server. They are never older than the handle's snapshot.
pub fn start(workspace: Workspace, options: Options) -> (Handle, watch::Receiver<Arc<Details>>) {
    let instance = Instance {
        tiltfile: workspace.project.tiltfile.clone(),
        pid: std::process::id(),
        started: Moment::now(),
        context: workspace.context(),
        kubeconfig: workspace.pinned_kubeconfig(),
        isolation: workspace.checkout.isolation.as_ref().map(|it| it.name.clone()),
        ci: options.ci,
        down_on_exit: options.down_on_exit,
    };
    let state = State::new(Launch {
        instance: Arc::new(instance),
        args: workspace.project.args.clone(),
        profile: workspace.project.profile.clone(),
        no_live_update: options.no_live_update,
    });
    let first = Arc::new(state.details());
    let (publisher, snapshots) = watch::channel(first.snapshot.clone());
    let (details_publisher, details) = watch::channel(first);
    let (requests, inbox) = mpsc::unbounded_channel();
    let (reports, events) = mpsc::unbounded_channel();
    let logs = workspace.store.reader();
    let tasks = Tasks::new(Arc::new(Shared::new(workspace, options, reports)));
    let core = Core {
        state,
        tasks,
        publisher,
        details_publisher,
        stale: false,
        next_publish: Instant::now(),
    };
    tokio::spawn(core.run(inbox, events));
    (Handle { snapshots, logs, requests }, details)
}

struct Core {
    state: State,
    tasks: Tasks,
    publisher: watch::Sender<Arc<Snapshot>>,
    details_publisher: watch::Sender<Arc<Details>>,
    /// The state has changed since the last snapshot.
    stale: bool,
    next_publish: Instant,
}

impl Core {
    async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<PendingCommand>,
        events: mpsc::UnboundedReceiver<Event>,
    ) {
        match crash::until_fatal(self.serve(&mut inbox, events)).await {
            Ok(()) => self.stop(inbox).await,
            Err(panic) => self.stop_after(&panic, inbox).await,
        }
        self.tasks.shared.workspace.close();
    }

    async fn stop(&mut self, mut inbox: mpsc::UnboundedReceiver<PendingCommand>) {
        self.tasks.finish().await;
        self.replace_snapshot();
        let (shared, last) = (&self.tasks.shared, self.publisher.borrow().clone());
        if !shared.options.down_on_exit {
            return;
        }
        let down = crash::contain(down::on_exit(shared, &last, self.tasks.hurried.clone()));
        let failure = match self.while_ending(down, &mut inbox, "kilter is stopping").await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => shared.workspace.store.scrub(&format!("{error:#}")),
            Err(panic) => panic.report(),
        };
        self.publisher.send_modify(|last| Arc::make_mut(last).down_failure = Some(failure));
    }

    /// It does not look at the state, which the panic may have left half changed.
    async fn stop_after(
        &mut self,
        panic: &Panic,
        mut inbox: mpsc::UnboundedReceiver<PendingCommand>,
    ) {
        let report = panic.report();
        self.own_log().error(&report);
        self.publisher.send_modify(|last| {
            let last = Arc::make_mut(last);
            (last.stopping, last.crash) = (true, Some(report.clone()));
        });
        self.while_ending(self.tasks.finish(), &mut inbox, &report).await;
    }

    /// Does `work` when the engine no longer runs. A command can hurry it, and any other is refused.
    async fn while_ending<T>(
        &self,
        work: impl Future<Output = T>,
        inbox: &mut mpsc::UnboundedReceiver<PendingCommand>,
        refusal: &str,
    ) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                Some((command, reply)) = inbox.recv() => {
                    if command == Command::Hurry {
                        self.tasks.hurry();
                    }
                    let quits = matches!(command, Command::Quit | Command::Hurry);
                    let _ = reply.send(if quits { Ok(String::new()) } else { Err(refusal.into()) });
                }
            }
        }
    }

    /// What concerns no resource goes to the main Tiltfile's log.
    fn own_log(&self) -> Log {
        self.tasks.shared.workspace.store.log(&Name::tiltfile(), Source::Build)
    }

    async fn serve(
        &mut self,
        inbox: &mut mpsc::UnboundedReceiver<PendingCommand>,
        mut events: mpsc::UnboundedReceiver<Event>,
    ) {
        let mut panics = crash::unsupervised();
        let mut login_prompt = self.tasks.shared.systems.login_prompt.subscribe();
        self.update(Event::TimePassed);
        while !self.state.is_over() {
            let timer = self.state.next_timer().map(|at| at.since(Uptime::now()));
            tokio::select! {
                Some(event) = events.recv() => self.update(event),
                Some((command, reply)) = inbox.recv() => {
                    // A trigger or a restart covers the edits that were made before it.
                    if matches!(command, Command::Flush | Command::Trigger(_) | Command::Restart(_)) {
                        self.tasks.shared.flush().await;
                    }
                    // A command sees all that happened before it.
                    while let Ok(event) = events.try_recv() {
                        self.update(event);
                    }
                    if inspect::answers(&command) && self.state.check(&command).is_ok() {
                        self.publish();
                        let details = self.details_publisher.borrow().clone();
                        let answer = inspect::answer(self.tasks.shared.clone(), details, command);
                        tokio::spawn(async { drop(reply.send(answer.await)) });
                        continue;
                    }
                    let accepted = self.obey(command);
                    self.publish();
                    let _ = reply.send(accepted.map(|()| String::new()));
                }
                Ok(()) = login_prompt.changed() => self.stale = true,
                Some(panic) = panics.next() => self.own_log().error(panic.report()),
                // The cap makes up for a laptop's sleep, which the timer does not count.
                () = sleep(timer.unwrap_or_default().min(Duration::from_mins(1))), if timer.is_some() => {
                    self.update(Event::TimePassed);
                }
                () = sleep_until(self.next_publish), if self.stale => {}
            }
            if self.stale && Instant::now() >= self.next_publish {
                self.publish();
            }
        }
    }

    fn obey(&mut self, command: Command) -> Result<(), String> {
        self.state.check(&command)?;
        match command {
            Command::Refresh => {}
            Command::Type(name, keys) => self.tasks.shared.keyboards.send(&name, keys)?,
            Command::ResizeTty { name, columns, rows } => {
                self.tasks.shared.keyboards.resize(name, columns, rows)
            }
            Command::Store { object, dir } => {
                let object = compile(*object, &dir, &self.state.details())
                    .map_err(|error| format!("{error:#}"))?;
                self.state.check_object(&object)?;
                self.update(Event::ObjectStored(Arc::new(object)));
            }
            command => self.update(Event::Commanded(command)),
        }
        Ok(())
    }

    fn update(&mut self, event: Event) {
        crash::test_point("engine");
        trace::event(&event);
        for effect in engine::update(&mut self.state, event, Moment::now()) {
            trace::effect(&effect);
            self.tasks.perform(effect);
        }
        if self.state.is_idle() {
            self.tasks.prune_if_due();
        }
        self.stale = true;
    }

    fn log_new_holds(&self, earlier: &Snapshot) {
        let earlier: HashMap<_, _> =
            earlier.resources.iter().map(|resource| (&resource.name, &resource.update)).collect();
        for resource in &self.publisher.borrow().resources {
            if let Update::Held(hold) = &resource.update
                && earlier.get(&resource.name) != Some(&&resource.update)
            {
                let log = self.tasks.shared.workspace.store.log(&resource.name, Source::Build);
                log.info(format!("{} {hold}", resource.name));
            }
        }
    }

    /// Returns the snapshot that front ends had until now.
    fn replace_snapshot(&self) -> Arc<Snapshot> {
        let systems = &self.tasks.shared.systems;
        let cluster = systems.connected_cluster().map(|it| it.info().clone());
        let mut details = Details { cluster, ..self.state.details() };
        Arc::make_mut(&mut details.snapshot).login_prompt = systems.login_prompt.borrow().clone();
        Arc::make_mut(&mut details.snapshot).variables =
            self.tasks.shared.workspace.variables.lock().clone();
        let snapshot = details.snapshot.clone();
        self.details_publisher.send_replace(Arc::new(details));
        self.publisher.send_replace(snapshot)
    }

    /// A snapshot costs as much as the plan is large, so they get a tenth of the time at most.
    fn publish(&mut self) {
        if std::mem::take(&mut self.stale) {
            let began = Instant::now();
            let earlier = self.replace_snapshot();
            if self.tasks.shared.options.verbose {
                self.log_new_holds(&earlier);
            }
            self.next_publish = began + (began.elapsed() * 10).min(Duration::from_millis(100));
        }
    }
}

/// A script's object may name any declared image or extension repository.
fn compile(object: Declaration, dir: &Path, details: &Details) -> anyhow::Result<ApiObject> {
    let Details { resources, objects, .. } = details;
    let images: Vec<_> = resources.iter().flat_map(|it| &it.resource.images).cloned().collect();
    let others: Vec<_> = objects.iter().map(|stored| stored.object.clone()).collect();
    tiltfile::compile_object(object, dir, &images, &others)
}
