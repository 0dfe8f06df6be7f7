//! One call's use of a pool: which team it gets, if any.
#![allow(unsafe_code)]

use std::panic::resume_unwind;
use std::ptr;

use super::registry::{Registry, SlotLease};
use super::{global, Pool};
use crate::runtime::context::{run_serially, Context, ContextGuard, Member};
use crate::runtime::{run_in_task, Env, LoopBody, LoopOptions, LoopRequest, LoopResult, Thread};
use crate::schedule::Site;
use crate::sys;

/// The pool that the free functions use in `context`, which is this thread's.
#[inline]
pub(super) fn current_pool<'a>(context: &Context) -> &'a Pool {
    // SAFETY: only this module and `install` set it, each to a pool that is borrowed for as long as
    // any context names it. Callers keep the result no longer than their own call.
    unsafe { context.env().pool.cast::<Pool>().as_ref() }.unwrap_or_else(|| global())
}

/// This thread's membership of the team to which a call on `pool` goes, if it is in a task of that.
#[inline]
pub(super) fn member_of<'a>(pool: Option<&Pool>, context: &'a Context) -> Option<&'a Member<'a>> {
    let is_current = pool.map_or(true, |pool| ptr::eq(pool, context.env().pool.cast()));
    context.member().filter(|_| is_current)
}

impl Pool {
    /// The use of this pool's team, unless there is only this thread.
    #[inline]
    fn lease(&self) -> Option<SlotLease<'_>> {
        if !sys::HAS_THREADS {
            return None;
        }
        let warm = self.registry.get().and_then(Registry::first_lease);
        // A team has one thread only if a resize raced with its building.
        warm.or_else(|| self.lease_slowly())
            .filter(|lease| lease.team().size() > 1)
    }

    #[inline(never)]
    fn lease_slowly(&self) -> Option<SlotLease<'_>> {
        let registry = (self.thread_count() > 1).then(|| self.registry())??;
        Some(registry.lease(|| self.new_team()))
    }
}

/// A loop that has its threads, and is yet to get its body.
///
/// The two steps are apart so that the body can be written to memory in between. Workers have that
/// memory in their caches from the last call, and taking a lease would wait for the write.
pub(crate) struct LoopCall<'a> {
    /// `None` for a loop that runs inline, or in a task of the same team.
    lease: Option<SlotLease<'a>>,
    pool: &'a Pool,
    /// The context in which the loop was started, and whether that is a task of the same team.
    outer: Context,
    is_in_task: bool,
    items: usize,
    options: LoopOptions,
    _serial: ContextGuard,
}

impl<'a> LoopCall<'a> {
    /// `pool` is `None` for that of the free functions. It must be dropped before this call returns.
    pub(crate) fn new(pool: Option<&'a Pool>, items: usize, mut options: LoopOptions) -> Self {
        let outer = Context::current();
        // SAFETY: it points to nothing new, and the loop ends within its caller's call.
        let serial = unsafe { outer.serial().enter() };
        let is_in_task = member_of(pool, &outer).is_some();
        let pool = pool.unwrap_or_else(|| current_pool(&outer));
        options.max_threads = options.max_threads.min(outer.thread_limit()).min(items);
        options.nests = options.foreign_task.is_none() && (options.nests || pool.nesting.is_on());
        Self {
            lease: (options.max_threads > 1 && !is_in_task)
                .then(|| pool.lease())
                .flatten(),
            pool,
            outer,
            is_in_task,
            items,
            options,
            _serial: serial,
        }
    }

    /// Runs `body` over runs that cover the items once.
    pub(crate) fn run(&mut self, body: LoopBody<'_>) {
        let (items, options) = (self.items, self.options);
        let env: Env;
        let mut outer = self.outer;
        if options.nests && !self.is_in_task {
            env = self.outer.env().with_pool(ptr::from_ref(self.pool).cast());
            outer = outer.in_other_pool(&env);
        }
        let member = outer
            .member()
            .filter(|_| self.is_in_task && options.max_threads > 1);
        let size = match (&self.lease, member) {
            (Some(lease), _) => lease.team().size(),
            (None, Some(member)) => member.team_size(),
            (None, None) => 1,
        };
        if size == 1 {
            // SAFETY: `env` outlives the guard.
            let _nested = options.nests.then(|| unsafe { outer.inside().enter() });
            if items > 0 {
                body.run(0..items, Thread::ALONE);
            }
            return;
        }

        let site = Site::at(options.foreign_task.unwrap_or(body.code()));
        let request = LoopRequest {
            body,
            items,
            width: options.max_threads.min(size),
            cost: site.cost(),
            options,
        };
        let result: LoopResult = match (&mut self.lease, member) {
            (Some(lease), _) => lease.run_loop(&request, &outer),
            (None, member) => {
                member.map_or(Ok(None), |member| run_in_task(member, &request, &outer))
            }
        };
        match result {
            Ok(Some(cost)) => site.record(items, cost),
            Ok(None) => (),
            Err(panic) => resume_unwind(panic),
        }
    }
}

/// Runs `body` as a task of the free functions' pool. It is given this thread's membership of the
/// team, or `None` if its work has to stay on this thread; and the task's context.
#[inline]
pub(crate) fn run_tasks<R>(body: impl FnOnce(Option<&Member<'_>>, &Context) -> R) -> R {
    let context = Context::current();
    match context.member() {
        Some(member) => body(Some(member), &context),
        None => run_first_task(body),
    }
}

#[inline(never)]
fn run_first_task<R>(body: impl FnOnce(Option<&Member<'_>>, &Context) -> R) -> R {
    let outer = Context::current();
    let pool = current_pool(&outer);
    let lease = (outer.thread_limit() > 1).then(|| run_serially(|| pool.lease()));
    let Some(mut lease) = lease.flatten() else {
        // SAFETY: it points to nothing new.
        let _inside = unsafe { outer.inside().enter() };
        return body(None, &outer);
    };
    let env = outer.env().with_pool(ptr::from_ref(pool).cast());
    lease.run_tasks(&outer.in_other_pool(&env), |member, context| {
        body(Some(member), context)
    })
}
