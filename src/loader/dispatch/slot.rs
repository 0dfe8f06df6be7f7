//! One worker's place in a loader, and the messages to and from it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::attempts::Attempts;
use super::loss::{judge, Loss};
use super::requests::{out_of_turn, BatchId, PendingRequest, Requests};
use super::spec::WorkerSpec;
use super::stage::{SlotStage, SlotStep};
use crate::loader::error::LoadError;
use crate::loader::failure::BatchError;
use crate::loader::memory::{self, MemoryBudget, SegmentImporter};
use crate::loader::protocol::{self, BatchReply, BatchRequest, DatasetShape, StartReport};
use crate::process::{
    Decoder, Encoder, Event, Failure, Message, MessageError, Wire, WorkerProcess,
};

/// What an event meant.
pub(super) enum SlotEvent {
    Nothing,
    Started(Result<DatasetShape, BatchError>),
    /// This batch's reply can be delivered.
    Replied(BatchId),
    Lost(Loss),
}

pub(super) struct WorkerSlot {
    id: u32,
    spec: Arc<WorkerSpec>,
    budget: Arc<MemoryBudget>,
    stage: SlotStage,
    /// When the worker last moved on, by the dispatcher's clock.
    since: Duration,
    /// A worker that is gone stays here until it is [released](Self::release).
    worker: Option<WorkerProcess>,
    importer: SegmentImporter,
    pub(super) requests: Requests,
    /// The weight of the fatal samples since the last sample that was not.
    fatal_run: u32,
    /// What happened while the loader was being built, and is left to the first epoch.
    pub(super) deferred: VecDeque<Event>,
}

impl WorkerSlot {
    /// An empty slot.
    pub(super) fn new(spec: &Arc<WorkerSpec>, budget: &Arc<MemoryBudget>, id: u32) -> Self {
        Self {
            id,
            spec: spec.clone(),
            budget: budget.clone(),
            stage: SlotStage::Empty,
            since: Duration::ZERO,
            worker: None,
            importer: SegmentImporter::new(budget.clone()),
            requests: Requests::default(),
            fatal_run: 0,
            deferred: VecDeque::new(),
        }
    }

    pub(super) fn stage(&self) -> SlotStage {
        self.stage
    }

    /// Takes `step`, and says whether the present stage allows it.
    pub(super) fn step(&mut self, step: SlotStep) -> bool {
        let next = self.stage.after(step);
        self.stage = next.unwrap_or(self.stage);
        next.is_some()
    }

    pub(super) fn worker(&mut self) -> Option<&mut WorkerProcess> {
        self.worker.as_mut()
    }

    /// Starts a worker in place of any other, asks it for all that is owed, and does not wait.
    pub(super) fn start(&mut self, epoch: u64) -> Result<(), LoadError> {
        // The new worker may need what the old one holds.
        self.release();
        let failed = |failure| LoadError::from_failure(failure, self.id, None, Vec::new());
        let worker = self
            .worker
            .insert(self.spec.spawn(self.id, epoch).map_err(failed)?);
        self.importer = SegmentImporter::new(self.budget.clone());
        for pending in self.requests.owed() {
            pending.begin();
            send(
                worker,
                protocol::LOAD,
                &pending.request,
                &self.importer.releases(),
            );
        }
        self.step(SlotStep::Spawned);
        Ok(())
    }

    /// Whether it may be asked for a batch of the next epoch.
    pub(super) fn has_room(&self) -> bool {
        self.stage.makes_batches()
            && self.requests.batches_in_flight() < self.spec.settings.prefetch
    }

    pub(super) fn request(&mut self, request: BatchRequest, attempts: Attempts) {
        if let Some(worker) = &mut self.worker {
            send(worker, protocol::LOAD, &request, &self.importer.releases());
        }
        self.requests.push(PendingRequest::new(request, attempts));
    }

    /// Takes over a request for a batch of an indexed dataset from another slot.
    pub(super) fn adopt(&mut self, mut pending: PendingRequest) {
        pending.begin();
        // It may be the first that this worker gets in its epoch.
        pending.request.is_first = true;
        self.request(pending.request, pending.attempts);
    }

    /// Drops the replies that have come, and gives up on those that cannot.
    pub(super) fn abandon(&mut self) {
        self.requests.abandon(!self.stage.is_gone());
        self.fatal_run = 0;
    }

    /// Has an idle worker drop its dataset, which it answers like a request. Any other is killed.
    pub(super) fn shut_down(&mut self) {
        let is_idle = self.stage.takes_commands() && !self.requests.owes_any();
        let Some(worker) = self.worker.as_mut().filter(|_| is_idle) else {
            self.kill();
            return self.abandon();
        };
        send(worker, protocol::STOP, &(), &());
        (self.requests).push(PendingRequest::new(
            BatchRequest::default(),
            Attempts::default(),
        ));
    }

    pub(super) fn kill(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.kill();
        }
        self.deferred.clear();
        self.step(SlotStep::Lost);
    }

    /// Kills and reaps its worker, which frees its descriptors and its place among the processes.
    pub(super) fn release(&mut self) {
        self.kill();
        self.worker = None;
    }

    /// When, by the dispatcher's clock, to give up on a wait that began at `waiting`.
    pub(super) fn deadline(&self, waiting: Duration) -> Option<Duration> {
        (self.since.max(waiting)).checked_add(self.stage.limit(&self.spec.settings)?)
    }

    /// Kills a worker whose deadline has passed.
    pub(super) fn expire(&mut self) -> Loss {
        let death = self.worker().and_then(WorkerProcess::expire);
        self.lose(death.map(Failure::Died))
    }

    /// Takes in an event, at `now` by the dispatcher's clock.
    pub(super) fn handle(&mut self, event: Event, now: Duration) -> SlotEvent {
        let meaning = match event {
            Event::Ready => self
                .advance(SlotStep::Greeted, now)
                .map(|()| SlotEvent::Nothing),
            Event::Message(message) => self.read(message, now),
            Event::Ended(failure) => return SlotEvent::Lost(self.lose(Some(failure))),
        };
        meaning.unwrap_or_else(|error| SlotEvent::Lost(self.lose(Some(Failure::Broken(error)))))
    }

    /// Takes a step of the worker's own, from which its time starts afresh.
    fn advance(&mut self, step: SlotStep, now: Duration) -> Result<(), MessageError> {
        self.since = now;
        self.step(step).then_some(()).ok_or_else(out_of_turn)
    }

    fn read(&mut self, message: Message, now: Duration) -> Result<SlotEvent, MessageError> {
        let mut body = message.body;
        match &body.get()? {
            protocol::STARTED => {
                let (shape, has_started): StartReport = body.finish()?;
                let step = if has_started {
                    SlotStep::Built
                } else {
                    SlotStep::FailedToBuild
                };
                self.advance(step, now)?;
                return Ok(SlotEvent::Started(shape));
            }
            protocol::BATCH => {
                body.attachments = self.importer.take_imports();
                self.fatal_run = 0;
                let replied = self.accept_reply(Ok(Some(body)), now)?;
                if self.spec.settings.reports_drops() {
                    self.advance(SlotStep::BeganDrop, now)?;
                }
                return Ok(replied);
            }
            protocol::ERROR => return self.accept_reply(Err(body.finish()?), now),
            protocol::END => return self.accept_reply(Ok(None), now),
            protocol::COPIES => {
                self.advance(SlotStep::Replied, now)?;
                return self
                    .requests
                    .accept_copies(body.finish()?)
                    .map(SlotEvent::Replied);
            }
            protocol::DROPPING => self.advance(SlotStep::BeganDrop, now)?,
            protocol::DROPPED => self.advance(SlotStep::EndedDrop, now)?,
            protocol::PROBING => {
                self.advance(SlotStep::Reported, now)?;
                self.note_probing(body.finish()?)?;
            }
            _ if !self.step(SlotStep::Reported) => return Err(out_of_turn()),
            protocol::BEGUN => self.requests.oldest_sent()?.begin(),
            protocol::SKIPPED => self.requests.oldest_sent()?.skips = body.finish()?,
            protocol::SEGMENTS => self.importer.accept(body.finish()?, message.descriptors)?,
            _ => return Err(out_of_turn()),
        }
        Ok(SlotEvent::Nothing)
    }

    fn accept_reply(
        &mut self,
        reply: BatchReply<Decoder>,
        now: Duration,
    ) -> Result<SlotEvent, MessageError> {
        self.advance(SlotStep::Replied, now)?;
        let batch = self.requests.oldest_sent()?.id();
        let mut unmapped = Vec::new();
        match &reply {
            Ok(Some(body)) => unmapped = memory::unmapped_segments(&body.attachments),
            Ok(None) => self.requests.drained = Some(batch.0),
            Err(_) => {}
        }
        self.requests
            .oldest_sent()?
            .accept(reply, !unmapped.is_empty());
        let Some(worker) = self.worker.as_mut().filter(|_| !unmapped.is_empty()) else {
            return Ok(SlotEvent::Replied(batch));
        };
        send(worker, protocol::COPY, &unmapped, &());
        Ok(SlotEvent::Nothing)
    }

    /// The worker goes on to the sample at `place`, and so has survived any that it made before.
    fn note_probing(&mut self, place: usize) -> Result<(), MessageError> {
        let PendingRequest {
            request, attempts, ..
        } = self.requests.oldest_sent()?;
        if attempts.probing.is_some() {
            self.fatal_run = 0;
        }
        attempts.probing = (place < request.indices().len()).then_some(place);
        request.probe.as_mut().ok_or_else(out_of_turn)?.next = place;
        Ok(())
    }

    /// Gives up the worker, which has had this failure or else has timed out.
    fn lose(&mut self, failure: Option<Failure>) -> Loss {
        let (worker, stage) = (self.id, self.stage);
        self.kill();
        let progress = self.worker.as_ref().and_then(WorkerProcess::progress);
        let pending = self.requests.in_hand();
        let batch = pending.as_ref().and_then(|it| it.request.number());
        let in_making = pending.filter(|it| stage == SlotStage::Serving && !it.is_unbegun());
        let samples = in_making.map_or(Vec::new(), |it| it.suspects(progress));
        let error = match failure {
            Some(failure) => LoadError::from_failure(failure, worker, batch, samples),
            None => {
                let limit = stage.limit(&self.spec.settings).unwrap_or_default();
                LoadError::Timeout {
                    worker,
                    batch,
                    samples,
                    limit,
                }
            }
        };
        let pending = self.requests.in_hand();
        let recovery = judge(
            &error,
            stage,
            pending,
            &mut self.fatal_run,
            &self.spec.settings,
        );
        Loss { error, recovery }
    }
}

fn send(worker: &mut WorkerProcess, command: &u8, first: &impl Wire, second: &impl Wire) {
    let mut message = Encoder::default();
    (message.put(command).and(message.put(first)))
        .and(message.put(second))
        .and_then(|()| worker.send(&message, &[]))
        .expect("the loader's messages have no limit");
}
