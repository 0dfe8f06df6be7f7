//! The memory that one job's threads share. It is reused, uncleared, by job after job.

use std::any::Any;

use super::Request;
use crate::schedule::{Cursor, Forecasts, Outlook, Partition, Split};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{lock, spin, AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use crate::sync::{Moment, Mutex, Padded, Parker};
use crate::sys::cache::prefetch;

/// This many seats count their finished items in one word.
const SEATS_PER_TALLY: usize = 8;
/// In place of a base: there is no job yet, or the notice is being rewritten.
const NO_JOB: u64 = 0;

/// What a task panicked with.
pub(crate) type Panic = Box<dyn Any + Send>;

/// A thread's copy of a notice. The job may have ended long ago: `task` is known to be alive only
/// while the thread holds claimed items that it has not reported as finished.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub plan: Partition,
    pub task: [*mut (); 2],
    pub width: u16,
    pub spin_after: bool,
    pub outlook: Outlook,
}

impl Job {
    /// Starts fetching the task's captures, which the caller has just written.
    #[inline]
    pub(super) fn prefetch(&self) {
        let body = self.task[1].cast::<u8>();
        prefetch(body);
        prefetch(body.wrapping_add(64));
    }
}

pub(super) struct Slot {
    notice: Padded<Notice>,
    ledger: Padded<Ledger>,
    ending: Ending,
    seats: Box<[Padded<Seat>]>,
    tallies: Box<[Padded<Tally>]>,
    /// What the tallies' times count from.
    born: Moment,
}

/// What a group of seats has reported.
#[derive(Default)]
struct Tally {
    /// Finished items, over all jobs. The sum wraps.
    items: AtomicU64,
    /// When the last of the seats ended its own share. Relaxed: it only affects speed.
    nanos: AtomicU64,
}

/// The latest job, on the one cache line that idle workers poll. `base` makes it a sequence lock.
#[derive(Default)]
struct Notice {
    base: AtomicU64,
    task: [AtomicPtr<()>; 2],
    callers: AtomicUsize,
    least: AtomicUsize,
    /// The plan's `longer` and `shares`, then `width`, then `spin_after` and `outlook`, in 16 bits each.
    small: AtomicU64,
}

/// What one caller leaves for the next. Relaxed throughout: handing over the slot orders it.
#[derive(Default)]
struct Ledger {
    next_base: AtomicU64,
    /// The sum of the tallies when the last job ended.
    tallied: AtomicU64,
    /// Whether no worker came to the last job.
    unaided: AtomicBool,
    forecasts: Forecasts,
}

/// What is written only when a job ends slowly or badly.
#[derive(Default)]
struct Ending {
    caller_sleeps: AtomicBool,
    /// The sum of the tallies that the sleeping caller waits for.
    awaited: AtomicU64,
    caller: Parker,
    panicked: AtomicBool,
    panic: Mutex<Option<Panic>>,
}

/// A thread index in a job, and the cursor of the share that is home to it.
#[derive(Default)]
struct Seat {
    /// The base of the latest job in which a worker took this seat.
    taken: AtomicU64,
    cursor: Cursor,
}

impl Slot {
    pub(super) fn new(threads: usize) -> Self {
        fn padded<T: Default>(count: usize) -> Box<[Padded<T>]> {
            (0..count).map(|_| Padded::default()).collect()
        }
        Self {
            notice: Padded::default(),
            ledger: Padded(Ledger {
                next_base: AtomicU64::new(Partition::FIRST_BASE),
                ..Ledger::default()
            }),
            ending: Ending::default(),
            seats: padded(threads),
            tallies: padded(threads.div_ceil(SEATS_PER_TALLY)),
            born: Moment::now(),
        }
    }

    /// Whether the tickets have room for a job of `items`.
    #[inline]
    pub(super) fn fits(&self, items: usize) -> bool {
        Partition::fits(self.ledger.next_base.load(Relaxed), items)
    }

    /// Publishes a job.
    ///
    /// # Safety
    ///
    /// The slot is this thread's, and is new or `fits` the job. The task lives, and nothing else is
    /// posted, until `wait` returns with each of the job's items accounted for.
    #[inline]
    pub(super) unsafe fn post(&self, request: &Request<'_>, split: Split, outlook: Outlook) -> Job {
        let base = self.ledger.next_base.load(Relaxed);
        let plan = Partition::new(base, request.items, split);
        self.ledger.next_base.store(plan.next_base(), Relaxed);
        let job = Job {
            plan,
            task: request.task.into_raw(),
            width: request.width as u16,
            spin_after: request.spin_after,
            outlook,
        };
        let flags = u16::from(job.spin_after) | outlook.pack() << 1;
        let small = [plan.longer, plan.shares, job.width, flags];
        let small = small
            .iter()
            .rfold(0, |all, &one| all << 16 | u64::from(one));

        let notice = &self.notice;
        notice.base.store(NO_JOB, Relaxed);
        // Release: pairs with the fence in `read`. Who reads a new field then sees the base change.
        fence(Release);
        notice.task[0].store(job.task[0], Relaxed);
        notice.task[1].store(job.task[1], Relaxed);
        notice.callers.store(plan.callers, Relaxed);
        notice.least.store(plan.least, Relaxed);
        notice.small.store(small, Relaxed);
        // Release: pairs with the first load in `read`. It publishes all that the task borrows.
        notice.base.store(base, Release);
        job
    }

    /// Identifies the latest job.
    #[inline]
    pub(super) fn base(&self) -> u64 {
        // Relaxed: it is only compared.
        self.notice.base.load(Relaxed)
    }

    /// The latest job's width; zero before the first.
    #[inline]
    pub(super) fn width(&self) -> usize {
        // Relaxed: the fences around a wake-up order it.
        usize::from((self.notice.small.load(Relaxed) >> 32) as u16)
    }

    /// The latest job, unless its base is `seen`. Also `None` while a caller is posting, who will
    /// then call for help itself.
    #[inline]
    pub(super) fn read(&self, seen: u64) -> Option<Job> {
        let notice = &self.notice;
        // Acquire: pairs with the last store in `post`.
        let base = notice.base.load(Acquire);
        if base == seen || base == NO_JOB {
            return None;
        }
        let task = [notice.task[0].load(Relaxed), notice.task[1].load(Relaxed)];
        let callers = notice.callers.load(Relaxed);
        let least = notice.least.load(Relaxed);
        let small = notice.small.load(Relaxed);
        // Acquire: pairs with the fence in `post`.
        fence(Acquire);
        let [longer, shares, width, flags] = [0, 16, 32, 48].map(|at| (small >> at) as u16);
        (notice.base.load(Relaxed) == base).then_some(Job {
            plan: Partition {
                base,
                callers,
                least,
                longer,
                shares,
            },
            task,
            width,
            spin_after: flags & 1 != 0,
            outlook: Outlook::unpack(flags >> 1),
        })
    }

    /// Takes a thread index in `job`: the worker's own number if it can, so that it meets the same
    /// data in every call.
    #[inline]
    pub(super) fn take_seat(&self, job: &Job, worker: usize) -> Option<usize> {
        let width = usize::from(job.width);
        let take = |seat: usize| {
            // Relaxed: it only has to be unique.
            self.seats[seat].taken.fetch_max(job.plan.base, Relaxed) < job.plan.base
        };
        if worker < width && take(worker) {
            return Some(worker);
        }
        (1..width).find(|&seat| self.is_free(job, seat) && take(seat))
    }

    fn is_free(&self, job: &Job, seat: usize) -> bool {
        // Relaxed: a stale value only makes the seat look free.
        self.seats[seat].taken.load(Relaxed) < job.plan.base
    }

    /// Whether `job` has both a free seat and unclaimed items. Once false, it stays so.
    pub(super) fn wants_help(&self, job: &Job) -> bool {
        self.has_items(job) && (1..job.width.into()).any(|seat| self.is_free(job, seat))
    }

    pub(super) fn has_items(&self, job: &Job) -> bool {
        let mut shares = (0..job.plan.shares.into()).rev();
        shares.any(|share| self.cursor(share).has_items(&job.plan, share))
    }

    #[inline]
    pub(super) fn cursor(&self, share: usize) -> &Cursor {
        &self.seats[share].cursor
    }

    /// Notes that a worker has ended its own share, just before it reports.
    #[inline]
    pub(super) fn clock_out(&self, seat: usize, now: Moment) {
        let tally = &self.tallies[seat / SEATS_PER_TALLY];
        tally.nanos.store(now.nanos_since(self.born), Relaxed);
    }

    /// Counts a worker's items as finished. After this it must not touch the task.
    #[inline]
    pub(super) fn report(&self, seat: usize, items: usize) {
        let tally = &self.tallies[seat / SEATS_PER_TALLY];
        // Release: pairs with the loads in `tallied`. It publishes what the task wrote.
        tally.items.fetch_add(items as u64, Release);
        // SeqCst: pairs with the fence in `sleep_until`, and with this one in other workers. The
        // thread whose fence comes last sees every tally and the flag.
        fence(SeqCst);
        let ending = &self.ending;
        if ending.caller_sleeps.load(Relaxed) && self.tallied() == ending.awaited.load(Relaxed) {
            ending.caller.unpark();
        }
    }

    #[inline]
    fn tallied(&self) -> u64 {
        // Acquire: pairs with the addition in `report`.
        let tallies = self.tallies.iter().map(|tally| tally.items.load(Acquire));
        tallies.fold(0, u64::wrapping_add)
    }

    /// About how long before `then` the last worker clocked out.
    #[inline]
    pub(super) fn idle_before(&self, then: Moment) -> u64 {
        let times = self.tallies.iter().map(|tally| tally.nanos.load(Relaxed));
        let last = times.max().unwrap_or(0);
        then.nanos_since(self.born).saturating_sub(last)
    }

    /// Whether workers have finished `items` of the current job. For the caller only.
    #[inline]
    pub(super) fn has_finished(&self, items: usize) -> bool {
        items == 0 || self.tallied() == self.sum_after(items)
    }

    #[inline]
    fn sum_after(&self, items: usize) -> u64 {
        self.ledger.tallied.load(Relaxed).wrapping_add(items as u64)
    }

    /// For the caller only.
    #[inline]
    pub(super) fn forecasts(&self) -> &Forecasts {
        &self.ledger.forecasts
    }

    /// Whether a worker took part in the last job that ended. For the caller only.
    #[inline]
    pub(super) fn had_help(&self) -> bool {
        !self.ledger.unaided.load(Relaxed)
    }

    /// Ends the job, once workers have finished the `items` that they claimed.
    #[inline]
    pub(super) fn wait(&self, items: usize, spin_nanos: u64) {
        let sum = self.sum_after(items);
        if spin(spin_nanos, || self.has_finished(items).then_some(())).is_none() {
            self.sleep_until(sum);
        }
        self.ledger.tallied.store(sum, Relaxed);
        self.ledger.unaided.store(items == 0, Relaxed);
    }

    /// The first panic of the job that has just ended. For the caller only.
    #[inline]
    pub(super) fn take_panic(&self) -> Option<Panic> {
        // Relaxed, twice: it was set before the report that `tallied` acquired, and the next post
        // publishes its clearing.
        if !self.ending.panicked.load(Relaxed) {
            return None;
        }
        self.ending.panicked.store(false, Relaxed);
        lock(&self.ending.panic).take()
    }

    #[cold]
    fn sleep_until(&self, sum: u64) {
        let ending = &self.ending;
        ending.awaited.store(sum, Relaxed);
        ending.caller_sleeps.store(true, Relaxed);
        // SeqCst: pairs with the fence in `report`.
        fence(SeqCst);
        while self.tallied() != sum {
            ending.caller.park(None);
        }
        // Relaxed: a worker that misses it causes one needless wake-up.
        ending.caller_sleeps.store(false, Relaxed);
    }

    /// Keeps the job's first panic for the caller, and gives back any other. The thread holds
    /// items that it has not reported.
    #[cold]
    pub(super) fn keep(&self, panic: Panic) -> Option<Panic> {
        // Relaxed: this thread's report publishes it.
        if self.ending.panicked.swap(true, Relaxed) {
            return Some(panic);
        }
        lock(&self.ending.panic).replace(panic)
    }
}
