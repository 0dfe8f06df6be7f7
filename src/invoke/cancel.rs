//! Ending a call early: from another thread, or by a check that the waiting thread makes.

use std::os::fd::{AsFd, BorrowedFd};
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{fence, AtomicBool, Ordering};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::sys::process::descriptor::EventFd;
use crate::ForkLocal;

/// How often the user's check runs.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How often to look for a request where there is no eventfd to wake us.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Cancels an [`Invoker`](super::Invoker)'s call from any thread.
///
/// ```
/// use forkpool::invoke::{CallError, Invoker};
///
/// forkpool::timed_fn! {
///     fn hang() -> Result<(), ()> { loop {} }
/// }
///
/// let mut invoker = Invoker::new();
/// let canceller = invoker.canceller();
/// std::thread::spawn(move || canceller.cancel());
/// assert!(matches!(invoker.call(hang, &(), None), Err(CallError::Cancelled)));
/// ```
#[derive(Clone, Debug)]
pub struct Canceller(Arc<ForkLocal<CancelState>>);

/// A canceller's state in one process. A forked child has its own, so that it neither wakes its
/// parent nor takes its parent's wake-up.
#[derive(Debug)]
struct CancelState {
    is_requested: AtomicBool,
    /// Wakes the waiting thread. If the system refused one, that thread polls instead.
    event: Option<EventFd>,
}

impl Canceller {
    fn new() -> Self {
        Self(Arc::default())
    }

    /// Ends the call in progress with [`CallError::Cancelled`](super::CallError::Cancelled), and
    /// kills its worker.
    ///
    /// If there is none, the next call is cancelled instead, so that a request cannot be lost by
    /// coming a moment early. Several requests before that count as one.
    pub fn cancel(&self) {
        let state = self.state();
        // Release: pairs with the swap in `withdraw`.
        state.is_requested.store(true, Ordering::Release);
        state.event.iter().for_each(EventFd::notify);
    }

    /// Takes back a request that has not yet cancelled a call, and says whether there was one.
    pub fn withdraw(&self) -> bool {
        // Acquire: pairs with the store in `cancel`.
        self.0
            .get()
            .is_some_and(|state| state.is_requested.swap(false, Ordering::Acquire))
    }

    /// The state to watch during a call. It is `None` if no request is pending and no other handle
    /// exists, which spares most invokers an eventfd.
    fn watched(&self) -> Option<&CancelState> {
        let is_shared = Arc::strong_count(&self.0) > 1;
        // Acquire: pairs with the drop of the last other handle, which may just have cancelled.
        fence(Ordering::Acquire);
        let is_requested = |state: &CancelState| state.is_requested.load(Ordering::Relaxed);
        (is_shared || self.0.get().is_some_and(is_requested)).then(|| self.state())
    }

    fn state(&self) -> &CancelState {
        self.0.get_or_init(|| CancelState {
            is_requested: AtomicBool::new(false),
            event: EventFd::new().ok(),
        })
    }
}

/// The user's answer to "should the call end?".
// The invoker keeps no state that a panic in the check could leave half changed.
#[derive(Clone)]
pub(super) struct CancelCheck(Arc<AssertUnwindSafe<Box<dyn Fn() -> bool + Send + Sync>>>);

impl CancelCheck {
    pub(super) fn new(check: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(AssertUnwindSafe(Box::new(check))))
    }
}

impl std::fmt::Debug for CancelCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CancelCheck")
    }
}

/// The waiting thread's view of both ways to cancel.
#[derive(Debug)]
pub(super) struct CancelWatch {
    pub(super) canceller: Canceller,
    /// The check, and when it is next due.
    check: Option<(CancelCheck, Instant)>,
    /// A request that has been seen, and can no longer be withdrawn.
    is_requested: bool,
}

impl CancelWatch {
    pub(super) fn new(check: Option<CancelCheck>) -> Self {
        Self {
            canceller: Canceller::new(),
            check: check.map(|check| (check, Instant::now())),
            is_requested: false,
        }
    }

    /// Whether a call is to be cancelled. Once true, it stays so until [`Self::take_request`].
    pub(super) fn is_requested(&mut self) -> bool {
        self.is_requested |= self.canceller.withdraw();
        if let Some((check, due)) = &mut self.check {
            if !self.is_requested && Instant::now() >= *due {
                self.is_requested = (check.0 .0)();
                *due = Instant::now() + CHECK_INTERVAL;
            }
        }
        self.is_requested
    }

    pub(super) fn take_request(&mut self) -> bool {
        self.is_requested() && std::mem::take(&mut self.is_requested)
    }

    /// The descriptor and the time at which a wait should end, to look for a request.
    pub(super) fn wakers(&self) -> (Option<BorrowedFd<'_>>, Option<Instant>) {
        let event = self.canceller.watched().map(|state| state.event.as_ref());
        let poll = matches!(event, Some(None)).then(|| Instant::now() + POLL_INTERVAL);
        let check = self.check.as_ref().map(|&(_, due)| due);
        (
            event.flatten().map(AsFd::as_fd),
            poll.into_iter().chain(check).min(),
        )
    }

    /// Clears the descriptor. Call it before looking for a request, so that a later one wakes us.
    pub(super) fn reset_event(&self) {
        let event = (self.canceller.0.get()).and_then(|state| state.event.as_ref());
        if let Some(event) = event {
            event.reset();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_watched_after_its_handle_is_gone() {
        let canceller = Canceller::new();
        assert!(canceller.watched().is_none());
        canceller.clone().cancel();
        assert!(canceller.watched().is_some());
        assert!(canceller.withdraw() && canceller.watched().is_none());
    }
}
