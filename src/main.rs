fn main() -> std::process::ExitCode {
    kilter::process::run_if_helper();
    kilter::cli::main()
}
