//! Builds the programs and libraries that the chosen cells need, with the script `build`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// What a program's threads come from.
#[derive(Clone, Copy)]
pub enum Side {
    Ours,
    LastRelease,
    /// rayon's own core.
    Rayon,
}

/// The path of a package of the comparison `benches/BENCH`, which is built once in a run.
pub fn build(bench: &'static str, side: Side, package: &'static str) -> Result<String, String> {
    static BUILT: Mutex<BTreeMap<[&str; 3], String>> = Mutex::new(BTreeMap::new());
    let side = match side {
        Side::Ours => "ours",
        Side::LastRelease => "last-release",
        Side::Rayon => "rayon",
    };
    let arguments = [bench, side, package];
    let mut built = BUILT.lock().expect("no build panics");
    if let Some(path) = built.get(&arguments) {
        return Ok(path.clone());
    }
    eprintln!("building {package}: {side}");
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/build"));
    let path = output_of(script.args(arguments))?;
    Ok(built.entry(arguments).or_insert(path).clone())
}

/// Runs a command, and returns the line that it prints.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    match command.stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
        }
        Ok(output) => Err(format!("{command:?}: {}", output.status)),
        Err(error) => Err(format!("{command:?}: {error}")),
    }
}

/// The path of forkpool's C library.
pub fn c_library(side: Side) -> Result<String, String> {
    build("peers", side, "forkpool-capi")
}
