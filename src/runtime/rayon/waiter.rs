//! How a thread waits for jobs in a pool that it does not work in.

use std::cell::Cell;
use std::sync::Arc;

use super::attachment::Attachment;
use super::jobs::Reach;
use crate::runtime::latch::Latch;
use crate::runtime::shared::Shared;
use crate::runtime::spin::{Naps, Spinner};
use crate::schedule::tuning::{NAP_TIMES, YIELD_INTERVAL};
use crate::sync::{per_thread, Moment, Parker};

/// From this many waits on one stack, a call may overtake older work. That bounds the stack.
const OVERTAKING_DEPTH: u64 = 16;

// How many of these waits are on this thread's stack.
per_thread!(DEPTH: Cell<u64> = Cell::new(0));

/// A share in a waiting thread's parker, which a job uses after the waiter may have left.
#[derive(Clone)]
pub(super) enum Waiter {
    Outside(Arc<Parker>),
    /// A team, and the thread's number in it.
    Member(Arc<Shared>, usize),
}

impl Waiter {
    pub(super) fn this_thread() -> Self {
        Attachment::with_current(|own| match own.filter(|own| own.workers.is_live()) {
            Some(own) => Self::Member(own.workers.shared.clone(), own.worker()),
            None => Self::Outside(Arc::default()),
        })
    }

    pub(super) fn parker(&self) -> &Parker {
        match self {
            Self::Outside(parker) => parker,
            Self::Member(shared, 0) => &shared.slots.get(0).place.parker,
            Self::Member(shared, worker) => &shared.sleep.place(*worker).parker,
        }
    }

    /// Returns when `latch` has counted down. This is the thread that made the waiter.
    pub(super) fn wait(&self, latch: &Latch) {
        Attachment::with_current(|own| match (self, own) {
            (Self::Member(..), Some(own)) => self.serve(own, latch),
            _ => self.wait_with(latch, None),
        });
    }

    /// A pool's thread goes on serving it, or two pools that call each other would hang.
    ///
    /// Broadcasts are served at once, and so are calls, after the older work that they may depend on.
    /// Other work may well lead to another such wait, and so on until the stack overflows; so the
    /// deeper the wait, the longer it lasts before it takes any.
    fn serve(&self, own: &Attachment<'_>, latch: &Latch) {
        let depth = DEPTH.with(|depth| depth.replace(depth.get() + 1));
        let started = Moment::now();
        own.with_member(|member, _| {
            let queues = own.workers.queues();
            let may_overtake = depth >= OVERTAKING_DEPTH;
            let is_due = || {
                queues.injected.has_in_order() && !may_overtake
                    || Moment::now().nanos_since(started) >= depth * NAP_TIMES[1]
            };
            let help = || {
                let broadcast = queues.of(member.worker).broadcasts.take_oldest();
                broadcast
                    .or_else(|| may_overtake.then(|| queues.injected.take_in_order())?)
                    .map(|job| job())
                    .is_some()
                    || is_due() && own.workers.run_one_as(member, Reach::Pool)
            };
            self.wait_with(latch, Some(&help));
        });
        DEPTH.with(|current| current.set(depth));
    }

    /// The spin ends before it would yield, since on a busy machine that costs a time slice. A thread
    /// that can `help` is not told of new work, so its sleeps are timed.
    fn wait_with(&self, latch: &Latch, help: Option<&dyn Fn() -> bool>) {
        let (mut spinner, mut naps) = (Spinner::new(), Naps::new());
        while !latch.is_done() {
            if help.is_some_and(|help| help()) {
                (spinner, naps) = (Spinner::new(), Naps::new());
            } else if !spinner.pause(YIELD_INTERVAL) {
                latch.set_sleeping();
                if !latch.is_done() {
                    self.parker().park(help.map(|_| naps.next()));
                }
                latch.clear_sleeping();
            }
        }
    }
}
