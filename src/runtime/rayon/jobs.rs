//! Queueing jobs, and running them on request.

use std::sync::Arc;

use super::attachment::Attachment;
use super::workers::Workers;
use crate::runtime::context::Member;
use crate::runtime::deque::Verdict;
use crate::runtime::frame::Frame;
use crate::runtime::job_queues::{Holder, Job};
use crate::runtime::sleep::Reason;
use crate::runtime::steal::{Thief, Visit};
use crate::runtime::tasks::{Order, TaskScope};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::lock;
use crate::sys::float::Mode;

/// Whose work a thread that yields may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// What it has queued itself, and the broadcasts to it.
    Local,
    /// Anyone's.
    Pool,
}

impl Workers {
    /// Opens a job in this pool, which is live.
    ///
    /// # Safety
    ///
    /// The job is queued in this pool. `task` does not unwind, and what it borrows outlives its run.
    pub(super) unsafe fn new_job<'a>(&self, task: impl FnOnce(&Self) + Send + 'a) -> Job {
        self.queues().open_job();
        let mode = Mode::current();
        let job = Box::new(move || Attachment::run_job(Some(mode), task));
        // SAFETY: only the lifetime changes, and the caller vouches for that.
        unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + 'a>, Job>(job) }
    }

    pub(super) fn effective(&self, order: Order) -> Order {
        match self.settings.always_fifo {
            true => Order::OldestFirst,
            false => order,
        }
    }

    /// Queues a job with this thread's others, or with those from outside the pool.
    pub(super) fn push(&self, order: Order, job: Job) {
        let queues = self.queues();
        match (
            self.with_attachment(|own| own.map(Attachment::worker)),
            self.effective(order),
        ) {
            (Some(worker), Order::NewestFirst) => queues.spawned_by(worker).push(job),
            (Some(worker), Order::OldestFirst) => queues.spawned_by(worker).push_in_order(job),
            (None, _) => queues.injected.push(job),
        }
        self.call_for_worker();
    }

    /// Calls for a thread to take the job that has just been queued.
    pub(super) fn call_for_worker(&self) {
        let (shared, sleep) = (&self.shared, &self.shared.sleep);
        // SeqCst: pairs with the fences in `Sleep::enlist` and `Sleep::end_watch`. Either that worker
        // sees the job as open, or this thread sees that it is asleep or no longer watching.
        fence(SeqCst);
        // Relaxed, thrice: they are hints.
        if !shared.expects_tasks.load(Relaxed) {
            shared.expects_tasks.store(true, Relaxed);
        }
        shared.wake_searchers(None, |_| 1);
        // The worker that shares index 0 has no core in the team's count, but no caller is using one.
        if !sleep.any_searching() && self.queues().is_first_index_with(Holder::Nobody) {
            sleep.wake(self.count()..self.count() + 1, 1, Reason::Work);
        }
        sleep.ensure_watcher();
    }

    /// Queues one job for each index.
    pub(super) fn push_to_all(&self, mut job_for: impl FnMut(usize) -> Job) {
        let (shared, queues) = (&self.shared, self.queues());
        let jobs: Vec<_> = (0..self.count()).map(&mut job_for).collect();
        let broadcasting = lock(&queues.broadcasting);
        for (index, job) in jobs.into_iter().enumerate() {
            queues.of(index).broadcasts.push(job);
        }
        drop(broadcasting);
        // SeqCst: as in `call_for_worker`.
        fence(SeqCst);
        queues.wake_for_waiting(&shared.sleep);
        // A thread that sleeps in a wait is not on the sleepers' list.
        let workers = shared
            .sleep
            .workers()
            .map(|worker| shared.sleep.place(worker));
        (workers.chain([&*shared.slots.get(0).place])).for_each(|place| place.parker.unpark());
        shared.sleep.ensure_watcher();
    }

    /// Queues `task`, and does not wait. Where the pool has no threads, it runs now.
    pub fn spawn(&self, order: Order, task: impl FnOnce() + Send + 'static) {
        if !self.is_live() {
            return self.run_inline(|| self.catch(task));
        }
        // SAFETY: it borrows nothing, and `catch` does not unwind.
        self.push(order, unsafe {
            self.new_job(|workers| workers.catch(task))
        });
    }

    /// Like [`spawn`](Self::spawn), for every thread. `task` gets the index and the count.
    pub fn spawn_broadcast(&self, task: impl Fn(usize, usize) + Send + Sync + 'static) {
        let (task, count) = (Arc::new(task), self.count());
        if !self.is_live() {
            return self
                .run_inline(|| (0..count).for_each(|index| self.catch(|| task(index, count))));
        }
        self.push_to_all(|index| {
            let task = task.clone();
            // SAFETY: as in `spawn`.
            unsafe { self.new_job(move |workers| workers.catch(move || task(index, count))) }
        });
    }

    /// Runs one piece of waiting work, and says whether there was any. `None` outside this pool.
    pub fn run_one(&self, reach: Reach) -> Option<bool> {
        self.with_attachment(|own| {
            let own = own?;
            Some(self.is_live() && own.with_member(|member, _| self.run_one_as(member, reach)))
        })
    }

    pub(super) fn run_one_as(&self, member: &Member<'_>, reach: Reach) -> bool {
        let (queues, mut thief) = (self.queues(), Thief::new(member, None));
        let run_job = |job: Option<Job>| job.map(|job| job()).is_some();
        let run_task = |visit: Option<Visit>| {
            // SAFETY: a visit is to a live frame.
            let run = |frame| unsafe { TaskScope::visit_once(frame, member) };
            visit.map(|visit| visit.run_with(member, run)).is_some()
        };
        run_job(queues.take_local(member.worker))
            || run_task(thief.steal(&member.place.deque, true))
            || reach == Reach::Pool
                && (run_task(thief.look_thoroughly(true)) || run_job(queues.take(member.worker)))
    }

    /// Whether work that this thread has queued is waiting. `None` outside this pool.
    pub fn has_local_jobs(&self) -> Option<bool> {
        // SAFETY: the deque keeps the frame alive, and the pointer covers its whole structure.
        let examine = |frame: *const Frame| match unsafe { ((*frame).kind.has_work)(frame) } {
            true => Verdict::Found(()),
            false => Verdict::Exhausted,
        };
        self.with_attachment(|own| {
            let own = own?;
            let deque = &own.place().deque;
            let has_frame = || deque.pending() > 0 && deque.search(true, examine).is_some();
            Some(
                self.is_live() && (self.queues().of(own.worker()).spawned.len() > 0 || has_frame()),
            )
        })
    }
}
