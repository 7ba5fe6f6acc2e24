fn main() {
    kilter::process::run_if_helper();
}
