//! Which worker is asked for each batch, and whose reply is delivered next.
//!
//! Each worker is first asked for `prefetch` batches, in rotation. Whenever one of its batches is
//! delivered, it is asked for one more. So in order, batch `n` is always made by worker
//! `n % workers`; as ready, a quick worker makes more; and a drained stream, which delivers
//! nothing, leaves the rotation. Once an epoch has no more to request, the first requests of a
//! queued epoch take up the room that deliveries free.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::attempts::Attempts;
use super::loss::{Loss, Recovery};
use super::requests::{BatchId, ReadyBatch};
use super::slot::{SlotEvent, WorkerSlot};
use super::spec::WorkerSpec;
use super::stage::SlotStep;
use super::supervisor::Supervisor;
use super::wait::{next_event, ready_event};
use crate::loader::error::LoadError;
use crate::loader::memory::MemoryBudget;
use crate::loader::order::EpochPlan;
use crate::loader::position::Position;
use crate::loader::protocol::DatasetShape;
use crate::process::{Event, Wake};

/// What is left to request and to deliver of one epoch.
#[derive(Default)]
struct EpochQueue {
    plan: EpochPlan,
    is_plan_exhausted: bool,
    /// How many of the first `prefetch × workers` requests have been sent.
    opened: usize,
    /// The batches that are delivered next, each with the slot that was asked for it. In order they
    /// are queued as they are requested, and otherwise as they come.
    turns: VecDeque<(usize, BatchId)>,
    has_delivered: bool,
    /// What ends the epoch, once the batches that need no waiting are delivered.
    failure: Option<LoadError>,
}

impl EpochQueue {
    fn new(plan: EpochPlan) -> Self {
        Self {
            plan,
            ..Self::default()
        }
    }

    fn epoch(&self) -> u64 {
        self.plan.start.epoch
    }
}

/// Selects one of the dispatcher's two queues.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Which {
    Current,
    Upcoming,
}

/// A loader's workers. Keep it in a `ForkLocal`.
pub(in crate::loader) struct BatchDispatcher {
    workers: Supervisor,
    current: EpochQueue,
    upcoming: Option<EpochQueue>,
    /// When, by the supervisor's clock, the wait for the next batch began.
    waiting_since: Duration,
}

impl BatchDispatcher {
    /// Makes a dispatcher that has no workers yet.
    pub(in crate::loader) fn new(
        spec: Arc<WorkerSpec>,
        budget: Arc<MemoryBudget>,
        len: Option<usize>,
    ) -> Self {
        Self {
            workers: Supervisor::new(spec, budget, len),
            current: EpochQueue::default(),
            upcoming: None,
            waiting_since: Duration::ZERO,
        }
    }

    /// Starts the workers for epoch 0, and waits until the first has built its dataset.
    pub(in crate::loader) fn await_shape(&mut self) -> Result<DatasetShape, LoadError> {
        self.workers.await_shape()
    }

    /// Starts all the workers for `epoch` beside those of another, and says whether they fit.
    pub(in crate::loader) fn start_early(&mut self, epoch: u64) -> bool {
        let fits = self.workers.fill_slots(epoch, false).is_ok();
        for slot in &mut self.workers.slots {
            slot.step(SlotStep::SpawnedEarly);
        }
        fits
    }

    /// Whether a worker may not yet have got all that it needs to start.
    pub(in crate::loader) fn is_launching(&self) -> bool {
        self.slots().iter().any(|slot| slot.stage().is_launching())
    }

    /// Asks for the first batches of an epoch.
    pub(in crate::loader) fn begin(&mut self, plan: EpochPlan) {
        self.abandon();
        self.workers.await_idle();
        self.current = EpochQueue::new(plan);
        self.open_current();
    }

    /// Where the current epoch began.
    pub(in crate::loader) fn start(&self) -> Position {
        self.current.plan.start
    }

    /// Whether a worker has nothing more to do in this epoch, and so could start on the next.
    pub(in crate::loader) fn has_requested_all(&self) -> bool {
        (0..self.slots().len()).any(|id| self.is_done_with(id))
    }

    /// Lets the workers go on to another epoch as they finish the current one.
    pub(in crate::loader) fn queue_epoch(&mut self, plan: EpochPlan) {
        self.upcoming = Some(EpochQueue::new(plan));
        self.open(Which::Upcoming);
    }

    /// Makes the queued epoch the current one. False if there is none.
    pub(in crate::loader) fn begin_queued_epoch(&mut self) -> bool {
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
    pub(in crate::loader) fn abandon(&mut self) {
        (self.current, self.upcoming) = (EpochQueue::default(), None);
        self.workers.slots.iter_mut().for_each(WorkerSlot::abandon);
    }

    /// The next reply and its worker's id, or `None` after the last. An error ends the epoch.
    pub(in crate::loader) fn next(
        &mut self,
        until: Option<Instant>,
    ) -> Result<Poll<Option<(u32, ReadyBatch)>>, LoadError> {
        loop {
            let turn = self.next_turn();
            if let Some(delivery) = turn.and_then(|(id, batch)| self.deliver(id, batch)) {
                return Ok(Poll::Ready(Some(delivery)));
            }
            if let Some(error) = self.current.failure.take() {
                return Err(error);
            }
            let Some(awaited) = self.awaited(turn.map(|(id, _)| id)) else {
                return Ok(Poll::Ready(None));
            };
            let Supervisor { clock, slots, .. } = &mut self.workers;
            match clock.run(slots, awaited, |slots| next_event(slots, until)) {
                Wake::Event(id, event) => self.handle(id, event),
                Wake::Overdue(id) => {
                    let loss = slots[id].expire();
                    self.recover(id, loss);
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
    pub(in crate::loader) fn poll_events(&mut self) {
        while let Some(Wake::Event(id, event)) = ready_event(&mut self.workers.slots) {
            self.handle(id, event);
        }
        self.open(Which::Upcoming);
    }

    /// The batch whose turn it is, and the slot that has it now: another may have taken it over.
    fn next_turn(&self) -> Option<(usize, BatchId)> {
        let &(asked, batch) = self.current.turns.front()?;
        let mut ids = [asked].into_iter().chain(0..self.slots().len());
        let holder = ids.find(|&id| self.slots()[id].requests.has(batch));
        Some((holder.unwrap_or(asked), batch))
    }

    /// Takes the reply to `batch` from slot `id` if it is ready, and asks that slot for another.
    fn deliver(&mut self, id: usize, batch: BatchId) -> Option<(u32, ReadyBatch)> {
        let ready = self.workers.slots[id].requests.take_reply(batch)?;
        self.current.turns.pop_front();
        self.current.has_delivered = true;
        if !matches!(ready.reply, Ok(None)) {
            self.waiting_since = self.workers.clock.now();
            // A drained stream may have been opened for the upcoming epoch already.
            if !self.is_done_with(id) {
                self.request(Which::Current, id, false);
            }
        }
        self.open(Which::Upcoming);
        Some((id as u32, ready))
    }

    /// The slot whose turn it is, or else the one with the most time left, and its deadline.
    /// `None` if no slot owes a reply.
    fn awaited(&self, turn: Option<usize>) -> Option<(usize, Option<Duration>)> {
        let candidates = turn.map_or(0..self.slots().len(), |id| id..id + 1);
        (candidates.rev())
            .filter(|&id| self.slots()[id].requests.owes(self.current.epoch()))
            .map(|id| (id, self.slots()[id].deadline(self.waiting_since)))
            .max_by_key(|&(_, deadline)| (deadline.is_none(), deadline))
    }

    fn handle(&mut self, id: usize, event: Event) {
        match self.workers.slots[id].handle(event, self.workers.clock.now()) {
            SlotEvent::Replied(batch) if !self.workers.spec.settings.in_order => {
                self.queue_of(batch.0).turns.push_back((id, batch));
            }
            SlotEvent::Started(Ok(shape)) => {
                if let Err(error) =
                    LoadError::check_length(Some(id as u32), self.workers.len, shape.len)
                {
                    self.workers.slots[id].kill();
                    self.current.failure.get_or_insert(error);
                }
            }
            SlotEvent::Lost(loss) => self.recover(id, loss),
            _ => {}
        }
    }

    /// Replaces a worker that was lost, or else notes the error that ends its epoch.
    fn recover(&mut self, id: usize, Loss { error, recovery }: Loss) {
        let epoch = self.epoch_at_stake(id, recovery);
        if self.queue_of(epoch).failure.is_some() {
            return;
        }
        let may_replace = match recovery {
            Recovery::Replace => true,
            Recovery::DiedIdle if self.queue_of(epoch).has_delivered => self.is_done_with(id),
            Recovery::DiedIdle => self.rewind(id, epoch),
            Recovery::GiveUp => false,
        };
        if !may_replace {
            self.queue_of(epoch).failure = self.workers.do_without(id, epoch, error).err();
            return;
        }
        log::warn!(target: "forkpool", "replacing a worker: {error}");
        // An idle worker is replaced only when it is next needed, so that one which always dies
        // at its start is not restarted for ever.
        if self.slots()[id].requests.owes_any() {
            self.queue_of(epoch).failure = self.workers.replace(id, epoch).err();
        }
    }

    /// The earliest epoch that still needs slot `id`, which has lost its worker.
    fn epoch_at_stake(&self, id: usize, recovery: Recovery) -> u64 {
        let (requests, current) = (&self.slots()[id].requests, self.current.epoch());
        let has_moved_on = match recovery {
            Recovery::DiedIdle => self.current.has_delivered && self.is_done_with(id),
            _ => requests.owes_any() && !requests.owes(current),
        };
        let upcoming = self.upcoming.as_ref().filter(|_| has_moved_on);
        upcoming.map_or(current, EpochQueue::epoch)
    }

    /// Prepares for a new worker to take slot `id` in an epoch of which nothing has been delivered,
    /// and says whether it may. A stream has to start over, and does so only once.
    fn rewind(&mut self, id: usize, epoch: u64) -> bool {
        if self.workers.len.is_some() {
            return true;
        }
        if !self.workers.spec.settings.in_order {
            self.queue_of(epoch).turns.retain(|&(asked, _)| asked != id);
        }
        self.workers.slots[id].requests.rewind_stream(epoch)
    }

    /// Starts the workers that are missing, and sends the rest of the epoch's first requests.
    fn open_current(&mut self) {
        self.waiting_since = self.workers.clock.now();
        if self.current.failure.is_none() {
            let (epoch, is_indexed) = (self.current.epoch(), self.workers.len.is_some());
            self.current.failure = self.workers.fill_slots(epoch, is_indexed).err();
        }
        self.open(Which::Current);
    }

    /// Sends an epoch's first requests, in rotation: for the upcoming one, as far as there is room.
    fn open(&mut self, which: Which) {
        let (count, prefetch) = (self.slots().len(), self.workers.spec.settings.prefetch);
        while let Some(queue) = self.queue(which).filter(|it| it.opened < count * prefetch) {
            let (turn, first) = (queue.opened, queue.plan.first_turn() % count);
            let id = self.workers.stand_in((first + turn) % count);
            if which == Which::Upcoming && !(self.is_done_with(id) && self.slots()[id].has_room()) {
                return;
            }
            self.request(which, id, turn < count);
            if let Some(queue) = self.queue(which) {
                queue.opened += 1;
            }
        }
    }

    /// Asks slot `id` for the epoch's next batch, if there is one.
    fn request(&mut self, which: Which, id: usize, is_first: bool) {
        let (id, count) = (self.workers.stand_in(id), self.slots().len());
        let in_order = self.workers.spec.settings.in_order;
        let Some(queue) = self.queue(which).filter(|it| it.failure.is_none()) else {
            return;
        };
        let Some(request) = queue.plan.request(id, count, is_first) else {
            queue.is_plan_exhausted = true;
            return;
        };
        let epoch = request.epoch;
        if in_order {
            queue.turns.push_back((id, (epoch, request.number())));
        }
        self.workers.slots[id].request(request, Attempts::default());
        if self.slots()[id].stage().is_gone() {
            self.queue_of(epoch).failure = self.workers.replace(id, epoch).err();
        }
    }

    /// Whether the current epoch will ask slot `id` for no more batches.
    fn is_done_with(&self, id: usize) -> bool {
        self.current.is_plan_exhausted
            || self.slots()[id].requests.drained >= Some(self.current.epoch())
    }

    fn slots(&self) -> &[WorkerSlot] {
        &self.workers.slots
    }

    fn queue(&mut self, which: Which) -> Option<&mut EpochQueue> {
        match which {
            Which::Current => Some(&mut self.current),
            Which::Upcoming => self.upcoming.as_mut(),
        }
    }

    fn queue_of(&mut self, epoch: u64) -> &mut EpochQueue {
        match &mut self.upcoming {
            Some(upcoming) if upcoming.epoch() == epoch => upcoming,
            _ => &mut self.current,
        }
    }
}
