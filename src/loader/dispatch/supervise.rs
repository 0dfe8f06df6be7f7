//! Starting a loader's workers, replacing those that die, and ending them.

use std::time::{Duration, Instant};

use super::slot::{SlotEvent, WorkerSlot};
use super::{next_event, Dispatcher};
use crate::loader::error::LoadError;
use crate::process::{wait, Failure, StartError, Wake};

/// How long workers get to finish the batches of a dropped epoch, and to drop their datasets.
const GRACE: Duration = Duration::from_secs(2);

impl Dispatcher {
    /// Starts the workers for epoch 0, and waits for the length of the first one's dataset.
    pub(in crate::loader) fn await_length(&mut self) -> Result<Option<usize>, LoadError> {
        self.fill_slots(true)?;
        loop {
            let deadline = self.slots[0].deadline(Duration::ZERO, &self.spec.settings);
            // Worker 0 may be waiting for a lock that another worker holds, so the output of all
            // of them is read.
            match (self.clock).run(&mut self.slots, (0, deadline), |slots| {
                wait(slots, None, None)
            }) {
                Wake::Event(0, event) => match self.slots[0].handle(event, self.clock.now()) {
                    Ok(SlotEvent::Started(Ok(len))) => {
                        self.len = len;
                        return self.fill_slots(len.is_some()).map(|()| len);
                    }
                    Ok(SlotEvent::Started(Err(error))) => {
                        return Err(LoadError::from_batch_error(error, Some(0), None));
                    }
                    Ok(_) => {}
                    Err(failure) => return Err(LoadError::from_failure(failure, 0, None)),
                },
                Wake::Event(id, event) => self.slots[id].deferred.push_back(event),
                _ => return Err(self.slots[0].expire(&self.spec.settings)),
            }
        }
    }

    pub(in crate::loader) fn has_all_workers(&self) -> bool {
        self.slots.len() == self.spec.settings.workers
    }

    /// Starts a worker for each slot that has none, or one whose start failed in an earlier epoch.
    ///
    /// If the system runs short and `fewer_will_do`, the workers that there are do all the work.
    /// Each worker of a stream has data of its own, so a stream needs them all.
    pub(super) fn fill_slots(&mut self, fewer_will_do: bool) -> Result<(), LoadError> {
        let (epoch, wanted) = (self.current.epoch, self.spec.settings.workers);
        for id in 0..self.slots.len() {
            if self.slots[id].needs_new_worker() {
                self.replace(id, epoch)?;
            }
        }
        while self.slots.len() < wanted && !(self.is_short_of_workers && fewer_will_do) {
            match self.new_slot(self.slots.len(), epoch) {
                Ok(slot) => self.slots.push(slot),
                Err(error) if fewer_will_do && !self.slots.is_empty() && is_shortage(&error) => {
                    // A quarter is given back, so that the program itself is not left short.
                    let kept = (self.slots.len() * 3).div_ceil(4);
                    self.slots.truncate(kept);
                    self.is_short_of_workers = true;
                    log::warn!(target: "forkpool", "loading with {kept} of {wanted} workers: {error}");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Replaces a worker that has failed, or else notes the error that ends its epoch.
    pub(super) fn recover(&mut self, id: usize, failure: Failure, was_serving: bool) {
        let (retries, has_died) = (
            self.spec.settings.retries,
            matches!(failure, Failure::Died(_)),
        );
        let (mut epoch, mut batch) = (self.current.epoch, None);
        let is_done = self.is_done_with(id);
        let may_replace = match self.slots[id].current_request() {
            Some(pending) => {
                (epoch, batch) = (pending.request.epoch, pending.request.number());
                // A worker that never began the epoch died between epochs, at no batch's fault.
                let was_idle = was_serving && has_died && pending.awaits_begun;
                pending.deaths = pending.deaths.saturating_add(u32::from(!was_idle));
                pending.deaths <= retries
            }
            None if retries > 0 => true,
            None if !(was_serving && has_died) => false,
            None if !self.current.has_delivered => self.rewind(id, epoch),
            None if is_done => {
                epoch = self.upcoming.as_ref().map_or(epoch, |queue| queue.epoch);
                epoch == self.current.epoch || self.rewind(id, epoch)
            }
            None => false,
        };
        let error = LoadError::from_failure(failure, id as u32, batch);
        if !may_replace || self.queue_of(epoch).failure.is_some() {
            self.queue_of(epoch).failure.get_or_insert(error);
            return;
        }
        log::warn!(target: "forkpool", "replacing a worker: {error}");
        // An idle worker is replaced only when it is next needed, so that one which always dies
        // at its start is not restarted for ever.
        if self.slots[id].is_busy() {
            self.queue_of(epoch).failure = self.replace(id, epoch).err();
        }
    }

    /// Prepares for a new worker to take slot `id` in an epoch of which nothing has been delivered,
    /// and says whether it may. A stream has to start over, and does so only once.
    fn rewind(&mut self, id: usize, epoch: u64) -> bool {
        if self.len.is_some() {
            return true;
        }
        if !self.spec.settings.in_order {
            self.queue_of(epoch).turns.retain(|&turn| turn != id);
        }
        self.slots[id].rewind_stream(epoch)
    }

    fn new_slot(&self, id: usize, epoch: u64) -> Result<WorkerSlot, LoadError> {
        WorkerSlot::start(&self.spec, &self.budget, id as u32, epoch)
    }

    pub(super) fn replace(&mut self, id: usize, epoch: u64) -> Result<(), LoadError> {
        let new = self.new_slot(id, epoch)?;
        self.slots[id].replace_worker(new);
        Ok(())
    }

    /// Drops the replies that are owed, and kills the workers that take too long over them.
    pub(super) fn await_idle(&mut self) {
        let deadline = Instant::now() + GRACE;
        while self.slots.iter().any(WorkerSlot::is_busy) {
            let Wake::Event(id, event) = next_event(&mut self.slots, Some(deadline)) else {
                break;
            };
            let slot = &mut self.slots[id];
            match slot.handle(event, self.clock.now()) {
                Ok(SlotEvent::Started(Ok(len))) if len != self.len => slot.kill(),
                _ => {}
            }
            slot.abandon();
        }
        (self.slots.iter_mut().filter(|slot| slot.is_busy())).for_each(WorkerSlot::kill);
        self.slots.iter_mut().for_each(WorkerSlot::abandon);
    }
}

/// Whether a worker could not be started for lack of descriptors, processes or memory.
fn is_shortage(error: &LoadError) -> bool {
    let LoadError::Start {
        source: StartError::Spawn { source, .. },
        ..
    } = error
    else {
        return false;
    };
    matches!(
        source.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM)
    )
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.slots.iter_mut().for_each(WorkerSlot::shut_down);
        self.await_idle();
        // All are killed before any is waited for.
        self.slots.iter_mut().for_each(WorkerSlot::kill);
    }
}
