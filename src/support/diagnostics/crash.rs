//! Supervision: a panic goes to the supervisor of the task or thread that it happens in.
//!
//! | the work runs under | a panic |
//! |---|---|
//! | [`contain`], or [`inherit`]s from it | ends that work with an error |
//! | [`vital`] or [`vital_thread`] | ends [`until_fatal`], and so kilter |
//! | neither | goes to [`unsupervised`], or to standard error if nobody listens there |
//!
//! The panic hook only hands the panic over, since the thread may hold any lock. Whoever receives it
//! calls [`Panic::report`].

use std::{
    backtrace::Backtrace,
    convert::identity,
    env::consts::{ARCH, OS},
    fs,
    panic::{self, AssertUnwindSafe, PanicHookInfo},
    path::PathBuf,
    pin::Pin,
    sync::{Arc, LazyLock, Once, OnceLock},
};

use anyhow::Result;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_stream::{Stream, StreamExt, wrappers::WatchStream};

use super::scrub;
use crate::support::dirs;

const FOLDER: &str = "crashes";

/// It keeps the first panic, since later ones tend to follow from that.
type Supervisor = watch::Sender<Option<Arc<Panic>>>;

tokio::task_local! {
    static SUPERVISOR: Option<Supervisor>;
}

/// The receiver keeps it open, so that it also takes a panic that comes before [`until_fatal`].
static FATAL: LazyLock<(Supervisor, watch::Receiver<Option<Arc<Panic>>>)> =
    LazyLock::new(|| watch::channel(None));
static UNSUPERVISED: LazyLock<watch::Sender<Option<Arc<Panic>>>> = LazyLock::new(Default::default);

/// Drops `work` if it panics, or if a task that [`inherit`]s from it does.
pub fn contain<F: Future>(work: F) -> impl Future<Output = Result<F::Output, Arc<Panic>>> {
    supervise(Supervisor::default(), Box::pin(work))
}

/// Drops `work` if it panics, or if anything [`vital`] does.
pub fn until_fatal<F: Future>(work: F) -> impl Future<Output = Result<F::Output, Arc<Panic>>> {
    supervise(FATAL.0.clone(), Box::pin(work))
}

/// For a task about to be spawned, whose panic is to count as that of the task that spawns it.
pub fn inherit<F: Future>(work: F) -> impl Future<Output = F::Output> {
    SUPERVISOR.scope(current_supervisor(), work)
}

/// For a task that kilter cannot go on without.
pub fn vital<F: Future>(work: F) -> impl Future<Output = F::Output> {
    SUPERVISOR.scope(Some(FATAL.0.clone()), work)
}

/// For a thread that kilter cannot go on without.
pub fn vital_thread(work: impl FnOnce()) -> impl FnOnce() {
    move || SUPERVISOR.sync_scope(Some(FATAL.0.clone()), work)
}

/// The panics from now on that have no supervisor.
pub fn unsupervised() -> impl Stream<Item = Arc<Panic>> + Unpin {
    WatchStream::from_changes(UNSUPERVISED.subscribe()).filter_map(identity)
}

/// `work` is boxed, since this future would otherwise hold several copies of a large one.
async fn supervise<F: Future>(
    supervisor: Supervisor,
    work: Pin<Box<F>>,
) -> Result<F::Output, Arc<Panic>> {
    install_hook();
    let mut panics = WatchStream::new(supervisor.subscribe()).filter_map(identity);
    let work = SUPERVISOR.scope(Some(supervisor.clone()), AssertUnwindSafe(work).catch_unwind());
    let result = tokio::select! {
        biased;
        Some(panic) = panics.next() => return Err(panic),
        result = work => result,
    };
    // `resume_unwind` does not call the hook.
    let resumed = || Panic::new("a panic was passed on", String::new());
    result.map_err(|_| supervisor.borrow().clone().unwrap_or_else(resumed))
}

fn current_supervisor() -> Option<Supervisor> {
    SUPERVISOR.try_with(Clone::clone).ok().flatten()
}

fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !hand_over(info) {
                print(info);
            }
        }));
    });
}

/// Says whether anybody has taken the panic.
fn hand_over(info: &PanicHookInfo) -> bool {
    let location = info.location().map(ToString::to_string).unwrap_or_default();
    let panic = Some(Panic::new(info.payload_as_str().unwrap_or("a panic"), location));
    // A task can outlive the supervisor that it has inherited.
    let Some(supervisor) = current_supervisor().filter(|it| !it.is_closed()) else {
        return UNSUPERVISED.send(panic).is_ok();
    };
    supervisor.send_modify(|first| *first = first.take().or(panic));
    true
}

#[derive(Debug)]
pub struct Panic {
    message: String,
    location: String,
    backtrace: Backtrace,
    reported: OnceLock<String>,
}

impl Panic {
    fn new(message: &str, location: String) -> Arc<Self> {
        let (message, backtrace) = (message.into(), Backtrace::force_capture());
        Arc::new(Self { message, location, backtrace, reported: OnceLock::new() })
    }

    /// Writes the crash report, once, and returns what to tell the user.
    pub fn report(&self) -> String {
        let report = || {
            let what = scrub(&format!("{} ({})", self.message, self.location));
            tracing::error!("panicked: {what}");
            let advice = match self.save(&what) {
                Ok(path) => format!("Please attach {} to a bug report.", path.display()),
                Err(error) => format!("No crash report could be written: {error:#}"),
            };
            format!("kilter hit a bug of its own: {what}\n{advice}")
        };
        self.reported.get_or_init(report).clone()
    }

    /// The file is named after the panic's location, so a bug that repeats cannot fill the disk.
    fn save(&self, what: &str) -> Result<PathBuf> {
        let path = dirs::state(FOLDER)?.join(dirs::key(self.location.as_ref()) + ".txt");
        let (version, now, backtrace) =
            (env!("CARGO_PKG_VERSION"), Timestamp::now(), &self.backtrace);
        fs::write(
            &path,
            format!("kilter {version} on {OS}/{ARCH}, {now}\n\n{what}\n\n{backtrace}"),
        )?;
        Ok(path)
    }
}

/// When the newest crash report was written, and where.
pub fn latest_report() -> Option<(Timestamp, PathBuf)> {
    let written = |file: &fs::DirEntry| file.metadata().ok()?.modified().ok()?.try_into().ok();
    let files = fs::read_dir(dirs::state(FOLDER).ok()?).ok()?.flatten();
    files.filter_map(|file| Some((written(&file)?, file.path()))).max()
}

/// Lets a test make a debug build panic here: it writes the message to the file `name` in the folder
/// `KILTER_TEST_PANICS`. A release build has none of this.
pub fn test_point(name: &str) {
    if cfg!(debug_assertions)
        && let Some(dir) = std::env::var_os("KILTER_TEST_PANICS")
        && let Ok(message) = fs::read_to_string(PathBuf::from(dir).join(name))
    {
        panic!("{message}");
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_panic_ends_only_the_nearest_contained_work() {
        let inner = contain(contain(async { assert_eq!(1, 2, "inner") })).await.unwrap();
        let panic = inner.unwrap_err();
        assert!(panic.message.contains("inner") && panic.location.contains("crash.rs"));
    }

    #[tokio::test]
    async fn a_panic_of_an_inheriting_task_ends_its_parent() {
        let parent = async {
            tokio::spawn(inherit(async { assert_eq!(1, 2, "child") }));
            pending::<()>().await
        };
        assert!(contain(parent).await.unwrap_err().message.contains("child"));
    }

    #[tokio::test]
    async fn a_task_that_outlives_its_supervisor_is_unsupervised() {
        let (mut panics, mut orphan) = (unsupervised(), None);
        contain(async { orphan = Some(inherit(async { assert_eq!(1, 2, "orphan") })) })
            .await
            .unwrap();
        assert!(tokio::spawn(orphan.unwrap()).await.is_err());
        assert!(panics.next().await.unwrap().message.contains("orphan"));
    }
}
