//! Starting a loader's workers, replacing them, and ending them.
//!
//! A slot whose worker the system has no room for is left vacant, and the others get its requests.
//! Each worker of a stream has data of its own, so a stream needs them all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::slot::{SlotEvent, WorkerSlot};
use super::spec::WorkerSpec;
use super::stage::{SlotStage, SlotStep};
use super::wait::{next_event, wait_for_any, WaitClock};
use crate::loader::error::LoadError;
use crate::loader::memory::MemoryBudget;
use crate::loader::protocol::DatasetShape;
use crate::process::{Capacity, Wake};

/// How long workers get to finish the batches of a dropped epoch, and to drop their datasets.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Supervisor {
    pub(super) spec: Arc<WorkerSpec>,
    budget: Arc<MemoryBudget>,
    /// The length that each worker's dataset must have.
    pub(super) len: Option<usize>,
    /// By worker id.
    pub(super) slots: Vec<WorkerSlot>,
    pub(super) clock: WaitClock,
    capacity: Capacity,
    /// Whether slot 0 has had another try, after every slot had lost its worker to a shortage.
    has_tried_alone: bool,
}

impl Supervisor {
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
            clock: WaitClock::default(),
            capacity: Capacity::default(),
            has_tried_alone: false,
        }
    }

    /// Starts the workers for epoch 0, and waits until the first has built its dataset.
    pub(super) fn await_shape(&mut self) -> Result<DatasetShape, LoadError> {
        self.fill_slots(0, true)?;
        loop {
            let first = self
                .occupied()
                .next()
                .expect("the last slot is never left vacant");
            if self.slots[first].stage().is_gone() {
                self.replace(first, 0)?;
            }
            let deadline = self.slots[first].deadline(Duration::ZERO);
            let wake = match self.slots[first].deferred.pop_front() {
                Some(event) => Wake::Event(first, event),
                // It may be waiting for a lock that another worker holds, so the output of all of
                // them is read.
                None => (self.clock).run(&mut self.slots, (first, deadline), |slots| {
                    wait_for_any(slots, None)
                }),
            };
            match wake {
                Wake::Event(id, event) if id != first => self.slots[id].deferred.push_back(event),
                Wake::Event(_, event) => match self.slots[first].handle(event, self.clock.now()) {
                    SlotEvent::Started(Ok(shape)) => {
                        self.len = shape.len;
                        return self.fill_slots(0, shape.len.is_some()).map(|()| shape);
                    }
                    SlotEvent::Started(Err(error)) => {
                        return Err(LoadError::from_batch_error(error, Some(first as u32), None));
                    }
                    SlotEvent::Lost(loss) => self.vacate(first, 0, loss.error)?,
                    SlotEvent::Nothing | SlotEvent::Replied(_) => {}
                },
                _ => return Err(self.slots[first].expire().error),
            }
        }
    }

    /// Starts a worker for each slot that has none, or one whose start failed in an earlier epoch.
    ///
    /// If the system runs short and `fewer_will_do`, the workers that there are do all the work.
    pub(super) fn fill_slots(&mut self, epoch: u64, fewer_will_do: bool) -> Result<(), LoadError> {
        let wanted = self.spec.settings.workers;
        for slot in &mut self.slots {
            if slot.stage().needs_new_worker() {
                slot.release();
            }
        }
        for id in 0..self.slots.len() {
            match self.slots[id].stage() {
                SlotStage::Vacant if fewer_will_do => {}
                stage if stage.is_gone() => self.replace(id, epoch)?,
                _ => {}
            }
        }
        let count = if fewer_will_do {
            self.capacity.of(wanted)
        } else {
            wanted
        };
        while self.slots.len() < count {
            let mut slot = WorkerSlot::new(&self.spec, &self.budget, self.slots.len() as u32);
            let Err(error) = slot.start(epoch) else {
                self.slots.push(slot);
                continue;
            };
            // A quarter is given back, so that the program itself is not left short.
            let kept = (self.slots.len() * 3).div_ceil(4);
            match error.shortage().filter(|_| fewer_will_do && kept > 0) {
                Some(shortage) => self.capacity.note_failure(shortage, kept, None),
                None => return Err(error),
            };
            self.slots.truncate(kept);
            self.warn_of_shortage(&error);
            break;
        }
        Ok(())
    }

    /// Has a new worker do what slot `id` owes, or else the other slots' workers.
    pub(super) fn replace(&mut self, id: usize, epoch: u64) -> Result<(), LoadError> {
        (self.slots[id].start(epoch)).or_else(|error| self.do_without(id, epoch, error))
    }

    /// Goes on without slot `id`, which `error` has left with no worker, or fails with that error.
    pub(super) fn do_without(
        &mut self,
        id: usize,
        epoch: u64,
        error: LoadError,
    ) -> Result<(), LoadError> {
        match self.len {
            Some(_) => self.vacate(id, epoch, error),
            None => Err(error),
        }
    }

    /// Leaves slot `id` vacant, and gives what it owes to the others. It fails with `error`, the
    /// reason that the slot has no worker, unless that is a shortage and there are others.
    fn vacate(&mut self, id: usize, epoch: u64, error: LoadError) -> Result<(), LoadError> {
        if error.shortage().is_none() {
            return Err(error);
        }
        self.slots[id].release();
        self.slots[id].step(SlotStep::FoundNoRoom);
        if self.occupied().next().is_none() {
            // Workers that start together can each take what another needs, so one is tried alone.
            self.has_tried_alone = self.slots.len() > 1 && !self.has_tried_alone;
            if !self.has_tried_alone {
                // The next epoch tries them all again.
                for slot in &mut self.slots {
                    slot.step(SlotStep::Reopened);
                }
                return Err(error);
            }
            self.slots[0].step(SlotStep::Reopened);
        }
        self.warn_of_shortage(&error);

        for mut pending in self.slots[id].requests.take_owed() {
            // The failed starts were no batch's fault.
            pending.attempts.of_batch = 0;
            let heir = self.stand_in(id);
            self.slots[heir].adopt(pending);
        }
        for heir in 0..self.slots.len() {
            if self.slots[heir].stage().is_gone() && self.slots[heir].requests.owes_any() {
                self.replace(heir, epoch)?;
            }
        }
        Ok(())
    }

    fn warn_of_shortage(&self, error: &LoadError) {
        let (kept, wanted) = (self.occupied().count(), self.spec.settings.workers);
        log::warn!(target: "forkpool", "loading with {kept} of {wanted} workers: {error}");
    }

    /// The ids of the slots that are not vacant.
    fn occupied(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.slots.len()).filter(|&id| self.slots[id].stage() != SlotStage::Vacant)
    }

    /// The slot that gets the requests for slot `id`: itself, or if it is vacant the least busy.
    pub(super) fn stand_in(&self, id: usize) -> usize {
        if self.slots[id].stage() != SlotStage::Vacant {
            return id;
        }
        self.occupied()
            .min_by_key(|&other| self.slots[other].requests.len())
            .expect("the last slot is never left vacant")
    }

    /// Drops the replies that are owed, and kills the workers that take too long over them.
    pub(super) fn await_idle(&mut self) {
        let deadline = Instant::now() + GRACE;
        while self.slots.iter().any(|slot| slot.requests.owes_any()) {
            let Wake::Event(id, event) = next_event(&mut self.slots, Some(deadline)) else {
                break;
            };
            let slot = &mut self.slots[id];
            match slot.handle(event, self.clock.now()) {
                SlotEvent::Started(Ok(shape)) if shape.len != self.len => slot.kill(),
                _ => {}
            }
            slot.abandon();
        }
        for slot in &mut self.slots {
            if slot.requests.owes_any() {
                slot.kill();
            }
            slot.abandon();
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.slots.iter_mut().for_each(WorkerSlot::shut_down);
        self.await_idle();
        // All are killed before any is waited for.
        self.slots.iter_mut().for_each(WorkerSlot::kill);
    }
}
