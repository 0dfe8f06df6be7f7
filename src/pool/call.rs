//! One call's use of a pool: which team it gets, if any.

use std::panic::resume_unwind;

use super::global::{current_pool, member_of};
use super::handle::Pool;
use super::registry::LeaseGuard;
use crate::runtime::context::{run_serially, Context};
use crate::runtime::{
    run_as_caller, run_in_task, LoopBody, LoopOptions, LoopRequest, LoopResult, Thread,
};
use crate::schedule::Site;
use crate::sys;

impl Pool {
    /// The use of this pool's team, if it has one that no other caller is using.
    #[inline(always)]
    fn warm_lease(&self) -> Option<LeaseGuard<'_>> {
        let lease = self.registry.get()?.first_lease()?;
        // A team has one thread only if a resize raced with its building.
        (lease.team().size() > 1).then_some(lease)
    }

    /// The use of this pool's team, unless there is only this thread.
    #[inline(never)]
    fn lease(&self) -> Option<LeaseGuard<'_>> {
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
    Context::with(|outer| {
        outer
            .serial()
            .run(|| run_loop_from(outer, pool, items, options, with_body))
    });
}

/// The same, for a loop that was started in the `outer` context. The thread's own is serial.
#[inline(always)]
fn run_loop_from(
    outer: Context<'_>,
    pool: Option<&Pool>,
    items: usize,
    options: &LoopOptions,
    with_body: &mut WithBody<'_>,
) {
    let member = member_of(pool, &outer);
    let pool = pool.unwrap_or_else(|| current_pool(&outer));
    let limit = options.max_threads.min(outer.thread_limit()).min(items);
    let nests = options.foreign_task.is_none() && (options.nests || pool.nesting.is_on());
    let env = pool.named_in(outer.env);
    let context = if nests && member.is_none() {
        outer.in_other_pool(&env)
    } else {
        outer
    };

    let mut run_with = |threads: usize, run: &dyn Fn(&LoopRequest<'_>) -> LoopResult| {
        with_body(&mut |body| {
            let site = Site::at(options.foreign_task.unwrap_or(body.code()), items);
            let request = LoopRequest {
                body,
                items,
                width: limit.min(threads),
                cost: site.cost(),
                nests,
                options,
            };
            site.record(
                items,
                run(&request).unwrap_or_else(|panic| resume_unwind(panic)),
            );
        });
    };
    if let Some(member) = member.filter(|member| limit.min(member.team.size()) > 1) {
        return run_with(member.team.size(), &|request| {
            run_in_task(member, request, context)
        });
    }
    if limit > 1 && member.is_none() {
        if let Some(lease) = pool.warm_lease().or_else(|| pool.lease()) {
            return lease.enter(|caller| {
                run_with(lease.team().size(), &|request| {
                    run_as_caller(caller, request, context)
                });
            });
        }
    }
    if items > 0 {
        let _mode = options.enter_float_mode();
        let inline = if nests {
            context.inside()
        } else {
            outer.serial()
        };
        inline.run(|| with_body(&mut |body| body.run(0..items, Thread::ALONE)));
    }
}

/// Runs `body` as the first task of a call on the free functions' pool. It is told whether the thread is
/// now a member of that pool's team. If not, its work has to stay on this thread.
#[inline(never)]
pub(crate) fn run_first_task<R>(body: impl FnOnce(bool) -> R) -> R {
    Context::with(|outer| {
        let pool = current_pool(&outer);
        let lease = (outer.thread_limit() > 1).then(|| run_serially(|| pool.lease()));
        let Some(lease) = lease.flatten() else {
            return outer.inside().run(|| body(false));
        };
        let env = pool.named_in(outer.env);
        lease.enter(|caller| caller.with_tasks(outer.in_other_pool(&env), |_| body(true)))
    })
}
