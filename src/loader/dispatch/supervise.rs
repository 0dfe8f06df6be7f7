//! Starting a loader's workers, replacing those that die, and ending them.

use std::time::{Duration, Instant};

use super::slot::{SlotEvent, WorkerSlot};
use super::{next_event, wait_for_any, Dispatcher, Which};
use crate::loader::error::LoadError;
use crate::process::{Failure, Wake};

/// How long workers get to finish the batches of a dropped epoch, and to drop their datasets.
const GRACE: Duration = Duration::from_secs(2);

impl Dispatcher {
    /// Starts the workers for epoch 0, and waits for the length of the first one's dataset.
    pub(in crate::loader) fn await_length(&mut self) -> Result<Option<usize>, LoadError> {
        self.fill_slots(true)?;
        loop {
            let first = (self.slots.iter().position(|slot| !slot.is_vacant))
                .expect("the last slot is never left vacant");
            if self.slots[first].is_gone() {
                self.replace(first, 0)?;
            }
            let deadline = self.slots[first].deadline(Duration::ZERO, &self.spec.settings);
            let wake = match self.slots[first].deferred.pop_front() {
                Some(event) => Wake::Event(first, event),
                // It may be waiting for a lock that another worker holds, so the output of all of
                // them is read.
                None => (self.clock).run(&mut self.slots, (first, deadline), |slots| {
                    wait_for_any(slots, None)
                }),
            };
            let worker = first as u32;
            match wake {
                Wake::Event(id, event) if id != first => self.slots[id].deferred.push_back(event),
                Wake::Event(_, event) => match self.slots[first].handle(event, self.clock.now()) {
                    Ok(SlotEvent::Started(Ok(len))) => {
                        self.len = len;
                        return self.fill_slots(len.is_some()).map(|()| len);
                    }
                    Ok(SlotEvent::Started(Err(error))) => {
                        return Err(LoadError::from_batch_error(error, Some(worker), None));
                    }
                    Ok(_) => {}
                    Err(failure) => {
                        self.do_without(first, 0, LoadError::from_failure(failure, worker, None))?;
                    }
                },
                _ => return Err(self.slots[first].expire(&self.spec.settings)),
            }
        }
    }

    /// Whether a worker may not yet have got all that it needs to start.
    pub(in crate::loader) fn is_launching(&self) -> bool {
        self.slots.iter().any(WorkerSlot::is_launching)
    }

    /// Starts all the workers for `epoch` beside those of another, and says whether they fit.
    pub(in crate::loader) fn start_early(&mut self, epoch: u64) -> bool {
        self.current.epoch = epoch;
        let fits = self.fill_slots(false).is_ok();
        self.slots.iter_mut().for_each(|slot| slot.is_early = true);
        fits
    }

    /// Starts a worker for each slot that has none, or one whose start failed in an earlier epoch.
    ///
    /// If the system runs short and `fewer_will_do`, the workers that there are do all the work.
    /// Each worker of a stream has data of its own, so a stream needs them all.
    pub(super) fn fill_slots(&mut self, fewer_will_do: bool) -> Result<(), LoadError> {
        let (epoch, wanted) = (self.current.epoch, self.spec.settings.workers);
        (self.slots.iter_mut().filter(|slot| slot.needs_new_worker()))
            .for_each(WorkerSlot::release);
        for id in 0..self.slots.len() {
            if self.slots[id].needs_new_worker() && !(self.slots[id].is_vacant && fewer_will_do) {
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
        // The workers that it had to share the system with are gone by now.
        let was_crowded = self.slots[id].is_early
            && matches!(&failure, Failure::Start(error) if error.may_be_shortage());
        let may_replace = match self.slots[id].current_request() {
            _ if was_crowded => true,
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
        // A request that it took over may lie behind those of the upcoming epoch.
        if self.slots[id].owes(self.current.epoch) {
            epoch = self.current.epoch;
        }
        if self.queue_of(epoch).failure.is_some() {
            return;
        }
        if !may_replace {
            self.queue_of(epoch).failure = match self.len {
                Some(_) if is_shortage(&error) => {
                    // Its failed starts were no batch's fault.
                    (self.slots[id].current_request().into_iter()).for_each(|it| it.deaths = 0);
                    self.do_without(id, epoch, error).err()
                }
                _ => Some(error),
            };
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

    /// Has a new worker do what slot `id` owes, or else the other slots' workers.
    pub(super) fn replace(&mut self, id: usize, epoch: u64) -> Result<(), LoadError> {
        // The new worker may need what the old one holds.
        self.slots[id].release();
        match self.new_slot(id, epoch) {
            Ok(new) => self.slots[id].replace_worker(new),
            Err(error) if self.len.is_some() => self.do_without(id, epoch, error)?,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Leaves slot `id` vacant, and gives what it owes to the others. It fails with `error`, the
    /// reason that the slot has no worker, unless that is a shortage and there are others.
    fn do_without(&mut self, id: usize, epoch: u64, error: LoadError) -> Result<(), LoadError> {
        if !is_shortage(&error) {
            return Err(error);
        }
        self.slots[id].release();
        self.slots[id].is_vacant = true;
        if self.slots.iter().all(|slot| slot.is_vacant) {
            if self.slots.len() == 1 || self.has_tried_alone {
                // The next epoch tries them all again.
                self.slots
                    .iter_mut()
                    .for_each(|slot| slot.is_vacant = false);
                self.has_tried_alone = false;
                return Err(error);
            }
            // Workers that start together can each take what another needs.
            (self.slots[0].is_vacant, self.has_tried_alone) = (false, true);
        }
        let kept = self.slots.iter().filter(|slot| !slot.is_vacant).count();
        let wanted = self.spec.settings.workers;
        log::warn!(target: "forkpool", "loading with {kept} of {wanted} workers: {error}");

        for pending in self.slots[id].take_owed() {
            let heir = self.stand_in(id);
            self.slots[heir].adopt(pending);
        }
        if self.spec.settings.in_order {
            self.reorder_turns(Which::Current);
            self.reorder_turns(Which::Upcoming);
        }
        for heir in 0..self.slots.len() {
            if self.slots[heir].is_gone() && self.slots[heir].is_busy() {
                self.replace(heir, epoch)?;
            }
        }
        Ok(())
    }

    /// The slot that gets the requests for slot `id`: itself, or if it is vacant the least busy.
    pub(super) fn stand_in(&self, id: usize) -> usize {
        if !self.slots[id].is_vacant {
            return id;
        }
        (0..self.slots.len())
            .filter(|&other| !self.slots[other].is_vacant)
            .min_by_key(|&other| self.slots[other].requests().len())
            .expect("the last slot is never left vacant")
    }

    /// Gives each of an epoch's turns to the slot that now has the batch.
    fn reorder_turns(&mut self, which: Which) {
        let Some(epoch) = self.queue(which).map(|queue| queue.epoch) else {
            return;
        };
        let mut turns = Vec::new();
        for (id, slot) in self.slots.iter().enumerate() {
            let requests = slot.requests().filter(|request| request.epoch == epoch);
            turns.extend(requests.map(|request| (request.number(), id)));
        }
        turns.sort_unstable();
        self.queue_of(epoch).turns = turns.into_iter().map(|(_, id)| id).collect();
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

fn is_shortage(error: &LoadError) -> bool {
    matches!(error, LoadError::Start { source, .. } if source.may_be_shortage())
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.slots.iter_mut().for_each(WorkerSlot::shut_down);
        self.await_idle();
        // All are killed before any is waited for.
        self.slots.iter_mut().for_each(WorkerSlot::kill);
    }
}
