//! The syncer against this machine's own `sh` and `tar`, with a folder standing in for a container.

mod containers;
mod files;
mod kept;
mod volumes;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{journal::Journals, target::ImageSync, *};
use crate::{
    formats::patterns::{self, Ignores},
    logs::{Source, Store},
    model::*,
    process::{Canceled, Host, Mark, Pipes, Scope, Transport},
};

#[derive(Default)]
struct ThisMachine {
    dir: PathBuf,
    /// Its `PATH`, if not the test's own.
    path: Mutex<Option<PathBuf>>,
    context: &'static str,
    /// Every shell that was opened.
    shells: Mutex<Vec<Pid>>,
    /// The marks that containers carry, by container and writer.
    marks: Mutex<BTreeMap<(String, String), (String, String)>>,
}

impl Transport for ThisMachine {
    fn context_name(&self) -> &str {
        self.context
    }

    fn exec<'a>(&'a self, _: &'a Container, argv: &'a [String]) -> BoxFuture<'a, Result<Pipes>> {
        Box::pin(async {
            let mut command = tokio::process::Command::new(Path::new("/bin").join(&argv[0]));
            command.envs(self.path.lock().iter().map(|path| ("PATH", path)));
            command.current_dir(&self.dir).process_group(0);
            let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut child = piped.spawn()?;
            self.shells.lock().extend(child.id().and_then(|id| Pid::from_raw(id as i32)));
            Ok(Pipes {
                stdin: Box::pin(child.stdin.take().unwrap()),
                stdout: Box::pin(child.stdout.take().unwrap()),
                stderr: Box::pin(child.stderr.take().unwrap()),
                exit: Box::pin(async move { Ok(child.wait().await?.code().unwrap_or(-1)) }),
            })
        })
    }

    fn mark<'a>(&'a self, container: &'a Container, mark: &'a Mark) -> BoxFuture<'a, Result<()>> {
        self.marks.lock().insert(
            (container.lasting_id(), mark.writer.clone()),
            (mark.digest.clone(), mark.lasting_paths.clone()),
        );
        Box::pin(async { Ok(()) })
    }

    fn restart<'a>(&'a self, _: &'a Container) -> BoxFuture<'a, Result<()>> {
        unreachable!("no test here has a restart step")
    }
}

/// Syncs `src/` to `app/`. Steps run in the folder that holds both.
struct Fixture {
    dir: TempDir,
    machine: Arc<ThisMachine>,
    resource: Resource,
    store: Store,
}

impl Fixture {
    fn new(configure: impl FnOnce(&mut LiveUpdate, &Path)) -> Self {
        let dir = TempDir::new_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let at = |name: &str| dir.path().join(name);
        ["src", "app", "journals"].iter().for_each(|name| fs::create_dir(at(name)).unwrap());
        let sync = SyncStep { local: at("src"), remote: at("app").display().to_string() };
        let mut steps = LiveUpdate { syncs: vec![sync], ..LiveUpdate::default() };
        configure(&mut steps, dir.path());
        let ignores = vec![IgnoreRules { base: at("src"), patterns: vec!["**/*.log".into()] }];
        let image = Image {
            name: "web".into(),
            build: Build::SyncOnly(ContainerSelector::Image("web".into())),
            bases: Vec::new(),
            deployed: true,
            is_passed_on: false,
            watch: FileSet { paths: vec![at("src")], ignores },
            live_update: Some(Arc::new(steps)),
            entrypoint: None,
            container_args: None,
        };
        let mut resource = Resource::new("web", Kind::Kubernetes(Box::default()));
        resource.images.push(Arc::new(image));
        let machine = Arc::new(ThisMachine { dir: dir.path().into(), ..ThisMachine::default() });
        Self { dir, machine, resource, store: Store::temporary().unwrap() }
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(path)
    }

    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap_or_default()
    }

    /// A new syncer, and whether it finds the container behind.
    fn deploy(&self, container: &str) -> (Syncer, bool) {
        let syncer = self.syncer("journals", None);
        let is_behind = syncer.track(&[running(container)]) == Need::Sync;
        (syncer, is_behind)
    }

    fn syncer(&self, journals: &str, earlier: Option<&Syncer>) -> Syncer {
        let (targets, journals) =
            (ImageSync::all(&self.resource, &[]), Journals::at(self.at(journals)));
        Syncer::with_journals(&self.resource, targets, self.machine.clone(), journals, earlier)
    }

    fn scope(&self) -> Scope {
        Scope::new(Host::from_env(), self.store.log(&"web".into(), Source::Build))
    }

    fn tree(&self, root: &str) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let root = self.at(root);
        let entries = patterns::walk(&root, &Ignores::default()).unwrap().into_iter();
        let describe = |(path, found): (PathBuf, fs::Metadata)| {
            let content = match fs::read_link(&path) {
                Ok(target) => target.as_os_str().as_bytes().to_vec(),
                Err(_) => fs::read(&path).unwrap_or_default(),
            };
            (path.strip_prefix(&root).unwrap().to_owned(), (found.mode(), content))
        };
        entries.filter(|(path, _)| *path != root).map(describe).collect()
    }
}

fn running(id: &str) -> Container {
    Container {
        id: id.into(),
        name: "main".into(),
        image: "web:v1".into(),
        pod: Some(("default".into(), id.into())),
        pod_uid: id.into(),
        state: ContainerState::Running,
        ..Container::default()
    }
}

fn step(script: &str, triggers: &[PathBuf]) -> RunStep {
    RunStep { cmd: Cmd::shell(script), triggers: triggers.to_vec(), echo_off: false }
}

async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), poll).await.unwrap();
}
