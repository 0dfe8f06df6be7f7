//! Times one rayon program on rayon's own core and on ours. README.md describes the rows.

#[cfg(feature = "crates")]
mod crates;
mod rows;

use harness::clock::{self, WARM_UP};
use harness::samples::{Fault, Outcome};
use harness::{cores, Bench, Chart, Pool, Request, Role, Suite};
use rows::{checked_fib, fib, Row, IDLE_CPU};
use std::process::ExitCode;
use std::time::Duration;

/// These two call from within `rayon::scope`, and the others from the main thread.
const OURS_INSIDE: &str = "ours-inside";
const RAYON_INSIDE: &str = "rayon-inside";
const CHILI: &str = "chili";
const FORTE: &str = "forte";

/// The sleep before each call of [`IDLE_CPU`].
const PAUSE: Duration = Duration::from_millis(10);

fn main() -> ExitCode {
    if let Some(request) = Request::from_arguments() {
        request.answer(|| sample(&request));
        return ExitCode::SUCCESS;
    }
    let mut pools = cores::pools();
    // They do not take the same calls, so the only peer is rayon's core, called from outside.
    let references = [OURS_INSIDE, RAYON_INSIDE, CHILI, FORTE];
    pools.extend(references.map(|name| Pool::new(name, Role::Reference)));
    harness::main(&Bench {
        suites: vec![Suite {
            name: "rayon",
            rows: rows::all().iter().map(listing).collect(),
            chart: Chart::Grid,
        }],
        pools,
        millis: 40,
        command: |request| cores::command("rayon", "rayon-bench", request),
    })
}

fn listing(row: &Row) -> harness::Row {
    let mut listing = harness::Row::new(row.name, &cores::NAMES);
    if !row.is_only_from_outside {
        listing.pools.extend([OURS_INSIDE, RAYON_INSIDE]);
    }
    if row.fib.is_some() {
        listing.pools.extend([CHILI, FORTE]);
    }
    listing.cpu_of = (row.name == IDLE_CPU).then_some(IDLE_CPU);
    listing
}

fn sample(request: &Request) -> Outcome {
    let row = rows::all().into_iter().find(|row| row.name == request.row);
    let row = row.ok_or_else(|| Fault::Fails("no such row".into()))?;
    let measure = |call: &mut dyn FnMut()| match row.name {
        IDLE_CPU => clock::with_pauses(request.span, 15, || std::thread::sleep(PAUSE), call),
        _ => clock::back_to_back(WARM_UP, request.span, call),
    };
    let mut call = (row.prepare)();
    Ok(match (&*request.pool, row.fib) {
        (OURS_INSIDE | RAYON_INSIDE, _) => rayon::scope(|_| measure(&mut call)),
        (CHILI, Some(n)) => {
            let pool = fib::chili_pool(request.threads);
            measure(&mut checked_fib(n, |n| fib::on_chili(pool, n)))
        }
        #[cfg(feature = "forte")]
        (FORTE, Some(n)) => fib::forte_pool(request.threads)
            .with_worker(|worker| measure(&mut checked_fib(n, |n| fib::forte(worker, n)))),
        (FORTE, _) => return Err(Fault::Missing("it needs the feature `forte`".into())),
        _ => measure(&mut call),
    })
}
