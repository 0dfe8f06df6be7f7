//! One pass over a dataset, which both iterators make in the same way.

use std::collections::BTreeMap;
use std::task::Poll;
use std::time::Instant;

use crate::loader::error::LoadError;
use crate::loader::handle::{Backend, Loader};
use crate::loader::position::{BatchSource, Position};
use crate::loader::shard::Shard;
use crate::loader::skip::SkippedSample;
use crate::process::Progress;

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
    /// The batches past `position` that have come, out of order, each with the offset after it.
    ahead: BTreeMap<usize, Option<u64>>,
    /// How many batches, and errors in their place, have come.
    pulled: usize,
    /// The number of the first batch that a stream gives, which is 0 unless it seeks.
    first_of_stream: usize,
    /// How many turns the workers of a seekable stream have had.
    turns: u64,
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
    pub(super) fn new(position: Position, begun: Result<Position, LoadError>) -> Self {
        let (position, state) = match begun {
            Ok(start) => (start, EpochState::Running),
            Err(error) => (position, EpochState::Failed(error)),
        };
        let has_sought = position.offset() > 0;
        Self {
            position,
            ahead: BTreeMap::new(),
            pulled: 0,
            first_of_stream: if has_sought { position.batch } else { 0 },
            turns: position.offset(),
            state,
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
        let (epoch, shard) = (self.position.epoch, loader.spec.settings.shard);
        loop {
            let (worker, request, reply, skips) =
                match loader.backend.get_mut().ok_or(LoadError::Forked)? {
                    Backend::Workers(dispatcher) => match dispatcher.next(until)? {
                        Poll::Pending => return Ok(Next::Pending),
                        Poll::Ready(None) => return Ok(Next::EpochEnd(epoch)),
                        Poll::Ready(Some((worker, ready))) => {
                            let decode = &loader.batch_fns.decode;
                            let reply = (ready.reply).and_then(|body| body.map(decode).transpose());
                            (Some(worker), ready.request, reply, ready.skips)
                        }
                    },
                    Backend::Caller(fetcher, plan) => {
                        let Some(request) = plan.request(0, 1, self.pulled == 0) else {
                            return Ok(Next::EpochEnd(epoch));
                        };
                        let (reply, skips) = fetcher.fetch(&request, &Progress::default(), drop);
                        (None, request, reply, skips)
                    }
                };
            let number = request
                .number()
                .unwrap_or(self.first_of_stream + self.pulled);
            // A stream that has not sought resumes by making and dropping the earlier batches.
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
                    let digest = request.batch.and_then(|batch| batch.digest);
                    let offset = digest.or_else(|| self.count_turn(worker.unwrap_or(0), shard));
                    self.count(number, offset);
                    let is_skipped = skips.is_whole_batch && !loader.spec.settings.is_in_lockstep();
                    if is_wanted && is_skipped {
                        self.note_drift(shard);
                    } else if is_wanted {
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

    /// In a seekable stream: notes a batch of `worker`, and gives the turns so far. The workers that
    /// were passed over are drained, and their turns count too.
    fn count_turn(&mut self, worker: u32, shard: Shard) -> Option<u64> {
        let basis = (self.position.basis).filter(|it| it.source == BatchSource::SeekableStream)?;
        let workers = basis.workers as u64;
        let passed_over = (u64::from(worker) + workers - self.turns % workers) % workers;
        if passed_over > 0 {
            // Another rank's workers may have had samples for those turns.
            self.note_drift(shard);
        }
        self.turns += passed_over + 1;
        Some(self.turns)
    }

    /// Notes that the batch with this number has come, after which the position has `offset`.
    fn count(&mut self, number: usize, offset: Option<u64>) {
        self.pulled += 1;
        if number > self.position.batch {
            self.ahead.insert(number, offset);
        }
        let mut next = (number == self.position.batch).then_some(offset);
        while let Some(offset) = next {
            self.position.batch += 1;
            if let (Some(basis), Some(offset)) = (&mut self.position.basis, offset) {
                basis.offset = offset;
            }
            next = self.ahead.remove(&self.position.batch);
        }
    }

    /// Notes that this rank may be ahead of the others, so that its position is of no use to them.
    fn note_drift(&mut self, shard: Shard) {
        if let Some(basis) = self.position.basis.as_mut().filter(|_| shard.world > 1) {
            basis.rank = Some(shard.rank);
        }
    }
}
