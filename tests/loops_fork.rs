//! The safe loops, scratch and `ForkLocal` in forked children.
#![allow(unsafe_code)]

mod support;

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use forkpool::*;
use support::{in_child, isolated, wait_until, Child, Ending};

const GRAIN: usize = 8;
const SIZES: [usize; 7] = [0, 1, 2, GRAIN - 1, GRAIN, GRAIN + 1, 1500];

/// Calls a function of the global pool, or the method of the same name.
macro_rules! on {
    ($pool:expr, $name:ident($($argument:expr),*)) => {
        match $pool {
            Some(pool) => pool.$name($($argument),*),
            None => forkpool::$name($($argument),*),
        }
    };
}

/// One way to start loops. With no pool, it uses the free functions.
#[derive(Clone, Copy)]
struct Entry<'p> {
    pool: Option<&'p Pool>,
    grain: usize,
    size: usize,
}

impl<'p> Entry<'p> {
    fn over<I: Items>(self, source: Source<I>) -> Loop<'p, I> {
        on!(self.pool, over(source)).grain(self.grain)
    }

    /// Asserts that `run` reports each number below the size once.
    #[track_caller]
    fn covers(self, run: impl FnOnce(&(dyn Fn(usize) + Sync))) {
        let seen = Mutex::new(Vec::new());
        run(&|number| seen.lock().unwrap().push(number));
        let mut seen = seen.into_inner().unwrap();
        seen.sort();
        assert!(seen.into_iter().eq(0..self.size), "size {}", self.size);
    }

    /// Runs an indexed source in each way. `number` tells which item it was given.
    #[track_caller]
    fn way<I: Indexed>(
        self,
        way: usize,
        source: Source<I>,
        number: impl Fn(I::Item) -> usize + Sync,
    ) {
        let ready = self.over(source);
        self.covers(|report| match way {
            0 => ready.for_each(|item| report(number(item))),
            1 => {
                let last = |number| {
                    if number + 1 == self.size {
                        Err(number)
                    } else {
                        Ok(())
                    }
                };
                let result = ready.try_for_each(|item| {
                    let number = number(item);
                    report(number);
                    last(number)
                });
                assert_eq!(result.err(), self.size.checked_sub(1));
            }
            2 => ready.collect(number).into_iter().for_each(report),
            _ => {
                let join = |left: Vec<_>, right| [left, right].concat();
                let all = ready.map_reduce(Vec::new, |item| vec![number(item)], join);
                all.into_iter().for_each(report);
            }
        });
    }

    fn sources(self, way: usize) {
        let n = self.size;
        let mut data: Vec<usize> = (0..n).collect();
        let mut pairs: Vec<usize> = (0..2 * n).map(|i| i / 2).collect();
        self.way(way, indices(n).with_thread(), |(_, i)| i);
        self.way(way, grid([1, n, 1]), |[_, i, _]| i);
        self.way(way, tiles([2 * n, 3], [2, 4]), |tile| tile.start()[0] / 2);
        self.way(
            way,
            elements_mut(&mut data).zip(chunks(&pairs, 2)),
            |(x, pair)| *x & pair[1],
        );
        self.way(
            way,
            chunks_mut(&mut pairs, 2).zip(elements(&data)),
            |(pair, x)| x & pair[1],
        );
        self.way(way, rows(&pairs, [n, 1], 2).enumerate(), |(i, row)| {
            i & row[0]
        });
        self.way(way, rows_mut(&mut pairs, [n, 1], 2), |row| row[0]);
        self.way(way, tiles_mut(&mut pairs, [n, 2], 2, [1, 2]), |tile| {
            tile[[0, 1]]
        });
        #[cfg(feature = "ndarray")]
        {
            let axis = ndarray::Axis(0);
            let both = axis_chunks_mut(&mut data, axis, 1).zip(array_tiles(&pairs, 2));
            self.way(way, both, |(x, pair)| x[0] & pair[1]);
            let both = array_tiles_mut(&mut data, 1).zip(axis_chunks(&pairs, axis, 2));
            self.way(way, both, |(x, pair)| x[0] & pair[1]);
        }
    }

    fn fronts_and_controls(self) {
        static SCRATCH: Scratch<usize> = Scratch::new(|| 0);
        let (n, pool) = (self.size, self.pool);
        self.covers(|report| on!(pool, parallelize_1d(n, report)));
        self.covers(|report| {
            on!(
                pool,
                parallelize_1d_tile_1d(n, 3, |at, len| (at..at + len).for_each(report))
            );
        });
        self.covers(|report| {
            on!(
                pool,
                parallelize_chunks_mut(&mut vec![0; n], 1, |i, _| report(i))
            )
        });
        self.covers(|report| {
            self.over(dynamic_tiles([n], [1]))
                .for_each(|tile| tile.range(0).for_each(report));
        });
        self.covers(|report| {
            // SAFETY: the task has no floats.
            let ready = unsafe { self.over(indices(n)).flush_denormals() };
            ready.max_threads(2).sleep_after().for_each(|i| {
                let mut held = SCRATCH.checkout();
                *held = i;
                report(*held);
            });
        });
        self.covers(|report| with_max_threads(2, || self.over(indices(n)).for_each(report)));
        self.covers(|report| {
            let _guard = no_pool();
            self.over(indices(n)).for_each(report);
        });
    }
}

/// Tries every entry point here, in a child and in a grandchild, on a pool of three threads.
fn every_entry_point(pool: Option<&Pool>, generations: usize) {
    for (size, grain) in SIZES
        .into_iter()
        .flat_map(|size| [(size, 1), (size, GRAIN)])
    {
        let entry = Entry { pool, grain, size };
        entry.fronts_and_controls();
        (0..4).for_each(|way| entry.sources(way));
    }

    let helped = AtomicBool::new(false);
    on!(pool, over(indices(3).with_thread())).for_each(|(thread, i)| {
        assert_eq!(thread.width(), 3);
        helped.fetch_or(i > 0, SeqCst);
        wait_until("a worker took part", || helped.load(SeqCst));
    });
    if generations > 0 {
        in_child(|| every_entry_point(pool, generations - 1));
    }
}

/// Runs `body` while two other threads repeat `work`.
fn while_busy(work: impl Fn() + Sync, body: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let stopped = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&stopped);
        for _ in 0..2 {
            scope.spawn(|| {
                while !stopped.load(SeqCst) {
                    work()
                }
            });
        }
        body();
    });
}

isolated! {
    fn every_entry_point_works_in_a_child_on_the_global_pool() {
        set_thread_count(3).unwrap();
        every_entry_point(None, 2);
    }

    fn every_entry_point_works_in_a_child_on_an_owned_pool() {
        every_entry_point(Some(&Pool::new(3).unwrap()), 2);
    }

    fn a_float_sum_is_the_same_to_the_bit_in_a_child() {
        let sum = || {
            over(indices(50_000)).map_reduce(|| 0.0, |i| (i as f32).sin() * i as f32, |a, b| a + b)
        };
        set_thread_count(2).unwrap();
        let expected = sum().to_bits();
        for threads in [2, 1, 5] {
            in_child(|| {
                set_thread_count(threads).unwrap();
                assert_eq!(sum().to_bits(), expected);
            });
        }
    }

    fn a_child_leaks_the_scratch_that_it_inherits() {
        let token = Arc::new(());
        let mut scratch = Scratch::new(|| (std::process::id(), token.clone()));
        drop((scratch.checkout(), scratch.checkout()));
        in_child(|| assert_eq!(scratch.drain().count(), 0));
        let held = scratch.checkout();
        in_child(|| {
            assert_eq!(scratch.checkout().0, std::process::id());
            drop(held);
            let both = [scratch.checkout(), scratch.checkout()];
            assert_eq!(both.map(|buffer| buffer.0), [std::process::id(); 2]);
        });
        in_child(|| {
            drop(scratch.checkout());
            scratch.clear();
            assert_eq!(Arc::strong_count(&token), 3);
        });
    }

    fn scratch_works_in_children_forked_in_the_middle_of_checkouts() {
        let scratch = Scratch::new(std::process::id);
        while_busy(
            || drop((scratch.checkout(), scratch.checkout())),
            || {
                for _ in 0..50 {
                    in_child(|| assert_eq!(*scratch.checkout(), std::process::id()));
                }
            },
        );
    }

    fn a_guard_outlives_the_stack_that_its_scratch_was_on() {
        let scratch = Scratch::new(|| 7);
        let (mut held, address) = (scratch.checkout(), std::ptr::from_ref(&scratch) as usize);
        let len = size_of_val(&scratch);
        *held += 1;
        let fork = || {
            in_child(|| {
                // What a thread that the child started could do, having been given that stack.
                // SAFETY: the thread that owns the memory does not exist in the child.
                unsafe { (address as *mut u8).write_bytes(0xa5, len) };
                assert_eq!(*black_box(held), 8);
            })
        };
        thread::scope(|scope| _ = scope.spawn(fork));
    }

    fn a_child_leaks_a_fork_local_value_and_builds_its_own() {
        let token = Arc::new(());
        let mut cell = ForkLocal::new();
        cell.get_or_init(|| (0, token.clone()));
        in_child(|| assert!(cell.get_mut().is_none() && cell.take().is_none()));
        let inherited = cell.get().unwrap();
        in_child(|| {
            assert!(cell.get().is_none());
            assert_eq!(cell.get_or_init(|| (1, token.clone())).0, 1);
            in_child(|| assert_eq!(cell.get_or_init(|| (2, token.clone())).0, 2));
            assert_eq!((inherited.0, cell.get().unwrap().0), (0, 1));
        });
        in_child(|| {
            drop(cell);
            assert_eq!(Arc::strong_count(&token), 2);
        });
    }

    fn a_fork_while_another_thread_builds_the_value_leaves_the_cell_usable() {
        let (cell, stage) = (ForkLocal::new(), AtomicUsize::new(0));
        thread::scope(|scope| {
            scope.spawn(|| {
                cell.get_or_init(|| {
                    stage.store(1, SeqCst);
                    wait_until("the child ended", || stage.load(SeqCst) == 2);
                    "parent"
                })
            });
            wait_until("the build began", || stage.load(SeqCst) == 1);
            in_child(|| assert_eq!(*cell.get_or_init(|| "child"), "child"));
            stage.store(2, SeqCst);
        });
        assert_eq!(cell.get(), Some(&"parent"));
    }

    fn a_task_that_forks_and_fails_in_the_child_aborts_while_an_error_is_being_stored() {
        /// Keeps the thread that replaces it busy until the child has ended.
        struct Slow<'a>(&'a AtomicBool, &'a OnceLock<Ending>);
        impl Drop for Slow<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
                wait_until("the child ended", || self.1.get().is_some());
            }
        }

        let (storing, ending) = (AtomicBool::new(false), OnceLock::new());
        // The worker fails item 2, which is its share, and then item 1.
        let _ = Pool::new(2).unwrap().over(indices(3)).try_for_each(|i| {
            if i > 0 {
                return Err((i == 2).then(|| Slow(&storing, &ending)));
            }
            wait_until("an error was replaced", || storing.load(SeqCst));
            // SAFETY: the child only sets its watchdog and returns.
            match unsafe { libc::fork() } {
                // SAFETY: `alarm` takes no pointers.
                0 => _ = unsafe { libc::alarm(20) },
                pid => ending.set(Child(pid).wait()).unwrap(),
            }
            Err(None)
        });
        assert_eq!(ending.get(), Some(&Ending::Signaled(libc::SIGABRT)));
    }
}
