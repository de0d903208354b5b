use std::process::ExitCode;

fn main() -> ExitCode {
    stillhere::cli::main().unwrap_or_else(|error| {
        eprintln!("stillhere: {error:#}");
        ExitCode::FAILURE
    })
}
