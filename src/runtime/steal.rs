//! Finding tasks in deques and queues, and running them.

use std::ptr;

use super::context::{Activity, Context, Member};
use super::deque::Verdict;
use super::frame::{has_frame_of, FrameRef, Header, Visit};
use super::place::Place;
use super::queue::Task;
use super::source::Occasion;
use crate::schedule::tuning::{LOOKS_PER_THOROUGH_LOOK, MEASURABLE};
use crate::schedule::Victims;
use crate::sync::Moment;

/// Which tasks a thread looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All that their caps let it take.
    Any,
    /// Only those that no one waits for.
    Detached,
}

/// One thread's search for tasks.
pub(crate) struct Thief<'a> {
    member: &'a Member<'a>,
    reach: Reach,
    /// The frame that the thread waits for, if any. It takes only that frame's work and its descendants.
    awaited: Option<&'a Header<'a>>,
    victims: Victims,
    /// A place that had work at the last look, with its serial number then.
    noticed: Option<(&'a Place, usize)>,
    /// When the last look took a task, if it did.
    stole_at: Option<Moment>,
    /// How many looks it has made. They start at a different slot each, so that no caller hides another.
    looks: usize,
    /// How many of them may have overlooked work since the last thorough one.
    doubts: usize,
}

impl<'a> Thief<'a> {
    #[inline]
    pub(crate) fn new(member: &'a Member<'a>, reach: Reach) -> Self {
        Self {
            member,
            reach,
            awaited: None,
            victims: Victims::new(member.worker),
            noticed: None,
            stole_at: None,
            looks: 0,
            doubts: 0,
        }
    }

    /// For a thread that waits for `frame`.
    #[inline]
    pub(super) fn within(member: &'a Member<'a>, frame: &'a Header<'a>) -> Self {
        Self {
            awaited: Some(frame),
            ..Self::new(member, Reach::Any)
        }
    }

    /// Whether the thread would take a task of `frame`, or with `None`, a detached one.
    fn wants(&self, frame: Option<&Header<'_>>) -> bool {
        let Some(frame) = frame else {
            return self.awaited.is_none();
        };
        let is_awaited = |frame: &Header<'_>| {
            (self.awaited).map_or(true, |awaited| ptr::addr_eq(frame, awaited))
        };
        let cap = frame
            .env
            .cap
            .filter(|_| frame.owner.key != self.member.key());
        self.reach == Reach::Any
            && frame.lineage().any(is_awaited)
            && cap.map_or(true, |cap| cap.would_admit(self.member.key()))
    }

    /// Counts the thread among those of the cap on `frame`, if there is one and it still has room.
    fn enter_cap(&self, frame: Option<&Header<'_>>) -> bool {
        let foreign = frame.filter(|frame| frame.owner.key != self.member.key());
        (foreign.and_then(|frame| frame.env.cap)).map_or(true, |cap| cap.admit(self.member.key()))
    }

    /// Takes the work of a frame that a search has come to, and says whether it leaves some for others.
    fn take_frame(&self, frame: FrameRef<'_>) -> Verdict<(Task, bool)> {
        if !(self.wants(Some(frame.header())) && self.enter_cap(Some(frame.header()))) {
            return Verdict::Skip;
        }
        let (closure, visit) = (None, Some(frame.steal()));
        Verdict::Found((Task { closure, visit }, frame.has_work()))
    }

    /// Takes a task from `place`. If there is more, and no other worker is searching, it wakes some.
    fn take_from(&self, place: &Place, thorough: bool) -> Option<Task> {
        let is_own = ptr::eq(place, self.member.place);
        let from_deque = || {
            // A waiter's own frames are all older than the one that it waits for.
            let is_useless = self.reach == Reach::Detached || is_own && self.awaited.is_some();
            let deque = (!is_useless).then_some(&place.deque)?;
            deque.search(thorough, |frame| self.take_frame(frame))
        };
        let from_queue = || {
            let (wants, admits) = (Self::wants, Self::enter_cap);
            (place.queue).take(
                is_own,
                thorough,
                |it| wants(self, it),
                |it| admits(self, it),
            )
        };
        let (task, has_more) = from_queue().or_else(from_deque)?;
        // A short loop, which a worker finds as it goes to sleep, must not keep the whole team awake.
        if !is_own && (has_more || place.has_pending()) && self.member.team.has_tasks() {
            let frame = task.visit.as_ref().map(|visit| visit.frame().header());
            (self.member.team).call_more_workers(frame.and_then(|frame| frame.env.cap));
        }
        Some(task)
    }

    /// Takes the newest task that this thread has spawned.
    #[inline]
    pub(super) fn take_own(&self, thorough: bool) -> Option<Task> {
        let place = self.member.place;
        (!place.queue.is_empty()).then(|| self.take_from(place, thorough))?
    }

    /// Takes the newest work that this thread has offered, be it a spawned task or a frame.
    pub(crate) fn take_newest(&self) -> Option<Task> {
        let newest_spawn = self.member.place.queue.newest_stamp();
        let frame = self.member.search_own_frames(|frame| {
            if newest_spawn.is_some_and(|stamp| stamp > frame.header().stamp) {
                return Verdict::Found(None);
            }
            match self.take_frame(frame) {
                Verdict::Found((task, _)) => Verdict::Found(Some(task)),
                Verdict::Skip => Verdict::Skip,
            }
        });
        frame.flatten().or_else(|| self.take_own(true))
    }

    /// Takes work that was waiting at the last look too. Anything younger is likely to be finished
    /// by its owner before a thief could start on it. Unless the team `has_tasks`, only callers offer any.
    ///
    /// Its cost depends on neither the number of threads nor the depth of their stacks.
    pub(super) fn look(&mut self, has_tasks: bool) -> Option<Task> {
        // Tasks that are shorter than this are quicker left to their owner, whom each theft holds up.
        let is_early = |last| Moment::now().nanos_since(last) < MEASURABLE;
        if self.stole_at.take().is_some_and(is_early) {
            return None;
        }
        let noticed = self.noticed.take();
        let lasting = noticed.filter(|(place, serial)| place.serial() == *serial);
        if let Some(task) = lasting.and_then(|(place, _)| self.take_from(place, false)) {
            (self.noticed, self.stole_at) = (noticed, Some(Moment::now()));
            return Some(task);
        }
        // A place whose work this thread may not take could be picked at every look, and extra slots
        // are passed over. A thread that never stops spinning must not miss other work for ever.
        let team = self.member.team;
        self.doubts += usize::from(lasting.is_some() || team.slots.has_extra());
        if self.doubts >= LOOKS_PER_THOROUGH_LOOK {
            self.doubts = 0;
            return self.look_thoroughly(has_tasks);
        }

        self.looks = self.looks.wrapping_add(1);
        let (slots, first) = (team.slots.fixed_len(), self.looks);
        let fixed = (0..slots).map(|step| team.slots.get(first.wrapping_add(step) % slots));
        let callers = (team.slots.latest_extra().into_iter().chain(fixed)).map(|slot| &*slot.place);
        let (likely, all) = (team.config.parallelism().max(2), team.config.workers + 1);
        let workers = self.victims.pick(self.member.worker, likely, all, false);
        let workers = workers.filter(|&worker| has_tasks && worker != 0);
        let workers = workers.map(|worker| team.sleep.place(worker));
        let own = self.member.place;
        let waiting = (callers.chain(workers)).filter(|&it| it.has_pending() && !ptr::eq(it, own));
        // A place that has just had nothing for this thread comes last.
        let is_same = |place: &Place| noticed.is_some_and(|(last, _)| ptr::eq(last, place));
        let next = waiting.reduce(|best, other| if is_same(best) { other } else { best });
        self.noticed = next.map(|place| (place, place.serial()));
        None
    }

    /// Whether the last look saw work, which the next may take.
    #[inline]
    pub(super) fn has_noticed_work(&self) -> bool {
        self.noticed.is_some()
    }

    /// Takes any work that there is for this thread, however young.
    pub(crate) fn look_thoroughly(&self, has_tasks: bool) -> Option<Task> {
        let mut places = self.member.team.places(has_tasks);
        (self.take_own(true)).or_else(|| places.find_map(|place| self.take_from(place, true)))
    }

    fn would_find_in(&self, place: &Place) -> bool {
        let examine = |frame: FrameRef<'_>| {
            if self.wants(Some(frame.header())) {
                Verdict::Found(())
            } else {
                Verdict::Skip
            }
        };
        place.queue.any(|frame| self.wants(frame))
            || self.reach == Reach::Any && place.deque.search(true, examine).is_some()
    }

    /// Whether a thorough look would find work. If not, the next work for it will be announced.
    pub(crate) fn would_find(&self) -> bool {
        (self.member.team.places(true)).any(|place| self.would_find_in(place))
    }

    /// Whether work that this thread has offered is waiting.
    pub(crate) fn would_find_own(&self) -> bool {
        self.would_find_in(self.member.place)
    }
}

impl Task {
    /// Whether the thread that waits for it also waits for the task that this thread is running.
    pub(crate) fn is_awaited_with_current_task(&self) -> bool {
        let is_ancestor = |visit: &Visit| {
            let owner = visit.frame().header().owner.key;
            Context::with(|context| has_frame_of(context.ancestors, owner))
        };
        self.visit.as_ref().is_some_and(is_ancestor)
    }

    /// Runs the task on `member`'s thread, in the context and the floating-point mode of its frame.
    pub(crate) fn run(self, member: &Member<'_>, occasion: Occasion) {
        member.place.deque.begin_task();
        let Some(source) = member.team.source() else {
            return self.run_here(member, occasion);
        };
        let owner = (self.visit.as_ref()).map(|visit| visit.frame().header().owner.key);
        let mut task = Some(self);
        source.run(occasion, owner, &mut || {
            if let Some(task) = task.take() {
                task.run_here(member, occasion);
            }
        });
    }

    /// The part of `run` that is the same with and without a source.
    fn run_here(self, member: &Member<'_>, occasion: Occasion) {
        let Self { mut closure, visit } = self;
        let Some(visit) = visit else {
            let mut context = Context::root(member);
            if occasion == Occasion::Idle {
                context.activity = Activity::Detached;
            }
            return context.run(|| closure.into_iter().for_each(|closure| closure()));
        };
        let frame = visit.frame();
        let _mode = frame.header().float_mode.enter();
        Context::run_in_frame(member, frame.header(), false, &mut || {
            let Some(closure) = closure.take() else {
                return visit.run();
            };
            closure();
            // The tasks that it has spawned come next, and the same visit serves for them.
            if occasion != Occasion::Interrupting {
                while let Some(closure) = member.place.queue.pop_if_newest(frame) {
                    closure();
                }
            }
        });
    }
}
