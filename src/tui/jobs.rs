//! Slow work, done off the UI task. A job reports by sending a change to make to the [`App`].

use tokio::sync::mpsc;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::app::App;

pub struct Report {
    job: CancellationToken,
    change: Box<dyn FnOnce(&mut App) + Send>,
}

impl Report {
    /// Does nothing if its job has been dropped since.
    pub fn apply(self, app: &mut App) {
        if !self.job.is_cancelled() {
            (self.change)(app);
        }
    }
}

/// Dropping it cancels the work.
pub type Job = DropGuard;

pub struct Jobs {
    spawner: Spawner,
    reports: mpsc::UnboundedReceiver<Report>,
}

impl Jobs {
    pub fn new() -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        Self { spawner: Spawner { sender, running: TaskTracker::new() }, reports }
    }

    pub fn spawner(&self) -> &Spawner {
        &self.spawner
    }

    pub async fn next(&mut self) -> Report {
        self.reports.recv().await.expect("`self` holds a sender")
    }

    /// Waits for all running jobs, and gives one of their reports.
    #[cfg(test)]
    pub async fn next_when_idle(&mut self) -> Option<Report> {
        self.spawner.running.close();
        self.spawner.running.wait().await;
        self.reports.try_recv().ok()
    }
}

#[derive(Clone)]
pub struct Spawner {
    sender: mpsc::UnboundedSender<Report>,
    running: TaskTracker,
}

impl Spawner {
    pub fn spawn(&self, work: impl FnOnce(&Reporter) + Send + 'static) -> Job {
        let reporter = self.reporter();
        let job = reporter.job.clone().drop_guard();
        self.running.spawn_blocking(move || work(&reporter));
        job
    }

    /// Awaits `outcome` in the background, and shows its error if it fails.
    pub fn watch(&self, outcome: impl Future<Output = Result<(), impl ToString>> + Send + 'static) {
        let reporter = self.reporter();
        self.running.spawn(async move {
            if let Err(error) = outcome.await.map_err(|error| error.to_string()) {
                reporter.send(|app| app.complain(error));
            }
        });
    }

    /// As [`Self::watch`], and if it succeeds, hands its result to `change`.
    pub fn then<T: Send + 'static>(
        &self,
        outcome: impl Future<Output = anyhow::Result<T>> + Send + 'static,
        change: impl FnOnce(&mut App, T) + Send + 'static,
    ) {
        let reporter = self.reporter();
        self.watch(async move {
            let result = outcome.await.map_err(|error| format!("{error:#}"))?;
            reporter.send(|app| change(app, result));
            Ok::<_, String>(())
        });
    }

    fn reporter(&self) -> Reporter {
        Reporter { sender: self.sender.clone(), job: CancellationToken::new() }
    }
}

pub struct Reporter {
    sender: mpsc::UnboundedSender<Report>,
    job: CancellationToken,
}

impl Reporter {
    pub fn is_wanted(&self) -> bool {
        !self.job.is_cancelled()
    }

    pub fn send(&self, change: impl FnOnce(&mut App) + Send + 'static) {
        // The UI may have ended.
        let _ = self.sender.send(Report { job: self.job.clone(), change: Box::new(change) });
    }
}
