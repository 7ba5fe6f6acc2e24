//! What depends on hearing a file being closed.

use std::io::Write;

use super::*;

#[test]
fn a_burst_lasts_while_its_file_is_open() {
    for (mode, file, setup) in [
        (Mode::Native, "src/app", "touch src/app"),
        (Mode::Native, "src/new/app", ""),
        (Mode::FsEvents, "src/app", ""),
    ] {
        let mut fixture = Fixture::new(mode, &format!("mkdir src; {setup}")).watch(&["src"]);
        let path = fixture.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut writer = fs::File::create(path).unwrap();
        writer.write_all(b"half").unwrap();
        // This watch settles twenty debounces later, which shows that the first one had its chance.
        let clock = fixture.spec(&["clock"], &[]);
        fixture.set("clock", WatchSpec { debounce: Some(Duration::from_millis(200)), ..clock });
        fixture.sh("mkdir clock");
        let settled = |notice| match notice {
            Notice::Settled(key, ..) => Some(key),
            _ => None,
        };
        assert_eq!(fixture.notices.iter().flatten().find_map(settled), Some(key("clock")));
        drop(writer);
        fixture.changing.insert(key("resource"));
        fixture.expect("", [file]);
    }
}

#[test]
fn a_write_that_opens_nothing_is_not_waited_for() {
    let mut fixture = Fixture::new(Mode::Native, "echo 1 > file").watch(&["file"]);
    let path = std::ffi::CString::new(fixture.root.join("file").to_str().unwrap()).unwrap();
    // SAFETY: the string outlives the call.
    assert_eq!(unsafe { libc::truncate(path.as_ptr(), 0) }, 0);
    fixture.expect("", ["file"]);
}

#[test]
fn an_edit_and_its_undo_are_a_change() {
    let mut fixture = Fixture::new(Mode::Native, "echo 1 > file").watch(&["file"]);
    for _ in 0..20 {
        fixture.expect("echo 2 > file; echo 1 > file", ["file"]);
    }
}

#[test]
fn a_run_that_may_have_seen_half_a_file_is_followed_by_another() {
    let mut fixture = Fixture::new(Mode::Native, "echo 1 > file").watch(&["file"]);
    let mut writer = fs::File::create(fixture.root.join("file")).unwrap();
    fixture.watcher.run_begins(&"resource".into());
    fixture.flush();
    writer.write_all(b"1\n").unwrap();
    drop(writer);
    fixture.expect("", ["file"]);
}

#[test]
fn ignored_trees_are_not_watched() {
    use std::os::unix::fs::MetadataExt;
    let fixture = Fixture::new(Mode::Native, "mkdir -p src modules/a");
    fixture.set("resource", fixture.spec(&["."], &["modules"]));
    let is_watched = |dir| {
        let inode = format!(" ino:{:x} ", fixture.root.join(dir).metadata().unwrap().ino());
        let descriptors = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
        descriptors.flat_map(|it| fs::read_to_string(it.path())).any(|it| it.contains(&inode))
    };
    assert_eq!(["src", "modules", "modules/a"].map(is_watched), [true, false, false]);
}
