//! The threads that may take part in a call under `with_max_threads`.

use crate::error::MAX_THREADS;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::AtomicUsize;

/// Tells a thread from all others that are alive, whichever teams it works in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadKey(usize);

impl ThreadKey {
    /// The key of the one thread that `value` belongs to.
    #[inline]
    pub(super) fn of<T>(value: &T) -> Self {
        Self(std::ptr::from_ref(value) as usize)
    }
}

/// The first threads to come to a call and its tasks, on any pool. No others may take those tasks.
///
/// It lies on the stack of the thread that set the cap. Every ordering is Relaxed: only a thread itself
/// writes its key, and the count only has to be exact.
pub(crate) struct Cap<'a> {
    /// An enclosing cap, which has to admit a thread too.
    outer: Option<&'a Cap<'a>>,
    /// How many of `keys` have been given out.
    admitted: AtomicUsize,
    keys: &'a [AtomicUsize],
}

impl Cap<'_> {
    /// Calls `body` with a cap of `threads`, of which `first` is one.
    pub(super) fn with(
        outer: Option<&Cap<'_>>,
        threads: usize,
        first: ThreadKey,
        body: &mut dyn FnMut(&Cap<'_>),
    ) {
        /// A call must not allocate, and a small cap must not take much stack.
        #[inline(never)]
        fn with_keys<const N: usize>(body: &mut dyn FnMut(&[AtomicUsize])) {
            body(&std::array::from_fn::<_, N, _>(|_| AtomicUsize::new(0)));
        }

        let with_keys = match threads {
            0..=16 => with_keys::<16>,
            17..=256 => with_keys::<256>,
            _ => with_keys::<MAX_THREADS>,
        };
        with_keys(&mut |keys| {
            keys[0].store(first.0, Relaxed);
            body(&Cap {
                outer,
                admitted: AtomicUsize::new(1),
                keys: &keys[..threads],
            });
        });
    }

    /// The most threads that it admits.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.keys.len()
    }

    /// How many more threads it could admit.
    pub(super) fn vacancies(&self) -> usize {
        self.size() - self.admitted.load(Relaxed)
    }

    pub(super) fn contains(&self, thread: ThreadKey) -> bool {
        let keys = &self.keys[..self.admitted.load(Relaxed)];
        keys.iter().any(|key| key.load(Relaxed) == thread.0)
    }

    /// Whether `thread` has been admitted, or could be.
    pub(super) fn would_admit(&self, thread: ThreadKey) -> bool {
        self.contains(thread)
            || self.vacancies() > 0 && self.outer.map_or(true, |outer| outer.would_admit(thread))
    }

    /// Admits `thread`, which is this one, if there is room.
    pub(super) fn admit(&self, thread: ThreadKey) -> bool {
        if self.contains(thread) {
            return true;
        }
        if self.vacancies() == 0 || self.outer.is_some_and(|outer| !outer.admit(thread)) {
            return false;
        }
        let take_vacancy = |admitted| (admitted < self.size()).then_some(admitted + 1);
        let Ok(position) = self.admitted.fetch_update(Relaxed, Relaxed, take_vacancy) else {
            return false;
        };
        self.keys[position].store(thread.0, Relaxed);
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_inner_cap_admits_only_threads_for_which_the_outer_has_room() {
        let threads = [0_u8; 4];
        let [a, b, c, d] = threads.each_ref().map(ThreadKey::of);
        Cap::with(None, 3, a, &mut |outer| {
            assert!(outer.admit(b));
            Cap::with(Some(outer), 3, b, &mut |inner| {
                let admitted = [c, d, a, b].map(|thread| inner.admit(thread));
                assert_eq!(admitted, [true, false, true, true]);
            });
            assert!(outer.would_admit(c) && !outer.would_admit(d));
        });
    }
}
