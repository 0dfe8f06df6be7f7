//! The tasks that one thread has spawned.
//!
//! They cannot lie in its deque. A task may be spawned into an outer scope, or into none, and then it
//! outlives the frames that were pushed before it.
//!
//! The queue has one *lane* for each scope that has tasks in it. So a waiter finds its own tasks without
//! passing over those that it may not run. And a scope's latch counts lanes and not tasks, so a thread
//! that runs its own spawns touches nothing that other threads write.

use std::collections::VecDeque;

use super::frame::{FrameRef, Header, Visit};
use crate::schedule::tuning::{KEPT_LANE_CAPACITY, VICTIMS};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{lock, AtomicUsize, Mutex};

/// Which of the tasks that a thread has spawned it runs first. Other threads take the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Last in, first out.
    NewestFirst,
    /// First in, first out.
    OldestFirst,
}

/// The code of a spawned task. It does not unwind.
pub(super) type Closure = Box<dyn FnOnce() + Send>;

/// Work that a thread has taken, and must run or queue.
#[must_use]
pub(crate) struct Task {
    /// What to run, unless that is the frame's own work.
    pub(super) closure: Option<Closure>,
    /// The frame whose owner waits for it. A *detached* task has none.
    pub(super) visit: Option<Visit>,
}

impl Task {
    /// A task that no one waits for. `closure` does not unwind.
    pub(crate) fn detached(closure: impl FnOnce() + Send + 'static) -> Self {
        Self {
            closure: Some(Box::new(closure)),
            visit: None,
        }
    }
}

/// The tasks of one scope, or detached tasks, in the order of their spawns. It is never empty.
struct Lane {
    scope: Option<Visit>,
    order: Order,
    tasks: Tasks,
}

#[derive(Default)]
struct Tasks {
    closures: VecDeque<Closure>,
    /// When they were spawned. These are kept apart because the owner always uses up the newest stamp,
    /// even where it runs the oldest closure.
    stamps: VecDeque<usize>,
}

impl Lane {
    fn header(&self) -> Option<&Header<'_>> {
        self.scope.as_ref().map(|scope| scope.frame().header())
    }

    fn is_of(&self, scope: Option<FrameRef<'_>>) -> bool {
        let own = self.scope.as_ref().map(|own| own.frame().into_raw());
        own == scope.map(FrameRef::into_raw)
    }
}

#[derive(Default)]
struct Lanes {
    /// From the oldest.
    lanes: VecDeque<Lane>,
    /// The buffers of a lane that has run empty, for the next one.
    unused: Tasks,
}

/// The atomics are written under the lock and only save taking it, so they are Relaxed.
#[derive(Default)]
pub(super) struct Queue {
    lanes: Mutex<Lanes>,
    /// How many tasks have ever been added.
    stamp: AtomicUsize,
    /// How many lanes there are, which changes far less often than the number of tasks.
    len: AtomicUsize,
    /// Counts the times that it has ceased to be empty. While it stays the same, work has been waiting.
    serial: AtomicUsize,
}

impl Queue {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    #[inline]
    pub(super) fn stamp(&self) -> usize {
        self.stamp.load(Relaxed)
    }

    #[inline]
    pub(super) fn serial(&self) -> usize {
        self.serial.load(Relaxed)
    }

    /// Adds a task to `scope`, or a detached one. Returns whether it is the first of its lane, and so
    /// has to be announced.
    pub(super) fn push(&self, scope: Option<FrameRef<'_>>, order: Order, closure: Closure) -> bool {
        let Lanes { lanes, unused } = &mut *lock(&self.lanes);
        let stamp = self.stamp().wrapping_add(1);
        self.stamp.store(stamp, Relaxed);
        let is_wanted = |lane: &Lane| lane.is_of(scope) && lane.order == order;
        // A scope that nothing refers to has no lane. That spares a deep recursion the search.
        let position = if lanes.back().is_some_and(is_wanted) {
            Some(lanes.len() - 1)
        } else if scope.is_some_and(|scope| scope.header().latch.is_done()) {
            None
        } else {
            lanes.iter().position(is_wanted)
        };
        let tasks = if let Some(position) = position {
            &mut lanes[position].tasks
        } else {
            if lanes.is_empty() {
                self.serial.store(self.serial().wrapping_add(1), Relaxed);
            }
            lanes.push_back(Lane {
                scope: scope.map(FrameRef::visit),
                order,
                tasks: std::mem::take(unused),
            });
            let len = lanes.len();
            self.len.store(len, Relaxed);
            &mut lanes[len - 1].tasks
        };
        tasks.closures.push_back(closure);
        tasks.stamps.push_back(stamp);
        position.is_none()
    }

    /// The next task of `scope`, for this queue's thread, which owns that scope.
    pub(super) fn pop(&self, scope: FrameRef<'_>) -> Option<Closure> {
        if self.is_empty() {
            return None;
        }
        let mut lanes = lock(&self.lanes);
        let position = (lanes.lanes.iter()).rposition(|lane| lane.is_of(Some(scope)))?;
        self.remove(&mut lanes, position, true).closure
    }

    /// The same for a visitor of `scope`, unless the thread has spawned something else since.
    pub(super) fn pop_if_newest(&self, scope: FrameRef<'_>) -> Option<Closure> {
        if self.is_empty() {
            return None;
        }
        let mut lanes = lock(&self.lanes);
        let newest = (lanes.lanes.iter().enumerate().rev().take(VICTIMS))
            .max_by_key(|(_, lane)| lane.tasks.stamps.back());
        let (position, _) = newest.filter(|(_, lane)| lane.is_of(Some(scope)))?;
        self.remove(&mut lanes, position, true).closure
    }

    /// The stamp of the newest task.
    pub(super) fn newest_stamp(&self) -> Option<usize> {
        let lanes = (!self.is_empty()).then(|| lock(&self.lanes))?;
        let stamps = (lanes.lanes.iter()).filter_map(|lane| lane.tasks.stamps.back());
        stamps.copied().max()
    }

    /// Whether any lane's scope `is_wanted`.
    pub(super) fn any(&self, mut is_wanted: impl FnMut(Option<&Header<'_>>) -> bool) -> bool {
        !self.is_empty() && (lock(&self.lanes).lanes.iter()).any(|lane| is_wanted(lane.header()))
    }

    /// Takes a task from a lane whose scope `is_wanted` and then `admits` this thread: the newest if
    /// the queue `is_own`, and otherwise the oldest. Also says whether any task is left.
    ///
    /// A search that is not `thorough` takes a bounded time: it looks only at the lanes near either end.
    pub(super) fn take(
        &self,
        is_own: bool,
        thorough: bool,
        is_wanted: impl Fn(Option<&Header<'_>>) -> bool,
        admits: impl Fn(Option<&Header<'_>>) -> bool,
    ) -> Option<(Task, bool)> {
        if self.is_empty() {
            return None;
        }
        let mut locked = lock(&self.lanes);
        let (lanes, len) = (&locked.lanes, locked.lanes.len());
        let first = if thorough { len } else { len.min(VICTIMS) };
        let positions = (0..first).chain(first.max(len.saturating_sub(VICTIMS))..len);
        let mut wanted = positions.filter(|&position| is_wanted(lanes[position].header()));
        let position = if is_own {
            wanted.max_by_key(|&position| lanes[position].tasks.stamps.back())?
        } else {
            wanted.next()?
        };
        if !admits(lanes[position].header()) {
            return None;
        }
        let lane = &lanes[position];
        // The last task of a lane gets the lane's own visit.
        let scope = lane
            .scope
            .as_ref()
            .filter(|_| lane.tasks.closures.len() > 1);
        let visit = scope.map(|scope| scope.frame().visit());
        let mut task = self.remove(&mut locked, position, is_own);
        task.visit = task.visit.or(visit);
        Some((task, !locked.lanes.is_empty()))
    }

    /// Takes one task out of a lane. If it was the last, the lane goes, and the task has its visit.
    fn remove(&self, lanes: &mut Lanes, position: usize, is_own: bool) -> Task {
        let Lane { order, tasks, .. } = &mut lanes.lanes[position];
        let closure = if is_own && *order == Order::NewestFirst {
            tasks.closures.pop_back()
        } else {
            tasks.closures.pop_front()
        };
        if is_own {
            tasks.stamps.pop_back();
        } else {
            tasks.stamps.pop_front();
        }
        let mut visit = None;
        if tasks.closures.is_empty() {
            let lane = lanes.lanes.remove(position).expect("the lane is there");
            self.len.store(lanes.lanes.len(), Relaxed);
            if lane.tasks.closures.capacity() <= KEPT_LANE_CAPACITY {
                lanes.unused = lane.tasks;
            }
            visit = lane.scope;
        }
        Task { closure, visit }
    }
}
