//! Finding frames in other threads' deques, and taking part in them.

use std::ptr;

use super::context::{Context, Member};
use super::deque::{Deque, Verdict};
use super::frame::Frame;
use super::latch::Latch;
use super::members::Members;
use crate::schedule::tuning::{SPIN_TIME, STEAL_DELAY};
use crate::schedule::Victims;
use crate::sync::atomic::Ordering::Relaxed;

/// A thorough look reads every deque, so a thread makes only about one in each spin time.
const REFUSALS_PER_THOROUGH_LOOK: usize = (SPIN_TIME / STEAL_DELAY) as usize;

/// A frame that this thread has been counted in, and must now run.
#[must_use]
pub(super) struct Visit {
    frame: *const Frame,
    /// Whether the deque seemed to have more work.
    has_more: bool,
}

impl Visit {
    /// If there is more work, the last searcher to find some doubles the workers that are awake.
    pub(super) fn call_for_help(&self, member: &Member<'_>) {
        if self.has_more {
            // SAFETY: the visit keeps the frame alive.
            let members = unsafe { &*self.frame }.env().members();
            member.shared.wake_searchers(members, |awake| awake.max(1));
        }
    }

    /// Does the frame's work as its task: in its context and its floating-point mode.
    pub(super) fn run(self, member: &Member<'_>) {
        // SAFETY: it is given the live frame of this visit.
        self.run_with(member, |frame| unsafe { ((*frame).kind.run)(frame) });
    }

    /// The same, with `work` in place of the frame's own function. It does not unwind.
    #[inline]
    pub(super) fn run_with(self, member: &Member<'_>, work: impl FnOnce(*const Frame)) {
        // SAFETY: the visit keeps the frame alive until the decrement, and its parker is the team's.
        // The mode is that of the code which made the task.
        unsafe {
            let (frame, parker) = (self.frame, &*(*self.frame).parker);
            {
                let _context = Context::of_task(member, frame, (*frame).env).enter();
                let _mode = (*frame).float_mode.enter();
                work(frame);
            }
            Latch::decrement(ptr::addr_of!((*frame).latch), parker);
        }
    }
}

/// One thread's search for frames.
pub(super) struct Thief<'a> {
    member: &'a Member<'a>,
    /// The frame that the thread waits for, if any. It takes only that one and its descendants.
    awaited: Option<&'a Frame>,
    victims: Victims,
    /// A deque that had work at the last look, with its serial number then.
    noticed: Option<(&'a Deque, usize)>,
    /// The first slot to look at, which changes so that no caller hides another.
    turn: usize,
    /// How many times a deque's lasting work has turned out not to be for this thread.
    refusals: usize,
}

impl<'a> Thief<'a> {
    #[inline]
    pub(super) fn new(member: &'a Member<'a>, awaited: Option<&'a Frame>) -> Self {
        Self {
            member,
            awaited,
            victims: Victims::new(member.worker),
            noticed: None,
            turn: 0,
            refusals: 0,
        }
    }

    /// Takes work that was waiting at the last look too. Anything younger is likely to be finished
    /// by its owner before a thief could start on it.
    pub(super) fn look(&mut self, in_workers: bool) -> Option<Visit> {
        let noticed = self.noticed.take();
        let lasting = noticed.filter(|(deque, serial)| deque.serial() == *serial);
        if let Some(visit) = lasting.and_then(|(deque, _)| self.steal(deque, false)) {
            self.noticed = noticed;
            return Some(visit);
        }
        // Such deques would hide the others for ever from a thread that never stops spinning.
        self.refusals += usize::from(lasting.is_some());
        if self.refusals == REFUSALS_PER_THOROUGH_LOOK {
            self.refusals = 0;
            return self.look_thoroughly(in_workers);
        }
        let (shared, me) = (self.member.shared, self.member.worker);
        self.turn = self.turn.wrapping_add(1);
        let first = self.turn % shared.slots.in_use();
        let callers = shared
            .slots
            .iter()
            .skip(first)
            .chain(shared.slots.iter().take(first));
        let callers = callers.map(|slot| &slot.place.deque);
        let config = &shared.config;
        let workers = (self.victims).pick(me, config.parallelism().max(2), config.threads, false);
        let workers = workers.filter(|&worker| in_workers && worker != 0);
        let workers = workers.map(|worker| &shared.sleep.place(worker).deque);
        let own = &self.member.place.deque;
        let waiting = callers
            .chain(workers)
            .filter(|deque| deque.pending() > 0 && !ptr::eq(*deque, own));
        // A deque that has just had nothing for this thread comes last.
        let is_same = |deque: &&Deque| noticed.is_some_and(|(last, _)| ptr::eq(last, *deque));
        let next = waiting.reduce(|best, other| if is_same(&best) { other } else { best });
        self.noticed = next.map(|deque| (deque, deque.serial()));
        None
    }

    /// Takes any work that there is for this thread, however young.
    pub(super) fn look_thoroughly(&mut self, in_workers: bool) -> Option<Visit> {
        let shared = self.member.shared;
        let callers = shared.slots.iter().map(|slot| &slot.place.deque);
        let workers = shared.sleep.workers().take_while(|_| in_workers);
        let workers = workers.map(|worker| &shared.sleep.place(worker).deque);
        callers
            .chain(workers)
            .find_map(|deque| self.steal(deque, true))
    }

    pub(super) fn steal(&self, deque: &Deque, thorough: bool) -> Option<Visit> {
        let pending = deque.pending();
        if pending == 0 {
            return None;
        }
        deque.search(thorough, |pointer| {
            // SAFETY: the deque keeps the frame alive, and the pointer covers its whole structure.
            let (frame, has_work) = unsafe { (&*pointer, || ((*pointer).kind.has_work)(pointer)) };
            if !has_work() {
                return Verdict::Exhausted;
            }
            let is_below = |awaited: &Frame| frame.lineage().any(|frame| ptr::eq(frame, awaited));
            let admits = |members: &Members<'_>| members.admit(self.member.worker);
            if !self.awaited.map_or(true, is_below) || !frame.env().members().map_or(true, admits) {
                return Verdict::Skip;
            }
            frame.latch.increment();
            frame.visited.store(true, Relaxed);
            let has_work = has_work();
            let visit = Visit {
                frame: pointer,
                has_more: pending > 1 || has_work,
            };
            match has_work {
                true => Verdict::Found(visit),
                false => Verdict::Emptied(visit),
            }
        })
    }
}
