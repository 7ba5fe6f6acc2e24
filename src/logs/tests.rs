use std::{
    os::unix::fs::PermissionsExt,
    sync::{Arc, mpsc},
};

use itertools::Itertools;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    appender::Cap,
    segments::{Blob, Segments},
    *,
};
use crate::{
    model::{End, Name, Outcome, Reason, Run},
    support::dirs::sweep,
};

fn store() -> (Store, Log) {
    let store = Store::temporary().unwrap();
    let log = store.log(&"api".into(), Source::Build);
    (store, log)
}

fn printed(store: &Store, query: Query) -> String {
    let mut out = Vec::new();
    print(&store.reader(), &query, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// What is left of these writes, with colours.
fn streamed<'a>(secrets: &[&str], writes: impl IntoIterator<Item = &'a [u8]>) -> String {
    let (store, log) = store();
    secrets.iter().for_each(|secret| log.add_secret("s", "k", secret.as_bytes()));
    let mut stream = log.stream();
    writes.into_iter().for_each(|bytes| stream.write(bytes));
    drop(stream);
    printed(&store, Query { bare: true, color: true, ..Query::default() })
}

fn cleaned(bytes: &[u8]) -> String {
    streamed(&[], [bytes])
}

#[test]
fn prints_as_tilt_does() {
    let (store, log) = store();
    store.log(&Name::tiltfile(), Source::Build).info("Loading");
    let mut run = Run { number: 1, reasons: vec![Reason::FirstRun], ..Run::default() };
    log.run_started(&run);
    log.prefixed(" → ").warn("two\nlines");
    run.end = Some(End { at: run.started, outcome: Outcome::Failed, message: "exit 3".into() });
    log.run_ended(&run);
    run.reasons = vec![Reason::Files(crate::model::ChangedFiles::new(
        ["a.go", "b.go"].map(String::from).into_iter(),
    ))];
    store.log(&"a-very-long-name".into(), Source::Build).run_started(&run);
    let expected = [
        "Loading",
        "          api │ ",
        "          api │ Initial Build",
        "          api │ WARNING:  → two",
        "          api │  → lines",
        "          api │ ERROR: Build Failed: exit 3",
        "a-very-long-… │ ",
        "a-very-long-… │ 2 Files Changed: [a.go b.go]\n",
    ];
    assert_eq!(printed(&store, Query::default()), expected.join("\n"));
}

#[test]
fn queries_select_lines() {
    let (store, log) = store();
    log.at(jiff::Timestamp::UNIX_EPOCH).info("old");
    log.info("one\ntwo\nthree");
    store.log(&"db".into(), Source::Runtime).error("\x1b[31mdown");
    let bare = || Query { bare: true, ..Query::default() };
    assert_eq!(printed(&store, Query { tail: Some(3), ..bare() }), "two\nthree\nERROR: down\n");
    assert_eq!(printed(&store, Query { tail: Some(0), ..bare() }), "");
    assert_eq!(printed(&store, Query { min_level: Some(Level::Warn), ..bare() }), "ERROR: down\n");
    let (source, since) = (Some(Source::Build), "2000-01-01T00:00Z".parse().ok());
    assert_eq!(printed(&store, Query { source, since, ..bare() }), "one\ntwo\nthree\n");
    let json = printed(&store, Query { json: true, resources: vec!["db".into()], ..bare() });
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let fields = ["resource", "level", "message", "source"].map(|key| json[key].as_str().unwrap());
    assert_eq!(fields, ["db", "error", "down", "runtime"]);
}

#[test]
fn the_level_filter_reads_what_lines_say_of_themselves() {
    let (store, log) = store();
    let long = format!("ERROR {}\n", "x".repeat(100_000));
    let text = format!("\x1b[33mWARN\x1b[0m slow\nfine\n{long}level=error\nfine\nERROR: unended");
    let mut stream = log.stream();
    stream.write(text.as_bytes());
    let at = |level, tail| {
        printed(&store, Query { min_level: Some(level), tail, bare: true, ..Query::default() })
    };
    assert!(at(Level::Warn, None) == format!("WARN slow\n{long}level=error\n"));
    assert!(at(Level::Warn, Some(2)) == at(Level::Error, None));
    assert_eq!(at(Level::Error, Some(1)), "level=error\n");
}

#[test]
fn only_colour_is_left_of_escapes() {
    assert_eq!(cleaned(b"a\x1b]0;title\x07b\x1b[2J\x1b[?1049hc\x07\xc2\x9b\r\n"), "abc\n");
    assert_eq!(cleaned(b"\x1b]52;never ends\nnext\n"), "\nnext\n");
    assert_eq!(cleaned(b"\x1b[31ma\nb\x1b[m c"), "\x1b[31ma\x1b[0m\n\x1b[31mb\x1b[0m c\n");
    assert_eq!(cleaned(b"\x1b[1;38:2::1:2:3mx"), "\x1b[1;38;2;1;2;3mx\x1b[0m\n");
    assert_eq!(
        cleaned(b"10%\r\x1b[K100%\r\ntypo\x08 \x08e\nbad \xff"),
        "100%\ntype\nbad \u{fffd}\n"
    );
    assert_eq!(cleaned(b"ecoh\x08\x08\x1b[1@h\x1b[C\x1b[P x\x1b[3D"), "echo x\n");
    assert_eq!(cleaned("a\u{202e}b\n".as_bytes()), "ab\n");
    assert_eq!(plain("a\x1b[31m\x1b]0;x\x07b\nc"), "ab c");
}

#[test]
fn an_unended_line_shows_at_once_and_only_once() {
    let (store, log) = store();
    let mut stream = log.stream();
    stream.write(b"Password: ");
    assert_eq!(store.reader().text("api"), "Password: \n");
    log.info("meanwhile");
    stream.write(b"ok\n");
    assert_eq!(store.reader().text("api"), "meanwhile\nPassword: ok\n");
}

#[test]
fn a_follower_shows_a_prompt_and_then_its_rest() {
    use std::io::Read;
    let (store, log) = store();
    let (mut output, input) = std::io::pipe().unwrap();
    let reader = store.reader();
    let query = Query { follow: true, bare: true, ..Query::default() };
    let follower = std::thread::spawn(move || print(&reader, &query, input));
    let mut stream = log.stream();
    stream.write(b"Name: ");
    let mut prompt = [0; 6];
    output.read_exact(&mut prompt).unwrap();
    stream.write(b"Ada\n");
    store.close();
    follower.join().unwrap().unwrap();
    assert_eq!((&prompt, &*std::io::read_to_string(output).unwrap()), (b"Name: ", "Ada\n"));
}

#[tokio::test]
async fn a_prompt_after_much_output_shows_without_more() {
    let (store, log) = store();
    let (reader, mut stream) = (store.reader(), log.stream());
    let mut grown = reader.grown();
    stream.write(("line\n".repeat(1000) + "Name: ").as_bytes());
    let drafts = Select { kinds: &[Kind::Draft], ..Select::default() };
    while reader.chunks(&drafts, Position::START..Position::END, Direction::Forward).count() == 0 {
        grown.changed().await.unwrap();
    }
    assert!(reader.text("api").ends_with("line\nName: \n"));
}

#[test]
fn a_very_long_line_is_printed_whole() {
    let line = "é-".repeat(100_000) + "\n";
    assert!(streamed(&[], line.as_bytes().chunks(5001)) == line);
}

#[test]
fn secrets_never_reach_the_disk() {
    let (store, log) = store();
    log.add_secret("db", "password", b"hunter2\n");
    log.add_secret("db", "port", b"5432");
    log.add_secret("tls", "key", b"first\nsecond");
    let mut stream = log.stream();
    b"hunter2 aHVudGVyMgo= 5432 first\r\nsecond hunt".chunks(1).for_each(|byte| stream.write(byte));
    store.reader().flush();
    let file = std::fs::read_to_string(store.reader().dir().join("000000.text")).unwrap();
    assert!(!file.contains("hunt") && !file.contains("first"), "{file}");
    drop(stream);
    let password = "[redacted secret db:password]";
    let expected = format!("{password} {password} 5432 [redacted secret tls:key] hunt\n");
    assert_eq!(store.reader().text("api"), expected);
}

#[test]
fn a_secret_is_found_through_colours_and_quotes() {
    let (store, log) = store();
    log.add_secret("db", "password", b"password");
    log.add_secret("tls", "key", b"first\n\"second\"");
    let mut stream = log.stream();
    b"pas\x1b[01;31m\x1b[Kswo\x1b[m\x1b[Krd\n".chunks(1).for_each(|byte| stream.write(byte));
    log.info(format!("{:?}", format!("{:?}", "first\n\"second\"")));
    store.reader().flush();
    let file = std::fs::read(store.reader().dir().join("000000.text")).unwrap();
    assert!(!String::from_utf8_lossy(&unstyled(&file)).contains("apipas"));
    let expected = "[redacted secret db:password]\n\"\\\"[redacted secret tls:key]\\\"\"\n";
    assert_eq!(store.reader().text("api"), expected);
}

#[test]
fn files_are_private() {
    let (store, log) = store();
    log.info("line");
    store.reader().flush();
    let mode = |name| store.reader().dir().join(name).metadata().unwrap().permissions().mode();
    assert_eq!(["", "000000.text", "000000.index"].map(|name| mode(name) & 0o077), [0; 3]);
}

#[test]
fn past_the_cap_the_oldest_lines_go_and_the_log_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let store =
        Store::on(Segments::new(dir.path().into(), ()), Cap { segment_bytes: 999, segments: 3 })
            .unwrap();
    let log = store.log(&"api".into(), Source::Build);
    (0..70).for_each(|number| log.info(format!("line {number}")));
    let text = printed(&store, Query::default());
    assert!(text.starts_with("WARNING: Lines may be missing") && text.ends_with("line 69\n"));
    assert!(text.contains("WARNING: The logs passed") && !text.contains("line 0"), "{text}");
    assert_eq!(dir.path().read_dir().unwrap().count(), 6);
    assert!(store.reader().text("quiet").starts_with("WARNING: Lines may be missing"));
    let json = printed(&store, Query { json: true, ..Query::default() });
    let first: serde_json::Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
    assert!(first["message"].as_str().unwrap().starts_with("Lines may be missing"));
}

/// A store whose folder cannot be made until the file in its way is removed.
fn refused(root: &std::path::Path) -> (Store, std::path::PathBuf) {
    let dir = root.join("v1-logs");
    std::fs::write(&dir, "").unwrap();
    (Store::on(Segments::new(dir.clone(), ()), Cap::DISK).unwrap(), dir)
}

#[test]
fn a_disk_that_refuses_loses_nothing() {
    let root = tempfile::tempdir().unwrap();
    let (store, _) = refused(root.path());
    let log = store.log(&"api".into(), Source::Build);
    log.info("kept");
    assert_eq!(store.reader().text("api"), "kept\n");
    assert!(store.reader().text(&Name::tiltfile()).starts_with("WARNING: Cannot write logs to"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stuck_disk_holds_up_only_a_flood() {
    let root = tempfile::tempdir().unwrap();
    let (store, _) = refused(root.path());
    let log = store.log(&"api".into(), Source::Build);
    log.info("before");
    store.reader().flush();
    // The segment is in memory, so holding its lock blocks the writer as a stuck disk does.
    let segment = store.reader().segments.open(0).unwrap();
    let ((locked, is_locked), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    std::thread::spawn(move || {
        let Blob::Memory(text) = &segment.text else { return };
        let _stuck = text.write();
        locked.send(()).unwrap();
        let _ = released.recv();
    });
    is_locked.recv().unwrap();

    let (mut stream, (begun, has_begun)) = (log.stream(), mpsc::channel());
    let flood = tokio::spawn(async move {
        let megabyte = format!("{}\n", "x".repeat(1023)).repeat(1024);
        stream.write(megabyte.as_bytes());
        begun.send(()).unwrap();
        stream.write(megabyte.as_bytes());
    });
    has_begun.recv().unwrap();
    let engine = async move {
        log.run_started(&Run::default());
        log.info("meanwhile");
    };
    tokio::spawn(engine).await.unwrap();
    assert!(!flood.is_finished());

    drop(release);
    flood.await.unwrap();
    let text = store.reader().text("api");
    assert!(text.starts_with("before\n") && text.contains("x\n\nInitial Build\nmeanwhile\nx"));
    assert_eq!(text.matches('x').count(), 2 * 1023 * 1024);
}

#[test]
fn a_mirror_reads_the_same_while_the_disk_refuses_recovers_and_is_emptied() {
    let root = tempfile::tempdir().unwrap();
    let (store, dir) = refused(root.path());
    let (mut feed, mirror) = (Feed::new(store.reader()), Mirror::open(dir.clone()).unwrap());
    let mut mirrored = || {
        feed.catch_up().for_each(|growth| mirror.apply(growth).unwrap());
        let text = mirror.reader().text("api");
        assert!(text == store.reader().text("api"));
        text
    };
    let log = store.log(&"api".into(), Source::Build);
    let mut stream = log.stream();
    stream.write(b"one\n10%");
    assert_eq!(mirrored(), "one\n10%\n");
    stream.write(b"\rtwo\n");
    assert_eq!(mirrored(), "one\ntwo\n");

    std::fs::remove_file(&dir).unwrap();
    log.info(format!("{}\n", "x".repeat(999)).repeat(Cap::MEMORY.segment_bytes / 999));
    log.info("on disk");
    store.reader().flush();
    assert!(dir.join("000001.text").exists());
    assert_eq!(mirror.reader().text("api"), "one\ntwo\n", "it read past lines that it lacks");
    assert!(mirrored().ends_with("x\non disk\n"));

    std::fs::remove_dir_all(&dir).unwrap();
    log.info("deleted");
    assert!(mirrored().ends_with("x\non disk\ndeleted\n"));
}

#[test]
fn sweeping_spares_what_is_in_use() {
    let root = tempfile::tempdir().unwrap();
    let [live, ended, new] = ["live", "ended", "new"].map(|name| root.path().join(name));
    [&live, &ended, &new].iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
    [&live, &ended].iter().for_each(|dir| std::fs::write(dir.join("000000.text"), "").unwrap());
    let _claim = sweep::claim(&live).unwrap();
    sweep::sweep(root.path());
    assert_eq!([live, ended, new].map(|dir| dir.exists()), [true, false, true]);
}

#[test]
fn any_range_reads_the_same_in_both_directions() {
    let dir = Arc::new(tempfile::tempdir().unwrap());
    let cap = Cap { segment_bytes: 150_000, segments: 99 };
    let store = Store::on(Segments::new(dir.path().into(), dir.clone()), cap).unwrap();
    let [loud, quiet] = ["loud", "quiet"].map(|name| store.log(&name.into(), Source::Runtime));
    for number in 0..6000 {
        if number % 1999 == 0 { &quiet } else { &loud }.info(format!("{number}a\n{number}b"));
    }
    store.reader().flush();
    let select = Select { resources: vec!["quiet".into()], ..Select::default() };
    let read = |range, direction| {
        let chunks = store.reader().chunks(&select, range, direction).collect_vec();
        let lines = chunks.iter().flat_map(Chunk::lines);
        lines.map(|(at, line)| (at, line.to_vec())).sorted().collect_vec()
    };
    let all = read(Position::START..Position::END, Direction::Forward);
    assert_eq!(all.len(), 8);
    for (from, to) in (0..8).tuple_combinations() {
        assert_eq!(read(all[from].0..all[to].0, Direction::Backward), all[from..to]);
        let later = all[from].0.after()..all[to].0.after();
        assert_eq!(read(later, Direction::Forward), all[from + 1..=to]);
    }
}

fn output() -> impl Strategy<Value = Vec<u8>> {
    let words = "\n \r \x08 \t \x1b \x1b[ \x1b] \x1bP 31m 0m \x1b[1;32m \x1b[m 2J 3D C @ P K \x07 é 界 \u{9b} a abc abcab cabca";
    let word = prop::sample::select(words.split(' ').map(Vec::from).collect_vec());
    let word = prop_oneof![9 => word, 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec(word, 0..40).prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn output_stays_text(bytes in output()) {
        let text = cleaned(&bytes);
        let allowed = regex::Regex::new(r"^(\x1b\[[0-9;]+m|[\n\t]|\P{Cc})*$").unwrap();
        prop_assert!(allowed.is_match(&text), "{text:?}");
    }

    #[test]
    fn how_writes_are_split_does_not_matter(bytes in output(), size in 1..9usize) {
        let bytes = String::from_utf8_lossy(&bytes).into_owned().into_bytes();
        let secrets = ["abcab", "abcabcabca", "cabca\na"];
        prop_assert_eq!(streamed(&secrets, bytes.chunks(size)), streamed(&secrets, [&bytes[..]]));
    }
}
