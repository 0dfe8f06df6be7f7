//! Ending a call from another thread.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{fence, AtomicBool, Ordering};
use std::sync::Arc;

use crate::sys::process::descriptor::EventFd;
use crate::ForkLocal;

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

/// One process's state: a forked child must not notify its parent's event, nor reset it.
#[derive(Debug)]
pub(super) struct CancelState {
    is_made: AtomicBool,
    /// Missing if no descriptor could be had. The caller then looks now and then.
    event: Option<EventFd>,
}

impl Canceller {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// Ends the call in progress with [`CallError::Cancelled`](super::CallError::Cancelled), and
    /// kills its worker.
    ///
    /// If there is none, the next call is cancelled instead, so that a request cannot be lost by
    /// coming a moment early. Several requests before that count as one.
    pub fn cancel(&self) {
        let request = self.request();
        // Release: pairs with the swap in `withdraw`.
        request.is_made.store(true, Ordering::Release);
        request.event.iter().for_each(EventFd::notify);
    }

    /// Takes back a request that has not yet cancelled a call, and says whether there was one.
    pub fn withdraw(&self) -> bool {
        // Acquire: pairs with the store in `cancel`.
        self.0
            .get()
            .is_some_and(|request| request.is_made.swap(false, Ordering::Acquire))
    }

    /// What to watch during a call, unless no request is made and nobody else holds a handle.
    pub(super) fn watched(&self) -> Option<&CancelState> {
        let is_shared = Arc::strong_count(&self.0) > 1;
        // Acquire: pairs with the drop of the last other handle, which may just have cancelled.
        fence(Ordering::Acquire);
        let is_made = |request: &CancelState| request.is_made.load(Ordering::Relaxed);
        (is_shared || self.0.get().is_some_and(is_made)).then(|| self.request())
    }

    fn request(&self) -> &CancelState {
        self.0.get_or_init(|| CancelState {
            is_made: AtomicBool::new(false),
            event: EventFd::new().ok(),
        })
    }
}

impl CancelState {
    pub(super) fn event(&self) -> Option<BorrowedFd<'_>> {
        self.event.as_ref().map(AsFd::as_fd)
    }

    /// Call it before looking for a request, so that a later one rings again.
    pub(super) fn reset(&self) {
        self.event.iter().for_each(EventFd::reset);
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
