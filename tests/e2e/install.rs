//! The scripts in `packaging/`, from a binary to an installed kilter.

use crate::project::{Project, assert_has};

#[test]
fn the_installer_unpacks_a_release_and_refuses_a_damaged_one() {
    let mut project = Project::new("");
    project.set_env("PACKAGING", concat!(env!("CARGO_MANIFEST_DIR"), "/packaging"));
    project.set_env("KILTER_PREFIX", project.path("my tools").to_str().unwrap());
    let shell = |script| project.sh(script).expect_code(0).stdout;
    // A debug build would take long to compress.
    project.write("small", "#!/bin/sh\nexec \"$KILTER\" \"$@\"\n");
    shell(r#""$PACKAGING/archive" small dist && "$PACKAGING/index" dist "file://$PWD/dist""#);

    assert_has(&shell("sh < dist/install.sh"), "my tools/bin to your PATH");
    assert_has(&shell("'my tools/bin/kilter' --version"), env!("CARGO_PKG_VERSION"));
    let shared = |file| project.read(format!("my tools/share/{file}"));
    assert_has(&shared("man/man1/kilter.1"), r"kilter\-up(1)");
    assert_has(&shared("man/man1/kilter-up.1"), r"\-\-detach");
    assert_has(&shared("bash-completion/completions/kilter"), "KILTER_COMPLETE");
    let sum = &project.read("dist/SHA256SUMS")[..64];
    assert_has(&project.read("dist/kilter.rb"), &format!(".tar.gz\"\n      sha256 \"{sum}\""));

    project.write("my tools/bin/kilter", "older");
    for (damage, expected) in [
        ("echo >> $(ls dist/*.tar.gz)", "does not match its checksum"),
        ("rm dist/*.tar.gz", ".tar.gz failed"),
        (": > dist/SHA256SUMS", "does not list kilter-"),
    ] {
        shell(damage);
        assert_has(&project.sh("sh dist/install.sh").expect_code(1).stderr, expected);
        assert_eq!(shell("ls -A 'my tools/bin' && cat 'my tools/bin/kilter'"), "kilter\nolder");
    }
}
