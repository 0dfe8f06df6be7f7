//! A forecast affects only speed. Timing decides which one a loop gets, so these tests plant it.

use super::{Request, Team};
use crate::schedule::{Effort, Outcome, Outlook};

/// Gives the first slot the history that makes it expect `outlook` of `request`: `Brief` or `Even(0)`.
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
            effort: (outlook != Outlook::Brief).then_some(Effort {
                share: 1,
                ran: 1,
                helped: true,
                nanos: 0,
                lag: 0,
            }),
        });
    }
    place.forecasts().put(forecast);
}

#[cfg(not(any(loom, target_family = "wasm")))]
mod on_threads {
    use std::ops::Range;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::time::{Duration, Instant};

    use super::super::fixtures::{dismiss, new_team, own_threads};
    use super::super::slot::Job;
    use super::super::{Task, Thread};
    use super::*;

    const THREADS: usize = 4;

    /// Its workers never sleep, since a job is brief only while they are awake.
    fn team(cores: usize) -> Team {
        new_team(THREADS, cores, u64::MAX, own_threads(""))
    }

    fn until(holds: impl Fn() -> bool) {
        let since = Instant::now();
        while !holds() {
            assert!(since.elapsed() < Duration::from_secs(30), "no help came");
            std::thread::yield_now();
        }
    }

    fn request(body: &(impl Fn(Range<usize>, Thread) + Sync), items: usize) -> Request<'_> {
        Request {
            task: Task::new(body),
            items,
            width: THREADS.min(items),
            spin_after: true,
            merges: false,
        }
    }

    /// Runs a job, perhaps with a `planted` outlook, and returns its notice.
    fn post(
        team: &Team,
        body: &(impl Fn(Range<usize>, Thread) + Sync),
        items: usize,
        planted: Option<Outlook>,
    ) -> Job {
        let request = request(body, items);
        planted.inspect(|&outlook| plant(team, &request, outlook));
        // SAFETY: this thread is the team's only caller.
        unsafe { team.run(Some(0), request) }.unwrap();
        team.0.board.place(Some(0), &request).read(0).unwrap()
    }

    /// Runs a job in which the items that `wait` go on only when all have started.
    fn run(team: &Team, outlook: Outlook, items: usize, waits: fn(usize) -> bool) {
        let started = AtomicUsize::new(0);
        let body = |run: Range<usize>, _: Thread| {
            for index in run {
                started.fetch_add(1, Relaxed);
                until(|| !waits(index) || started.load(Relaxed) == items);
            }
        };
        assert_eq!(post(team, &body, items, Some(outlook)).outlook, outlook);
        assert_eq!(started.load(Relaxed), items);
    }

    fn after_a_long_history(items: usize, waits: fn(usize) -> bool) {
        let team = team(THREADS);
        for outlook in [Outlook::Brief, Outlook::Even(0)] {
            (0..100).for_each(|_| run(&team, outlook, items, |_| false));
            run(&team, outlook, items, waits);
        }
        dismiss(team);
    }

    #[test]
    fn the_first_item_of_a_brief_or_even_job_may_wait_for_all_the_others() {
        for items in [2, 33, 1000] {
            after_a_long_history(items, |index| index == 0);
        }
    }

    #[test]
    fn a_slow_caller_gets_a_smaller_share_and_a_quick_one_a_larger() {
        const ITEMS: usize = 4 * THREADS;
        // A slow thread is stuck in its first run until the others have started every item.
        for (caller_is_slow, share) in [(true, 2), (false, 6)] {
            let team = team(THREADS);
            let callers = (0..200).map(|_| {
                let [started, stuck] = [0, 0].map(AtomicUsize::new);
                let body = |run: Range<usize>, thread: Thread| {
                    started.fetch_add(run.len(), Relaxed);
                    if (thread.index() == 0) == caller_is_slow {
                        stuck.store(1, Relaxed);
                        until(|| started.load(Relaxed) == ITEMS);
                    } else {
                        until(|| stuck.load(Relaxed) == 1);
                    }
                };
                post(&team, &body, ITEMS, None).plan.callers
            });
            assert!({ callers }.any(|callers| callers == share));
            dismiss(team);
        }
    }

    #[test]
    fn a_loop_is_no_longer_even_once_the_workers_have_ended_long_before_the_caller() {
        let (team, ended) = (team(THREADS), AtomicUsize::new(0));
        let body = |run: Range<usize>, _: Thread| {
            if run.start == 0 {
                until(|| ended.load(Relaxed) % THREADS == THREADS - 1);
                std::thread::sleep(Duration::from_millis(300));
            }
            ended.fetch_add(run.len(), Relaxed);
        };
        post(&team, &body, THREADS, Some(Outlook::Even(0)));
        assert_eq!(post(&team, &body, THREADS, None).outlook, Outlook::Unknown);
        dismiss(team);
    }

    /// The models cannot show this: their teams have room for overlapping jobs from the start.
    #[test]
    fn a_teams_first_job_gets_every_thread_in_any_slot() {
        for (cores, slot) in [(THREADS, Some(1)), (THREADS, None), (1, Some(1)), (1, None)] {
            let (team, started) = (team(cores), AtomicUsize::new(0));
            let body = |run: Range<usize>, _: Thread| {
                started.fetch_add(run.len(), Relaxed);
                until(|| started.load(Relaxed) == THREADS);
            };
            // SAFETY: this thread is the team's only caller.
            unsafe { team.run(slot, request(&body, THREADS)) }.unwrap();
            dismiss(team);
        }
    }

    #[test]
    fn an_even_job_that_lasts_has_an_item_for_each_surplus_thread() {
        let team = team(THREADS / 2);
        (0..10).for_each(|_| run(&team, Outlook::Even(0), THREADS, |_| true));
        dismiss(team);
    }

    #[test]
    fn a_brief_or_even_job_that_lasts_gets_every_thread() {
        after_a_long_history(THREADS, |_| true);
    }
}
