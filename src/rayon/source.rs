//! The hook through which the runtime's workers and waiters do a pool's work.

use std::sync::Arc;

use super::jobs::Jobs;
use super::outside_wait::OutsideWait;
use super::settings::RayonSettings;
use super::standby::Standby;
use super::team::{Queues, RayonTeam, Spawner, Threads};
use super::thread::{Role, WorkerThread};
use super::turns::{Event, ThreadHandle, Turns};
use crate::fork::ForkGuard;
use crate::runtime::{Config, Occasion, SpinTime, Team, ThreadKey, ThreadSource, WorkSource};
use crate::schedule::tuning::JOB_SPIN_TIME;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::{Mutex, Padded};
use crate::sys::float::Mode;

impl RayonTeam {
    /// A team of `count` threads, which its builder brings, on processors that can run `cores` at once.
    /// With a count of 0 its calls run inline. The user may have chosen how long threads `spin`.
    pub(super) fn new(
        settings: Arc<RayonSettings>,
        (count, cores): (usize, usize),
        spin: Option<u64>,
        (spawner, stack_size): (Spawner, usize),
    ) -> Arc<Self> {
        let threads = if count == 0 {
            Threads::None(Mutex::default(), Mutex::default())
        } else if settings.caller_works && !settings.use_current_thread {
            // The standby needs its place for the start handler.
            Threads::WithGuest(Padded(Standby::new(settings.start_handler.is_some())))
        } else {
            Threads::Own
        };
        let count = count.max(1);
        let queues = Arc::new(Queues {
            jobs: Jobs::new(count),
            turns: Turns::default(),
        });
        let usual = SpinTime {
            shortest: JOB_SPIN_TIME,
            // The pool's threads may fill the cores, so that one shares its core with a caller.
            yield_interval: 0,
            ..SpinTime::DEFAULT
        };
        let team = Team::new(Config {
            threads: count,
            workers: count,
            // Workers are numbered from 1, and no caller takes a core.
            cores: cores + 1,
            spin: spin.map_or(usual, |nanos| usual.fixed(nanos)),
            thread_source: ThreadSource::Builder,
            work_source: Some(Box::new(queues.clone())),
            guard: ForkGuard::new(),
        });
        let handle = |worker| {
            let parker = team.parker_of(worker).clone();
            ThreadHandle::new(team.key_of(worker), parker, Some(worker % count))
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            settings,
            handles: (1..=count).map(handle).collect(),
            team: team.clone(),
            queues,
            threads,
            spawner,
            stack_size,
            outside_wait: OutsideWait::new(
                usual.fixed(spin.unwrap_or(u64::MAX).min(JOB_SPIN_TIME)),
            ),
            first_mode: Mode::current(),
        })
    }
}

impl WorkSource for Arc<Queues> {
    #[inline]
    fn is_open(&self) -> bool {
        self.jobs.is_open()
    }

    #[inline]
    fn pending(&self) -> usize {
        self.jobs.injected.len() + self.turns.ready()
    }

    fn has_work_for_idle(&self) -> bool {
        self.pending() > 0
            || self.jobs.has_broadcast()
                && WorkerThread::with_working(|thread, _| thread.has_broadcast())
    }

    fn help_while_idle(&self) {
        WorkerThread::with_working(|thread, member| {
            if thread.handle.index().is_none() {
                // A guest has left the place without its turn.
                return thread.await_turn(false, None);
            }
            if thread.run_broadcast(member, Occasion::Idle) {
                return;
            }
            if self.turns.ready() > 0 && self.turns.give(thread.handle, None, || true) {
                return thread.await_turn(false, None);
            }
            if let Some(task) = thread.take_from_others(member) {
                if self.pending() > 0 {
                    member.team.call_more_workers(None);
                }
                task.run(member, Occasion::Idle);
            }
        });
    }

    fn help_while_waiting(&self, is_foreign: bool) -> bool {
        WorkerThread::with_working(|thread, member| {
            thread.run_broadcast(member, Occasion::Interrupting)
                || (is_foreign || thread.pool.settings.waiters_take_jobs) && thread.serve(member)
        })
    }

    fn sleep(&self, is_foreign: bool, is_stuck: &dyn Fn() -> bool) {
        WorkerThread::with_working(|thread, member| {
            thread.sleep(
                member,
                is_foreign || thread.pool.settings.waiters_take_jobs,
                is_stuck,
            );
        });
    }

    /// The task's owner may have lent its turn to a spare, which may now be blocked on its lock. So a
    /// thread that can do without its own turn hands that over.
    fn run(&self, occasion: Occasion, owner: Option<ThreadKey>, task: &mut dyn FnMut()) {
        WorkerThread::run_closure(task);
        if owner.is_some() {
            // SeqCst: pairs with the fence of a waiter that parts with its turn. Either it sees that the
            // task has ended, or this thread sees that there are spares.
            fence(SeqCst);
        }
        if !self.turns.has_spares() || occasion == Occasion::Interrupting {
            return;
        }
        WorkerThread::with_working(|thread, _| {
            let is_idle = occasion == Occasion::Idle;
            if thread.is_pinned() || !self.turns.give(thread.handle, owner, || is_idle) {
                return;
            }
            if !is_idle {
                thread.regain_turn();
            } else if thread.role != Role::Spare {
                thread.await_turn(false, None);
            }
        });
    }

    #[inline]
    fn note_task(&self, is_detached: bool) {
        self.turns
            .notify(if is_detached { Event::Job } else { Event::Task });
    }
}
