//! The parent's side: sends each batch's request to a worker, and delivers the replies in turn.
//!
//! Each worker is first asked for `prefetch` batches, in rotation. Whenever one of its batches is
//! delivered, it is asked for one more. So in order, batch `n` is always made by worker
//! `n % workers`; as ready, a quick worker makes more; and a drained stream, which delivers
//! nothing, leaves the rotation. Once an epoch has no more to request, the first requests of a
//! queued epoch take up the room that deliveries free.
//!
//! A slot whose worker the system has no room for is left vacant, and the others get its requests.

mod clock;
mod environment;
mod slot;
mod supervise;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::error::LoadError;
use super::memory::{DatasetArgument, MemoryBudget};
use super::order::BatchPlan;
use super::protocol::BatchRequest;
use super::settings::LoaderSettings;
use crate::process::{poll_event, wait, Declaration, Event, Wake, Worker};
use clock::WaitClock;
use slot::{ReadyBatch, SlotEvent, WorkerSlot};

/// All that it takes to start a worker.
pub(super) struct WorkerSpec {
    pub(super) function: &'static Declaration,
    pub(super) argument: DatasetArgument,
    pub(super) settings: LoaderSettings,
}

/// What is left to request and to deliver of one epoch.
#[derive(Default)]
struct EpochQueue {
    epoch: u64,
    /// `None` for a stream.
    plan: Option<BatchPlan>,
    is_plan_exhausted: bool,
    /// The number of the plan's first batch, which decides where the rotation starts.
    first: usize,
    /// How many of the first `prefetch × workers` requests have been sent.
    opened: usize,
    /// The slots that deliver next. In order they are queued as they are asked, and otherwise as
    /// they reply.
    turns: VecDeque<usize>,
    has_delivered: bool,
    /// What ends the epoch, once the batches that need no waiting are delivered.
    failure: Option<LoadError>,
}

/// Selects one of the dispatcher's two queues.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Which {
    Current,
    Upcoming,
}

/// A loader's workers. Keep it in a `ForkLocal`.
pub(super) struct Dispatcher {
    spec: Arc<WorkerSpec>,
    budget: Arc<MemoryBudget>,
    /// The length that each worker's dataset must have.
    len: Option<usize>,
    /// By worker id.
    slots: Vec<WorkerSlot>,
    /// Whether the system had no room for all the workers, so that there are fewer slots.
    is_short_of_workers: bool,
    /// Whether slot 0 has had another try, after every slot had lost its worker to a shortage.
    has_tried_alone: bool,
    current: EpochQueue,
    upcoming: Option<EpochQueue>,
    clock: WaitClock,
    /// When, by that clock, the wait for the next batch began.
    waiting_since: Duration,
}

impl Dispatcher {
    /// Makes a dispatcher that has no workers yet.
    pub(super) fn new(
        spec: Arc<WorkerSpec>,
        budget: Arc<MemoryBudget>,
        len: Option<usize>,
    ) -> Self {
        Self {
            spec,
            budget,
            len,
            slots: Vec::new(),
            is_short_of_workers: false,
            has_tried_alone: false,
            current: EpochQueue::default(),
            upcoming: None,
            clock: WaitClock::default(),
            waiting_since: Duration::ZERO,
        }
    }

    /// Asks for the first batches of an epoch, whose plan starts at batch number `first`.
    pub(super) fn begin(&mut self, epoch: u64, first: usize, plan: Option<BatchPlan>) {
        self.abandon();
        self.await_idle();
        self.current = EpochQueue {
            epoch,
            first: if plan.is_some() { first } else { 0 },
            plan,
            ..EpochQueue::default()
        };
        self.open_current();
    }

    /// Whether a worker has nothing more to do in this epoch, and so could start on the next.
    pub(super) fn has_requested_all(&self) -> bool {
        (0..self.slots.len()).any(|id| self.is_done_with(id))
    }

    /// Lets the workers go on to `epoch` as they finish the current one.
    pub(super) fn queue_epoch(&mut self, epoch: u64, plan: Option<BatchPlan>) {
        self.upcoming = Some(EpochQueue {
            epoch,
            plan,
            ..EpochQueue::default()
        });
        self.open(Which::Upcoming);
    }

    /// Makes the queued epoch the current one. False if there is none.
    pub(super) fn begin_queued_epoch(&mut self) -> bool {
        let Some(upcoming) = self.upcoming.take() else {
            return false;
        };
        self.current = upcoming;
        // This finds the workers that died while the consumer was between epochs.
        self.poll_events();
        self.open_current();
        true
    }

    /// Forgets the epochs. The replies that are still to come are dropped when the next begins.
    pub(super) fn abandon(&mut self) {
        (self.current, self.upcoming) = (EpochQueue::default(), None);
        self.slots.iter_mut().for_each(WorkerSlot::abandon);
    }

    /// The next reply and its worker's id, or `None` after the last. An error ends the epoch.
    pub(super) fn next(
        &mut self,
        until: Option<Instant>,
    ) -> Result<Poll<Option<(u32, ReadyBatch)>>, LoadError> {
        loop {
            let turn = self.current.turns.front().copied();
            let in_order = self.spec.settings.in_order;
            if let Some((id, ready)) =
                turn.and_then(|id| Some((id, self.slots[id].take_reply(in_order)?)))
            {
                self.current.turns.pop_front();
                self.current.has_delivered = true;
                if !matches!(ready.reply, Ok(None)) {
                    self.waiting_since = self.clock.now();
                    // A drained stream may have been opened for the upcoming epoch already.
                    if !self.is_done_with(id) {
                        self.request(Which::Current, id, false);
                    }
                }
                self.open(Which::Upcoming);
                return Ok(Poll::Ready(Some((id as u32, ready))));
            }
            if let Some(error) = self.current.failure.take() {
                return Err(error);
            }
            let Some(awaited) = self.awaited(turn) else {
                return Ok(Poll::Ready(None));
            };
            match (self.clock).run(&mut self.slots, awaited, |slots| next_event(slots, until)) {
                Wake::Event(id, event) => self.handle(id, event),
                Wake::Overdue(id) => {
                    self.current.failure = Some(self.slots[id].expire(&self.spec.settings));
                }
                Wake::Deadline | Wake::Interrupted => return Ok(Poll::Pending),
            }
            if self.current.failure.is_some() {
                // What the others have finished still comes before the error.
                self.poll_events();
            }
        }
    }

    /// Takes in all that the workers have sent, without waiting.
    pub(super) fn poll_events(&mut self) {
        while let Some(Wake::Event(id, event)) = take_deferred(&mut self.slots)
            .or_else(|| with_workers(&mut self.slots, |workers| poll_event(workers)))
        {
            self.handle(id, event);
        }
        self.open(Which::Upcoming);
    }

    /// The slot whose turn it is, or else the one with the most time left, and its deadline.
    /// `None` if no slot owes a reply.
    fn awaited(&self, turn: Option<usize>) -> Option<(usize, Option<Duration>)> {
        let candidates = turn.map_or(0..self.slots.len(), |id| id..id + 1);
        let deadline = |id: usize| self.slots[id].deadline(self.waiting_since, &self.spec.settings);
        (candidates.rev())
            .filter(|&id| self.slots[id].owes(self.current.epoch))
            .map(|id| (id, deadline(id)))
            .max_by_key(|&(_, deadline)| (deadline.is_none(), deadline))
    }

    fn handle(&mut self, id: usize, event: Event) {
        let was_serving = self.slots[id].is_serving();
        match self.slots[id].handle(event, self.clock.now()) {
            Ok(SlotEvent::Replied(epoch)) if !self.spec.settings.in_order => {
                self.queue_of(epoch).turns.push_back(id);
            }
            Ok(SlotEvent::Started(Ok(len))) => {
                if let Err(error) = LoadError::check_length(Some(id as u32), self.len, len) {
                    self.slots[id].kill();
                    self.current.failure.get_or_insert(error);
                }
            }
            Ok(_) => {}
            Err(failure) => self.recover(id, failure, was_serving),
        }
    }

    /// Starts the workers that are missing, and sends the rest of the epoch's first requests.
    fn open_current(&mut self) {
        self.waiting_since = self.clock.now();
        if self.current.failure.is_none() {
            self.current.failure = self.fill_slots(self.len.is_some()).err();
        }
        self.open(Which::Current);
    }

    /// Sends an epoch's first requests, in rotation: for the upcoming one, as far as there is room.
    fn open(&mut self, which: Which) {
        let (count, prefetch) = (self.slots.len(), self.spec.settings.prefetch);
        while let Some(queue) = self.queue(which).filter(|it| it.opened < count * prefetch) {
            let (turn, id) = (queue.opened, (queue.first % count + queue.opened) % count);
            let id = self.stand_in(id);
            let has_room = || self.is_done_with(id) && self.slots[id].has_room(prefetch);
            if which == Which::Upcoming && !has_room() {
                return;
            }
            self.request(which, id, turn < count);
            self.queue(which).into_iter().for_each(|it| it.opened += 1);
        }
    }

    /// Asks slot `id` for the epoch's next batch, if there is one.
    fn request(&mut self, which: Which, id: usize, is_first: bool) {
        let (id, in_order) = (self.stand_in(id), self.spec.settings.in_order);
        let Some(queue) = self.queue(which).filter(|it| it.failure.is_none()) else {
            return;
        };
        let epoch = queue.epoch;
        let Some(request) = BatchRequest::next(&mut queue.plan, epoch, is_first) else {
            queue.is_plan_exhausted = true;
            return;
        };
        if in_order {
            queue.turns.push_back(id);
        }
        self.slots[id].request(request);
        if self.slots[id].is_gone() {
            self.queue_of(epoch).failure = self.replace(id, epoch).err();
        }
    }

    /// Whether the current epoch will ask slot `id` for no more batches.
    fn is_done_with(&self, id: usize) -> bool {
        self.current.is_plan_exhausted || self.slots[id].drained >= Some(self.current.epoch)
    }

    fn queue(&mut self, which: Which) -> Option<&mut EpochQueue> {
        match which {
            Which::Current => Some(&mut self.current),
            Which::Upcoming => self.upcoming.as_mut(),
        }
    }

    fn queue_of(&mut self, epoch: u64) -> &mut EpochQueue {
        (self.upcoming.as_mut().filter(|queue| queue.epoch == epoch)).unwrap_or(&mut self.current)
    }
}

/// Like [`wait`], but the events that were deferred come first.
fn next_event(slots: &mut [WorkerSlot], deadline: Option<Instant>) -> Wake {
    take_deferred(slots).unwrap_or_else(|| wait_for_any(slots, deadline))
}

fn wait_for_any(slots: &mut [WorkerSlot], deadline: Option<Instant>) -> Wake {
    with_workers(slots, |workers| Some(wait(workers, deadline, None))).unwrap_or(Wake::Deadline)
}

/// Runs `look` on the workers that there are, and turns the index that it gives into a slot's id.
fn with_workers(
    slots: &mut [WorkerSlot],
    look: impl FnOnce(&mut [&mut Worker]) -> Option<Wake>,
) -> Option<Wake> {
    let mut workers = Vec::with_capacity(slots.len());
    workers.extend(slots.iter_mut().filter_map(WorkerSlot::worker));
    let mut wake = look(&mut workers)?;
    if let Wake::Event(index, _) | Wake::Overdue(index) = &mut wake {
        let mut ids = (0..slots.len()).filter(|&id| slots[id].worker().is_some());
        *index = ids.nth(*index).expect("each worker has a slot");
    }
    Some(wake)
}

fn take_deferred(slots: &mut [WorkerSlot]) -> Option<Wake> {
    (slots.iter_mut().enumerate())
        .find_map(|(id, slot)| Some(Wake::Event(id, slot.deferred.pop_front()?)))
}
