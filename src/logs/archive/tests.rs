use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use itertools::Itertools;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{read::read_within, write::write, *};
use crate::{
    logs::{Query, Reader, Store, print},
    model::{Health, Link, Reason, ResourceStatus, Run, Workload},
};

fn capture(resources: impl IntoIterator<Item = ResourceStatus>) -> Capture {
    let resources = resources.into_iter().map(Arc::new).collect();
    Capture::now(Arc::new(Snapshot { resources, ..Snapshot::default() }))
}

fn named(name: &str) -> ResourceStatus {
    ResourceStatus { name: name.into(), ..ResourceStatus::default() }
}

fn file(capture: &Capture, store: &Store, room: usize) -> Vec<u8> {
    let mut file = Vec::new();
    write(&mut file, capture, &store.reader(), None, room).unwrap();
    file
}

fn unpacked(file: &[u8]) -> String {
    std::io::read_to_string(GzDecoder::new(file)).unwrap()
}

fn packed(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(text.as_ref()).unwrap();
    out.finish().unwrap()
}

/// The lines of a file with one resource, `api`, and these entries of its log.
fn written_by_hand(texts: &[&str]) -> String {
    let start = unpacked(&file(&capture([named("api")]), &Store::temporary().unwrap(), 0));
    let entry = |text: &&str| {
        let entry = Entry { resource: "api".into(), text: text.to_string(), ..Entry::default() };
        serde_json::to_string(&entry).unwrap() + "\n"
    };
    start + &texts.iter().map(entry).join("")
}

fn printed(logs: &Reader, json: bool) -> String {
    let mut out = Vec::new();
    print(logs, &Query { json, color: true, ..Query::default() }, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn refusal(file: impl Read) -> String {
    format!("{:#}", read_within(file, 2 * MIB).err().unwrap())
}

#[test]
fn what_is_read_is_what_was_written() {
    let store = Store::temporary().unwrap();
    let run = Run { number: 7, reasons: vec![Reason::Trigger], ..Run::default() };
    let log = store.log(&"a\tpi".into(), Source::Runtime);
    log.run_started(&run);
    log.of_replica("api-0/app").info("from a pod");
    log.warn("\x1b[31mred \"quoted\"\ttext\n\nmore");
    let mut stream = log.stream();
    stream.write(("é".repeat(100_000) + "\nPassword: ").as_bytes());
    let before = capture([ResourceStatus { runs: Arc::new(vec![run]), ..named("a\tpi") }]);
    let (after, logs) = read(&file(&before, &store, MIB)[..]).unwrap();
    assert_eq!((after.state, after.taken), (before.state, before.taken));
    assert!([true, false].iter().all(|&it| printed(&logs, it) == printed(&store.reader(), it)));
    assert!(logs.text("a\tpi").ends_with("é\nPassword: \n"));
}

#[test]
fn no_secret_is_written_and_none_breaks_the_state() {
    let store = Store::temporary().unwrap();
    let log = store.log(&"postgres".into(), Source::Build);
    log.info("logged before hunter2 was known");
    for secret in ["hunter2", "postgres", "Ready", "1970-01"] {
        log.add_secret("db", "key", secret.as_bytes());
    }
    let mut capture = capture([ResourceStatus {
        links: vec![Link::new("db://me:hunter2@localhost", "")],
        workload: Workload { health: Health::Ready, ..Workload::default() },
        ..named("postgres")
    }]);
    Arc::make_mut(&mut capture.state).args = vec!["--token=unknown".into()];
    let file = file(&capture, &store, MIB);
    assert!(!unpacked(&file).contains("hunter2") && !unpacked(&file).contains("token"));
    let (read, logs) = read(&file[..]).unwrap();
    assert_eq!(read.state.find("postgres").unwrap().workload.health, Health::Ready);
    assert_eq!(logs.text("postgres"), "logged before [redacted secret db:key] was known\n");
}

#[test]
fn a_flood_loses_its_start_and_a_quiet_resource_nothing() {
    let store = Store::temporary().unwrap();
    let [quiet, loud] = ["quiet", "loud"].map(|name| store.log(&name.into(), Source::Build));
    quiet.info("the cause");
    (0..1000).for_each(|number| loud.info(format!("\x1b[31m\"{number}\"")));
    let file = file(&capture([]), &store, 10_000);
    let entries = unpacked(&file).lines().skip(2).map(str::len).sum::<usize>();
    assert!((7_000..10_000).contains(&entries), "{entries}");
    let (_, logs) = read(&file[..]).unwrap();
    assert_eq!(logs.text("quiet"), "the cause\n");
    let loud = logs.text("loud");
    assert!(loud.starts_with("WARNING: Its earliest lines are left out"), "{loud}");
    assert!(loud.ends_with("\"998\"\n\"999\"\n") && !loud.contains("\"1\""), "{loud}");
}

#[test]
fn text_stays_text() {
    let file =
        packed(written_by_hand(&["a\x1b]52;c;eA==\x07b\x1b[2J\u{9b}\u{202e}c", "\x1b[31mred"]));
    let expected = "          api │ abc\n          api │ \x1b[31mred\x1b[0m\n";
    assert_eq!(printed(&read(&file[..]).unwrap().1, false), expected);
}

#[test]
fn what_is_no_snapshot_or_too_large_is_refused_with_the_cause() {
    let good = written_by_hand(&["line\n"]);
    let whole = packed(&good);
    let (large, swelling) = ("x\n".repeat(100_000), "\x1b[256C".repeat(10_000));
    for (file, cause) in [
        (Vec::new(), "it is not a snapshot"),
        (br#"{"view": {}}"#.to_vec(), "opens only in Tilt"),
        (packed("some text\n"), "it is not a snapshot"),
        (packed(good.replace("\"version\":1", "\"version\":2")), "in format 2"),
        (whole[..whole.len() - 4].to_vec(), "it is cut short"),
        (packed(good.replace("\"info\"", "\"loud\"")), "line 3 is damaged: unknown variant"),
        (packed(good.replace("\"kind\":\"text\"", "\"kind\":\"draft\"")), "line 3 is damaged"),
        (packed(vec![0; 3 * MIB]), "line 1 is longer than 1 MiB"),
        (packed(written_by_hand(&[large.as_str(); 8])), "more than 2 MiB"),
        (packed(written_by_hand(&[&swelling])), "more than 2 MiB"),
    ] {
        let refusal = refusal(&file[..]);
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_changed_byte_gives_the_same_log_or_a_refusal(at: prop::sample::Index, byte: u8) {
        let mut file = packed(written_by_hand(&["one\n", "two\n"]));
        *at.get_mut(&mut file) = byte;
        if let Ok((_, logs)) = read(&file[..]) {
            prop_assert_eq!(logs.text("api"), "one\ntwo\n");
        }
    }
}
