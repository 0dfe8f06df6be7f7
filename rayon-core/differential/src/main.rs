//! The differential test. `run` builds this program on each core, and starts it as `compare`.

mod compare;
mod exceptions;
mod generate;
mod interpret;
mod order;
mod pools;
mod program;
mod scope;

use std::num::ParseIntError;
use std::process::ExitCode;
use std::time::Duration;

use compare::compare;
use generate::generate;

/// A program needs a tenth of a second at most, on an idle machine.
const WATCHDOG: Duration = Duration::from_secs(10);
/// A failure may need a certain timing, so a single seed is tried many times.
const REPLAYS: usize = 100;

fn run(seed: u64) {
    std::thread::spawn(|| {
        std::thread::sleep(WATCHDOG);
        pools::require(false, "it did not end");
    });
    let program = Box::leak(Box::new(generate(seed)));
    println!("{}", interpret::interpret(program));
}

fn main() -> Result<ExitCode, ParseIntError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    Ok(
        match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
            ["run", seed] => {
                run(seed.parse()?);
                ExitCode::SUCCESS
            }
            ["compare", stock, ours, seeds] => match seeds.split_once("..") {
                Some((first, end)) => compare(stock, ours, first.parse()?..end.parse()?),
                None => {
                    let seed = seeds.parse()?;
                    println!("{}", generate(seed));
                    compare(stock, ours, std::iter::repeat_n(seed, REPLAYS))
                }
            },
            _ => {
                eprintln!("usage: rayon-core/differential/run FIRST..END | SEED");
                ExitCode::from(2)
            }
        },
    )
}
