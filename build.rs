//! Cargo does not notice a file added to an embedded folder unless it is told to look.

fn main() {
    for folder in ["themes", "testdata/demo"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
