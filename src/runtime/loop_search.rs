//! The worker's side of partitioned loops: finding them, and taking part.

use std::sync::Arc;

use super::context::Member;
use super::loop_share::{find_victim, LoopShare};
use super::loop_slot::{LoopJob, LoopSlot, NO_JOB};
use super::slots::LOOP_SLOTS;
use super::team::Team;
use crate::schedule::tuning::{GROUP_SIZE, PATIENT_LOOKS, STEAL_DELAY, VICTIMS, YIELD_INTERVAL};
use crate::schedule::Victims;
use crate::sync::{Moment, Parker};

/// A loop in which a worker has an index, and where to start.
pub(super) struct LoopWork<'a> {
    slot: &'a LoopSlot,
    /// It is followed only to wake the caller, who writes the line that it lies on in every call.
    caller: &'a Arc<Parker>,
    job: LoopJob,
    index: usize,
    /// Whom to steal from, if its own share is empty.
    victim: Option<usize>,
}

impl LoopWork<'_> {
    /// How long to wait after this work before stealing. After its own share a worker gives the others
    /// time to finish theirs, and the caller time to hear from them, which takes longer in a wide job.
    #[inline]
    pub(super) fn steal_delay(&self) -> u64 {
        let shares = self.job.partition.shares;
        if self.victim.is_some() || self.index >= shares {
            return 0;
        }
        STEAL_DELAY * (1 + shares / (4 * GROUP_SIZE)) as u64
    }

    /// Runs one share to its end, and reports it.
    #[inline]
    pub(super) fn run(&self, member: &Member<'_>) {
        LoopShare::new(self.slot, &self.job, self.index, member)
            .run_as_worker(self.victim, self.caller);
    }
}

/// Whether an open job has both items and an index for one more worker.
pub(super) fn could_join_a_loop(team: &Team) -> bool {
    team.slots.loops().any(|slot| {
        let job = slot.open_job().and_then(|base| slot.job(base));
        job.is_some_and(|job| slot.has_items(&job) && slot.holders(&job).any(|by| by.is_none()))
    })
}

/// What a worker knows of one slot's jobs, each by its base.
#[derive(Clone, Copy, Default)]
struct Known {
    /// The last that it has read.
    polled: u64,
    /// The last whose invitation it has answered.
    answered: u64,
    /// The one that was open at its last look.
    noticed: u64,
    /// The last in which it took an index, and that index.
    joined: (u64, usize),
}

/// One worker's search for partitioned loops.
pub(super) struct LoopSearch<'a> {
    member: &'a Member<'a>,
    known: [Known; LOOP_SLOTS],
    victims: Victims,
    /// How many times it has looked for items to steal since its last invitation.
    looks: u64,
    /// The slot of a job in which the worker has an index, and may have overlooked items. No other
    /// worker may be able to get an index, so it must look thoroughly before it turns to other work.
    bound_to: Option<usize>,
    /// Whether a job that it has joined was open at its last look.
    is_in_open_job: bool,
    /// Whether the latest job asked workers not to spin after it.
    wants_sleep: bool,
    /// The slot to poll first, which changes so that no caller hides another.
    turn: usize,
    last_look: Moment,
}

impl<'a> LoopSearch<'a> {
    pub(super) fn new(member: &'a Member<'a>) -> Self {
        Self {
            member,
            known: Default::default(),
            victims: Victims::new(member.worker),
            looks: 0,
            bound_to: None,
            is_in_open_job: false,
            wants_sleep: false,
            turn: 0,
            last_look: Moment::now(),
        }
    }

    #[inline]
    fn slot(&self, number: usize) -> Option<(&'a LoopSlot, &'a Arc<Parker>)> {
        let slots = &self.member.team.slots;
        let slot = (number < slots.fixed_len()).then(|| slots.get(number))?;
        Some((slot.loops.as_deref()?, &slot.place.thread.parker))
    }

    /// A job that has asked for this worker. Polling this reads only the descriptors.
    #[inline]
    pub(super) fn invitation(&mut self) -> Option<LoopWork<'a>> {
        let slots = self.member.team.slots.fixed_len().min(LOOP_SLOTS);
        (0..slots).find_map(|_| {
            self.turn = if self.turn + 1 < slots {
                self.turn + 1
            } else {
                0
            };
            self.invitation_in(self.turn)
        })
    }

    /// The work in slot `number`, if its job is new and invites this worker.
    #[inline]
    fn invitation_in(&mut self, number: usize) -> Option<LoopWork<'a>> {
        let (slot, _) = self.slot(number)?;
        let base = slot.latest_job();
        if base == self.known[number].answered {
            return None;
        }
        let (job, invited) = (slot.job(base)?, slot.invited());
        if std::mem::replace(&mut self.known[number].polled, base) != base {
            self.wants_sleep = job.sleep_after;
        }
        if !invited.contains(&self.member.worker) {
            return None;
        }
        job.prefetch_captures();
        if self.bound_to.is_some_and(|other| other != number) {
            if let Some(work) = self.sweep() {
                return Some(work);
            }
        }
        (self.known[number].answered, self.looks) = (base, 0);
        self.join(number, job, self.member.worker - invited.start + 1, None)
    }

    /// Whether a job that this worker has not answered asks for it.
    pub(super) fn is_invited(&self) -> bool {
        let mut slots = self.member.team.slots.loops().zip(&self.known);
        slots.any(|(slot, known)| {
            // A caller that is still writing its job will see this worker on the list. To wait for
            // it here would be to spin for as long as that caller is off its core.
            let is_new = ![NO_JOB, known.answered].contains(&slot.latest_job());
            is_new && slot.invited().contains(&self.member.worker)
        })
    }

    /// Takes an index in `job`, unless this worker already has one. `None` if all are taken.
    #[inline]
    fn join(
        &mut self,
        number: usize,
        job: LoopJob,
        preferred: usize,
        victim: Option<usize>,
    ) -> Option<LoopWork<'a>> {
        let (slot, caller) = self.slot(number)?;
        let joined = &mut self.known[number].joined;
        if joined.0 != job.partition.base {
            *joined = (
                job.partition.base,
                slot.take_index(&job, self.member.worker, preferred)?,
            );
        }
        let index = joined.1;
        self.bound_to = (!self.is_open_to_all(&job)).then_some(number);
        self.is_in_open_job = true;
        Some(LoopWork {
            slot,
            caller,
            job,
            index,
            victim,
        })
    }

    /// Whether `job` has an index for every worker, and more shares than one look covers. No worker is
    /// bound to such a job: any other can take its place, and each would have to read every cursor.
    #[inline]
    fn is_open_to_all(&self, job: &LoopJob) -> bool {
        job.width > VICTIMS + 1 && job.width == self.member.team.size()
    }

    /// Looks for items to steal: in the jobs that this worker has joined, and in those that were open
    /// at its last look too. If it `may_leave` for other work, it first makes sure that it is free to.
    pub(super) fn look(&mut self, thorough: bool, may_leave: bool) -> Option<LoopWork<'a>> {
        (self.last_look, self.is_in_open_job) = (Moment::now(), false);
        let swept = (thorough || may_leave).then(|| self.sweep()).flatten();
        swept.or_else(|| (0..LOOP_SLOTS).find_map(|number| self.look_in(number, thorough)))
    }

    /// Looks at every share of the job to which the worker is bound. If it finds nothing, the worker is free.
    fn sweep(&mut self) -> Option<LoopWork<'a>> {
        let work = self.look_in(self.bound_to?, true);
        if work.is_none() {
            self.bound_to = None;
        }
        work
    }

    /// Looks for items to steal in slot `number`. Unless it is `thorough`, a job has to have lasted first.
    fn look_in(&mut self, number: usize, thorough: bool) -> Option<LoopWork<'a>> {
        let (slot, _) = self.slot(number)?;
        let (open, known) = (slot.open_job(), &mut self.known[number]);
        let has_joined = open == Some(known.joined.0);
        match self.bound_to {
            Some(bound) if bound != number => return None,
            _ if !has_joined => self.bound_to = None,
            _ => (),
        }
        let base = open?;
        let has_lasted = std::mem::replace(&mut known.noticed, base) == base;
        self.is_in_open_job |= has_joined;
        if !(thorough || has_joined || has_lasted) {
            return None;
        }
        let job = slot.job(base)?;
        self.looks += 1;
        let index = if has_joined {
            known.joined.1
        } else {
            self.member.worker
        };
        let is_open_to_all = self.is_open_to_all(&job);
        let victim = if has_joined || is_open_to_all && has_lasted && !thorough {
            find_victim(slot, &job, index, &mut self.victims, self.looks, thorough)?
        } else if is_open_to_all && !has_lasted {
            // Workers on their way to sleep would otherwise crowd into a stream of short loops, and
            // make them look dearer than they are. If the job lasts, the watcher wakes them.
            return None;
        } else if slot.holders(&job).all(|holder| holder.is_some()) {
            return None;
        } else {
            (0..job.width).find(|&index| slot.claims(&job, index).left() > 0)?
        };
        self.looks += PATIENT_LOOKS;
        let preferred = if is_open_to_all { index } else { 0 };
        self.join(number, job, preferred, Some(victim))
    }

    /// Whether the worker must stay with its loop for now.
    #[inline]
    pub(super) fn is_bound(&self) -> bool {
        self.bound_to.is_some()
    }

    #[inline]
    pub(super) fn is_in_open_job(&self) -> bool {
        self.is_in_open_job
    }

    #[inline]
    pub(super) fn is_due_for_look(&self) -> bool {
        Moment::now().nanos_since(self.last_look) >= YIELD_INTERVAL
    }

    #[inline]
    pub(super) fn wants_sleep(&self) -> bool {
        self.wants_sleep
    }

    /// Notes that the worker has slept, as the latest jobs may have asked.
    pub(super) fn forget_sleep_request(&mut self) {
        self.wants_sleep = false;
    }
}
