//! Loads a folder of JPEG and PNG pictures in worker processes, with its sub-folders as classes.
//!
//! Usage: `cargo run --release --features loader --example loader -- --epochs N --workers W [FOLDER]`
//!
//! With no folder it draws some pictures of its own. It exits with 1 if a picture cannot be read.

#[cfg(target_os = "linux")]
mod arguments;
#[cfg(target_os = "linux")]
mod folder;
#[cfg(target_os = "linux")]
mod picture;
#[cfg(all(target_os = "linux", test))]
mod tests;
#[cfg(target_os = "linux")]
mod train;

use std::process::ExitCode;

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("the loader needs Linux");
    ExitCode::FAILURE
}

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    match arguments::Arguments::parse(std::env::args_os().skip(1)) {
        Ok(Some(arguments)) => train::run(arguments).unwrap_or_else(|error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }),
        Ok(None) => {
            println!("{}", arguments::USAGE);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}\n{}", arguments::USAGE);
            ExitCode::from(2)
        }
    }
}
