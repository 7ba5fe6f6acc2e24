//! macOS's source of events, on a model of FSEvents that is made of Linux's.
//!
//! The model reports on whole trees, by path. It reports a creation or a truncation at once, and
//! content only at the close. It never forgets a path's flags, and its names ignore case.

use std::{
    any::Any,
    collections::HashMap,
    io::{self, Write},
    path::Path,
};

use notify::{
    EventKind,
    event::{CreateKind, DataChange, Flag, ModifyKind, RemoveKind},
};
use parking_lot::Mutex;

use super::*;
use crate::watch::source::{
    Detail, Event, PathEvent, Source,
    fsevents::{
        Deliver, Report, System,
        roots::Roots,
        writes::{Flags, Writes},
    },
    inotify::Inotify,
};

pub const MODEL: System = System { start, spell };

/// The trees that any stream has been started on.
static STREAMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

struct Model {
    inotify: Inotify,
    roots: Roots,
    flags: HashMap<PathBuf, Flags>,
    open: HashSet<PathBuf>,
}

struct Running(mpsc::Sender<bool>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.send(false);
    }
}

fn start(roots: &Roots, deliver: Deliver) -> io::Result<Box<dyn Any>> {
    STREAMED.lock().extend(roots.trees.clone());
    let (sender, woken) = mpsc::channel();
    let running = Running(sender.clone());
    let mut model = Model {
        inotify: Inotify::new(Arc::new(move || _ = sender.send(true))),
        roots: Roots { trees: roots.trees.clone(), folders: roots.folders.clone() },
        flags: HashMap::new(),
        open: HashSet::new(),
    };
    for dir in
        roots.trees.iter().filter_map(|it| it.parent()).chain(roots.folders.iter().map(|it| &**it))
    {
        let _gone = model.inotify.subscribe(dir, Detail::Everything);
    }
    roots.trees.iter().for_each(|tree| model.cover(tree));
    thread::spawn(move || {
        while woken.recv() == Ok(true) {
            let events = model.inotify.take();
            events.into_iter().filter_map(|event| model.report(event)).for_each(&*deliver);
        }
    });
    Ok(Box::new(running))
}

impl Model {
    fn cover(&mut self, tree: &Path) {
        if self.inotify.subscribe(tree, Detail::Everything).is_ok() {
            fs::read_dir(tree)
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|it| self.cover(&it.path()));
        }
    }

    fn report(&mut self, event: Event) -> Option<Report> {
        let Event::At(path, what) = event else { return Some(Report::Dropped) };
        if !self.roots.hear(&path) {
            let is_heard = what.renames() && self.roots.folders.contains(path.parent()?);
            return is_heard.then_some(Report::NamesChanged);
        }
        let new = match what {
            PathEvent::Created => Flags::CREATED,
            PathEvent::Wrote if !self.open.insert(path.clone()) => return None,
            PathEvent::Closed => {
                self.open.remove(&path);
                Flags::CONTENT
            }
            PathEvent::MovedIn => Flags::RENAMED,
            PathEvent::Removed => Flags::REMOVED,
            PathEvent::Replaced => {
                let gone =
                    self.inotify.subscriptions().into_iter().filter(|it| it.starts_with(&path));
                gone.filter(|dir| !dir.is_dir()).for_each(|dir| self.inotify.unsubscribe(&dir));
                self.cover(&path);
                Flags::RENAMED
            }
            _ => Flags::METADATA,
        };
        let flags = self.flags.entry(path.clone()).and_modify(|old| *old = *old | new);
        Some(Report::At(path, *flags.or_insert(new)))
    }
}

fn spell(path: PathBuf) -> PathBuf {
    let entries = path.parent().filter(|_| path.symlink_metadata().is_err()).map(fs::read_dir);
    let mut paths = entries.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    paths.find(|it| it.as_os_str().eq_ignore_ascii_case(&path)).unwrap_or(path)
}

#[test]
fn a_dep_is_watched_in_whatever_case_it_is_written() {
    let setup = "mkdir src app; echo 1 > src/a; echo 1 > Makefile";
    let mut fixture =
        Fixture::new(Mode::FsEvents, setup).watch(&["Src", "makefile", "app", "App/Later"]);
    fixture.expect("echo 2 > src/a; echo 2 > Makefile", ["Src/a", "makefile"]);
    fixture.expect_at_least("mkdir app/later", ["App/Later"]);
    fixture.expect("echo 1 > app/later/b", ["App/Later/b", "app/later/b"]);
}

#[test]
fn a_files_folder_is_not_streamed() {
    let setup = "mkdir -p dotfiles Library/big; echo 1 > plain; echo 1 > dotfiles/rc
        ln -s dotfiles/rc linked";
    let mut fixture = Fixture::new(Mode::FsEvents, setup).watch(&["plain", "linked", "missing"]);
    let script = "for file in plain linked missing; do echo 2 > $file; done";
    fixture.expect(script, ["linked", "missing", "plain"]);
    fixture.expect("echo 3 > missing; ln -sf plain linked", ["linked", "missing"]);
    let streamed = STREAMED.lock().clone();
    let streamed = streamed.iter().filter_map(|tree| tree.strip_prefix(&fixture.root).ok());
    assert_eq!(Vec::from_iter(streamed), ["dotfiles/rc", "missing", "plain"].map(Path::new));
}

#[test]
fn many_roots_give_way_to_their_folder_unless_that_is_home() {
    let many = |dir: &'static str| (0..10).map(move |n| PathBuf::from(format!("{dir}/{n}")));
    let wanted = many("/me").chain(many("/me/app/k8s")).chain(["/me/app/src".into()]);
    let names = ["/me/app/k8s/missing", "/me/app/.env", "/me/app"].map(Path::new);
    let roots = Roots::new(wanted.chain(many("/me/app/src")), names.into_iter(), "/me".as_ref());
    let trees = many("/me").chain(["/me/app/k8s".into(), "/me/app/src".into()]);
    assert_eq!(roots.trees, trees.collect());
    assert_eq!(roots.folders, ["/me", "/me/app"].map(PathBuf::from).into());
}

#[test]
fn a_file_is_awaited_until_its_content_is_reported() {
    let dir = TempDir::new().unwrap();
    let (path, mut writes) = (dir.path().join("app"), Writes::default());
    let awaited_after = |writes: &mut Writes, flags| {
        writes.hear(&path, flags);
        writes.has_writer(&path)
    };
    let old = Flags::CREATED | Flags::CONTENT;

    // A linker makes its output at full size, and fills it through a mapping.
    fs::File::create(&path).unwrap().set_len(2 << 20).unwrap();
    assert!(awaited_after(&mut writes, Flags::CREATED));
    assert!(!awaited_after(&mut writes, old));
    // It links again, while every report still has the first one's flags.
    fs::remove_file(&path).unwrap();
    fs::File::create(&path).unwrap().set_len(3 << 20).unwrap();
    assert!(awaited_after(&mut writes, old | Flags::REMOVED));
    assert!(!awaited_after(&mut writes, old | Flags::REMOVED));
    // An editor's save does not wait, though its flags are the same.
    let mut file = fs::File::create(&path).unwrap();
    file.write_all(b"half").unwrap();
    assert!(!awaited_after(&mut writes, old));
    // But a writer that goes on shows itself.
    file.write_all(b" more").unwrap();
    assert!(writes.has_writer(&path));
    assert!(!awaited_after(&mut writes, old));
    // A whole file that is moved in has no content flag to wait for.
    fs::write(dir.path().join("new"), "whole").unwrap();
    fs::rename(dir.path().join("new"), &path).unwrap();
    assert!(!awaited_after(&mut writes, Flags::RENAMED));
}

#[test]
fn an_empty_file_is_not_awaited_for_ever() {
    let mut fixture = Fixture::new(Mode::FsEvents, "mkdir src").watch(&["src"]);
    let _never_closed = fs::File::create(fixture.root.join("src/empty")).unwrap();
    fixture.expect("", ["src/empty"]);
}

#[test]
fn a_touch_counts_though_its_report_repeats_a_writes_flags() {
    let mut fixture = Fixture::new(Mode::FsEvents, "mkdir src").watch(&["src"]);
    fixture.expect("echo 1 > src/a", ["src/a"]);
    fixture.expect("touch src/a", ["src/a"]);
}

#[test]
fn notifys_events_become_reports() {
    let event = |kind| notify::Event::new(kind).add_path("/a".into());
    let (create, content) = (CreateKind::File, ModifyKind::Data(DataChange::Content));
    for (event, report) in [
        (event(EventKind::Create(create)), Report::At("/a".into(), Flags::CREATED)),
        (
            event(EventKind::Create(create)).set_info("is: clone"),
            Report::At("/a".into(), Flags::RENAMED),
        ),
        (event(EventKind::Modify(content)), Report::At("/a".into(), Flags::CONTENT)),
        (
            event(EventKind::Remove(RemoveKind::Any)).set_info("root changed"),
            Report::RootChanged("/a".into()),
        ),
        (event(EventKind::Other).set_flag(Flag::Rescan), Report::Dropped),
    ] {
        assert_eq!(Report::of(Ok(event)), report);
    }
}
