//! A forecast affects only speed. Timing decides which one a loop gets, so these tests plant it.

use super::{Request, Team};
use crate::schedule::{Outcome, Outlook};

/// Gives the first slot the history that makes it expect `outlook` of `request`.
pub(super) fn plant(team: &Team, request: &Request<'_>, outlook: Outlook) {
    let place = team.0.board.place(Some(0), request);
    let mut forecast = place.forecasts().get(request.task.code(), request.items);
    while forecast.outlook() != outlook {
        let nanos = if outlook == Outlook::Brief {
            8
        } else {
            1 << 20
        };
        forecast = forecast.after(Outcome {
            nanos: forecast.wants_timing().then_some(nanos),
            helped: false,
            balanced: outlook == Outlook::Even,
        });
    }
    place.forecasts().put(forecast);
}

#[cfg(not(any(loom, target_family = "wasm")))]
mod on_threads {
    use std::ops::Range;
    use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
    use std::time::{Duration, Instant};

    use super::super::{Config, Lifeline, Spin, Staffing, Task, Thread};
    use super::*;

    const THREADS: usize = 4;

    /// Its workers never sleep, since a job is brief only while they are awake.
    fn team() -> Team {
        static WORD: AtomicU32 = AtomicU32::new(0);
        Team::new(Config {
            threads: THREADS,
            cores: THREADS,
            spin: Spin {
                longest: u64::MAX,
                shortest: u64::MAX,
            },
            staffing: Staffing::Own {
                name: String::new(),
                stack_size: 1 << 20,
                prepare: Box::new(|_| ()),
            },
            lifeline: Lifeline {
                word: &WORD,
                value: 0,
            },
        })
    }

    /// Runs a job in which the items that `wait` go on only when all have started.
    fn run(team: &Team, outlook: Outlook, items: usize, waits: fn(usize) -> bool) {
        let (started, deadline) = (AtomicUsize::new(0), Duration::from_secs(30));
        let body = |run: Range<usize>, _: Thread| {
            for index in run {
                started.fetch_add(1, Relaxed);
                let since = Instant::now();
                while waits(index) && started.load(Relaxed) < items {
                    assert!(since.elapsed() < deadline, "{outlook:?}: no help came");
                    std::thread::yield_now();
                }
            }
        };
        let request = Request {
            task: Task::new(&body),
            items,
            width: THREADS.min(items),
            spin_after: true,
            merges: false,
        };
        plant(team, &request, outlook);
        // SAFETY: this thread is the team's only caller.
        unsafe { team.run(Some(0), request) }.unwrap();
        assert_eq!(started.load(Relaxed), items);
        let posted = team.0.board.place(Some(0), &request).read(0).unwrap();
        assert_eq!(posted.outlook, outlook);
    }

    fn after_a_long_history(items: usize, waits: fn(usize) -> bool) {
        let team = team();
        for outlook in [Outlook::Brief, Outlook::Even] {
            (0..100).for_each(|_| run(&team, outlook, items, |_| false));
            run(&team, outlook, items, waits);
        }
        let workers = team.workers();
        drop(team);
        workers.join();
    }

    #[test]
    fn the_first_item_of_a_brief_or_even_job_may_wait_for_all_the_others() {
        for items in [2, 33, 1000] {
            after_a_long_history(items, |index| index == 0);
        }
    }

    #[test]
    fn a_brief_or_even_job_that_lasts_gets_every_thread() {
        after_a_long_history(THREADS, |_| true);
    }
}
