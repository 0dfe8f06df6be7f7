//! The word that holds this process's generation, and how each new value of it is chosen.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceRef;

use crate::sys;

// Every ordering here is Relaxed: a generation publishes nothing, and within one process the word
// changes only from zero, or in the hook, while there is one thread.

/// The word that holds the current generation, or zero if none has been chosen since the last
/// fork. It is set only once the hook is registered.
pub(super) static WORD: OnceRef<'static, AtomicU32> = OnceRef::new();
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
pub(super) const RAW_BIT: u32 = 2;

/// Finds memory for the word, and puts the first generation there.
pub(super) fn create() -> &'static AtomicU32 {
    let word = sys::fork::word_wiped_on_fork().unwrap_or(&PLAIN_WORD);
    let _ = word.compare_exchange(0, next(false), Relaxed, Relaxed);
    STAMP.store(sys::fork::full_fork_stamp(), Relaxed);
    word
}

/// Fills a word that the kernel has wiped, in a child that has not run the hook.
pub(super) fn choose_without_hook(word: &AtomicU32) {
    // This may be a full fork after all: another library's handler may run before our hook,
    // or this code may have been loaded during the fork. The stamp tells it from a raw one.
    let stamp = sys::fork::full_fork_stamp();
    let next = next(stamp == STAMP.load(Relaxed));
    let chosen = word.compare_exchange(0, next, Relaxed, Relaxed).is_ok();
    if chosen && STAMP.swap(stamp, Relaxed) != stamp {
        STAMP_WITHOUT_HOOK.store(stamp, Relaxed);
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
    word.store(next(false), Relaxed);
}

fn next(raw: bool) -> u32 {
    CHOSEN.fetch_add(1, Relaxed) << 2 | if raw { RAW_BIT } else { 0 } | CHOSEN_BIT
}
