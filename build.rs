fn main() {
    // Cargo does not notice a file added to an embedded folder unless it is told to look.
    for folder in ["themes", "testdata/demo"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    // A position-independent executable spends a third of its start on moving 70,000 pointers. So
    // this one has a fixed address, as Go's programs have. Its stack, heap and libraries still move.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
