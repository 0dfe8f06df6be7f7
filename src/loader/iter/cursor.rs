//! One pass over a dataset, which both iterators make in the same way.

use std::collections::BTreeSet;
use std::task::Poll;
use std::time::Instant;

use crate::loader::error::LoadError;
use crate::loader::handle::{Backend, Loader};
use crate::loader::protocol::BatchRequest;
use crate::loader::skip::SkippedSample;

/// A place in a loader's sequence of batches. Store its two numbers in a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    epoch: u64,
    batch: usize,
}

impl Position {
    /// The place before batch number `batch` of `epoch`.
    pub fn new(epoch: u64, batch: usize) -> Self {
        Self { epoch, batch }
    }

    /// The epoch's number.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The number of the epoch's first batch that is yet to come.
    pub fn batch(&self) -> usize {
        self.batch
    }
}

/// What [`Batches::next_timeout`](super::Batches::next_timeout) found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Next<B> {
    /// What [`Iterator::next`] would have given.
    Batch(Result<B, LoadError>),
    /// The epoch with this number has no more batches.
    EpochEnd(u64),
    /// The time is up. The workers go on, and nothing is lost.
    Pending,
    /// The last epoch has ended, or an error has ended one early.
    Finished,
}

/// How far an epoch has come.
#[derive(Debug)]
pub(super) struct EpochCursor {
    position: Position,
    /// The numbers of the batches past `position` that have come, out of order.
    ahead: BTreeSet<usize>,
    /// How many batches, and errors in their place, have come. This numbers a stream's.
    pulled: usize,
    state: EpochState,
}

#[derive(Debug)]
enum EpochState {
    Running,
    /// It could not begin, and the error is yet to be given.
    Failed(LoadError),
    Over,
}

impl EpochCursor {
    /// A cursor at `position`, given the outcome of beginning the epoch there.
    pub(super) fn new(position: Position, begun: Result<(), LoadError>) -> Self {
        Self {
            position,
            ahead: BTreeSet::new(),
            pulled: 0,
            state: begun.map_or_else(EpochState::Failed, |()| EpochState::Running),
        }
    }

    pub(super) fn position(&self) -> Position {
        self.position
    }

    /// Waits for the next batch until `until`. After the epoch's end it gives `Finished`.
    pub(super) fn next<B>(&mut self, loader: &mut Loader<B>, until: Option<Instant>) -> Next<B> {
        let outcome = match self.state {
            EpochState::Running => self.pull(loader, until),
            _ => match std::mem::replace(&mut self.state, EpochState::Over) {
                EpochState::Failed(error) => Err(error),
                _ => return Next::Finished,
            },
        };
        match outcome {
            Ok(Next::EpochEnd(_)) => loader.finish_epoch(),
            Err(_) => loader.abandon_epoch(),
            Ok(next) => return next,
        }
        self.state = EpochState::Over;
        outcome.unwrap_or_else(|error| Next::Batch(Err(error)))
    }

    /// The outer error ends the epoch. One inside `Next::Batch` takes a batch's place.
    fn pull<B>(
        &mut self,
        loader: &mut Loader<B>,
        until: Option<Instant>,
    ) -> Result<Next<B>, LoadError> {
        let epoch = self.position.epoch;
        loop {
            let (worker, number, reply, skips) =
                match loader.backend.get_mut().ok_or(LoadError::Forked)? {
                    Backend::Workers(dispatcher) => match dispatcher.next(until)? {
                        Poll::Pending => return Ok(Next::Pending),
                        Poll::Ready(None) => return Ok(Next::EpochEnd(epoch)),
                        Poll::Ready(Some((worker, ready))) => {
                            let decode = &loader.batch_fns.decode;
                            let reply = (ready.reply).and_then(|body| body.map(decode).transpose());
                            (Some(worker), ready.number, reply, ready.skips)
                        }
                    },
                    Backend::Caller(fetcher, plan) => {
                        let Some(request) = BatchRequest::next(plan, epoch, self.pulled == 0)
                        else {
                            return Ok(Next::EpochEnd(epoch));
                        };
                        let (reply, skips) = fetcher.fetch(&request, |tear_down| tear_down());
                        (None, request.number(), reply, skips)
                    }
                };
            let number = number.unwrap_or(self.pulled);
            // A stream resumes by making and dropping the earlier batches.
            let is_wanted = number >= self.position.batch;
            if let (true, Some(report)) = (is_wanted, &mut loader.caller_fns.report_skipped) {
                for (index, message) in skips.samples {
                    report(SkippedSample {
                        epoch,
                        index,
                        message,
                    });
                }
            }
            match reply.transpose() {
                None if worker.is_none() => return Ok(Next::EpochEnd(epoch)),
                // One worker's stream is drained, and the others go on.
                None => continue,
                Some(batch) => {
                    self.count(number);
                    let is_skipped = skips.is_whole_batch && !loader.spec.settings.is_in_lockstep();
                    if is_wanted && !is_skipped {
                        let place =
                            |error| LoadError::from_batch_error(error, worker, Some(number));
                        return Ok(Next::Batch(batch.map_err(place)));
                    }
                }
            }
            if until.is_some_and(|until| Instant::now() >= until) {
                return Ok(Next::Pending);
            }
        }
    }

    /// Notes that the batch with this number has come.
    fn count(&mut self, number: usize) {
        self.pulled += 1;
        if number > self.position.batch {
            self.ahead.insert(number);
        } else if number == self.position.batch {
            self.position.batch += 1;
            while self.ahead.remove(&self.position.batch) {
                self.position.batch += 1;
            }
        }
    }
}
