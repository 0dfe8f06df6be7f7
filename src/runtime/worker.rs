//! A worker's life: help, spin, sleep.

use std::sync::Arc;
use std::time::Duration;

use super::job_table::{Posting, Seen};
use super::participant::Participant;
use super::shared::Shared;
use super::slot::{Job, Slot};
use crate::schedule::Outlook;
use crate::sync::{spin, Moment};

/// How many sleepers a worker wakes when it finds work.
const FAN_OUT: usize = 2;
/// After this many waits in a row that spinning could not have covered, a worker spins briefly.
const LONG_WAITS: u8 = 2;
/// A worker joins a brief job only after this long. Any longer, and the caller of one that has grown
/// would have claimed it all.
const BRIEF_NANOS: u64 = 1_500;
/// The first surplus worker looks at the jobs after a nap of the first length. While they come and
/// go without it, its naps double, up to the second.
const NAPS: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(1)];

pub(super) struct Worker<'a> {
    shared: &'a Arc<Shared>,
    id: usize,
    seen: Seen,
    /// Whether the last job allowed spinning after it.
    spin_after: bool,
    long_waits: u8,
    /// How long to keep away from the next brief job's slot.
    aloof_nanos: u64,
}

impl<'a> Worker<'a> {
    pub(super) fn new(shared: &'a Arc<Shared>, id: usize) -> Self {
        Self {
            shared,
            id,
            seen: Seen::default(),
            spin_after: true,
            long_waits: 0,
            aloof_nanos: 0,
        }
    }

    /// Runs on a thread of the team's own until the team is dismissed.
    pub(super) fn serve(mut self) {
        let cores = self.shared.config.cores;
        while !self.shared.is_dismissed() {
            if self.id == cores {
                self.keep_watch();
                self.sleep_unless(|this| {
                    this.shared.board.could_use(this.id, |_| true).then_some(())
                });
            } else {
                let spun = self.stay_awake(self.id < cores);
                let since = Moment::now();
                let last_look = self.sleep_unless(Self::find);
                let waited = spun.saturating_add(Moment::now().nanos_since(since));
                let long = waited > self.shared.config.spin.longest;
                self.long_waits = if long {
                    self.long_waits.saturating_add(1)
                } else {
                    0
                };
                if let Some(posting) = last_look {
                    self.help(&posting);
                }
            }
        }
    }

    /// Runs on a lent thread until there is nothing to do.
    pub(super) fn visit(mut self) {
        let sleepers = &self.shared.sleepers;
        loop {
            self.stay_awake(true);
            sleepers.enlist(self.id);
            let Some(posting) = self.find() else { return };
            // If a caller was quicker, another errand takes this worker's place.
            let stays = sleepers.remove(self.id);
            self.help(&posting);
            if !stays {
                return;
            }
        }
    }

    #[inline]
    fn find(&mut self) -> Option<Posting<'a>> {
        self.shared.board.find(self.id, &mut self.seen)
    }

    #[inline]
    fn help(&mut self, posting: &Posting<'_>) {
        let (shared, slot, job) = (self.shared, posting.slot(), &posting.job);
        self.spin_after = job.spin_after;
        if job.outlook != Outlook::Brief {
            self.aloof_nanos = 0;
            job.prefetch();
        } else if !self.outlasts_forecast(slot, job) {
            return;
        }
        let Some(seat) = slot.take_seat(job, self.id) else {
            return;
        };
        let relays = shared.config.staffing.recipe().is_some();
        if relays && shared.lowest_wanted().is_some() && slot.has_items(job) {
            Shared::wake(shared, FAN_OUT);
        }
        Participant::new(slot, job, seat, &shared.config).assist();
    }

    /// Gives a brief job its time, and says whether it still has items then. Each look at the slot
    /// costs its caller a cache miss, so the more brief jobs there have been, the rarer the looks.
    fn outlasts_forecast(&mut self, slot: &Slot, job: &Job) -> bool {
        spin(self.aloof_nanos, || None::<()>);
        let rest = BRIEF_NANOS - self.aloof_nanos;
        self.aloof_nanos = (2 * self.aloof_nanos).clamp(BRIEF_NANOS / 16, BRIEF_NANOS);
        spin(rest, || (slot.base() != job.plan.base).then_some(())).is_none() && slot.has_items(job)
    }

    /// Helps with jobs until none has come for the spin time. Returns that time.
    fn stay_awake(&mut self, may_spin: bool) -> u64 {
        let shared = self.shared;
        let mut next = self.find();
        loop {
            if let Some(posting) = next {
                self.help(&posting);
            }
            let limit = match (may_spin && self.spin_after, self.long_waits < LONG_WAITS) {
                (false, _) => 0,
                (true, true) => shared.config.spin.longest,
                (true, false) => shared.config.spin.shortest,
            };
            let news = spin(limit, || match self.find() {
                None => shared.is_dismissed().then_some(None),
                found => Some(found),
            });
            next = news.flatten();
            if next.is_none() {
                return limit;
            }
            self.long_waits = 0;
        }
    }

    /// Sleeps until woken, unless one last `look` finds something.
    fn sleep_unless<T>(&mut self, look: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let shared = self.shared;
        shared.sleepers.enlist(self.id);
        let found = look(self);
        if found.is_some() {
            shared.sleepers.remove(self.id);
            return found;
        }
        while shared.sleepers.contains(self.id) && !shared.is_dismissed() {
            shared.parkers[self.id].park(None);
        }
        None
    }

    /// The first surplus worker's job. More threads than cores only slow a short loop down, so it
    /// naps, and brings in itself and the rest when one job has lasted a whole nap: its tasks may
    /// be blocked. Returns when the team has been idle for a nap.
    fn keep_watch(&mut self) {
        let shared = self.shared;
        let mut nap = NAPS[0];
        while !shared.is_dismissed() {
            let before = shared.board.bases();
            shared.parkers[self.id].park(Some(nap));
            let after = shared.board.bases();
            if shared
                .board
                .could_use(self.id, |slot| before[slot] == after[slot])
            {
                shared.set_reach(true);
                Shared::rouse(shared, FAN_OUT);
                self.stay_awake(false);
                shared.set_reach(false);
                nap = NAPS[0];
            } else if before == after {
                return;
            } else {
                nap = NAPS[1].min(2 * nap);
            }
        }
    }
}
