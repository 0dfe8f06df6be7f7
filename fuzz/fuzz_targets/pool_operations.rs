//! In any sequence of pool operations, each loop runs each index once, on no more threads than
//! allowed, each task runs once, and all of them end.
#![no_main]

use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use forkpool::{chunks_mut, indices, Pool};

/// Keeps one input quick, whatever its length.
const MAX_BYTES: usize = 96;
const MAX_THREADS: usize = 6;
const MAX_DEPTH: usize = 3;

/// The bytes that are yet to be read as operations. Past its end it reads zeros.
#[derive(Clone, Copy)]
struct Script<'a>(&'a [u8]);

impl<'a> Script<'a> {
    fn below(&mut self, bound: usize) -> usize {
        self.take(1)
            .0
            .first()
            .map_or(0, |&byte| usize::from(byte) % bound)
    }

    /// Mostly small, and sometimes large.
    fn size(&mut self) -> usize {
        self.below(256) << self.below(6) >> 2
    }

    fn take(&mut self, count: usize) -> Script<'a> {
        let (taken, rest) = self.0.split_at(count.min(self.0.len()));
        self.0 = rest;
        Script(taken)
    }

    /// The operations to run inside another.
    fn part(&mut self) -> Script<'a> {
        let count = self.below(24);
        self.take(count)
    }
}

/// Runs a loop that calls `also` in each task, and checks it.
fn checked_loop(pool: &Pool, script: &mut Script<'_>, also: impl Fn(usize) + Sync) {
    let (count, grain, width) = (
        script.size(),
        script.below(9),
        script.below(MAX_THREADS) + 1,
    );
    let runs: Vec<_> = (0..count).map(|_| AtomicU8::new(0)).collect();
    let mut each = pool.over(indices(count).with_thread()).max_threads(width);
    if grain > 0 {
        each = each.grain(grain);
    }
    if script.below(4) == 0 {
        each = each.sleep_after();
    }
    if script.below(2) == 1 {
        each = each.nested();
    }
    each.for_each(|(thread, index)| {
        assert!(thread.index() < width);
        runs[index].fetch_add(1, Relaxed);
        also(index);
    });
    assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
}

/// Spawns tasks, each of which joins two halves, and checks them. One of the halves may panic.
fn checked_scope(pool: &Pool, script: &mut Script<'_>, also: impl Fn(usize) + Sync) {
    let (spawns, bad) = (script.size(), script.size());
    let runs: Vec<_> = (0..2 * spawns).map(|_| AtomicU8::new(0)).collect();
    let half = &|index: usize| {
        runs[index].fetch_add(1, Relaxed);
        also(index);
        if index + 1 == bad {
            resume_unwind(Box::new(bad));
        }
    };
    let task = &|i| _ = pool.join(|| half(2 * i), || half(2 * i + 1));
    let scope = || pool.scope(|s| (0..spawns).for_each(|i| s.spawn(move |_| task(i))));
    let payload = catch_unwind(AssertUnwindSafe(scope)).err();
    let panics = (1..=runs.len()).contains(&bad);
    assert_eq!(
        payload.map(|payload| *payload.downcast().unwrap()),
        panics.then_some(bad)
    );
    let allowed = u8::from(!panics)..=1;
    assert!(runs
        .iter()
        .all(|runs| allowed.contains(&runs.load(Relaxed))));
}

/// Where operations run, which limits what they may be.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    MainThread,
    OtherThread,
    Task,
    /// A thread that a task waits for. Joining the workers from there would join that task's.
    BeneathTask,
}

impl Place {
    /// Where the tasks run that are started from here.
    fn task(self) -> Self {
        match self {
            Self::BeneathTask => self,
            _ => Self::Task,
        }
    }
}

fn run(pool: &Pool, mut script: Script<'_>, depth: usize, place: Place) {
    while !script.0.is_empty() && depth < MAX_DEPTH {
        match script.below(20) {
            0 => checked_loop(pool, &mut script, |_| ()),
            1 => {
                let (mut data, chunk) = (vec![0; script.size()], script.size() + 1);
                pool.over(chunks_mut(&mut data, chunk).enumerate())
                    .for_each(|(index, values)| {
                        values.iter_mut().for_each(|value| *value += index + 1)
                    });
                assert!(data
                    .iter()
                    .enumerate()
                    .all(|(at, &value)| value == at / chunk + 1));
            }
            2 => {
                let count = script.size();
                let sum = || {
                    pool.over(indices(count)).map_reduce(
                        || 0.0,
                        |i| 1.0 / (i + 1) as f32,
                        |a, b| a + b,
                    )
                };
                assert_eq!(
                    sum().to_bits(),
                    forkpool::with_max_threads(1, sum).to_bits()
                );
            }
            3 => {
                let count = script.size();
                assert!(pool
                    .over(indices(count))
                    .collect(Box::new)
                    .into_iter()
                    .map(|index| *index)
                    .eq(0..count));
            }
            4 => {
                let (count, bad) = (script.size(), script.size());
                let result = pool.over(indices(count)).try_for_each(|index| {
                    if index == bad {
                        Err(index)
                    } else {
                        Ok(())
                    }
                });
                assert_eq!(result.err(), (bad < count).then_some(bad));
            }
            5 => {
                // The fuzzer's panic hook aborts, and `resume_unwind` goes around it.
                let (count, bad) = (script.size(), script.size());
                let task = |index| {
                    if index == bad {
                        resume_unwind(Box::new(index))
                    }
                };
                let payload =
                    catch_unwind(AssertUnwindSafe(|| pool.parallelize_1d(count, task))).err();
                assert_eq!(
                    payload.map(|payload| *payload.downcast().unwrap()),
                    (bad < count).then_some(bad)
                );
            }
            // A task may be refused this, and that is no fault.
            6 if place != Place::BeneathTask => {
                drop(pool.set_thread_count(script.below(MAX_THREADS) + 1))
            }
            7 if place != Place::BeneathTask => pool.shutdown(),
            8 => {
                let _guard = forkpool::no_pool();
                run(pool, script.part(), depth + 1, place);
            }
            9 => {
                let (inner, at) = (script.part(), script.below(8));
                checked_loop(pool, &mut script, |index| {
                    if index == at {
                        run(pool, inner, depth + 1, place.task())
                    }
                });
            }
            10 => {
                let there = match place {
                    Place::MainThread | Place::OtherThread => Place::OtherThread,
                    Place::Task | Place::BeneathTask => Place::BeneathTask,
                };
                let (theirs, ours) = (script.part(), script.part());
                std::thread::scope(|scope| {
                    scope.spawn(|| run(pool, theirs, depth + 1, there));
                    run(pool, ours, depth + 1, place);
                });
            }
            11 => run(&new_pool(&mut script), script.part(), depth + 1, place),
            12 if place == Place::MainThread => in_child(pool, script.part()),
            14 => {
                let halves = [script.part(), script.part()];
                let half = |which: usize| {
                    run(pool, halves[which], depth + 1, place.task());
                    which
                };
                assert_eq!(pool.join(|| half(0), || half(1)), (0, 1));
            }
            15 => {
                let (inner, at) = (script.part(), script.below(8));
                checked_scope(pool, &mut script, |index| {
                    if index == at {
                        run(pool, inner, depth + 1, place.task())
                    }
                });
            }
            16 => pool.install(|| {
                assert_eq!(forkpool::join(|| 1, || 2), (1, 2));
                run(pool, script.part(), depth + 1, place);
            }),
            17 => {
                let (cap, inner) = (script.below(MAX_THREADS), script.part());
                forkpool::with_max_threads(cap, || run(pool, inner, depth + 1, place));
            }
            18 => {
                let (count, grain) = (script.size(), script.below(9) + 1);
                let boxes = pool
                    .over((0..count).map(Box::new).collect::<Vec<_>>())
                    .grain(grain);
                let all = boxes.tree_reduce(Vec::new, |i| vec![*i], |a, b| [a, b].concat());
                assert!(all.into_iter().eq(0..count));
            }
            _ => std::thread::sleep(Duration::from_micros(script.below(100) as u64)),
        }
    }
}

fn in_child(pool: &Pool, mut script: Script<'_>) {
    // SAFETY: the child uses the pool and the allocator alone, which both survive a fork.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(50);
            while !script.0.is_empty() {
                checked_loop(pool, &mut script, |_| ());
                match script.below(4) {
                    2 => checked_scope(pool, &mut script, |_| ()),
                    0 => pool
                        .set_thread_count(script.below(MAX_THREADS) + 1)
                        .unwrap(),
                    1 => pool.shutdown(),
                    _ => {}
                }
            }
            libc::_exit(0);
        }
        let mut status = 0;
        while libc::waitpid(child, &mut status, 0) < 0 {
            assert_eq!(
                std::io::Error::last_os_error().kind(),
                std::io::ErrorKind::Interrupted
            );
        }
        assert_eq!(status, 0, "the forked child");
    }
}

fn new_pool(script: &mut Script<'_>) -> Pool {
    let spin_time = Duration::from_micros(script.below(3) as u64 * 30);
    Pool::builder()
        .threads(script.below(MAX_THREADS) + 1)
        .spin_time(spin_time)
        .build()
        .unwrap()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut script = Script(data).take(MAX_BYTES);
    let pool = new_pool(&mut script);
    run(&pool, script, 0, Place::MainThread);
});
