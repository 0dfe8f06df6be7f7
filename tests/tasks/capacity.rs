//! No depth of recursion or number of spawns overflows a queue, and a warm join allocates nothing.

use forkpool::{join, set_thread_count, Pool};

use crate::shapes::{stolen_join, Event, Meeting, Shape};
use crate::support::*;

const DEPTH: usize = 5000;
const STACK: usize = 128 << 20;

/// Runs `body` where the caller and the workers have room for [`DEPTH`] joins.
fn on_large_stacks(threads: usize, body: impl FnOnce() + Send) {
    let pool = Pool::builder()
        .threads(threads)
        .stack_size(STACK)
        .build()
        .unwrap();
    std::thread::scope(|s| {
        let thread = std::thread::Builder::new().stack_size(STACK);
        thread.spawn_scoped(s, || pool.install(body)).unwrap();
    });
}

/// Leaves a second half pending at each level, and returns how many ran.
fn descend(depth: usize, bottom: &(dyn Fn() + Sync)) -> usize {
    if depth == 0 {
        bottom();
        return 0;
    }
    let (below, here) = join(|| descend(depth - 1, bottom), || 1);
    below + here
}

fn fibonacci(n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let (a, b) = join(|| fibonacci(n - 1), || fibonacci(n - 2));
    a + b
}

isolated! {
    fn joins_may_nest_thousands_deep_on_either_side() {
        fn rightwards(depth: usize) -> usize {
            match depth {
                0 => 0,
                _ => join(|| (), || rightwards(depth - 1)).1 + 1,
            }
        }
        for threads in [1, 2, 4] {
            on_large_stacks(threads, || {
                assert_eq!(descend(DEPTH, &|| ()), DEPTH);
                assert_eq!(rightwards(DEPTH), DEPTH);
            });
        }
    }

    fn halves_may_talk_beneath_thousands_of_pending_ones() {
        on_large_stacks(2, || {
            let (reached, meeting) = (Event::default(), Meeting::of(2));
            let first = || {
                reached.set();
                meeting.attend("the first half");
            };
            let bottom = || _ = join(first, || meeting.attend("the second half"));
            // The only worker is kept busy, so that every pending half stays in the queue.
            let (ran, ()) = stolen_join(|| descend(DEPTH, &bottom), || reached.wait("the bottom"));
            assert_eq!(ran, DEPTH);
        });
    }

    fn scopes_and_nested_loops_may_nest_hundreds_deep() {
        fn nest(shape: Shape, depth: usize) {
            shape.run(2, &|i| match (i, depth) {
                (0, 0) => shape.assert_each_once(100),
                (0, _) => nest(shape, depth - 1),
                _ => {}
            });
        }
        on_large_stacks(3, || Shape::each(|shape| nest(shape, 300)));
    }

    fn a_scope_takes_any_number_of_spawns_on_an_ordinary_stack() {
        for threads in [1, 2, 4] {
            set_thread_count(threads).unwrap();
            Shape::FlatScope.assert_each_once(100_000);
            Shape::SpawnChain.assert_each_once(100_000);
        }
    }

    fn spawns_pile_up_while_every_worker_is_busy() {
        set_thread_count(2).unwrap();
        let done = Event::default();
        let spawn = || {
            Shape::FlatScope.assert_each_once(100_000);
            done.set();
        };
        stolen_join(spawn, || done.wait("the scope ends"));
    }

    fn a_warm_join_allocates_nothing() {
        for threads in [1, 2, 4] {
            set_thread_count(threads).unwrap();
            Shape::JoinTree.meet(threads, || ());
            // Several tries, because the test harness's own thread may still be allocating.
            wait_until("30,000 joins allocate nothing", || {
                let before = Counting::calls();
                for _ in 0..50 {
                    assert_eq!(fibonacci(14), 377);
                    if threads > 1 {
                        assert_eq!(stolen_join(|| fibonacci(8), || fibonacci(9)), (21, 34));
                    }
                }
                Counting::calls() == before
            });
        }
    }

    fn repeated_scopes_take_no_more_memory() {
        set_thread_count(3).unwrap();
        let rounds = |count| {
            Shape::ALL
                .repeat(count)
                .iter()
                .for_each(|s| s.assert_each_once(500))
        };
        rounds(5);
        let before = Counting::live_bytes();
        rounds(50);
        // A leak of one word for each task would be well over a megabyte.
        assert!(Counting::live_bytes() < before + 200_000);
    }
}
