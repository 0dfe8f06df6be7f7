//! How a thread that is no worker joins a team: it leases a slot, and is a *caller* for one call.

use std::ops::Range;
use std::sync::Arc;

use super::cap::ThreadKey;
use super::config::ThreadSource;
use super::context::{process_limit, thread_key, Context, Member, OnDrop};
use super::sleep::Reason;
use super::slots::Slot;
use super::team::Team;
use super::{executor, start};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::{Padded, Parker};

/// The right to one of a team's slots. It may be kept between calls, and passed between threads.
pub(crate) struct Lease {
    team: Arc<Team>,
    index: usize,
}

impl Lease {
    pub(crate) fn new(team: Arc<Team>) -> Self {
        let index = team.slots.lease();
        Self { team, index }
    }

    #[inline]
    pub(crate) fn team(&self) -> &Team {
        &self.team
    }

    /// The number of the slot. A new one has the lowest that has not been used.
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    /// Runs `body` with this thread in the slot.
    #[inline]
    pub(crate) fn enter<R>(&self, body: impl FnOnce(&Caller<'_>) -> R) -> R {
        let slot = self.team.slots.get(self.index);
        Member::enter(&self.team, &slot.place, (0, thread_key()), |member| {
            body(&Caller {
                lease: self,
                slot,
                member,
            })
        })
    }

    /// The same, for a thread that works for the team as a worker does. It is known by the slot's `key`.
    pub(crate) fn enter_as_worker<R>(&self, body: impl FnOnce(&Member<'_>) -> R) -> R {
        self.team.slots.note_offer(self.index);
        let place = &self.team.slots.get(self.index).place;
        Member::enter(&self.team, place, (0, self.key()), body)
    }

    pub(crate) fn key(&self) -> ThreadKey {
        ThreadKey::of(&self.team.slots.get(self.index).place)
    }

    /// What the thread in the slot sleeps on.
    pub(crate) fn parker(&self) -> &Arc<Parker> {
        &self.team.slots.get(self.index).place.thread.parker
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.team.slots.release(self.index);
    }
}

/// A thread that is using its lease.
pub(crate) struct Caller<'a> {
    lease: &'a Lease,
    pub(super) slot: &'a Slot,
    pub member: &'a Member<'a>,
}

impl Caller<'_> {
    /// The `count` workers that this caller asks first.
    #[inline]
    pub(super) fn workers(&self, count: usize) -> Range<usize> {
        self.member.team.workers_for(self.lease.index, count)
    }

    /// Sees to it that workers come to the call that this thread has just opened: the `invited` ones
    /// at once, and enough for `width` threads if it lasts. An executor's panic unwinds from here.
    #[inline]
    pub(super) fn call_for_help(&self, invited: Range<usize>, width: usize) {
        let Lease { team, index } = self.lease;
        team.slots.note_offer(*index);
        // SeqCst: pairs with the fences in `WorkerSet::insert` and `Sleep::end_watch`. Either that worker
        // sees this call, or this thread sees that it is asleep, absent or no longer watching.
        fence(SeqCst);
        start::ensure_started(team);
        if team.sleep.any_asleep() {
            let invited = invited.start..invited.end.min(team.config.cores);
            if team.sleep.sleepers.has_any(invited.clone()) {
                team.sleep.wake(invited, usize::MAX, Reason::Work);
            }
            team.sleep.ensure_watcher();
        }
        if let ThreadSource::Executor(executor) = &team.config.thread_source {
            // If calls overlap, the workers that this one would ask first may be busy.
            let workers = if team.slots.fixed_len() == 1 {
                self.workers(width - 1)
            } else {
                team.sleep.workers()
            };
            if team.absent.has_any(workers.clone()) {
                executor::request_threads(team, executor, workers);
            }
        }
    }

    /// Runs `body` as the first task of a call whose tasks may start others. It was made in `outer`.
    #[inline]
    pub(crate) fn with_tasks<R>(
        &self,
        outer: Context<'_>,
        body: impl FnOnce(Context<'_>) -> R,
    ) -> R {
        let team = self.member.team;
        let limit = outer.env.max_threads.min(process_limit());
        outer.capped(limit, |outer| {
            // Padded, because every call in every task reads it, while this stack is busy.
            let env = Padded(*outer.env);
            team.slots.set_has_tasks(self.lease.index, true);
            let _close = OnDrop(|| self.close_tasks());
            team.expect_tasks();
            team.call_workers(env.cap, |_| 1);
            self.call_for_help(0..0, limit.min(team.size()));
            let context = Context {
                ancestors: outer.ancestors,
                env: &env,
                ..Context::root(self.member)
            };
            context.run(|| body(context))
        })
    }

    /// Ends what `with_tasks` began, so that workers stop looking into each other's places.
    #[inline]
    fn close_tasks(&self) {
        let team = self.member.team;
        // A task's forked child may have come this far by unwinding.
        team.guard().check();
        team.slots.set_has_tasks(self.lease.index, false);
        if let ThreadSource::Executor(_) = team.config.thread_source {
            // Those that sleep give their threads back now.
            team.wake(team.sleep.workers());
        }
    }
}
