use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    stillhere::cli::main().unwrap_or_else(|error| {
        eprintln!("stillhere: {error:#}");
        ExitCode::FAILURE
    })
}
