//! The app with a fixed clock, a real log store, and a shop whose engine only takes notes.

mod actions;
mod config;
mod keys;
mod log;
mod marks;
mod pods;
mod screens;
mod sizes;
mod troubles;

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::{Timestamp, tz::TimeZone};
use parking_lot::Mutex;
use ratatui::{buffer::Buffer, layout::Rect};
use tempfile::TempDir;
use tokio::sync::{mpsc, watch};
use unicode_width::UnicodeWidthStr;

use super::{app::App, config::Config, draw};
use crate::{
    handle::{Handle, PendingCommand},
    logs::{Log, Source, Store},
    model::*,
};

/// This many seconds after the instance started, at 14:00.
fn at(seconds: f64) -> Timestamp {
    "2030-01-01T14:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_secs_f64(seconds)
}

fn run(number: u32, reason: Reason, started: f64, end: Option<(f64, &str)>) -> Run {
    let end = end.map(|(ended, message)| End {
        at: at(ended),
        outcome: if message.is_empty() { Outcome::Succeeded } else { Outcome::Failed },
        message: message.into(),
    });
    let id = RunId(started as u64);
    Run { id, number, reasons: vec![reason], started: at(started), end, ..Run::default() }
}

fn resource(name: &str, label: &str, deps: &[&str], runs: Vec<Run>) -> ResourceStatus {
    ResourceStatus {
        name: name.into(),
        kind: ResourceType::Local { cmd: true, server: false },
        labels: label.split_whitespace().map(Into::into).collect(),
        auto_init: true,
        resource_deps: deps.iter().map(|&name| name.into()).collect(),
        update: runs
            .last()
            .map_or(Update::Idle, |run| run.outcome().map_or(Update::Running, Update::Finished)),
        first_started: runs.first().map(|run| run.started),
        runs: runs.into(),
        ..ResourceStatus::default()
    }
}

fn serving(mut resource: ResourceStatus, port: u16, ready: f64) -> ResourceStatus {
    resource.links = vec![Link::new(format!("http://localhost:{port}"), "").leading_to(port)];
    resource.workload.health = Health::Ready;
    resource.workload.message = format!("pod {}-7d9f Running, 0 restarts", resource.name);
    ResourceStatus {
        first_ready: Some(at(ready)),
        kind: ResourceType::Kubernetes { job: false },
        ..resource
    }
}

fn shop() -> Snapshot {
    let first = |started, ended| run(1, Reason::FirstRun, started, Some((ended, "")));
    let files =
        |files: &[&str]| Reason::Files(ChangedFiles::new(files.iter().map(|&file| file.into())));
    let mut failed =
        run(2, files(&["src/db.go", "src/pool.go", "go.mod"]), 20.0, Some((22.1, "exit status 1")));
    failed.steps = [("build api", 20.0), ("push api", 21.5)]
        .map(|(name, started)| Step { name: name.into(), started: at(started) })
        .into();
    let synced = Run { live_update: true, ..run(2, files(&["app.ts"]), 15.0, Some((15.4, ""))) };
    let resources = [
        ResourceStatus {
            kind: ResourceType::Tiltfile,
            ..resource(&Name::tiltfile(), "", &[], vec![first(0.0, 0.1)])
        },
        serving(resource("api", "app", &["db"], vec![first(9.0, 13.2), failed]), 8080, 14.0),
        serving(resource("web", "app", &[], vec![first(0.1, 3.0), synced]), 3000, 4.0),
        ResourceStatus {
            update: Update::Held(Hold::Dependency("migrate".into())),
            ..resource("worker", "app", &["migrate"], vec![])
        },
        serving(resource("db", "data", &[], vec![first(0.1, 6.1)]), 5432, 9.0),
        ResourceStatus {
            tty: true,
            ..resource("migrate", "data", &["db"], vec![run(1, Reason::FirstRun, 9.0, None)])
        },
        ResourceStatus { auto_init: false, ..resource("seed", "data", &[], vec![]) },
    ];
    let input = |name: &str, field| Input { name: name.into(), label: String::new(), field };
    let reset = Button {
        name: "reset".into(),
        text: "Reset data".into(),
        resource: Some("api".into()),
        requires_confirmation: true,
        inputs: vec![
            input("TOKEN", Field::Hidden("t".into())),
            input("TABLE", Field::Text { value: String::new(), placeholder: "all".into() }),
            input("SEED", Field::Bool(false)),
            input(
                "SIZE",
                Field::Choice { choices: vec!["small".into(), "large".into()], chosen: 0 },
            ),
        ],
        ..Button::default()
    };
    let context = Some(KubeContext { name: "kind-dev".into(), ..KubeContext::default() });
    let instance = Instance {
        tiltfile: "/shop/Tiltfile".into(),
        started: Moment { wall: at(0.0), ..Moment::default() },
        context,
        ..Instance::default()
    };
    Snapshot {
        instance: instance.into(),
        resources: resources.map(Arc::new).into(),
        buttons: vec![reset],
        ..Snapshot::default()
    }
}

struct Ui {
    app: App,
    handle: Handle,
    store: Store,
    snapshots: watch::Sender<Arc<Snapshot>>,
    commands: Arc<Mutex<Vec<Command>>>,
    /// The config folder.
    dir: TempDir,
    area: Rect,
    buffer: Buffer,
    tick: Option<Duration>,
}

impl Ui {
    /// The shop at 120x32, in ASCII.
    async fn new() -> Self {
        Self::with(&[], &[]).await
    }

    async fn with(files: &[(&str, &str)], env: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("themes")).unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
        let var = |name: &str| env.iter().find(|it| it.0 == name).map_or("", |it| it.1).into();
        let config = Self::config(&dir, var);

        let (snapshots, receiver) = watch::channel(Arc::new(shop()));
        let (requests, mut requested) = mpsc::unbounded_channel::<PendingCommand>();
        let commands = Arc::<Mutex<Vec<Command>>>::default();
        let notes = commands.clone();
        tokio::spawn(async move {
            while let Some((command, reply)) = requested.recv().await {
                let refused = command == Command::Cancel("api".into());
                let answer = match &command {
                    Command::Inspect { part, action, .. } => {
                        format!("{action:?} of {part}\nsecond line")
                    }
                    _ => String::new(),
                };
                notes.lock().push(command);
                reply
                    .send(if refused { Err("api is not running".into()) } else { Ok(answer) })
                    .unwrap();
            }
        });
        let store = Store::temporary().unwrap();
        let handle = Handle { snapshots: receiver, logs: store.reader(), requests };
        let app = App::new(handle.clone(), config, false);
        let area = Rect::new(0, 0, 120, 32);
        let mut ui = Self {
            app,
            handle,
            store,
            snapshots,
            commands,
            dir,
            area,
            buffer: Buffer::default(),
            tick: None,
        };
        let (api, runs) = (ui.log("api"), shop().resources[1].runs.clone());
        api.run_started(&runs[0]);
        api.at(at(13.0)).info("Built api");
        api.run_ended(&runs[0]);
        let server = ui.store.log(&"api".into(), Source::Runtime).at(at(14.0));
        server.info("listening on :8080\nGET /cart \x1b[32m200\x1b[0m");
        server.info(r#"{"time":"14:00:14","level":"warn","msg":"slow query","ms":812}"#);
        ui.log("migrate").info("applying 007");
        api.run_started(&runs[1]);
        api.at(at(21.0)).info("Step 1/2: build api\nsrc/db.go:41:9: undefined: pool");
        api.run_ended(&runs[1]);
        ui.screen().await;
        ui
    }

    fn config(dir: &TempDir, var: impl Fn(&str) -> String) -> Config {
        let dir = Some(dir.path().to_owned());
        Config { zone: TimeZone::UTC, memories: dir.clone(), ..Config::load(dir, var) }
    }

    /// Starts the UI anew, on the same instance.
    async fn reopen(&mut self) -> String {
        let config = Self::config(&self.dir, |_| String::new());
        self.app = App::new(self.handle.clone(), config, false);
        self.screen().await
    }

    fn log(&self, name: &str) -> Log {
        self.store.log(&name.into(), Source::Build).at(at(15.0))
    }

    /// Presses keys one at a time, and returns the screen once it has come to rest.
    async fn keys(&mut self, keys: &str) -> String {
        let mut rest = keys.as_bytes();
        while let Some((_, len)) = super::terminal::decode(rest) {
            self.app.input(&rest[..len]);
            rest = &rest[len..];
            self.screen().await;
        }
        self.screen().await
    }

    /// Clicks on the first place where the screen has this text.
    async fn click(&mut self, text: &str) -> String {
        let place = self.place(text).await;
        self.keys(&format!("\x1b[<0;{place}M\x1b[<0;{place}m")).await
    }

    /// Column and row, as the terminal reports them.
    async fn place(&mut self, text: &str) -> String {
        let screen = self.screen().await;
        let place =
            |(row, line): (usize, &str)| Some(format!("{};{}", line.find(text)? + 1, row + 1));
        screen
            .lines()
            .enumerate()
            .find_map(place)
            .unwrap_or_else(|| panic!("no {text} in\n{screen}"))
    }

    async fn resize(&mut self, columns: u16, rows: u16) -> String {
        self.area = Rect::new(0, 0, columns, rows);
        self.screen().await
    }

    async fn screen(&mut self) -> String {
        self.store.reader().flush();
        self.app.logs_have_grown();
        loop {
            let (frame, tick) = draw::frame(&mut self.app, self.area, at(30.0));
            (self.buffer, self.tick) = (frame.buffer, tick);
            let Some(report) = self.app.jobs.next_when_idle().await else { break };
            self.app.receive(report);
        }
        let line = |cells: &[ratatui::buffer::Cell]| {
            let mut covered = 0;
            let shown = cells.iter().map(|cell| cell.symbol()).filter(|symbol| {
                let shows = covered == 0;
                covered = if shows { symbol.width().saturating_sub(1) } else { covered - 1 };
                shows
            });
            shown.collect::<String>().trim_end().to_owned()
        };
        self.buffer.content.chunks(self.area.width.max(1).into()).map(line).join("\n")
    }

    fn change(&self, change: impl FnOnce(&mut Snapshot)) {
        self.snapshots.send_modify(|snapshot| change(Arc::make_mut(snapshot)));
    }

    fn change_resource(&self, name: &str, change: impl FnOnce(&mut ResourceStatus)) {
        self.change(|shop| {
            change(Arc::make_mut(shop.resources.iter_mut().find(|it| &*it.name == name).unwrap()))
        });
    }

    fn sent(&self) -> Vec<Command> {
        std::mem::take(&mut self.commands.lock())
    }
}

#[track_caller]
fn has(screen: &str, text: &str) {
    assert!(screen.contains(text), "{text:?} is not on the screen:\n{screen}");
}

#[track_caller]
fn lacks(screen: &str, text: &str) {
    assert!(!screen.contains(text), "{text:?} is on the screen:\n{screen}");
}
