//! The syncer against this machine's own `sh` and `tar`, with a folder standing in for a container.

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
use proptest::{prelude::*, test_runner::RngSeed};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{journal::Journals, target::ImageSync, *};
use crate::{
    formats::patterns::{self, Ignores},
    logs::{Source, Store},
    model::*,
    process::{Canceled, Host, Mark, Pipes, Scope, Transport},
};

struct ThisMachine {
    dir: PathBuf,
    /// Its `PATH`, if not the test's own.
    path: Mutex<Option<PathBuf>>,
    /// Every shell that was opened.
    shells: Mutex<Vec<Pid>>,
    /// The digests that containers carry, by container and writer.
    marks: Mutex<BTreeMap<(String, String), (String, String)>>,
}

impl Transport for ThisMachine {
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
        let machine = Arc::new(ThisMachine {
            dir: dir.path().into(),
            path: Mutex::default(),
            shells: Mutex::default(),
            marks: Mutex::default(),
        });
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

#[tokio::test]
async fn names_are_never_interpreted() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, _) = fixture.deploy("1");
    let long = "long".repeat(60);
    let mut names: Vec<&[u8]> = vec![b"a b", b"it's", b"\"q\"", b"new\nline\n", b"-rf", b"-", b"*"];
    names.extend([
        &b"$(touch hit)"[..],
        b"`touch hit`",
        b"back\\slash\\",
        b" ",
        b"~",
        "é☃".as_bytes(),
    ]);
    names.push(long.as_bytes());
    if cfg!(target_os = "linux") {
        names.push(b"\x01\x7f\x81\x82\x88\xff");
    }
    let name = |name: &&[u8]| PathBuf::from(OsStr::from_bytes(name));
    let write = |name: PathBuf| fixture.write(Path::new("src").join(&name).join(&name), "x");
    let files: Vec<_> = names.iter().map(name).map(write).collect();
    syncer.sync(&files, &fixture.scope()).await.unwrap();
    assert_eq!(fixture.tree("app"), fixture.tree("src"));

    fixture.write("app/stays", "");
    files.iter().for_each(|file| fs::remove_dir_all(file.parent().unwrap()).unwrap());
    syncer.sync(&files, &fixture.scope()).await.unwrap();
    assert_eq!(Vec::from_iter(fixture.tree("app").into_keys()), [Path::new("stays")]);
    assert!(!fixture.at("hit").exists());
    assert_eq!(fixture.machine.shells.lock().len(), 1);
}

#[derive(Clone, Debug)]
enum Edit {
    Write(u8, u32),
    Folder,
    Link(&'static str),
    Delete,
}

fn edits() -> impl Strategy<Value = Vec<(Vec<&'static str>, Edit)>> {
    let name = || prop::sample::select(&["a", "b"][..]);
    let edit = prop_oneof![
        (any::<u8>(), prop::sample::select(&[0o644, 0o755, 0o400][..]))
            .prop_map(|(byte, mode)| Edit::Write(byte, mode)),
        Just(Edit::Folder),
        name().prop_map(Edit::Link),
        Just(Edit::Delete),
    ];
    prop::collection::vec((prop::collection::vec(name(), 1..4), edit), 1..6)
}

fn apply(root: &Path, names: &[&str], edit: &Edit) {
    let clear = |path: &Path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)));
    let mut path = root.to_owned();
    for name in names {
        if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            clear(&path);
            fs::create_dir(&path).unwrap();
        }
        path.push(name);
    }
    clear(&path);
    match edit {
        Edit::Write(byte, mode) => {
            fs::write(&path, [*byte]).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(*mode)).unwrap();
        }
        Edit::Folder => fs::create_dir(&path).unwrap(),
        Edit::Link(target) => symlink(target, &path).unwrap(),
        Edit::Delete => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_edits_arrive(rounds in prop::collection::vec(edits(), 1..6)) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let fixture = Fixture::new(|_, _| {});
            let (syncer, _) = fixture.deploy("1");
            for round in rounds {
                let before = fixture.tree("src");
                round.iter().for_each(|(names, edit)| apply(&fixture.at("src"), names, edit));
                let after = fixture.tree("src");
                let paths = before.keys().chain(after.keys());
                let changed = paths.filter(|path| before.get(*path) != after.get(*path));
                let changed: Vec<_> = changed.map(|path| fixture.at("src").join(path)).collect();
                syncer.sync(&changed, &fixture.scope()).await.unwrap();
                assert_eq!(fixture.tree("app"), after);
            }
        });
    }
}

#[tokio::test]
async fn a_file_is_replaced_whole() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, _) = fixture.deploy("1");
    let held = fs::File::open(fixture.write("app/data", "old")).unwrap();
    let content = "0123456789".repeat(2 << 20);
    syncer.sync(&[fixture.write("src/data", &content)], &fixture.scope()).await.unwrap();
    assert!(fixture.read("app/data") == content);
    assert_eq!(std::io::read_to_string(held).unwrap(), "old");
}

#[tokio::test]
async fn many_files_and_their_step_arrive_whichever_tools_there_are() {
    for optional in [&["dd", "gzip"][..], &["dd"], &["gzip"]] {
        let fixture = Fixture::new(|steps, _| steps.runs = vec![step("echo >ran", &[])]);
        fs::create_dir(fixture.at("tools")).unwrap();
        for tool in ["sh", "head", "mkdir", "mv", "rm", "tar"].iter().chain(optional) {
            let places = ["/bin", "/usr/bin"].map(|folder| Path::new(folder).join(tool));
            let real = places.iter().find(|it| it.exists()).unwrap();
            symlink(real, fixture.at("tools").join(tool)).unwrap();
        }
        *fixture.machine.path.lock() = Some(fixture.at("tools"));
        let write = |n| fixture.write(format!("src/it's\n\u{81} file {n}"), format!("{n:2000}"));
        let files = Vec::from_iter((0..500).map(write));
        fixture.deploy("1").0.sync(&files, &fixture.scope()).await.unwrap();
        assert!(fixture.tree("app") == fixture.tree("src"), "with {optional:?}");
        assert_eq!(fixture.read("ran"), "\n");
    }
}

#[tokio::test]
async fn a_single_file_keeps_its_name_only_after_a_slash() {
    let fixture = Fixture::new(|steps, dir| {
        let sync = |local, remote| SyncStep {
            local: dir.join(local),
            remote: format!("{}/{remote}", dir.display()),
        };
        steps.syncs =
            vec![sync("src/a", "app/"), sync("src/b", "app/x/../renamed"), sync("src/dir", "app")];
    });
    let (syncer, _) = fixture.deploy("1");
    let files = [fixture.write("src/a", "a"), fixture.write("src/b", "b")];
    syncer.sync(&files, &fixture.scope()).await.unwrap();
    assert_eq!([fixture.read("app/a"), fixture.read("app/renamed")], ["a", "b"]);

    // `src/dir` is gone too, but its destination holds more than its files.
    fs::remove_file(&files[0]).unwrap();
    syncer.sync(&[fixture.at("src/a"), fixture.at("src/dir")], &fixture.scope()).await.unwrap();
    assert_eq!(Vec::from_iter(fixture.tree("app").into_keys()), [Path::new("renamed")]);
}

#[tokio::test]
async fn a_failed_step_is_tried_again_by_any_save() {
    let fixture = Fixture::new(|steps, dir| {
        let install = step(
            "printf installing; echo >>installs; test -e app/fix || exit 3",
            &[dir.join("src/deps")],
        );
        steps.runs = vec![install, step("echo >>reloads", &[])];
    });
    let (syncer, _) = fixture.deploy("1");
    let save = async |name| syncer.sync(&[fixture.write(name, "")], &fixture.scope()).await;
    let counts = || ["installs", "reloads"].map(|name| fixture.read(name).len());
    save("src/other").await.unwrap();
    assert_eq!(counts(), [0, 1]);

    let error = save("src/deps").await.unwrap_err();
    assert!(error.to_string().ends_with("exit code 3") && !error.is::<NeedsRebuild>(), "{error}");
    assert!(fixture.store.reader().text("web").contains("\ninstalling\n"));
    assert_eq!(counts(), [1, 1]);

    save("src/fix").await.unwrap();
    save("src/other").await.unwrap();
    assert_eq!(counts(), [2, 3]);
    assert_eq!(fixture.machine.shells.lock().len(), 1);
}

#[tokio::test]
async fn a_new_container_gets_every_earlier_change() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, is_behind) = fixture.deploy("1");
    assert!(!is_behind);
    syncer.sync(&[fixture.write("src/a", "a")], &fixture.scope()).await.unwrap();
    assert_eq!(syncer.track(&[running("1")]), Need::Nothing);
    let sidecar = Container { image: "sidecar".into(), ..running("other") };
    assert_eq!(syncer.track(&[sidecar]), Need::Nothing);
    syncer.sync(&[fixture.write("src/b", "b")], &fixture.scope()).await.unwrap();

    fs::remove_dir_all(fixture.at("app")).unwrap();
    assert_eq!(syncer.track(&[running("2")]), Need::Sync);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.tree("app"), fixture.tree("src"));
}

#[tokio::test]
async fn an_edit_that_was_undone_meanwhile_is_undone_in_the_container() {
    let fixture = Fixture::new(|_, _| {});
    let edits = [fixture.write("src/a", "edited"), fixture.write("src/new", "")];
    fixture.deploy("1").0.sync(&edits, &fixture.scope()).await.unwrap();
    fixture.write("src/a", "original");
    fs::remove_file(&edits[1]).unwrap();

    assert!(!fixture.deploy("2").1);
    let (syncer, is_behind) = fixture.deploy("1");
    assert!(is_behind);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.tree("app"), fixture.tree("src"));

    let journal = fs::read_dir(fixture.at("journals")).unwrap().next().unwrap().unwrap();
    fs::write(journal.path(), "damaged").unwrap();
    fixture.write("src/a", "again");
    fixture.deploy("1").0.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.read("app/a"), "again");
}

#[tokio::test]
async fn an_initial_sync_sends_all_that_is_not_ignored() {
    let fixture = Fixture::new(|steps, dir| {
        steps.initial_sync = true;
        let on = |name: &str| step(&format!("echo {name} >>ran"), &[dir.join("src").join(name)]);
        steps.runs = vec![on("lib/a"), on("absent")];
    });
    for file in ["src/lib/a", "src/lib/debug.log", "app/built"] {
        fixture.write(file, "");
    }
    let (syncer, is_behind) = fixture.deploy("1");
    assert!(is_behind);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(
        Vec::from_iter(fixture.tree("app").into_keys()),
        ["built", "lib", "lib/a"].map(PathBuf::from)
    );
    assert_eq!(fixture.read("ran"), "lib/a\n");
}

#[tokio::test]
async fn an_initial_sync_keeps_the_images_link_to_a_folder() {
    let fixture = Fixture::new(|steps, _| steps.initial_sync = true);
    fixture.write("src/lib/own", "own");
    fixture.write("app/usr/lib/system", "system");
    symlink("usr/lib", fixture.at("app/lib")).unwrap();
    fixture.deploy("1").0.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(
        [fixture.read("app/usr/lib/own"), fixture.read("app/lib/system")],
        ["own", "system"]
    );
}

#[tokio::test]
async fn what_is_mounted_is_left_alone_but_its_steps_run() {
    let mut fixture = Fixture::new(|steps, _| steps.runs = vec![step("echo >>ran", &[])]);
    let volumes = serde_json::json!([
        {"type": "bind", "source": fixture.at("src"), "target": fixture.at("app")},
        {"type": "volume", "target": fixture.at("app/covered")},
    ]);
    let config = serde_json::json!({"volumes": volumes});
    fixture.resource.kind =
        Kind::Compose(Box::new(ComposeService { config, ..Default::default() }));
    let changed = [fixture.write("src/lib/a", ""), fixture.write("src/covered/b", "")];
    fixture.deploy("1").0.sync(&changed, &fixture.scope()).await.unwrap();
    assert_eq!(
        Vec::from_iter(fixture.tree("app").into_keys()),
        ["covered", "covered/b"].map(PathBuf::from)
    );
    assert_eq!(fixture.read("ran"), "\n");
}

#[tokio::test]
async fn a_target_that_cannot_be_written_asks_for_one_rebuild() {
    let fixture = Fixture::new(|steps, _| steps.runs = vec![step("touch hit", &[])]);
    fs::remove_dir(fixture.at("app")).unwrap();
    fixture.write("app", "not a folder");
    let script = fixture.write("src/script", "\ntouch hit\n".repeat(100_000));
    let error = fixture.deploy("1").0.sync(&[script], &fixture.scope()).await.unwrap_err();
    assert!(error.is::<NeedsRebuild>() && error.to_string().contains("app"), "{error}");
    assert!(!fixture.at("hit").exists());

    // The rebuild kept the container, and another would change nothing.
    let error = fixture.deploy("1").0.sync(&[], &fixture.scope()).await.unwrap_err();
    assert!(!error.is::<NeedsRebuild>());
}

#[tokio::test]
async fn a_missing_tool_is_named() {
    let fixture = Fixture::new(|_, _| {});
    *fixture.machine.path.lock() = Some(fixture.at("no-tools"));
    let (syncer, _) = fixture.deploy("1");
    let error = syncer.sync(&[fixture.write("src/a", "")], &fixture.scope()).await.unwrap_err();
    assert!(error.is::<NeedsRebuild>() && error.to_string().ends_with("has no head"), "{error}");
}

#[tokio::test]
async fn a_change_after_a_crash_asks_for_a_rebuild() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, _) = fixture.deploy("1");
    syncer.track(&[Container { state: ContainerState::Ended, ..running("1") }]);
    let error = syncer.sync(&[fixture.write("src/a", "")], &fixture.scope()).await.unwrap_err();
    assert!(error.is::<NeedsRebuild>());
}

#[tokio::test]
async fn a_dead_or_silent_stream_is_replaced() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, _) = fixture.deploy("1");
    let last_shell = || *fixture.machine.shells.lock().last().unwrap();
    syncer.sync(&[fixture.write("src/a", "1")], &fixture.scope()).await.unwrap();
    kill_process(last_shell(), Signal::KILL).unwrap();
    syncer.sync(&[fixture.write("src/a", "2")], &fixture.scope()).await.unwrap();

    let silent = last_shell();
    kill_process(silent, Signal::STOP).unwrap();
    let synced = syncer.sync(&[fixture.write("src/a", "3")], &fixture.scope()).await;
    kill_process(silent, Signal::KILL).unwrap();
    synced.unwrap();
    assert_eq!(fixture.read("app/a"), "3");
}

#[tokio::test]
async fn cancelling_ends_the_step() {
    let script = "trap 'echo >ended; exit' TERM; echo >began; sleep 60 & wait";
    let fixture = Fixture::new(|steps, _| steps.runs = vec![step(script, &[])]);
    let (syncer, _) = fixture.deploy("1");
    let (scope, changed) = (fixture.scope(), [fixture.write("src/a", "")]);
    let cancel = async {
        until(|| fixture.at("began").exists()).await;
        scope.cancel.cancel();
    };
    let (result, ()) = tokio::join!(syncer.sync(&changed, &scope), cancel);
    assert!(result.unwrap_err().is::<Canceled>());
    until(|| fixture.at("ended").exists()).await;
}
