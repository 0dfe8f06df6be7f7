//! Any number of tasks, which all end before their scope does.
//!
//! A task goes to the queue of the thread that spawns it. The scope itself is only a frame that those
//! tasks refer to, with a slot for their first panic. This module erases what the tasks borrow.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::ptr;
use std::sync::Arc;

use super::config::SpinTime;
use super::context::{forget_float_mode, thread_key, Context, Member};
use super::frame::{Env, Frame, Owner};
use super::panic::{discard, FirstPanic};
use super::place::Place;
use super::queue::{Closure, Order, Task};
use super::team::Team;
use super::wait::{wait_for_visitors, wait_from_outside};
use crate::sync::{lock, Mutex};
use crate::sys::float::Mode;

/// Where a scope's tasks go.
enum Target<'a> {
    /// To the threads of a team.
    Team {
        team: &'a Team,
        frame: Frame<'a, ()>,
        /// The owner's place, unless it waits outside the team.
        home: Option<&'a Place>,
    },
    /// To a list that the owner works through alone.
    Inline(&'a Mutex<VecDeque<Closure>>),
}

/// Tasks that may borrow for `'scope`. `X` is whatever the layer above wants them to be able to reach.
///
/// Its references last only as long as the scope, which is never lent for longer.
#[allow(missing_debug_implementations)]
pub struct TaskScope<'scope, X: 'static = ()> {
    target: Target<'static>,
    extra: &'static X,
    order: Order,
    panic: FirstPanic,
    /// Makes the lifetime invariant.
    borrows: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// How a task refers to its scope, which outlives the task but is not `'static`.
struct ScopePointer<'scope, X: 'static>(*const TaskScope<'scope, X>);

// SAFETY: it stands for a shared reference, and a scope is `Sync` if `X` is.
unsafe impl<X: Sync> Send for ScopePointer<'_, X> {}

impl<'scope, X: Sync> TaskScope<'scope, X> {
    /// # Safety
    ///
    /// The scope is dropped, without having moved, within the lifetime of both arguments, and only when
    /// it has no task and its frame has no visitor.
    #[inline(always)]
    unsafe fn new(target: Target<'_>, extra: &X, order: Order) -> Self {
        Self {
            // SAFETY: only the lifetime changes, and the caller vouches for that.
            target: unsafe { std::mem::transmute::<Target<'_>, Target<'static>>(target) },
            // SAFETY: likewise.
            extra: unsafe { &*ptr::from_ref(extra) },
            order,
            panic: FirstPanic::default(),
            borrows: PhantomData,
        }
    }

    /// Runs `body` on `member`'s thread, whose context is `context`, and then waits for all the tasks
    /// that are added meanwhile. If the body or tasks panic, the other tasks still run, and then one
    /// panic goes on.
    #[inline]
    pub(crate) fn run<R>(
        member: &Member<'_>,
        context: Context<'_>,
        (extra, order): (&X, Order),
        body: impl FnOnce(&Self) -> R,
    ) -> R {
        let target = Target::Team {
            team: member.team,
            frame: member.new_frame(context, Mode::current(), ()),
            home: Some(member.place),
        };
        // SAFETY: nothing unwinds before `help` has seen the latch count down.
        let scope = unsafe { Self::new(target, extra, order) };
        let result = scope.catch(|| body(&scope));
        scope.help(member);
        scope.finish(result)
    }

    /// Runs the tasks that this thread has spawned, and waits for the rest.
    #[inline]
    fn help(&self, member: &Member<'_>) {
        let Target::Team { frame, .. } = &self.target else {
            return;
        };
        let _mode = frame.header.float_mode.enter();
        forget_float_mode();
        // SAFETY: as in `bind`.
        while let Some(closure) = member.place.queue.pop(unsafe { frame.share() }) {
            closure();
        }
        if !frame.header.latch.is_done() {
            wait_for_visitors(member, &frame.header);
        }
    }

    /// Like [`run`](Self::run), for a thread that is no member of `team`. It runs none of the tasks, and
    /// spins as `spin` says. If it is the `member` of another team, that team's source may use it.
    pub(crate) fn run_outside<R>(
        (team, spin): (&Team, &SpinTime),
        member: Option<&Member<'_>>,
        (extra, order): (&X, Order),
        body: impl FnOnce(&Self) -> R,
    ) -> R {
        let parker = member.map_or_else(Arc::default, |member| member.parker().clone());
        let owner = Owner {
            key: thread_key(),
            parker: &parker,
            team: 0,
            guard: team.guard(),
        };
        let frame = Frame::new(&owner, (&Env::DEFAULT, None), 0, Mode::current(), ());
        let home = None;
        // SAFETY: nothing unwinds before the wait has seen the latch count down.
        let scope = unsafe { Self::new(Target::Team { team, frame, home }, extra, order) };
        // A body that forks is no task, and may return in the child if there is nothing to wait for.
        let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        let result = result.map_err(|panic| scope.panic.set(panic)).ok();
        if let Target::Team { frame, .. } = &scope.target {
            if !frame.header.latch.is_done() {
                team.guard().check();
                wait_from_outside(member, &frame.header, spin);
            }
        }
        scope.finish(result)
    }

    /// Like [`run`](Self::run), but this thread runs every task itself, after `body`.
    #[inline(never)]
    pub(crate) fn run_inline<R>((extra, order): (&X, Order), body: impl FnOnce(&Self) -> R) -> R {
        let (tasks, mode) = (Mutex::default(), Mode::current());
        // SAFETY: nothing unwinds before the list is empty, and there is no frame.
        let scope = unsafe { Self::new(Target::Inline(&tasks), extra, order) };
        let result = scope.catch(|| body(&scope));
        let _mode = mode.enter();
        let next = || match order {
            Order::NewestFirst => lock(&tasks).pop_back(),
            Order::OldestFirst => lock(&tasks).pop_front(),
        };
        std::iter::from_fn(next).for_each(|closure| closure());
        scope.finish(result)
    }

    #[inline]
    pub(crate) fn extra(&self) -> &X {
        self.extra
    }

    /// Whether all the tasks that have been given to a team have ended.
    pub(crate) fn is_done(&self) -> bool {
        match &self.target {
            Target::Team { frame, .. } => frame.header.latch.is_done(),
            Target::Inline(_) => true,
        }
    }

    /// Whether its owner waits outside the team.
    #[inline]
    pub(crate) fn is_outside(&self) -> bool {
        matches!(self.target, Target::Team { home: None, .. })
    }

    /// Adds a task. `member` is this thread's membership of any team, if it has one.
    ///
    /// If neither this thread nor the owner is in the scope's team, the task has no queue to go to. It
    /// is returned, and the scope waits until a member has run it.
    pub(crate) fn spawn(
        &self,
        member: Option<&Member<'_>>,
        task: impl FnOnce(&Self) + Send + 'scope,
    ) -> Option<Task> {
        let closure = self.erase(task);
        let (team, frame, home) = match &self.target {
            Target::Team { team, frame, home } => (*team, frame, *home),
            Target::Inline(tasks) => {
                lock(tasks).push_back(closure);
                return None;
            }
        };
        // In a task's forked child a queue's lock may be held, and no one would run the task.
        if !team.guard().holds() {
            closure();
            return None;
        }
        let member = member.filter(|member| ptr::eq(member.team, team));
        let Some(place) = member.map(|member| member.place).or(home) else {
            return Some(self.bind_closure(closure));
        };
        // SAFETY: as in `bind`.
        if (place.queue).push(Some(unsafe { frame.share() }), self.order, closure) {
            team.announce(Some(&frame.header), 1);
        }
        None
    }

    /// Makes a task that the scope waits for, and that the caller must have a member of its team run.
    pub(crate) fn bind(&self, task: impl FnOnce(&Self) + Send + 'scope) -> Task {
        self.bind_closure(self.erase(task))
    }

    fn bind_closure(&self, closure: Closure) -> Task {
        let Target::Team { frame, .. } = &self.target else {
            unreachable!("an inline scope has no team");
        };
        // SAFETY: only the body and the tasks can borrow the scope, and the owner looks at the latch
        // again after each of those.
        let visit = Some(unsafe { frame.share() }.visit());
        let closure = Some(closure);
        Task { closure, visit }
    }

    /// The scope's owner must wait for the result to be run or dropped.
    fn erase(&self, task: impl FnOnce(&Self) + Send + 'scope) -> Closure {
        let pointer = ScopePointer(self);
        let closure = Box::new(move || {
            // SAFETY: the scope outlives its tasks.
            let scope = unsafe { &*{ pointer }.0 };
            scope.catch(|| task(scope));
        });
        // SAFETY: `'scope` outlives the call that made the scope, and that waits for the closure.
        unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Closure>(closure) }
    }

    /// Runs the body or a task, and keeps its panic. If it forked, the child may not return from here.
    #[inline]
    fn catch<R>(&self, task: impl FnOnce() -> R) -> Option<R> {
        let guard = match self.target {
            Target::Team { team, .. } => Some(team.guard()).filter(|guard| guard.holds()),
            Target::Inline(_) => None,
        };
        let result = catch_unwind(AssertUnwindSafe(task));
        if let Some(guard) = guard {
            guard.check();
        }
        result.map_err(|panic| self.panic.set(panic)).ok()
    }

    /// Returns the body's result, or goes on with the first panic of the body or a task.
    #[inline]
    fn finish<R>(&self, result: Option<R>) -> R {
        match (self.panic.take(), result) {
            (Ok(()), Some(result)) => result,
            (panic, result) => {
                discard(result);
                resume_unwind(panic.expect_err("a body with no result has panicked"))
            }
        }
    }
}
