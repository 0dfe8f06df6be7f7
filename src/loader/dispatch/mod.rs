//! The parent's side: sends each batch's request to a worker, and delivers the replies in turn.
//!
//! Each worker is first asked for `prefetch` batches, in rotation. Whenever one of its batches is
//! delivered, it is asked for one more. So in order, batch `n` is always made by worker
//! `n % workers`; as ready, a quick worker makes more; and a drained stream, which delivers
//! nothing, leaves the rotation.

mod environment;
mod slot;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::LoadError;
use super::memory::MemoryBudget;
use super::protocol::{BatchError, BatchPlan, BatchTask};
use super::settings::LoaderSettings;
use crate::process::{wait, Declaration, Decoder, Event, Failure, Wake};
use slot::{SlotEvent, WorkerSlot};

/// How long workers get to finish the batches of a dropped epoch, and to drop their datasets.
const GRACE: Duration = Duration::from_secs(2);

/// All that it takes to start a worker.
pub(super) struct WorkerSpec {
    pub(super) function: &'static Declaration,
    /// Encoded.
    pub(super) argument: Vec<u8>,
    pub(super) settings: LoaderSettings,
}

/// A worker's reply that is next to be delivered.
pub(super) struct ReadyBatch {
    pub(super) worker: u32,
    /// `None` from a stream.
    pub(super) number: Option<usize>,
    pub(super) batch: Result<Decoder, BatchError>,
}

/// A loader's workers. Keep it in a `ForkLocal`.
pub(super) struct Dispatcher {
    spec: Arc<WorkerSpec>,
    budget: Arc<MemoryBudget>,
    /// By worker id.
    slots: Vec<WorkerSlot>,
    epoch: u64,
    len: Option<usize>,
    /// The slots that deliver next. In order they are queued as they are asked, and otherwise as
    /// they reply.
    turns: VecDeque<usize>,
    /// What ends the epoch, once the batches that need no waiting are delivered.
    failure: Option<LoadError>,
}

impl Dispatcher {
    /// Makes a dispatcher that has no workers yet.
    pub(super) fn new(spec: Arc<WorkerSpec>, budget: Arc<MemoryBudget>) -> Self {
        Self {
            spec,
            budget,
            slots: Vec::new(),
            epoch: 0,
            len: None,
            turns: VecDeque::new(),
            failure: None,
        }
    }

    /// Starts the workers for epoch 0, and waits for the length of the first one's dataset.
    pub(super) fn await_length(&mut self) -> Result<Option<usize>, LoadError> {
        self.fill_slots()?;
        let since = Instant::now();
        loop {
            let deadline = self.slots[0].deadline(since, &self.spec.settings);
            // Worker 0 may be waiting for a lock that another worker holds, so the output of all
            // of them is read.
            let Wake::Event(id, event) = wait(&mut self.slots, deadline, None) else {
                return Err(self.slots[0].expire(&self.spec.settings));
            };
            if id > 0 {
                self.slots[id].deferred.push_back(event);
                continue;
            }
            match self.slots[0].handle(event) {
                Ok(SlotEvent::Started(len)) => {
                    return len.map_err(|error| LoadError::from_batch_error(error, Some(0), None));
                }
                Ok(_) => {}
                Err(failure) => return Err(LoadError::from_failure(failure, 0, None)),
            }
        }
    }

    /// Asks for the first batches of an epoch, from number `first`.
    pub(super) fn begin(
        &mut self,
        epoch: u64,
        first: usize,
        len: Option<usize>,
        plan: &mut Option<BatchPlan>,
    ) {
        (self.epoch, self.len) = (epoch, len);
        self.abandon();
        self.await_idle();
        if let Err(error) = self.fill_slots() {
            self.failure = Some(error);
        }
        let count = self.slots.len();
        let skipped = if plan.is_some() { first } else { 0 };
        for turn in 0..count * self.spec.settings.prefetch {
            self.request((skipped % count + turn) % count, plan, turn < count);
        }
    }

    /// Forgets the epoch. The replies that are still to come are dropped when the next begins.
    pub(super) fn abandon(&mut self) {
        self.turns.clear();
        self.failure = None;
        self.slots.iter_mut().for_each(WorkerSlot::abandon);
    }

    /// The next batch, or `None` after the last. An error ends the epoch.
    pub(super) fn next(
        &mut self,
        plan: &mut Option<BatchPlan>,
    ) -> Result<Option<ReadyBatch>, LoadError> {
        let mut since = None;
        loop {
            let turn = self.turns.front().copied();
            if let Some((id, (number, reply))) =
                turn.and_then(|id| Some((id, self.slots[id].take_reply()?)))
            {
                self.turns.pop_front();
                if let Some(batch) = reply.transpose() {
                    self.request(id, plan, false);
                    let worker = id as u32;
                    return Ok(Some(ReadyBatch {
                        worker,
                        number,
                        batch,
                    }));
                }
            } else if let Some(error) = self.failure.take() {
                return Err(error);
            } else if !self.await_event(turn, *since.get_or_insert_with(Instant::now)) {
                return Ok(None);
            }
        }
    }

    /// Waits for the slot whose turn it is, or else for any. False if none owes a reply.
    fn await_event(&mut self, turn: Option<usize>, since: Instant) -> bool {
        let settings = &self.spec.settings;
        let awaited = turn.map_or(0..self.slots.len(), |id| id..id + 1);
        // The one with the most time left, where no deadline is the most of all.
        let last = (awaited.rev().filter(|&id| self.slots[id].is_busy()))
            .map(|id| (id, self.slots[id].deadline(since, settings)))
            .max_by_key(|&(_, deadline)| (deadline.is_none(), deadline));
        let Some((id, deadline)) = last else {
            return false;
        };
        match next_event(&mut self.slots, deadline) {
            Wake::Event(id, event) => self.handle(id, event),
            _ => self.failure = Some(self.slots[id].expire(settings)),
        }
        // What the others have finished still comes before the error.
        while self.failure.is_some() {
            match next_event(&mut self.slots, Some(Instant::now())) {
                Wake::Event(id, event) => self.handle(id, event),
                _ => break,
            }
        }
        true
    }

    fn handle(&mut self, id: usize, event: Event) {
        let outcome = match self.slots[id].handle(event) {
            Ok(SlotEvent::Replied) if !self.spec.settings.in_order => {
                self.turns.push_back(id);
                Ok(())
            }
            Ok(SlotEvent::Started(Ok(len))) => {
                LoadError::check_length(Some(id as u32), self.len, len)
                    .inspect_err(|_| self.slots[id].kill())
            }
            Ok(_) => Ok(()),
            Err(failure) => self.recover(id, failure),
        };
        if let Err(error) = outcome {
            self.failure.get_or_insert(error);
        }
    }

    /// Has a new worker take over from one that failed, if a retry is left.
    fn recover(&mut self, id: usize, failure: Failure) -> Result<(), LoadError> {
        let slot = &mut self.slots[id];
        let may_retry = self.failure.is_none() && slot.spend_retry(self.spec.settings.retries);
        let error = LoadError::from_failure(failure, id as u32, slot.current_batch());
        if !may_retry {
            return Err(error);
        }
        log::warn!(target: "forkpool", "replacing a worker: {error}");
        // An idle worker is replaced only when it is next needed, so that one which always dies
        // at its start is not restarted for ever.
        match slot.is_busy() {
            true => self.replace(id),
            false => Ok(()),
        }
    }

    fn request(&mut self, id: usize, plan: &mut Option<BatchPlan>, is_first: bool) {
        if self.failure.is_some() {
            return;
        }
        let Some((number, task)) = BatchTask::next(plan, is_first) else {
            return;
        };
        if self.slots[id].is_gone() {
            self.failure = self.replace(id).err();
        }
        self.slots[id].request(self.epoch, number, task);
        if self.spec.settings.in_order {
            self.turns.push_back(id);
        }
    }

    fn new_slot(&self, id: usize) -> Result<WorkerSlot, LoadError> {
        WorkerSlot::start(&self.spec, &self.budget, id as u32, self.epoch)
    }

    fn replace(&mut self, id: usize) -> Result<(), LoadError> {
        let new = self.new_slot(id)?;
        self.slots[id].replace_worker(new, self.epoch);
        Ok(())
    }

    /// Starts a worker for each slot that has none, or one whose start failed in an earlier epoch.
    fn fill_slots(&mut self) -> Result<(), LoadError> {
        for id in 0..self.spec.settings.workers {
            match self.slots.get(id) {
                None => self.slots.push(self.new_slot(id)?),
                Some(slot) if slot.needs_new_worker() => self.slots[id] = self.new_slot(id)?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Drops the replies that are owed, and kills the workers that take too long over them.
    fn await_idle(&mut self) {
        let deadline = Instant::now() + GRACE;
        while self.slots.iter().any(WorkerSlot::is_busy) {
            let Wake::Event(id, event) = next_event(&mut self.slots, Some(deadline)) else {
                break;
            };
            let slot = &mut self.slots[id];
            match slot.handle(event) {
                Ok(SlotEvent::Started(Ok(len))) if len != self.len => slot.kill(),
                _ => {}
            }
            slot.abandon();
        }
        (self.slots.iter_mut().filter(|slot| slot.is_busy())).for_each(WorkerSlot::kill);
        self.slots.iter_mut().for_each(WorkerSlot::abandon);
    }
}

/// Like [`wait`], but the events that were deferred come first.
fn next_event(slots: &mut [WorkerSlot], deadline: Option<Instant>) -> Wake {
    let deferred = (slots.iter_mut().enumerate())
        .find_map(|(id, slot)| Some(Wake::Event(id, slot.deferred.pop_front()?)));
    deferred.unwrap_or_else(|| wait(slots, deadline, None))
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.slots.iter_mut().for_each(WorkerSlot::shut_down);
        self.await_idle();
        // All are killed before any is waited for.
        self.slots.iter_mut().for_each(WorkerSlot::kill);
    }
}
