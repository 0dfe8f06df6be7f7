//! A thread from outside the team, for the length of one call.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use super::config::ThreadSource;
use super::context::{process_limit, Context, Member};
use super::frame::Env;
use super::job_table::Slot;
use super::members::Members;
use super::shared::Shared;
use super::sleep::Reason;
use super::{executor, spawn};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::Padded;

pub(super) struct Caller<'a> {
    shared: &'a Arc<Shared>,
    index: usize,
    pub slot: &'a Slot,
    pub member: Member<'a>,
}

impl<'a> Caller<'a> {
    /// # Safety
    ///
    /// No other thread is using the slot with `index`, and its last use happens before this.
    #[inline]
    pub(super) unsafe fn new(shared: &'a Arc<Shared>, index: usize) -> Self {
        let slot = shared.slots.get(index);
        Self {
            shared,
            index,
            slot,
            member: Member::new(shared, &slot.place, 0),
        }
    }

    /// The `count` workers that this caller asks first.
    #[inline]
    pub(super) fn workers(&self, count: usize) -> Range<usize> {
        self.shared.workers_for(self.index, count)
    }

    /// `outer`, for work that may go to these `members` of the team, or to any.
    #[inline]
    pub(super) fn env(&self, outer: &Env, members: Option<&Members<'_>>) -> Env {
        Env {
            pool: outer.pool,
            cap: outer.cap,
            guard: Some(self.member.guard),
            members: members.map_or(ptr::null(), |members| ptr::from_ref(members).cast()),
        }
    }

    /// Sees to it that workers come to the call that this thread has just opened: the `invited` ones
    /// at once, and enough for `width` threads if it lasts. An executor's panic unwinds from here.
    #[inline]
    pub(super) fn call_for_help(&self, invited: Range<usize>, width: usize) {
        let shared = self.shared;
        // SeqCst: pairs with the fences in `Sleep::enlist` and `Sleep::end_watch`. Either that worker
        // sees this call, or this thread sees that it is asleep or no longer watching.
        fence(SeqCst);
        match &shared.config.source {
            ThreadSource::Own(_) | ThreadSource::Started => {
                spawn::ensure_started(shared);
                let invited = invited.start..invited.end.min(shared.config.cores);
                if shared.sleep.any_asleep(invited.clone()) {
                    shared.sleep.wake(invited, usize::MAX, Reason::Work);
                }
                shared.sleep.ensure_watcher();
            }
            ThreadSource::Executor(executor) => {
                // If calls overlap, the workers that this one would ask first may be busy.
                let workers = match shared.slots.in_use() {
                    1 => self.workers(width - 1),
                    _ => shared.sleep.workers(),
                };
                if shared.sleep.any_asleep(workers.clone()) {
                    executor::request_threads(shared, executor, workers);
                }
            }
        }
    }

    /// Runs `body` as the first task of a call whose tasks may start others.
    #[inline]
    pub(super) fn with_tasks<R>(&self, outer: &Context, body: impl FnOnce(&Context) -> R) -> R {
        struct Close<'a>(&'a Member<'a>);
        impl Drop for Close<'_> {
            #[inline]
            fn drop(&mut self) {
                // A task's forked child may have come this far by unwinding.
                self.0.guard.check();
                // Relaxed: a worker that misses it only looks for tasks in vain.
                self.0.place.has_tasks.store(false, Relaxed);
            }
        }

        let width = outer.env().cap.min(process_limit());
        let width = width.min(self.member.team_size());
        let is_capped = width < self.member.team_size();
        let mut members = None;
        let members = is_capped.then(|| &*members.insert(Members::new(None, width, 0)));
        // Padded, because every call in every task reads it, while this stack is busy.
        let env = Padded(self.env(outer.env(), members));
        // Relaxed, thrice: the fence in `call_for_help` orders the first, and the others are a hint.
        self.slot.place.has_tasks.store(true, Relaxed);
        let _close = Close(&self.member);
        if !self.shared.expects_tasks.load(Relaxed) {
            self.shared.expects_tasks.store(true, Relaxed);
        }
        self.shared.wake_searchers(members, |_| 1);
        self.call_for_help(0..0, width);

        let context = Context::of_task(&self.member, outer.ancestor, &*env);
        // SAFETY: `self` and `env` outlive the guard.
        let _context = unsafe { context.enter() };
        body(&context)
    }
}
