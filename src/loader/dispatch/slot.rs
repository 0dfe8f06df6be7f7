//! One worker's place in a loader: its process, its pending requests and its replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{environment, WorkerSpec};
use crate::loader::error::LoadError;
use crate::loader::memory::{MemoryBudget, SegmentImporter};
use crate::loader::protocol::{self, BatchError, BatchReply, BatchRequest, BatchTask, StartReport};
use crate::loader::settings::LoaderSettings;
use crate::process::{Decoder, Encoder, Event, Failure, Message, MessageError, Worker};

/// What an event meant.
pub(super) enum SlotEvent {
    Nothing,
    /// With the dataset's length.
    Started(Result<Option<usize>, BatchError>),
    Replied,
}

#[derive(Clone, Copy)]
enum WorkerStage {
    /// The process is starting. The process layer enforces that deadline.
    Launching,
    /// In the dataset function or a hook, since this time.
    Building(Instant),
    /// Ready for requests, since this time.
    Serving(Instant),
    Gone,
}

struct PendingRequest {
    number: Option<usize>,
    task: BatchTask,
    retries: u32,
}

pub(super) struct WorkerSlot {
    id: u32,
    worker: Worker,
    stage: WorkerStage,
    /// Whether its dataset function or a hook failed, so that each of its replies is that error.
    has_bad_start: bool,
    has_replied: bool,
    importer: SegmentImporter,
    /// In the order in which the worker answers.
    pending: VecDeque<PendingRequest>,
    replies: VecDeque<(Option<usize>, BatchReply<Decoder>)>,
    /// What happened while the loader was being built, and is left to the first epoch.
    pub(super) deferred: VecDeque<Event>,
}

impl WorkerSlot {
    /// Starts a worker, and does not wait for it.
    pub(super) fn start(
        spec: &WorkerSpec,
        budget: &Arc<MemoryBudget>,
        id: u32,
        epoch: u64,
    ) -> Result<Self, LoadError> {
        let mut options = spec.settings.process.clone();
        let defaults = environment::defaults(id as usize, spec.settings.workers);
        options.environment.splice(..0, defaults);
        let config = spec.settings.config(id, epoch);
        let start = || {
            let mut worker = Worker::spawn(&options).map_err(Failure::Start)?;
            let mut request = Worker::request(spec.function);
            request.put(&config).map_err(Failure::Broken)?;
            request.borrow(&spec.argument);
            worker.call(&request, &[]).map_err(Failure::Broken)?;
            Ok(worker)
        };
        Ok(Self {
            id,
            worker: start().map_err(|failure| LoadError::from_failure(failure, id, None))?,
            stage: WorkerStage::Launching,
            has_bad_start: false,
            has_replied: false,
            importer: SegmentImporter::new(budget.clone()),
            pending: VecDeque::new(),
            replies: VecDeque::new(),
            deferred: VecDeque::new(),
        })
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.stage, WorkerStage::Gone)
    }

    /// Whether it is gone, or has already given the error of its start.
    pub(super) fn needs_new_worker(&self) -> bool {
        self.is_gone() || self.has_bad_start && self.has_replied
    }

    /// Whether it owes a reply.
    pub(super) fn is_busy(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(super) fn current_batch(&self) -> Option<usize> {
        self.pending.front()?.number
    }

    pub(super) fn take_reply(&mut self) -> Option<(Option<usize>, BatchReply<Decoder>)> {
        self.replies.pop_front()
    }

    pub(super) fn request(&mut self, epoch: u64, number: Option<usize>, task: BatchTask) {
        let request = Some((epoch, task, self.importer.releases()));
        self.send(&request);
        self.pending
            .extend(request.map(|(_, task, _)| PendingRequest {
                number,
                task,
                retries: 0,
            }));
    }

    fn send(&mut self, request: &Option<BatchRequest>) {
        Encoder::of(request)
            .and_then(|request| self.worker.send(&request, &[]))
            .expect("the loader's messages have no limit");
    }

    /// Counts a death against the batch that was being made, and says whether that is allowed.
    pub(super) fn spend_retry(&mut self, limit: u32) -> bool {
        let retries = self.pending.front().map_or(0, |pending| pending.retries);
        if let Some(pending) = self.pending.front_mut() {
            pending.retries = retries.saturating_add(1);
        }
        retries < limit
    }

    /// Puts a new worker in this slot, and asks it for all that the old one owed.
    pub(super) fn replace_worker(&mut self, new: Self, epoch: u64) {
        let old = std::mem::replace(self, new);
        for pending in &old.pending {
            let request = (epoch, pending.task.clone(), self.importer.releases());
            self.send(&Some(request));
        }
        (self.pending, self.replies) = (old.pending, old.replies);
    }

    /// Drops the replies that have come, and gives up on those that cannot.
    pub(super) fn abandon(&mut self) {
        self.replies.clear();
        if self.is_gone() {
            self.pending.clear();
        }
    }

    /// Has an idle worker drop its dataset, which it answers like a request. Any other is killed.
    pub(super) fn shut_down(&mut self) {
        if self.is_busy() || !matches!(self.stage, WorkerStage::Serving(_)) {
            self.kill();
            return self.abandon();
        }
        self.send(&None);
        self.pending.push_back(PendingRequest {
            number: None,
            task: BatchTask::Pull { is_first: false },
            retries: 0,
        });
    }

    pub(super) fn kill(&mut self) {
        self.worker.kill();
        self.deferred.clear();
        self.stage = WorkerStage::Gone;
    }

    /// When to give up on a wait that began at `waiting`.
    pub(super) fn deadline(&self, waiting: Instant, settings: &LoaderSettings) -> Option<Instant> {
        let (since, limit) = self.clock(settings)?;
        since.max(waiting).checked_add(limit)
    }

    fn clock(&self, settings: &LoaderSettings) -> Option<(Instant, Duration)> {
        match self.stage {
            WorkerStage::Launching | WorkerStage::Gone => None,
            WorkerStage::Building(since) => {
                Some((since, settings.start_timeout.or(settings.timeout)?))
            }
            WorkerStage::Serving(since) => Some((since, settings.timeout?)),
        }
    }

    /// Kills a worker whose deadline has passed.
    pub(super) fn expire(&mut self, settings: &LoaderSettings) -> LoadError {
        let limit = self
            .clock(settings)
            .map_or(Duration::ZERO, |(_, limit)| limit);
        let (worker, batch) = (self.id, self.current_batch());
        self.stage = WorkerStage::Gone;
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
    pub(super) fn handle(&mut self, event: Event) -> Result<SlotEvent, Failure> {
        let meaning = match event {
            Event::Ready => {
                self.stage = WorkerStage::Building(Instant::now());
                Ok(SlotEvent::Nothing)
            }
            Event::Message(message) => self.read(message).map_err(Failure::Broken),
            Event::Ended(failure) => Err(failure),
        };
        meaning.inspect_err(|_| self.kill())
    }

    fn read(&mut self, mut message: Message) -> Result<SlotEvent, MessageError> {
        let out_of_turn = || MessageError::malformed("a report came out of turn");
        let reply = match (&message.body.get()?, self.stage) {
            (protocol::STARTED, WorkerStage::Building(_)) => {
                let (len, has_started): StartReport = message.body.finish()?;
                self.has_bad_start = !has_started;
                self.stage = WorkerStage::Serving(Instant::now());
                return Ok(SlotEvent::Started(len));
            }
            (protocol::SEGMENTS, WorkerStage::Serving(_)) => {
                (self.importer).accept(message.body.finish()?, message.descriptors)?;
                return Ok(SlotEvent::Nothing);
            }
            (protocol::BATCH, WorkerStage::Serving(_)) => {
                message.body.attachments = self.importer.take_imports();
                Ok(Some(message.body))
            }
            (protocol::ERROR, WorkerStage::Serving(_)) => Err(message.body.finish()?),
            (protocol::END, WorkerStage::Serving(_)) => Ok(None),
            _ => return Err(out_of_turn()),
        };
        let pending = self.pending.pop_front().ok_or_else(out_of_turn)?;
        self.has_replied = true;
        self.replies.push_back((pending.number, reply));
        Ok(SlotEvent::Replied)
    }
}

impl AsMut<Worker> for WorkerSlot {
    fn as_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}
