//! For the tests that keep a generated file of the repository current.

use std::{fs, path::Path};

/// Fails unless the file holds this text. As for snapshots, `INSTA_UPDATE=always` rewrites it instead.
#[track_caller]
pub fn assert_current(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, text).unwrap();
    }
    let is_current = fs::read_to_string(&path).is_ok_and(|kept| kept == text);
    assert!(is_current, "{file} is out of date: run this test with INSTA_UPDATE=always");
}
