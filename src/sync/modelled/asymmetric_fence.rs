//! Light and heavy fences, which loom does not have.
//!
//! By default both are full fences. That shows that a pair is where it has to be, but a light fence
//! then stands in for any ordinary one that is missing beside it. So code that uses them also needs
//! a model of a system without heavy fences, where a light one orders nothing.

use std::cell::Cell;

use super::atomic::{fence, Ordering::SeqCst};

std::thread_local!(static IS_AVAILABLE: Cell<bool> = const { Cell::new(true) });

/// Says whether the system has heavy fences, for the rest of this execution. Call it before building
/// anything that asks.
pub(crate) fn use_heavy_fences(available: bool) {
    IS_AVAILABLE.set(available);
}

pub(crate) fn is_available() -> bool {
    IS_AVAILABLE.get()
}

pub(crate) fn light() {
    if is_available() {
        fence(SeqCst);
    }
}

pub(crate) fn heavy() -> bool {
    if is_available() {
        fence(SeqCst);
    }
    is_available()
}

mod models {
    use std::sync::Arc;

    use super::{fence, light, SeqCst};
    use crate::sync::atomic::Ordering::Relaxed;
    use crate::sync::{model, use_heavy_fences, AtomicBool};

    /// Each of two threads sets its own flag, fences, and reads the other's.
    fn one_sees_the_other(heavy_fences: bool) -> bool {
        let is_missed = Arc::new(std::sync::atomic::AtomicBool::new(false));
        let result = is_missed.clone();
        model(2, move || {
            use_heavy_fences(heavy_fences);
            let ours = Arc::new([false; 2].map(AtomicBool::new));
            let theirs = ours.clone();
            let other = loom::thread::spawn(move || {
                theirs[1].store(true, Relaxed);
                fence(SeqCst);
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
    fn a_light_fence_orders_nothing_without_heavy_fences() {
        assert!(one_sees_the_other(true));
        assert!(!one_sees_the_other(false));
    }
}
