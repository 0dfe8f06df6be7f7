//! A scope whose body may run outside the pool, and whose jobs may be broadcasts.
//!
//! On one of the pool's threads it is a [`TaskScope`]. From outside, each of its tasks is a job.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::ptr;
use std::sync::Arc;

use super::waiter::Waiter;
use super::workers::Workers;
use crate::runtime::context::{Context, Member};
use crate::runtime::job_queues::Job;
use crate::runtime::latch::Latch;
use crate::runtime::panic::{run_task, FirstPanic};
use crate::runtime::tasks::{Order, TaskScope};
use crate::sync::Parker;

/// Tasks that may borrow for `'scope`. Its pointers are to things that outlive it and its tasks.
pub struct Scope<'scope> {
    workers: *const Workers,
    order: Order,
    /// Null for a scope from outside the pool. It is set before the scope is shared.
    tasks: Cell<*const TaskScope>,
    /// For a scope from outside the pool, the count of its jobs and who waits for them.
    outside: Option<(Latch, Waiter)>,
    /// The first panic of a job. The `TaskScope` keeps those of its own tasks.
    panic: FirstPanic,
    invariant: PhantomData<&'scope mut &'scope ()>,
}

// SAFETY: its tasks are `Send`, all that it points to is `Sync`, and `tasks` no longer changes.
unsafe impl Sync for Scope<'_> {}
// SAFETY: users only ever get a reference.
unsafe impl Send for Scope<'_> {}

/// How a task refers to its scope. A reference would have to be valid until the task's closure has
/// returned, which is after the scope may have ended.
struct ScopePointer<'scope>(*const Scope<'scope>);

// SAFETY: a `Scope` is `Sync`.
unsafe impl Send for ScopePointer<'_> {}

impl<'scope> ScopePointer<'scope> {
    fn get(self) -> *const Scope<'scope> {
        self.0
    }
}

impl Workers {
    /// Runs `body` on this thread, and then waits for the tasks that it has given to this pool.
    pub fn scope<'scope, R>(&self, order: Order, body: impl FnOnce(&Scope<'scope>) -> R) -> R {
        let (mut body, mut result) = (Some(body), None);
        self.scope_erased(order, &mut |scope| {
            result = body.take().map(|body| body(scope))
        });
        result.expect("a scope that returns has run its body")
    }

    fn scope_erased<'scope>(&self, order: Order, body: &mut dyn FnMut(&Scope<'scope>)) {
        let mut scope = Scope {
            workers: self,
            order: self.effective(order),
            tasks: Cell::new(ptr::null()),
            outside: None,
            panic: FirstPanic::default(),
            invariant: PhantomData,
        };
        let result = catch_unwind(AssertUnwindSafe(|| {
            self.with_attachment(|own| match own {
                _ if !self.is_live() => {
                    self.run_inline(|| scope.run_inside(None, &Context::current(), body))
                }
                Some(own) => {
                    own.with_member(|member, context| scope.run_inside(Some(member), context, body))
                }
                None => scope.run_outside(body),
            });
        }));
        if let Err(panic) = result {
            scope.panic.set(panic);
        }
        if let Err(panic) = scope.panic.take() {
            resume_unwind(panic);
        }
    }

    /// Has one of the pool's threads run `task`, and waits. This thread is not one of them.
    pub(super) fn hand_over(&self, task: impl FnOnce() + Send) {
        self.scope(Order::OldestFirst, |scope| {
            self.queues()
                .injected
                .push_in_order(scope.new_job(|_| task()));
            self.call_for_worker();
        });
    }
}

impl<'scope> Scope<'scope> {
    fn run_inside(
        &self,
        member: Option<&Member<'_>>,
        context: &Context,
        body: &mut dyn FnMut(&Self),
    ) {
        TaskScope::run(member, context, self.order, |tasks| {
            self.tasks.set(tasks);
            body(self);
        });
    }

    fn run_outside(&mut self, body: &mut dyn FnMut(&Self)) {
        self.outside = Some((Latch::default(), Waiter::this_thread()));
        let result = catch_unwind(AssertUnwindSafe(|| body(self)));
        if let Some((latch, waiter)) = self.outside.as_ref().filter(|(latch, _)| !latch.is_done()) {
            // If the body forked, the child has no threads to wait for.
            self.workers().guard().check();
            waiter.wait(latch);
        }
        result.unwrap_or_else(|panic| resume_unwind(panic));
    }

    fn workers(&self) -> &Workers {
        // SAFETY: it outlives the scope.
        unsafe { &*self.workers }
    }

    fn tasks(&self) -> Option<&TaskScope> {
        // SAFETY: it lasts as long as the body or a task can borrow the scope.
        unsafe { self.tasks.get().as_ref() }
    }

    /// Queues `task`, which runs before the scope ends.
    pub fn spawn(&self, task: impl FnOnce(&Self) + Send + 'scope) {
        let this = ScopePointer(self);
        match self.tasks() {
            // SAFETY: the scope, and all that lives for `'scope`, outlive the `TaskScope`.
            Some(tasks) => unsafe { tasks.spawn(Box::new(move |_| task(&*this.get()))) },
            None if self.workers().is_live() => self.workers().push(self.order, self.new_job(task)),
            None => task(self),
        }
    }

    /// Queues `task` for every thread. It gets the index and the count.
    pub fn spawn_broadcast(&self, task: impl Fn(&Self, usize, usize) + Send + Sync + 'scope) {
        let (task, count) = (Arc::new(task), self.workers().count());
        if !self.workers().is_live() {
            return (0..count).for_each(|index| task(self, index, count));
        }
        self.workers().push_to_all(|index| {
            let task = task.clone();
            self.new_job(move |scope| task(scope, index, count))
        });
    }

    /// A job that the scope waits for. It must be queued in the scope's pool, which is live.
    fn new_job(&self, task: impl FnOnce(&Self) + Send + 'scope) -> Job {
        // The body or a task is still running, since this thread can borrow the scope.
        self.latch().0.increment();
        let (this, waiter) = (
            ScopePointer(self),
            self.outside.as_ref().map(|outside| outside.1.clone()),
        );
        // The job's frames outlast the decrement, so they must not hold the task's borrows as valid.
        let task = MaybeUninit::new(task);
        let run = move |workers: &Workers| {
            // SAFETY: the task is read once. The count keeps the scope alive until the decrement. The
            // parker outlives that: it is this team's, or `waiter` has a share in it.
            unsafe {
                let this = this.get();
                if let Err(panic) = run_task(workers.guard(), || task.assume_init_read()(&*this)) {
                    (*this).panic.set(panic);
                }
                let (latch, parker) = (*this).latch();
                Latch::decrement(latch, &*parker);
            }
            drop(waiter);
        };
        // SAFETY: `run` catches panics, and the scope waits for it.
        unsafe { self.workers().new_job(run) }
    }

    /// The count that the scope's owner waits for, and its parker.
    fn latch(&self) -> (&Latch, *const Parker) {
        match (&self.outside, self.tasks()) {
            (Some((latch, waiter)), _) => (latch, waiter.parker()),
            (None, Some(tasks)) => (&tasks.frame().latch, tasks.frame().parker),
            (None, None) => unreachable!("a scope is set up before its body runs"),
        }
    }
}
