//! Counts the scheduler's shared cache lines and wake-ups on simulated machines, and checks that they
//! do not grow with the pool. Run it with `scripts/wide-machines`; `docs/internals/wide-machines.md`
//! has the method.

mod allocator;
mod cache;
mod measure;
mod rules;
mod scenarios;
mod simulation;
mod times;

use std::process::ExitCode;

use measure::{measure, Row, Spread};
use scenarios::SCENARIOS;

const CORES: [usize; 3] = [16, 64, 128];

const HEADER: &str = "\
| Call | Cores | Caller touches | Caller writes | Worker touches | Worker writes | Writers of a line \
| Take part | Awake | Woken | Wake depth | Model µs |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

fn markdown(row: &Row) -> String {
    let cell = |Spread { median, most }| match median == most {
        true => format!("{median}"),
        false => format!("{median} ({most})"),
    };
    let counts = [
        row.caller_touches,
        row.caller_writes,
        row.worker_touches,
        row.worker_writes,
        row.writers,
        row.taking_part,
        row.awake,
        row.woken,
        row.wake_depth,
    ];
    format!(
        "| {} | {} | {} | {:.1} |",
        if row.cores == CORES[0] {
            row.scenario
        } else {
            ""
        },
        row.cores,
        counts.map(cell).join(" | "),
        row.nanos.median as f64 / 1000.0
    )
}

fn main() -> ExitCode {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let chosen = || SCENARIOS.iter().filter(|one| one.name.contains(&filter));
    if chosen().next().is_none() {
        let names = Vec::from_iter(SCENARIOS.iter().map(|one| one.name));
        eprintln!("No call's name contains '{filter}'. The names are: {names:#?}");
        return ExitCode::from(2);
    }
    println!("{HEADER}");
    let rows = chosen().flat_map(|scenario| CORES.map(|cores| measure(scenario, cores)));
    let rows = Vec::from_iter(rows.inspect(|row| println!("{}", markdown(row))));
    let violations = rules::violations(&rows);
    for violation in &violations {
        eprintln!("error: {violation}");
    }
    ExitCode::from(u8::from(!violations.is_empty()))
}
