//! A number that tells this process from all of its ancestors.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::generation_word::{self, RAW_BIT, WORD};
use super::hooks;

// Every ordering here is Relaxed, since a generation publishes nothing.

#[cfg(test)]
static PRETENDED_FORKS: std::sync::RwLock<()> = std::sync::RwLock::new(());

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
        if crate::sys::are_other_threads_killed() {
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
            generation_word::create()
        })
    }

    /// Handles the first call, and the first in a child that did not run the hook.
    #[cold]
    fn choose() -> Self {
        let word = Self::word();
        if word.load(Relaxed) == 0 {
            generation_word::choose_without_hook(word);
        }
        Self(word.load(Relaxed))
    }

    /// Does what a fork does to the generation, for models that have no second process.
    #[cfg(test)]
    #[allow(dead_code)]
    pub(crate) fn pretend_to_fork() {
        let _turn = PRETENDED_FORKS.write();
        generation_word::advance();
    }

    /// A model that needs one generation throughout holds the result, since all models share a process.
    #[cfg(test)]
    #[allow(dead_code)]
    pub(crate) fn forbid_pretended_forks() -> impl Sized {
        PRETENDED_FORKS.read()
    }
}
