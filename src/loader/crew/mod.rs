//! The parent's side: who is asked for which batch, and whose turn it is.
//!
//! Each worker is first asked for `prefetch` batches, in rotation. Whenever one of its batches is
//! delivered, it is asked for one more. So in order, batch `n` is always made by worker
//! `n % workers`; as ready, a quick worker makes more; and a drained stream, which delivers
//! nothing, leaves the rotation.

mod environment;
mod seat;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::LoadError;
use super::memory::Account;
use super::protocol::{Fault, Job, Plan};
use super::settings::Settings;
use crate::process::{wait, Declaration, Decoder, Event, Failure, Wake};
use seat::{News, Seat};

/// How long workers get to finish the batches of a dropped epoch, and to drop their datasets.
const GRACE: Duration = Duration::from_secs(2);

/// All that it takes to start a worker.
pub(super) struct Recipe {
    pub(super) function: &'static Declaration,
    /// Encoded.
    pub(super) argument: Vec<u8>,
    pub(super) settings: Settings,
}

/// A batch whose turn has come.
pub(super) struct Delivery {
    pub(super) worker: u32,
    /// `None` from a stream.
    pub(super) number: Option<usize>,
    pub(super) batch: Result<Decoder, Fault>,
}

/// A loader's workers. Keep it in a `ForkLocal`.
pub(super) struct Crew {
    recipe: Arc<Recipe>,
    account: Arc<Account>,
    /// By worker id.
    seats: Vec<Seat>,
    epoch: u64,
    len: Option<usize>,
    /// The seats that deliver next: in the order of asking, or as ready of answering.
    turns: VecDeque<usize>,
    /// What ends the epoch, once the batches that need no waiting are delivered.
    failure: Option<LoadError>,
}

impl Crew {
    /// It has no workers yet.
    pub(super) fn new(recipe: Arc<Recipe>, account: Arc<Account>) -> Self {
        Self {
            recipe,
            account,
            seats: Vec::new(),
            epoch: 0,
            len: None,
            turns: VecDeque::new(),
            failure: None,
        }
    }

    /// Starts the workers for epoch 0, and waits for the length of the first one's dataset.
    pub(super) fn measure(&mut self) -> Result<Option<usize>, LoadError> {
        self.fill_seats()?;
        let since = Instant::now();
        loop {
            let deadline = self.seats[0].deadline(since, &self.recipe.settings);
            // It may be waiting for a lock that another holds, whose output must then be taken.
            let Wake::Event(id, event) = wait(&mut self.seats, deadline, None) else {
                return Err(self.seats[0].expire(&self.recipe.settings));
            };
            if id > 0 {
                self.seats[id].postponed.push_back(event);
                continue;
            }
            match self.seats[0].handle(event) {
                Ok(News::Started(len)) => {
                    return len.map_err(|fault| LoadError::from_fault(fault, Some(0), None));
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
        plan: &mut Option<Plan>,
    ) {
        (self.epoch, self.len) = (epoch, len);
        self.abandon();
        self.await_idle();
        if let Err(error) = self.fill_seats() {
            self.failure = Some(error);
        }
        let count = self.seats.len();
        let skipped = if plan.is_some() { first } else { 0 };
        for turn in 0..count * self.recipe.settings.prefetch {
            self.ask((skipped % count + turn) % count, plan, turn < count);
        }
    }

    /// Forgets the epoch. The answers that are still to come are dropped when the next begins.
    pub(super) fn abandon(&mut self) {
        self.turns.clear();
        self.failure = None;
        self.seats.iter_mut().for_each(Seat::abandon);
    }

    /// The next batch, or `None` after the last. An error ends the epoch.
    pub(super) fn next(&mut self, plan: &mut Option<Plan>) -> Result<Option<Delivery>, LoadError> {
        let mut since = None;
        loop {
            let turn = self.turns.front().copied();
            if let Some((id, (number, answer))) =
                turn.and_then(|id| Some((id, self.seats[id].take_answer()?)))
            {
                self.turns.pop_front();
                if let Some(batch) = answer.transpose() {
                    self.ask(id, plan, false);
                    let worker = id as u32;
                    return Ok(Some(Delivery {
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

    /// Waits for the seat whose turn it is, or else for any. False if none owes an answer.
    fn await_event(&mut self, turn: Option<usize>, since: Instant) -> bool {
        let settings = &self.recipe.settings;
        let awaited = turn.map_or(0..self.seats.len(), |id| id..id + 1);
        // The one with the most time left, where no deadline is the most of all.
        let last = (awaited.rev().filter(|&id| self.seats[id].is_busy()))
            .map(|id| (id, self.seats[id].deadline(since, settings)))
            .max_by_key(|&(_, deadline)| (deadline.is_none(), deadline));
        let Some((id, deadline)) = last else {
            return false;
        };
        match next_event(&mut self.seats, deadline) {
            Wake::Event(id, event) => self.handle(id, event),
            _ => self.failure = Some(self.seats[id].expire(settings)),
        }
        // What the others have finished still comes before the error.
        while self.failure.is_some() {
            match next_event(&mut self.seats, Some(Instant::now())) {
                Wake::Event(id, event) => self.handle(id, event),
                _ => break,
            }
        }
        true
    }

    fn handle(&mut self, id: usize, event: Event) {
        let outcome = match self.seats[id].handle(event) {
            Ok(News::Answered) if !self.recipe.settings.in_order => {
                self.turns.push_back(id);
                Ok(())
            }
            Ok(News::Started(Ok(len))) => LoadError::check_length(Some(id as u32), self.len, len)
                .inspect_err(|_| self.seats[id].kill()),
            Ok(_) => Ok(()),
            Err(failure) => self.recover(id, failure),
        };
        if let Err(error) = outcome {
            self.failure.get_or_insert(error);
        }
    }

    /// Has a new worker take over from one that failed, if a retry is left.
    fn recover(&mut self, id: usize, failure: Failure) -> Result<(), LoadError> {
        let seat = &mut self.seats[id];
        let may_retry = self.failure.is_none() && seat.spend_retry(self.recipe.settings.retries);
        let error = LoadError::from_failure(failure, id as u32, seat.current_batch());
        if !may_retry {
            return Err(error);
        }
        log::warn!(target: "forkpool", "replacing a worker: {error}");
        // One that was idle is replaced when it is next needed, so that nothing dies in a circle.
        match seat.is_busy() {
            true => self.replace(id),
            false => Ok(()),
        }
    }

    fn ask(&mut self, id: usize, plan: &mut Option<Plan>, is_first: bool) {
        if self.failure.is_some() {
            return;
        }
        let Some((number, job)) = Job::next(plan, is_first) else {
            return;
        };
        if self.seats[id].is_gone() {
            self.failure = self.replace(id).err();
        }
        self.seats[id].ask(self.epoch, number, job);
        if self.recipe.settings.in_order {
            self.turns.push_back(id);
        }
    }

    fn new_seat(&self, id: usize) -> Result<Seat, LoadError> {
        Seat::start(&self.recipe, &self.account, id as u32, self.epoch)
    }

    fn replace(&mut self, id: usize) -> Result<(), LoadError> {
        let new = self.new_seat(id)?;
        self.seats[id].hand_over(new, self.epoch);
        Ok(())
    }

    /// Starts a worker for each seat that has none, or one whose start failed in an earlier epoch.
    fn fill_seats(&mut self) -> Result<(), LoadError> {
        for id in 0..self.recipe.settings.workers {
            match self.seats.get(id) {
                None => self.seats.push(self.new_seat(id)?),
                Some(seat) if seat.is_spent() => self.seats[id] = self.new_seat(id)?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Drops the answers that are owed, and kills the workers that take too long over them.
    fn await_idle(&mut self) {
        let deadline = Instant::now() + GRACE;
        while self.seats.iter().any(Seat::is_busy) {
            let Wake::Event(id, event) = next_event(&mut self.seats, Some(deadline)) else {
                break;
            };
            let seat = &mut self.seats[id];
            match seat.handle(event) {
                Ok(News::Started(Ok(len))) if len != self.len => seat.kill(),
                _ => {}
            }
            seat.abandon();
        }
        (self.seats.iter_mut().filter(|seat| seat.is_busy())).for_each(Seat::kill);
        self.seats.iter_mut().for_each(Seat::abandon);
    }
}

/// Like [`wait`], but the events that were postponed come first.
fn next_event(seats: &mut [Seat], deadline: Option<Instant>) -> Wake {
    let postponed = (seats.iter_mut().enumerate())
        .find_map(|(id, seat)| Some(Wake::Event(id, seat.postponed.pop_front()?)));
    postponed.unwrap_or_else(|| wait(seats, deadline, None))
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.seats.iter_mut().for_each(Seat::dismiss);
        self.await_idle();
        // All are killed before any is waited for.
        self.seats.iter_mut().for_each(Seat::kill);
    }
}
