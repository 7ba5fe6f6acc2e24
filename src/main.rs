#[global_allocator]
static ALLOCATOR: kilter::Allocator = kilter::Allocator;

fn main() -> std::process::ExitCode {
    kilter::main()
}
