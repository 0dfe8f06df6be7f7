//! A number that tells this process from all of its ancestors.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceRef;

use super::hooks;
use crate::sys;

// Every ordering here is Relaxed: a generation publishes nothing, and within one process the word
// changes only from zero, or in the hook, while there is one thread.

/// The word that holds the current generation, or zero if none has been chosen since the last
/// fork. It is set only once the hook is registered.
static WORD: OnceRef<'static, AtomicU32> = OnceRef::new();
/// The word, where the kernel has no memory that it wipes on a fork.
static PLAIN_WORD: AtomicU32 = AtomicU32::new(0);
/// How many generations this process and its ancestors have chosen.
static CHOSEN: AtomicU32 = AtomicU32::new(0);
/// The C library's count of full forks (its stamp) when the last generation was chosen; zero before the first.
static STAMP: AtomicU32 = AtomicU32::new(0);

/// The stamp of the last full fork whose generation was chosen without the hook, or zero.
static STAMP_WITHOUT_HOOK: AtomicU32 = AtomicU32::new(0);

/// Set in every generation, so that none is zero.
const CHOSEN_BIT: u32 = 1;
/// Set when the fork went around the C library, whose locks may then be held for ever.
const RAW_BIT: u32 = 2;

/// One process's lifetime. A forked child's differs from that of each of its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(u32);

impl Generation {
    /// This process's generation.
    #[inline]
    pub(crate) fn current() -> Self {
        // Windows leaves a DLL's exit handlers just what a raw fork leaves a child: one thread, and
        // locks that may be held for ever.
        #[cfg(windows)]
        if sys::are_other_threads_killed() {
            return Self(u32::MAX);
        }
        match WORD.get().map_or(0, |word| word.load(Relaxed)) {
            0 => Self::choose(),
            generation => Self(generation),
        }
    }

    /// Whether this process came from `_Fork` or a raw `clone`, and so may not allocate or start
    /// a thread.
    #[inline]
    pub(crate) fn is_raw(self) -> bool {
        self.0 & RAW_BIT != 0
    }

    /// The generation as a number that is never zero, to pack beside others.
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        self.0
    }

    /// About how many forks lie between this process and its first ancestor to load the crate.
    pub(crate) fn depth(self) -> usize {
        (self.0 >> 2) as usize
    }

    /// The word that holds `bits()` in this process, and something else in a forked child.
    pub(crate) fn word() -> &'static AtomicU32 {
        // Racing threads may each map a word, which is harmless; a lock would not be.
        WORD.get_or_init(|| {
            hooks::register();
            let wiped = sys::fork::word_wiped_on_fork();
            let word = wiped.unwrap_or(&PLAIN_WORD);
            let _ = word.compare_exchange(0, Self::next(false), Relaxed, Relaxed);
            STAMP.store(sys::fork::full_fork_stamp(), Relaxed);
            word
        })
    }

    /// Handles the first call, and the first in a child that did not run the hook.
    #[cold]
    fn choose() -> Self {
        let word = Self::word();
        if word.load(Relaxed) == 0 {
            // This may be a full fork after all: another library's handler may run before our hook,
            // or this code may have been loaded during the fork. The stamp tells it from a raw one.
            let stamp = sys::fork::full_fork_stamp();
            let next = Self::next(stamp == STAMP.load(Relaxed));
            let chosen = word.compare_exchange(0, next, Relaxed, Relaxed).is_ok();
            if chosen && STAMP.swap(stamp, Relaxed) != stamp {
                STAMP_WITHOUT_HOOK.store(stamp, Relaxed);
            }
        }
        Self(word.load(Relaxed))
    }

    /// Does what a fork does to the generation, for models that have no second process.
    #[cfg(test)]
    #[allow(dead_code)]
    pub(crate) fn pretend_to_fork() {
        advance();
    }

    fn next(raw: bool) -> u32 {
        CHOSEN.fetch_add(1, Relaxed) << 2 | if raw { RAW_BIT } else { 0 } | CHOSEN_BIT
    }
}

/// Gives a forked child its own generation. It only writes a few words.
pub(super) fn advance() {
    let stamp = sys::fork::full_fork_stamp();
    if stamp != 0 && stamp == STAMP_WITHOUT_HOOK.load(Relaxed) {
        // An earlier handler has run a loop, and the threads that it started are this process's.
        return;
    }
    STAMP.store(stamp, Relaxed);
    let word = WORD.get().unwrap_or(&PLAIN_WORD);
    word.store(Generation::next(false), Relaxed);
}
