//! One worker, what it has been asked, and what it has answered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{environment, Recipe};
use crate::loader::error::LoadError;
use crate::loader::memory::{Account, Borrower};
use crate::loader::protocol::{self, Answer, Fault, Job, Request, Started};
use crate::loader::settings::Settings;
use crate::process::{Decoder, Encoder, Event, Failure, Message, MessageError, Worker};

/// What an event meant.
pub(super) enum News {
    Nothing,
    /// With the dataset's length.
    Started(Result<Option<usize>, Fault>),
    Answered,
}

#[derive(Clone, Copy)]
enum Stage {
    /// The process layer keeps the deadline.
    Launching,
    /// In the dataset function or a hook, since this time.
    Building(Instant),
    /// Since this time.
    Serving(Instant),
    Gone,
}

struct Asked {
    number: Option<usize>,
    job: Job,
    retries: u32,
}

pub(super) struct Seat {
    id: u32,
    worker: Worker,
    stage: Stage,
    /// Whether it can answer only with the error of its start, and whether it has.
    has_bad_start: bool,
    has_answered: bool,
    borrower: Borrower,
    /// In the order in which the worker answers.
    asked: VecDeque<Asked>,
    answers: VecDeque<(Option<usize>, Answer<Decoder>)>,
    /// What happened while the loader was being built, and is left to the first epoch.
    pub(super) postponed: VecDeque<Event>,
}

impl Seat {
    /// Starts a worker, and does not wait for it.
    pub(super) fn start(
        recipe: &Recipe,
        account: &Arc<Account>,
        id: u32,
        epoch: u64,
    ) -> Result<Self, LoadError> {
        let mut options = recipe.settings.process.clone();
        let defaults = environment::defaults(id as usize, recipe.settings.workers);
        options.environment.splice(..0, defaults);
        let brief = recipe.settings.brief(id, epoch);
        let start = || {
            let mut worker = Worker::spawn(&options).map_err(Failure::Start)?;
            let mut request = Worker::request(recipe.function);
            request.put(&brief).map_err(Failure::Broken)?;
            request.borrow(&recipe.argument);
            worker.call(&request, &[]).map_err(Failure::Broken)?;
            Ok(worker)
        };
        Ok(Self {
            id,
            worker: start().map_err(|failure| LoadError::from_failure(failure, id, None))?,
            stage: Stage::Launching,
            has_bad_start: false,
            has_answered: false,
            borrower: Borrower::new(account.clone()),
            asked: VecDeque::new(),
            answers: VecDeque::new(),
            postponed: VecDeque::new(),
        })
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.stage, Stage::Gone)
    }

    /// Whether it is gone, or has already given the error of its start.
    pub(super) fn is_spent(&self) -> bool {
        self.is_gone() || self.has_bad_start && self.has_answered
    }

    /// Whether it owes an answer.
    pub(super) fn is_busy(&self) -> bool {
        !self.asked.is_empty()
    }

    pub(super) fn current_batch(&self) -> Option<usize> {
        self.asked.front()?.number
    }

    pub(super) fn take_answer(&mut self) -> Option<(Option<usize>, Answer<Decoder>)> {
        self.answers.pop_front()
    }

    pub(super) fn ask(&mut self, epoch: u64, number: Option<usize>, job: Job) {
        let request = Some((epoch, job, self.borrower.settlement()));
        self.send(&request);
        self.asked.extend(request.map(|(_, job, _)| Asked {
            number,
            job,
            retries: 0,
        }));
    }

    fn send(&mut self, request: &Option<Request>) {
        Encoder::of(request)
            .and_then(|request| self.worker.send(&request, &[]))
            .expect("the loader's messages have no limit");
    }

    /// Counts a death against the batch that was being made, and says whether that is allowed.
    pub(super) fn spend_retry(&mut self, limit: u32) -> bool {
        let retries = self.asked.front().map_or(0, |asked| asked.retries);
        if let Some(asked) = self.asked.front_mut() {
            asked.retries = retries.saturating_add(1);
        }
        retries < limit
    }

    /// Puts a new worker in this seat, and asks it for all that the old one owed.
    pub(super) fn hand_over(&mut self, new: Self, epoch: u64) {
        let old = std::mem::replace(self, new);
        for asked in &old.asked {
            let request = (epoch, asked.job.clone(), self.borrower.settlement());
            self.send(&Some(request));
        }
        (self.asked, self.answers) = (old.asked, old.answers);
    }

    /// Drops the answers that have come, and gives up on those that cannot.
    pub(super) fn abandon(&mut self) {
        self.answers.clear();
        if self.is_gone() {
            self.asked.clear();
        }
    }

    /// Has an idle worker drop its dataset, which it answers like a request. Any other is killed.
    pub(super) fn dismiss(&mut self) {
        if self.is_busy() || !matches!(self.stage, Stage::Serving(_)) {
            self.kill();
            return self.abandon();
        }
        self.send(&None);
        self.asked.push_back(Asked {
            number: None,
            job: Job::Pull { is_first: false },
            retries: 0,
        });
    }

    pub(super) fn kill(&mut self) {
        self.worker.kill();
        self.postponed.clear();
        self.stage = Stage::Gone;
    }

    /// When to give up on a wait that began at `waiting`.
    pub(super) fn deadline(&self, waiting: Instant, settings: &Settings) -> Option<Instant> {
        let (since, limit) = self.clock(settings)?;
        since.max(waiting).checked_add(limit)
    }

    fn clock(&self, settings: &Settings) -> Option<(Instant, Duration)> {
        match self.stage {
            Stage::Launching | Stage::Gone => None,
            Stage::Building(since) => Some((since, settings.start_timeout.or(settings.timeout)?)),
            Stage::Serving(since) => Some((since, settings.timeout?)),
        }
    }

    /// Kills a worker whose deadline has passed.
    pub(super) fn expire(&mut self, settings: &Settings) -> LoadError {
        let limit = self
            .clock(settings)
            .map_or(Duration::ZERO, |(_, limit)| limit);
        let (worker, batch) = (self.id, self.current_batch());
        self.stage = Stage::Gone;
        match self.worker.expire() {
            Some(death) => LoadError::from_failure(Failure::Died(death), worker, batch),
            None => LoadError::Timeout {
                worker,
                batch,
                limit,
            },
        }
    }

    /// After an error the worker is gone.
    pub(super) fn handle(&mut self, event: Event) -> Result<News, Failure> {
        let news = match event {
            Event::Ready => {
                self.stage = Stage::Building(Instant::now());
                Ok(News::Nothing)
            }
            Event::Message(message) => self.read(message).map_err(Failure::Broken),
            Event::Ended(failure) => Err(failure),
        };
        news.inspect_err(|_| self.kill())
    }

    fn read(&mut self, mut message: Message) -> Result<News, MessageError> {
        let out_of_turn = || MessageError::malformed("a report came out of turn");
        let answer = match (&message.body.get()?, self.stage) {
            (protocol::STARTED, Stage::Building(_)) => {
                let (len, has_started): Started = message.body.finish()?;
                self.has_bad_start = !has_started;
                self.stage = Stage::Serving(Instant::now());
                return Ok(News::Started(len));
            }
            (protocol::SEGMENTS, Stage::Serving(_)) => {
                (self.borrower).accept(message.body.finish()?, message.descriptors)?;
                return Ok(News::Nothing);
            }
            (protocol::BATCH, Stage::Serving(_)) => {
                message.body.attachments = self.borrower.take_loans();
                Ok(Some(message.body))
            }
            (protocol::FAULT, Stage::Serving(_)) => Err(message.body.finish()?),
            (protocol::END, Stage::Serving(_)) => Ok(None),
            _ => return Err(out_of_turn()),
        };
        let asked = self.asked.pop_front().ok_or_else(out_of_turn)?;
        self.has_answered = true;
        self.answers.push_back((asked.number, answer));
        Ok(News::Answered)
    }
}

impl AsMut<Worker> for Seat {
    fn as_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}
