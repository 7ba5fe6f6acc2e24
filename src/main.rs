#[global_allocator]
static ALLOCATOR: kilter::tiltfile::Allocator = kilter::tiltfile::Allocator;

fn main() -> std::process::ExitCode {
    kilter::process::serve_if_fork_server();
    kilter::tiltfile::serve_if_worker();
    kilter::cli::main()
}
