//! A scope whose body may run outside the pool, and whose tasks may be broadcasts.

use std::ptr;
use std::sync::Arc;

use super::jobs::JobKind;
use super::team::{RayonTeam, Threads};
use super::thread::{run_within_limit, Role, WorkerThread};
use crate::runtime::context::{run_serially, thread_key, Context, Member, OnDrop};
use crate::runtime::{Order, Task, TaskScope};
use crate::sync::lock;

/// Tasks that may borrow for `'scope`.
pub type RayonScope<'scope> = TaskScope<'scope, RayonTeam>;

impl RayonTeam {
    /// Calls `body` with this thread's record, if it works in this pool.
    #[inline]
    pub(super) fn with_own_thread<R>(
        &self,
        body: impl FnOnce(Option<&WorkerThread<'_>>) -> R,
    ) -> R {
        WorkerThread::with_current(|current| body(current.filter(|it| ptr::eq(it.pool, self))))
    }

    /// The membership of `context`, if the calls made in that go to this pool.
    #[inline]
    pub(super) fn member_in<'a>(&self, context: &Context<'a>) -> Option<&'a Member<'a>> {
        (context.member).filter(|it| ptr::eq(it.team, &*self.team) && it.guard().holds())
    }

    /// Runs `body` on `member`'s thread, in a context whose calls go to this pool. The thread's own may
    /// be that of one of forkpool's loops or pools.
    pub(super) fn run_as(&self, member: &Member<'_>, body: &mut dyn FnMut(Context<'_>)) {
        Context::with(|outer| {
            if self.member_in(&outer).is_some() {
                return body(outer);
            }
            let context = Context {
                ancestors: outer.ancestors,
                ..Context::root(member)
            };
            run_within_limit(self, context, body);
        });
    }

    /// Runs `task` as if this thread were the only one of a pool that is not live.
    #[cold]
    pub(super) fn run_inline(&self, task: &mut dyn FnMut()) {
        if self.with_own_thread(|thread| thread.is_some()) {
            return run_serially(task);
        }
        let thread = WorkerThread::new(self, &self.handles[self.count() - 1], Role::Guest, None);
        // Serial, or a `join` would go to the team that the thread was working for until now.
        let mut run = || thread.run(|| run_serially(&mut *task));
        let (Threads::None(index, holder), true) = (&self.threads, self.team.guard().holds())
        else {
            return run();
        };
        // The thread may have the index already, and have come back through another pool.
        if *lock(holder) == Some(thread_key()) {
            return run();
        }
        let _index = lock(index);
        *lock(holder) = Some(thread_key());
        let _release = OnDrop(|| *lock(holder) = None);
        run();
    }

    /// The order that a scope or a spawn gets in this pool, when it asks for `order`.
    #[inline]
    pub(super) fn effective(&self, order: Order) -> Order {
        if self.settings.always_fifo {
            Order::OldestFirst
        } else {
            order
        }
    }

    /// Runs `body` on this thread, and then waits for the tasks that it has given to this pool.
    #[inline]
    pub fn in_place_scope<'scope, R>(
        &self,
        order: Order,
        body: impl FnOnce(&RayonScope<'scope>) -> R,
    ) -> R {
        Context::with(|context| match self.member_in(&context) {
            Some(member) => {
                TaskScope::run(member, context, (self, self.effective(order)), |scope| {
                    WorkerThread::run_closure(|| body(scope))
                })
            }
            None => self.scope_from_elsewhere(order, body),
        })
    }

    /// Out of line, so that its variables take no room in each frame of a recursion.
    #[inline(never)]
    fn scope_from_elsewhere<'scope, R>(
        &self,
        order: Order,
        body: impl FnOnce(&RayonScope<'scope>) -> R,
    ) -> R {
        let (mut body, mut result) = (Some(body), None);
        self.scope_erased(self.effective(order), &mut |scope| {
            result = body.take().map(|body| body(scope));
        });
        result.expect("a scope that returns has run its body")
    }

    /// A scope whose body runs on this thread, whichever pool that works in, if any.
    pub(super) fn scope_erased<'scope>(
        &self,
        order: Order,
        body: &mut dyn FnMut(&RayonScope<'scope>),
    ) {
        if !self.is_live() {
            return self.run_inline(&mut || TaskScope::run_inline((self, order), &mut *body));
        }
        WorkerThread::with_current(|current| match current.filter(|it| it.pool.is_live()) {
            Some(thread) if ptr::eq(thread.pool, self) => thread.with_member(|member| {
                self.run_as(member, &mut |context| {
                    TaskScope::run(member, context, (self, order), &mut *body);
                });
            }),
            Some(thread) => {
                thread.with_member(|member| self.scope_outside(Some(member), order, body))
            }
            None => self.scope_outside(None, order, body),
        });
    }

    /// A scope of a thread that is not one of this pool's, but may be the `member` of another.
    fn scope_outside<'scope>(
        &self,
        member: Option<&Member<'_>>,
        order: Order,
        body: &mut dyn FnMut(&RayonScope<'scope>),
    ) {
        self.jobs().open();
        let _close = OnDrop(|| {
            // The body may have forked.
            if self.is_live() {
                self.close();
            }
        });
        self.outside_wait.run(|spin| {
            TaskScope::run_outside((&self.team, spin), member, (self, order), body);
        });
    }
}

impl<'scope> RayonScope<'scope> {
    /// Queues `task`, which runs before the scope ends.
    #[inline]
    pub fn add(&self, task: impl FnOnce(&Self) + Send + 'scope) {
        let task = move |scope: &Self| {
            if scope.is_outside() {
                scope.run_job(task);
            } else {
                WorkerThread::run_closure(|| task(scope));
            }
        };
        let pool = self.extra();
        let unqueued = WorkerThread::with_current(|current| {
            self.spawn(current.and_then(|it| it.member), task)
        });
        if let Some(job) = unqueued {
            pool.inject(job, JobKind::Spawned);
        }
    }

    /// Runs a task that may be the first of its call on this thread.
    #[inline(never)]
    pub(super) fn run_job(&self, task: impl FnOnce(&Self)) {
        let (mut task, pool) = (Some(task), self.extra());
        let mut run = || task.take().into_iter().for_each(|task| task(self));
        let run: &mut dyn FnMut() = &mut run;
        pool.with_own_thread(|thread| match thread.filter(|_| pool.is_live()) {
            Some(thread) => WorkerThread::run_closure(|| thread.run_job(None, run)),
            None => run(),
        });
        pool.outside_wait.note_end();
    }

    /// Queues `task` for every thread. It gets the index and the count.
    pub fn add_broadcast(&self, task: impl Fn(&Self, usize, usize) + Send + Sync + 'scope) {
        let (pool, count) = (self.extra(), self.extra().count());
        if !pool.is_live() {
            return (0..count).for_each(|index| task(self, index, count));
        }
        let task = Arc::new(task);
        pool.inject_broadcast(|index| -> Task {
            let task = task.clone();
            self.bind(move |scope| {
                scope.run_job(|scope| task(scope, index, count));
            })
        });
    }
}
