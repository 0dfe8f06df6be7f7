//! The threads that take part in a tree of tasks under a cap.

use crate::error::MAX_THREADS;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicU64, AtomicUsize};

const WORDS: usize = if cfg!(all(test, loom)) {
    1
} else {
    MAX_THREADS / 64 + 1
};

/// The first threads to come, by their worker numbers; a caller's is 0. It lies on the stack of the
/// thread that set the cap. Relaxed throughout: only a thread itself adds its bit, and the count only
/// has to be exact.
pub(super) struct Members<'a> {
    /// Those of an enclosing cap, which a thread has to be among too.
    outer: Option<&'a Members<'a>>,
    vacancies: AtomicUsize,
    bits: [AtomicU64; WORDS],
}

impl<'a> Members<'a> {
    /// At most `threads` threads, of which `worker` is the first.
    pub(super) fn new(outer: Option<&'a Members<'a>>, threads: usize, worker: usize) -> Self {
        let bit = |word| u64::from(word == worker / 64) << (worker % 64);
        Self {
            outer,
            vacancies: AtomicUsize::new(threads - 1),
            bits: std::array::from_fn(|word| AtomicU64::new(bit(word))),
        }
    }

    pub(super) fn contains(&self, worker: usize) -> bool {
        self.bits[worker / 64].load(Relaxed) >> (worker % 64) & 1 != 0
    }

    /// How many more threads could be added.
    pub(super) fn vacancies(&self) -> usize {
        self.vacancies.load(Relaxed)
    }

    /// Whether `worker` is a member, or could become one.
    pub(super) fn would_admit(&self, worker: usize) -> bool {
        self.contains(worker)
            || self.vacancies() > 0 && self.outer.map_or(true, |outer| outer.would_admit(worker))
    }

    /// Makes `worker`, which is this thread, a member if there is room.
    pub(super) fn admit(&self, worker: usize) -> bool {
        if self.contains(worker) {
            return true;
        }
        let take_vacancy = || {
            self.vacancies
                .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
        };
        let is_admitted = self.vacancies() > 0
            && self.outer.map_or(true, |outer| outer.admit(worker))
            && take_vacancy().is_ok();
        if is_admitted {
            self.bits[worker / 64].fetch_or(1 << (worker % 64), Relaxed);
        }
        is_admitted
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_inner_cap_admits_only_threads_for_which_the_outer_has_room() {
        let outer = Members::new(None, 3, 0);
        assert!(outer.admit(70));
        let inner = Members::new(Some(&outer), 3, 70);
        assert_eq!(
            [4096, 5, 0, 70].map(|worker| inner.admit(worker)),
            [true, false, true, true]
        );
        assert_eq!(
            [4096, 5].map(|worker| outer.would_admit(worker)),
            [true, false]
        );
    }
}
