//! The one way in which a thread waits: it polls for work that it may do, and sleeps when none comes.

use std::time::Duration;

use super::config::SpinTime;
use super::context::Member;
use super::frame::Header;
use super::source::Occasion;
use super::spin::Spinner;
use super::steal::Thief;
use crate::schedule::tuning::{FIRST_NAP, STEAL_DELAY, YIELD_INTERVAL};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::Parker;

/// What a waiting thread may help with, and how it sleeps. An idle `Worker` is one kind of wait, and a
/// [`Waiter`] is the other. `spun` is the nanoseconds since the thread last worked or slept.
pub(super) trait Wait {
    fn is_over(&self) -> bool;

    /// Does one piece of work, and says whether there was any. It may overlook some.
    fn poll(&mut self, spun: u64) -> bool;

    /// For how long to poll in vain.
    fn spin_time(&self) -> u64;

    /// How often to offer the core to other threads meanwhile.
    fn yield_interval(&self) -> u64;

    /// Does one piece of work if there is any at all. Otherwise it sleeps until there may be.
    fn sleep(&mut self, spun: u64);
}

/// Returns when the wait is over.
#[inline]
pub(super) fn wait(wait: &mut impl Wait) {
    let mut spinner = Spinner::default();
    while !wait.is_over() {
        if !wait.poll(spinner.elapsed()) {
            if spinner.pause(wait.spin_time(), wait.yield_interval()) {
                continue;
            }
            wait.sleep(spinner.elapsed());
        }
        spinner = Spinner::default();
    }
}

/// Work that a thread has started, and that other threads have taken part of.
pub(super) trait Awaited {
    fn is_done(&self) -> bool;

    /// Does some of the work on this thread, and says whether there was any. Unless it is
    /// `thorough`, it may overlook some.
    fn help(&mut self, _thorough: bool) -> bool {
        false
    }

    /// Asks that whoever finishes the work unpark this thread, or withdraws that. A frame's latch
    /// needs nothing here.
    fn set_sleeping(&self, _sleeping: bool) {}
}

impl Awaited for &Header<'_> {
    #[inline]
    fn is_done(&self) -> bool {
        self.latch.is_done()
    }
}

/// Returns when `frame`, which this thread owns, has no visitors.
#[inline(never)]
pub(super) fn wait_for_visitors(member: &Member<'_>, mut frame: &Header<'_>) {
    Waiter::new(member, Some(frame), &mut frame, 0).run();
}

/// The same, for a frame whose visitors are in another team than this thread's, if it has one.
#[inline(never)]
pub(super) fn wait_from_outside(member: Option<&Member<'_>>, frame: &Header<'_>, spin: &SpinTime) {
    let waiter = Waiter {
        member,
        parker: frame.owner.parker,
        frame: Some(frame),
        thief: None,
        awaited: &mut { frame },
        spin_time: spin.longest,
        yield_interval: spin.yield_interval,
        next_look: 0,
    };
    waiter.run();
}

/// A thread that waits for work that it has started.
///
/// It runs the descendants of its frame meanwhile, and nothing else unless its team's source asks. So
/// a lock that it holds is never wanted by a stranger's task further up its stack, and the stack grows
/// no deeper than the recursion itself.
pub(super) struct Waiter<'a, A> {
    member: Option<&'a Member<'a>>,
    parker: &'a Parker,
    frame: Option<&'a Header<'a>>,
    /// The search for the frame's descendants, if they are in this thread's team.
    thief: Option<Thief<'a>>,
    awaited: &'a mut A,
    spin_time: u64,
    yield_interval: u64,
    /// How long it has to have spun before it looks for work again.
    next_look: u64,
}

impl<'a, A: Awaited> Waiter<'a, A> {
    /// A wait for `awaited`, whose tasks have `frame` as their ancestor if they can start others. The
    /// thread starts to help after `delay` nanoseconds.
    #[inline]
    pub(super) fn new(
        member: &'a Member<'a>,
        frame: Option<&'a Header<'a>>,
        awaited: &'a mut A,
        delay: u64,
    ) -> Self {
        Self {
            member: Some(member),
            parker: member.parker(),
            frame,
            thief: frame.map(|frame| Thief::within(member, frame)),
            awaited,
            spin_time: member.team.config.spin.longest,
            yield_interval: YIELD_INTERVAL,
            next_look: delay,
        }
    }

    #[inline]
    pub(super) fn run(mut self) {
        wait(&mut self);
    }

    /// Does one piece of work, and says whether there was any: of what it waits for, or else a descendant
    /// of that, or else whatever the team's source has for a waiter.
    fn help(&mut self, thorough: bool) -> bool {
        self.next_look = 0;
        if self.awaited.help(thorough) {
            return true;
        }
        let Some(member) = self.member else {
            return false;
        };
        let task = self.thief.as_mut().and_then(|thief| {
            if thorough {
                thief.look_thoroughly(true)
            } else {
                thief.take_own(false).or_else(|| thief.look(true))
            }
        });
        if let Some(task) = task {
            task.run(member, Occasion::Waiting);
            return true;
        }
        let source = member.team.source();
        source.is_some_and(|source| source.help_while_waiting(self.thief.is_none()))
    }

    /// Asks to be woken at the end of the work and for new descendants, or withdraws that.
    fn set_sleeping(&self, sleeping: bool) {
        if let Some(frame) = self.frame {
            frame.latch.set_sleeping(sleeping);
        }
        if let Some(member) = self.member.filter(|_| self.thief.is_some()) {
            let change = if sleeping { 1 } else { usize::MAX };
            (member.team.sleep.sleeping_waiters).fetch_add(change, Relaxed);
            // SeqCst: pairs with no fence, since a push has none. It only starts the time that the nap
            // has to cover.
            // No model: loom has no time, so its naps cover any delay.
            fence(SeqCst);
        }
        self.awaited.set_sleeping(sleeping);
    }
}

impl<A: Awaited> Wait for Waiter<'_, A> {
    #[inline]
    fn is_over(&self) -> bool {
        self.awaited.is_done()
    }

    #[inline]
    fn poll(&mut self, spun: u64) -> bool {
        if spun < self.next_look {
            return false;
        }
        let has_helped = self.help(false);
        if !has_helped {
            self.next_look = spun.saturating_add(STEAL_DELAY);
        }
        has_helped
    }

    #[inline]
    fn spin_time(&self) -> u64 {
        self.spin_time
    }

    #[inline]
    fn yield_interval(&self) -> u64 {
        self.yield_interval
    }

    /// A push does not fence, so it can miss a thread that is just going to sleep, and be missed by it.
    /// The first sleep is therefore a *nap*, after which the thread looks again. Every later push sees
    /// the request, so the next sleep needs no timeout.
    #[cold]
    fn sleep(&mut self, _spun: u64) {
        if self.help(true) {
            return;
        }
        self.set_sleeping(true);
        let is_stuck = || {
            let was_answered = self.frame.is_some_and(|frame| !frame.latch.wants_tasks());
            let has_tasks = || self.thief.as_ref().is_some_and(Thief::would_find);
            !(self.awaited.is_done() || was_answered || has_tasks())
        };
        match self.member.and_then(|member| member.team.source()) {
            Some(source) => source.sleep(self.thief.is_none(), &is_stuck),
            None => {
                let mut nap = self.thief.as_ref().map(|_| Duration::from_nanos(FIRST_NAP));
                while is_stuck() {
                    if !self.parker.park(nap) {
                        nap = None;
                    }
                }
            }
        }
        self.set_sleeping(false);
        if !self.awaited.is_done() {
            self.help(true);
        }
    }
}
