//! What arrives in the container.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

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
