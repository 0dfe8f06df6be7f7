//! Which threads hold each cache line, what an access therefore costs, and who has touched what.

use forkpool::__instrumented::Access;
use rustc_hash::FxHashMap;

use crate::times::{MISS, READ_OCCUPANCY, WRITE_OCCUPANCY};

pub const LINE_SIZE: usize = 64;

/// A set of up to 192 threads.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Threads([u64; 3]);

impl Threads {
    fn only(thread: usize) -> Self {
        let mut set = Self::default();
        set.insert(thread);
        set
    }

    fn insert(&mut self, thread: usize) {
        self.0[thread / 64] |= 1 << (thread % 64);
    }

    fn contains(&self, thread: usize) -> bool {
        self.0[thread / 64] >> (thread % 64) & 1 != 0
    }

    fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

#[derive(Default)]
pub struct Line {
    /// The threads that have a copy. Nothing is ever evicted.
    holders: Threads,
    /// When the line can start on its next transfer.
    free_at: u64,
    /// The threads that have ever fetched it. With more than one, it is *shared*.
    users: Threads,
    /// The threads that have touched it, and that have written it, since the last count.
    touched: Threads,
    written: Threads,
}

impl Line {
    /// Makes the access if the thread's own cache can serve it, and says whether it could.
    pub fn hit(&mut self, thread: usize, access: Access) -> bool {
        let is_hit = match access {
            Access::Read => self.holders.contains(thread),
            Access::Write => self.holders == Threads::only(thread),
        };
        if is_hit {
            self.note(thread, access);
        }
        is_hit
    }

    /// Queues a transfer that is asked for `now`, and returns when it arrives.
    pub fn request(&mut self, now: u64, access: Access) -> u64 {
        let start = now.max(self.free_at);
        self.free_at = start
            + match access {
                Access::Read => READ_OCCUPANCY,
                Access::Write => WRITE_OCCUPANCY,
            };
        start + MISS
    }

    /// Makes the access for which a transfer has arrived.
    pub fn arrive(&mut self, thread: usize, access: Access) {
        if access == Access::Write {
            self.holders = Threads::default();
        }
        self.holders.insert(thread);
        self.users.insert(thread);
        self.note(thread, access);
    }

    fn note(&mut self, thread: usize, access: Access) {
        self.touched.insert(thread);
        if access == Access::Write {
            self.written.insert(thread);
        }
    }
}

/// How many distinct shared lines one thread has touched, and how many of those it has written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineCount {
    pub touched: usize,
    pub written: usize,
}

/// Every line that holds an atomic or a lock.
#[derive(Default)]
pub struct Cache(FxHashMap<usize, Line>);

impl Cache {
    pub fn line(&mut self, address: usize) -> &mut Line {
        self.0.entry(address / LINE_SIZE).or_default()
    }

    /// The lines of `thread` since the last `reset_counts`.
    pub fn count(&self, thread: usize) -> LineCount {
        let touched = self.0.values().filter(|line| line.touched.contains(thread));
        let mut count = LineCount::default();
        for line in touched.filter(|line| line.users.len() > 1) {
            count.touched += 1;
            count.written += usize::from(line.written.contains(thread));
        }
        count
    }

    /// The most threads that have written any one line since then.
    pub fn most_writers(&self) -> usize {
        let writers = self.0.values().map(|line| line.written.len());
        writers.max().unwrap_or(0)
    }

    pub fn reset_counts(&mut self) {
        for line in self.0.values_mut() {
            (line.touched, line.written) = Default::default();
        }
    }
}
