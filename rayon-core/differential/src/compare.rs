//! Runs each seed's program on both cores, in a process of its own, and reports the differences.

use std::process::{Command, ExitCode, Stdio};

use crate::generate::generate;

/// Each hang costs a whole watchdog, so a broken core is not tried on every seed.
const MOST_FAILURES: usize = 20;

/// What the program printed if it ended well, or else how it failed.
fn outcome(executable: &str, seed: u64) -> Result<String, String> {
    let mut command = Command::new(executable);
    let switch = u8::from(generate(seed).waiters_take_jobs);
    command
        .args(["run", &seed.to_string()])
        .env("FORKPOOL_WAITERS_TAKE_JOBS", switch.to_string())
        .stderr(Stdio::inherit());
    let output = command.output().expect("the executable should start");
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(format!("{text} ({})", output.status))
    }
}

pub fn compare(stock: &str, ours: &str, seeds: impl Iterator<Item = u64>) -> ExitCode {
    let (mut same, mut skipped, mut failures) = (0, 0, Vec::new());
    for seed in seeds {
        match outcome(stock, seed) {
            Err(failure) => {
                println!("seed {seed} is skipped, since on rayon {failure}");
                skipped += 1;
            }
            Ok(expected) => match outcome(ours, seed) {
                Ok(result) if result == expected => same += 1,
                Ok(result) | Err(result) => {
                    println!("seed {seed}: {result}; rayon gave {expected}");
                    failures.push(seed);
                }
            },
        }
        if failures.len() + skipped == MOST_FAILURES {
            break;
        }
    }
    println!(
        "{same} the same, {} different, {skipped} skipped",
        failures.len()
    );
    if let Some(&seed) = failures
        .iter()
        .min_by_key(|&&seed| generate(seed).root.size())
    {
        println!("\nThe smallest that differs:\n{}", generate(seed));
        println!("Replay it with: rayon-core/differential/run {seed}");
        return ExitCode::FAILURE;
    }
    if same == 0 || 100 * skipped > same {
        println!("Too few programs ended on rayon for this run to show anything.");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
