//! The last worker's place, in a pool whose callers work.
//!
//! While the pool has nothing else to do, an outside caller takes that place, as a *guest*. The place's
//! own thread, the *standby*, has it while any other work is open, and for good after a broadcast.

use crate::runtime::Task;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{lock, AtomicBool, Mutex, Parker};

pub(super) struct Standby {
    is_taken: AtomicBool,
    /// The standby sleeps on this while it does not have the place.
    pub parker: Parker,
    /// A broadcast and its index. The guest waits while the standby runs it.
    broadcast: Mutex<Option<(Task, usize)>>,
    is_broadcasting: AtomicBool,
}

impl Standby {
    pub(super) fn new(is_taken: bool) -> Self {
        Self {
            is_taken: AtomicBool::new(is_taken),
            parker: Parker::default(),
            broadcast: Mutex::default(),
            is_broadcasting: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn try_take_place(&self) -> bool {
        // Acquire: pairs with `leave_place`.
        let take = || (self.is_taken).compare_exchange(false, true, Acquire, Relaxed);
        !self.is_taken.load(Relaxed) && take().is_ok()
    }

    /// The thread must then check for work that needs the place.
    #[inline]
    pub(super) fn leave_place(&self) {
        // Release: pairs with `try_take_place`.
        self.is_taken.store(false, Release);
        // SeqCst: pairs with the fence that comes before `call`. Either that thread finds the place free,
        // or this one finds its work.
        fence(SeqCst);
    }

    /// Has the standby take the place, if that is free. The thread has added work and fenced.
    #[inline]
    pub(super) fn call(&self) {
        if !self.is_taken.load(Relaxed) {
            self.parker.unpark();
        }
    }

    /// Has the standby run a `broadcast` for the guest, which sleeps on its `parker` meanwhile.
    pub(super) fn delegate(&self, broadcast: Task, index: usize, parker: &Parker) {
        self.is_broadcasting.store(true, Relaxed);
        *lock(&self.broadcast) = Some((broadcast, index));
        self.parker.unpark();
        // Acquire: pairs with `serve`.
        while self.is_broadcasting.load(Acquire) {
            parker.park(None);
        }
    }

    /// The standby's side of that. `guest` is what the guest sleeps on.
    pub(super) fn serve(&self, guest: &Parker, run: impl FnOnce(Task, usize)) {
        let delegated = lock(&self.broadcast).take();
        if let Some((broadcast, index)) = delegated {
            run(broadcast, index);
            // Release: pairs with `delegate`.
            self.is_broadcasting.store(false, Release);
            guest.unpark();
        }
    }
}
