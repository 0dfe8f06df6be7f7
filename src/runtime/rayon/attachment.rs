//! Which rayon pool this thread works in.
//!
//! It is kept apart from the thread's `Context`, which changes when a rayon task runs one of forkpool's
//! own loops or pools, while the thread's rayon index must not.

use std::cell::Cell;
use std::ptr;

use super::workers::Workers;
use crate::runtime::caller::Caller;
use crate::runtime::context::{process_limit, set_outermost_job, Context, Member};
use crate::runtime::frame::{Env, Frame};
use crate::runtime::members::Members;
use crate::runtime::place::Place;
use crate::sync::{per_thread, Padded};
use crate::sys::float::Mode;

// Null, or an attachment that is further up this thread's stack or has been leaked.
per_thread!(CURRENT: Cell<*const Attachment<'static>> = Cell::new(ptr::null()));

#[derive(Clone, Copy)]
pub(super) struct Attachment<'a> {
    pub workers: &'a Workers,
    /// `None` for a resident between its calls, and for a call that runs inline.
    member: Option<&'a Member<'a>>,
    /// A resident is a thread of the user's that has index 0 even outside any call.
    is_resident: bool,
}

impl<'a> Attachment<'a> {
    pub(super) fn new(workers: &'a Workers, member: Option<&'a Member<'a>>) -> Self {
        Self {
            workers,
            member,
            is_resident: false,
        }
    }

    pub(super) fn make_resident(workers: &'static Workers) {
        let resident = Attachment {
            workers,
            member: None,
            is_resident: true,
        };
        CURRENT.with(|current| current.set(Box::leak(Box::new(resident))));
    }

    /// Makes this the thread's attachment while `body` runs.
    #[inline]
    pub(super) fn during<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(*const Attachment<'static>);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                CURRENT.with(|current| current.set(self.0));
            }
        }
        let _restore = Restore(CURRENT.with(|current| current.replace(ptr::from_ref(self).cast())));
        body()
    }

    /// Calls `body` with this thread's attachment. A resident's ends at a fork.
    #[inline]
    pub(super) fn with_current<R>(body: impl FnOnce(Option<&Attachment<'_>>) -> R) -> R {
        // SAFETY: it outlives this call, as `CURRENT` says.
        let current = unsafe { CURRENT.with(Cell::get).as_ref() };
        body(current.filter(|current| !current.is_resident || current.workers.guard().holds()))
    }

    /// The thread's number in the team, which is 0 for a caller.
    #[inline]
    pub(super) fn worker(&self) -> usize {
        self.member.map_or(0, |member| member.worker)
    }

    pub(super) fn place(&self) -> &'a Place {
        self.member
            .map_or(&self.workers.shared.slots.get(0).place, |member| {
                member.place
            })
    }

    /// Calls `body` in a context whose calls go to this pool, which is live.
    #[inline]
    pub(super) fn with_member<R>(&self, body: impl FnOnce(&Member<'_>, &Context) -> R) -> R {
        let context = Context::current();
        match self.member {
            Some(member) if ptr::eq(context.member.cast(), member) => body(member, &context),
            Some(member) => self.workers.as_root(member, context.ancestor, body),
            // SAFETY: only the resident uses slot 0, and it has no member outside its calls.
            None => unsafe { self.workers.as_caller(body) },
        }
    }

    /// Runs a job that has been opened in this thread's pool, and closes it. `task` does not unwind.
    /// It gets the floating-point `mode`, unless the user has changed this thread's for good.
    pub(super) fn run_job(mode: Option<Mode>, task: impl FnOnce(&Workers)) {
        Attachment::with_current(|current| {
            let Some(&Attachment {
                workers,
                member: Some(member),
                ..
            }) = current
            else {
                unreachable!("only a pool's own threads take its jobs");
            };
            // Every task's `env` has a guard.
            let was_idle = Context::current().env().guard.is_none();
            workers.as_root(member, ptr::null(), |_, context| {
                if was_idle {
                    set_outermost_job(context.env);
                }
                let own = Mode::own();
                let is_outside_caller = member.worker == 0 && !workers.settings.use_current_thread;
                let mode = match own == workers.first_mode || is_outside_caller {
                    true => mode,
                    false => Some(own),
                };
                // SAFETY: the mode is that of the code which queued the job, or the user's choice.
                let _mode = mode.map(|mode| unsafe { mode.enter() });
                task(workers);
                if was_idle {
                    set_outermost_job(ptr::null());
                }
            });
            if workers.queues().close_job() {
                workers.shared.stop();
            }
        });
    }
}

impl Workers {
    /// Calls `body` with the pool that this thread works in, if any.
    #[inline]
    pub fn with_current<R>(body: impl FnOnce(Option<&Self>) -> R) -> R {
        Attachment::with_current(|current| body(current.map(|current| current.workers)))
    }

    /// Calls `body` with this thread's attachment, if that is to this pool.
    #[inline]
    pub(super) fn with_attachment<R>(&self, body: impl FnOnce(Option<&Attachment<'_>>) -> R) -> R {
        Attachment::with_current(|current| {
            body(current.filter(|current| ptr::eq(current.workers, self)))
        })
    }

    /// This thread's index, if it works in this pool.
    #[inline]
    pub fn current_index(&self) -> Option<usize> {
        self.with_attachment(|own| Some(self.queues().index_of(own?.worker())))
    }

    /// What the first task of a call inherits. The cap makes forkpool's loops count indices, and not
    /// the team's workers and caller.
    fn root_env(&self) -> Env {
        Env {
            cap: self.count(),
            guard: Some(self.guard()),
            ..Env::DEFAULT
        }
    }

    /// Runs `body` on a thread of the team, as a task that may use all the others, within the
    /// process's limit.
    fn as_root<R>(
        &self,
        member: &Member<'_>,
        ancestor: *const Frame,
        body: impl FnOnce(&Member<'_>, &Context) -> R,
    ) -> R {
        let (limit, mut members) = (process_limit(), None);
        let mut env = Padded(self.root_env());
        if limit < self.count() {
            let members = members.insert(Members::new(None, limit, member.worker));
            env.0.members = ptr::from_ref(members).cast();
        }
        let context = Context::of_task(member, ancestor, &*env);
        // SAFETY: all that it points to outlives this call.
        let _context = unsafe { context.enter() };
        body(member, &context)
    }

    /// Runs `body` on this thread, as the holder of index 0.
    ///
    /// # Safety
    ///
    /// No other thread has index 0, and its last use happens before this one.
    #[inline]
    pub(super) unsafe fn as_caller<R>(&self, body: impl FnOnce(&Member<'_>, &Context) -> R) -> R {
        // SAFETY: slot 0 goes with index 0.
        let caller = unsafe { Caller::new(&self.shared, 0) };
        let env = self.root_env();
        let outer = Context::of_task(&caller.member, ptr::null(), &env);
        Attachment::new(self, Some(&caller.member))
            .during(|| caller.with_tasks(&outer, |context| body(&caller.member, context)))
    }
}
