//! Light and heavy fences, which loom does not have.
//!
//! Each is an exchange on one word that they all share. So of a light and a heavy fence, the later sees
//! all that came before the earlier. But neither pairs with an ordinary fence, nor stands in for one.

use std::cell::Cell;

use super::atomic::{AtomicUsize, Ordering::AcqRel};

std::thread_local!(static IS_AVAILABLE: Cell<bool> = const { Cell::new(true) });

loom::lazy_static! {
    static ref WORD: AtomicUsize = AtomicUsize::new(0);
}

/// Says whether the system has heavy fences, for the rest of this execution. Call it before building
/// anything that asks.
pub(crate) fn use_heavy_fences(available: bool) {
    IS_AVAILABLE.set(available);
    // The first use makes the word, and loom orders every later use after that.
    light();
}

pub(crate) fn is_available() -> bool {
    IS_AVAILABLE.get()
}

pub(crate) fn light() {
    heavy();
}

pub(crate) fn heavy() -> bool {
    if is_available() {
        WORD.fetch_add(1, AcqRel);
    }
    is_available()
}

mod models {
    use std::sync::Arc;

    use super::{heavy, light};
    use crate::sync::atomic::fence;
    use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
    use crate::sync::{model, use_heavy_fences, AtomicBool};

    /// Each of two threads sets its own flag, fences, and reads the other's.
    fn one_sees_the_other(heavy_fences: bool, other_fence: fn()) -> bool {
        let is_missed = Arc::new(std::sync::atomic::AtomicBool::new(false));
        let result = is_missed.clone();
        model(2, move || {
            use_heavy_fences(heavy_fences);
            let ours = Arc::new([false; 2].map(AtomicBool::new));
            let theirs = ours.clone();
            let other = loom::thread::spawn(move || {
                theirs[1].store(true, Relaxed);
                other_fence();
                theirs[0].load(Relaxed)
            });
            ours[0].store(true, Relaxed);
            light();
            let is_seen = ours[1].load(Relaxed) | other.join().unwrap();
            is_missed.fetch_or(!is_seen, Relaxed);
        });
        !result.load(Relaxed)
    }

    #[test]
    fn a_light_fence_pairs_only_with_a_heavy_one() {
        assert!(one_sees_the_other(true, || _ = heavy()));
        assert!(!one_sees_the_other(true, || fence(SeqCst)));
        assert!(!one_sees_the_other(false, || _ = heavy()));
    }
}
