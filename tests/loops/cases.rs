//! Seeded cases, each with its own thread count, cap and grain.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Mutex;

use forkpool::{Items, Loop, Pool, Source};

use crate::support::{wait_until, Random};

pub struct Case<'a> {
    pub random: &'a mut Random,
    pub pool: &'a Pool,
    pub cap: usize,
    pub grain: usize,
}

impl<'a> Case<'a> {
    pub fn over<I: Items>(&self, source: Source<I>) -> Loop<'a, I> {
        let ready = self.pool.over(source);
        ready.max_threads(self.cap).grain(self.grain)
    }

    /// What `for_each` hands out, mapped and sorted.
    pub fn gather<I: Items, T: Ord + Send>(
        &self,
        source: Source<I>,
        map: impl Fn(I::Item) -> T + Sync,
    ) -> Vec<T> {
        let seen = Mutex::new(Vec::new());
        self.over(source).for_each(|item| {
            let value = map(item);
            seen.lock().unwrap().push(value);
        });
        let mut seen = seen.into_inner().unwrap();
        seen.sort();
        seen
    }

    /// A number in `0..=most`, often a very small one.
    pub fn extent(&mut self, most: usize) -> usize {
        let most = if self.random.below(8) == 0 { 2 } else { most };
        self.random.below(most + 1)
    }

    /// The size of a chunk or a tile, sometimes far larger than any extent.
    pub fn size(&mut self, most: usize) -> usize {
        match self.random.below(12) {
            0 => usize::MAX,
            _ => 1 + self.random.below(most),
        }
    }
}

/// Runs `check` on `count` cases for each thread count, the last of which is above the cores.
pub fn cases(count: usize, mut check: impl FnMut(&mut Case<'_>)) {
    let cores = std::thread::available_parallelism().unwrap().get();
    let mut random = Random::new(count as u64);
    for threads in [1, 2, 3, (2 * cores + 3).min(forkpool::MAX_THREADS)] {
        let pool = Pool::new(threads).unwrap();
        for _ in 0..count {
            check(&mut Case {
                cap: [0, 0, 0, 2, 5][random.below(5)],
                grain: [1, 1, 1, 1, 2, 3, 7, 64, usize::MAX][random.below(9)],
                pool: &pool,
                random: &mut random,
            });
        }
    }
}

/// Makes sure that two threads take part in a loop: item 0 waits until another has begun.
#[derive(Default)]
pub struct Meeting(AtomicBool);

impl Meeting {
    pub fn attend(&self, index: usize) {
        match index {
            0 => wait_until("a worker took part", || self.0.load(SeqCst)),
            _ => self.0.store(true, SeqCst),
        }
    }
}

/// Unwinds without running the panic hook.
pub fn fail() -> ! {
    std::panic::resume_unwind(Box::new(String::from("failed on purpose")))
}

/// Asserts that `body` panics with a message that contains `words`.
#[track_caller]
pub fn assert_panics<R>(words: &str, body: impl FnOnce() -> R) {
    let payload = catch_unwind(AssertUnwindSafe(body)).err().expect("a panic");
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let message = owned.or(payload.downcast_ref().copied()).unwrap();
    assert!(message.contains(words), "{message}");
}

/// Every index within `ranges`, with the last axis fastest.
pub fn cells(ranges: impl IntoIterator<Item = std::ops::Range<usize>>) -> Vec<Vec<usize>> {
    ranges.into_iter().fold(vec![vec![]], |cells, range| {
        let extend = |cell: Vec<usize>| range.clone().map(move |i| [&cell[..], &[i]].concat());
        cells.into_iter().flat_map(extend).collect()
    })
}
