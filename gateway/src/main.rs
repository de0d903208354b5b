use std::process::ExitCode;

/// Unlike the system's, it gives memory back after a peak of streams.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    stillhere::cli::main().unwrap_or_else(|error| {
        eprintln!("stillhere: {error:#}");
        ExitCode::FAILURE
    })
}
