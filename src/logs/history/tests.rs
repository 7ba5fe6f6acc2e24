use super::{tidy::*, *};
use crate::{
    logs::{Source, Store, appender::Cap, segments::Segments},
    support::dirs::sweep,
};

const CAP: Cap = Cap { segment_bytes: 1000, segments: 10 };

/// A start that logs this many segments, and still runs.
fn start(root: &Path, tiltfile: &str, segments: usize) -> (Store, OwnStart) {
    let owner = Owner { tiltfile: tiltfile.into(), ..Owner::default() };
    let dir = dirs::private(owner.next_folder(root)).unwrap();
    let store = Store::on(Segments::new(dir.clone(), sweep::claim(&dir).unwrap()), CAP).unwrap();
    let log = store.log(&"api".into(), Source::Build);
    // With its name, its newline and its record, each takes 1,000 bytes.
    (0..segments).for_each(|number| log.info(format!("{number:948}")));
    store.reader().flush();
    let own = OwnStart::begin(&store.reader(), &owner).unwrap();
    (store, own)
}

fn ended(root: &Path, tiltfile: &str, segments: usize) -> Start {
    let (_store, own) = start(root, tiltfile, segments);
    own.end();
    Start::in_folder(own.dir).unwrap()
}

fn segments_of(start: &Start) -> Vec<u32> {
    Segments::new(start.dir.clone(), ()).on_disk().into_keys().collect()
}

#[test]
fn a_start_follows_the_last_of_its_own_history_and_knows_how_that_ended() {
    let root = tempfile::tempdir().unwrap();
    let first = ended(root.path(), "a", 1);
    ended(root.path(), "b", 1);
    let (second, own) = start(root.path(), "a", 2);
    let before = Start::before(&second.reader()).unwrap();
    assert_eq!((&before.dir, before.fate()), (&first.dir, Fate::Ended));
    assert!(Start::before(&before.logs().unwrap()).is_none());

    let second = Start::in_folder(own.dir.clone()).unwrap();
    assert_eq!(second.fate(), Fate::Running);
    drop(own);
    // A child that another test is starting can hold the lock until it has begun.
    File::open(second.dir.join(RUNNING)).unwrap().lock().unwrap();
    assert_eq!(second.fate(), Fate::CutOff);
    assert_eq!(second.logs().unwrap().text("api").split_whitespace().collect_vec(), ["0", "1"]);
}

#[test]
fn only_the_last_few_starts_stay_and_whatever_is_being_read() {
    let root = tempfile::tempdir().unwrap();
    let other = ended(root.path(), "b", 1);
    let starts = (0..STARTS + 2).map(|_| ended(root.path(), "a", 1)).collect_vec();
    let stray = dirs::private(root.path().join("v1-0123456789abcdef-01234567")).unwrap();
    fs::write(stray.join("000000.text"), "").unwrap();
    let _read = starts[0].logs().unwrap();
    tidy(root.path(), CAP);
    let gone = starts.iter().positions(|start| !start.dir.exists()).collect_vec();
    assert_eq!((gone, other.dir.exists(), stray.exists()), (vec![1], true, false));
}

#[test]
fn the_oldest_lines_of_a_history_make_room_for_its_running_start() {
    let root = tempfile::tempdir().unwrap();
    let [oldest, last] = [2, 5].map(|segments| ended(root.path(), "a", segments));
    let (running, _own) = start(root.path(), "a", 7);
    tidy(root.path(), CAP);
    assert_eq!((oldest.dir.exists(), segments_of(&last)), (false, vec![2, 3, 4]));
    assert!(last.logs().unwrap().text("api").starts_with("WARNING: Lines may be missing"));
    assert_eq!(running.reader().text("api").lines().count(), 7);
}

#[test]
fn a_flood_in_one_project_leaves_another_its_last_lines_until_they_are_old() {
    let root = tempfile::tempdir().unwrap();
    let [quiet, loud] = [("a", 4), ("b", 10)].map(|(name, size)| ended(root.path(), name, size));
    tidy(root.path(), CAP);
    assert_eq!((segments_of(&quiet), segments_of(&loud).len()), (vec![2, 3], 10));

    for file in fs::read_dir(&quiet.dir).unwrap() {
        File::open(file.unwrap().path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    tidy(root.path(), CAP);
    assert_eq!((quiet.dir.exists(), loud.dir.exists()), (false, true));
}
