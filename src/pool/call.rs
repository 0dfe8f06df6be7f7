//! One loop's use of a pool.

use std::panic::resume_unwind;

use super::context::InsidePool;
use super::registry::{Registry, SlotLease};
use super::Pool;
use crate::runtime::{Request, Task, Thread};
use crate::sys;

/// What one loop asks of the pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Controls {
    pub max_threads: usize,
    pub spin_after: bool,
    pub merges: bool,
}

impl Controls {
    pub(crate) const DEFAULT: Self = Self {
        max_threads: usize::MAX,
        spin_after: true,
        merges: false,
    };
}

/// A loop that has its threads, and is yet to get its task.
///
/// The two steps are apart so that the task can be written to memory in between. Workers have that
/// memory in their caches from the last call, and taking a lease would wait for the write.
pub(crate) struct Call<'a> {
    /// `None` for a loop that runs inline.
    lease: Option<SlotLease<'a>>,
    items: usize,
    limit: usize,
    controls: Controls,
    _inside: InsidePool,
}

impl Pool {
    pub(crate) fn call(&self, items: usize, controls: Controls) -> Call<'_> {
        let (inside, limit) = InsidePool::enter();
        let limit = limit.min(items).min(controls.max_threads);
        let warm = || self.registry.get().and_then(Registry::first_lease);
        Call {
            lease: match limit > 1 && sys::HAS_THREADS {
                true => warm().or_else(|| self.lease_slowly()),
                false => None,
            },
            items,
            limit,
            controls,
            _inside: inside,
        }
    }

    #[inline(never)]
    fn lease_slowly(&self) -> Option<SlotLease<'_>> {
        let registry = (self.thread_count() > 1).then(|| self.registry())??;
        Some(registry.lease(|| self.new_team()))
    }
}

impl Call<'_> {
    /// Runs `task` over runs that cover the items once.
    pub(crate) fn run(&mut self, task: Task<'_>) {
        // A team has one thread only if a resize raced with its building.
        let Some(lease) = self.lease.as_mut().filter(|lease| lease.team().size() > 1) else {
            if self.items > 0 {
                task.run(0..self.items, Thread::ALONE);
            }
            return;
        };
        let request = Request {
            task,
            items: self.items,
            width: self.limit.min(lease.team().size()),
            spin_after: self.controls.spin_after,
            merges: self.controls.merges,
        };
        if let Err(panic) = lease.run(request) {
            resume_unwind(panic);
        }
    }
}
