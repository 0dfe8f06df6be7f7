//! Decides when a thread may come from std, and keeps forks apart from such threads' starts and ends.
//!
//! A std thread takes a lock inside std as it starts, and again as it ends. A child that inherited
//! the lock held would hang when it started a std thread of its own, or returned from `main`. So a
//! forked child gets no std threads from us, and a fork waits for ours to leave that code.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sys::origin::{self, is_original_process};

/// The forks under way, in units of `FORK`, plus the [`Pass`]es that exist.
static STATE: AtomicU64 = AtomicU64::new(0);
const FORK: u64 = 1 << 32;

/// Leave for one thread to run std's start-up or tear-down. Forks wait until it is dropped.
pub(super) struct Pass(());

impl Pass {
    /// `None` in a forked child, and while a fork is under way.
    pub(super) fn to_start() -> Option<Self> {
        (is_original_process() && try_enter()).then(|| Self(()))
    }

    /// Waits for the forks that are under way.
    pub(super) fn to_end() -> Option<Self> {
        (is_original_process() && wait_until(try_enter)).then(|| Self(()))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        // Release: pairs with the load in `before_fork`.
        STATE.fetch_sub(1, Release);
    }
}

fn try_enter() -> bool {
    let enter = |state| (state < FORK).then_some(state + 1);
    // Acquire: pairs with `after_fork_in_parent`.
    STATE.fetch_update(Acquire, Relaxed, enter).is_ok()
}

/// Gives up after a second or so, because another library's fork handler, or a signal handler,
/// may be keeping the other side waiting for this one.
fn wait_until(condition: impl Fn() -> bool) -> bool {
    const PAUSE: Duration = Duration::from_micros(50);
    (0..10_000).any(|_| {
        let holds = condition();
        if !holds {
            std::thread::sleep(PAUSE);
        }
        holds
    })
}

pub(crate) fn before_fork() {
    if is_original_process() {
        // AcqRel and Acquire: pair with the drop of a pass.
        STATE.fetch_add(FORK, AcqRel);
        wait_until(|| STATE.load(Acquire) % FORK == 0);
    }
}

pub(crate) fn after_fork_in_parent() {
    // Release: pairs with `try_enter`. A fork that began before the load was not counted.
    let _ = STATE.fetch_update(Release, Relaxed, |state| state.checked_sub(FORK));
}

pub(crate) fn after_fork_in_child() {
    origin::forget();
}
