//! One call's use of a pool: which team it gets, if any.
#![allow(unsafe_code)]

use std::panic::resume_unwind;
use std::ptr;

use super::registry::SlotLease;
use super::{global, Pool};
use crate::runtime::context::{run_serially, Context, Member};
use crate::runtime::{run_in_task, Env, LoopBody, LoopOptions, LoopRequest, Thread};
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
    /// The use of this pool's team, if it has one that no other caller is using.
    #[inline(always)]
    fn warm_lease(&self) -> Option<SlotLease<'_>> {
        let lease = self.registry.get()?.first_lease()?;
        // A team has one thread only if a resize raced with its building.
        (lease.team().size() > 1).then_some(lease)
    }

    /// The use of this pool's team, unless there is only this thread.
    #[inline(never)]
    fn lease(&self) -> Option<SlotLease<'_>> {
        self.warm_lease().or_else(|| {
            let registry =
                (sys::HAS_THREADS && self.thread_count() > 1).then(|| self.registry())??;
            Some(registry.lease(|| self.new_team())).filter(|lease| lease.team().size() > 1)
        })
    }
}

/// Builds a loop's body, and shows it to the function that it is given.
type WithBody<'a> = dyn FnMut(&mut dyn FnMut(LoopBody<'_>)) + 'a;

/// Runs a loop's body over runs that cover `items` once, on `pool`, or with `None` on the pool of the
/// free functions.
///
/// The body is built only when the loop has its threads. Workers have its memory in their caches from
/// the last call, and taking a lease would wait for the write to it.
pub(crate) fn run_loop(
    pool: Option<&Pool>,
    items: usize,
    options: &LoopOptions,
    with_body: &mut WithBody<'_>,
) {
    let mut outer = Context::current();
    // SAFETY: it points to nothing new.
    let _serial = unsafe { outer.serial().enter() };
    let is_in_task = member_of(pool, &outer).is_some();
    let pool = pool.unwrap_or_else(|| current_pool(&outer));
    let limit = options.max_threads.min(outer.thread_limit()).min(items);
    let nests = options.foreign_task.is_none() && (options.nests || pool.nesting.is_on());
    let env: Env;
    if nests && !is_in_task {
        env = outer.env().with_pool(ptr::from_ref(pool).cast());
        outer = outer.in_other_pool(&env);
    }

    let mut run_on = |mut team: Runner<'_, '_>| {
        let outer = &outer;
        with_body(&mut |body| {
            let site = Site::at(options.foreign_task.unwrap_or(body.code()));
            let request = LoopRequest {
                body,
                items,
                width: limit.min(team.size()),
                cost: site.cost(),
                is_steady: site.is_steady(),
                nests,
                options,
            };
            let result = match &mut team {
                Runner::Caller(lease) => lease.run_loop(&request, outer),
                Runner::Task(member) => run_in_task(member, &request, outer),
            };
            match result {
                Ok(Some(cost)) => site.record(items, cost),
                Ok(None) => (),
                Err(panic) => resume_unwind(panic),
            }
        });
    };
    if limit > 1 {
        if let Some(member) = outer.member().filter(|_| is_in_task) {
            return run_on(Runner::Task(member));
        }
        if let Some(lease) = &mut pool.warm_lease() {
            return run_on(Runner::Caller(lease));
        }
        if let Some(lease) = &mut pool.lease() {
            return run_on(Runner::Caller(lease));
        }
    }
    // SAFETY: `env` outlives the guard.
    let _nested = nests.then(|| unsafe { outer.inside().enter() });
    if items > 0 {
        let _mode = options.enter_float_mode();
        with_body(&mut |body| body.run(0..items, Thread::ALONE));
    }
}

/// How the thread that runs a loop belongs to its team.
enum Runner<'a, 'pool> {
    Caller(&'a mut SlotLease<'pool>),
    Task(&'a Member<'a>),
}

impl Runner<'_, '_> {
    #[inline]
    fn size(&self) -> usize {
        match self {
            Self::Caller(lease) => lease.team().size(),
            Self::Task(member) => member.team_size(),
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

/// The same, for a thread that is not in a task of that pool yet.
#[inline(never)]
pub(crate) fn run_first_task<R>(body: impl FnOnce(Option<&Member<'_>>, &Context) -> R) -> R {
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
