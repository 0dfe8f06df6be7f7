//! One worker's place in a loader: its process, and its requests until they are delivered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{environment, WorkerSpec};
use crate::loader::error::LoadError;
use crate::loader::memory::{self, MemoryBudget, SegmentImporter};
use crate::loader::protocol::{self, BatchError, BatchReply, BatchRequest, StartReport};
use crate::loader::settings::LoaderSettings;
use crate::loader::skip::SkipList;
use crate::process::{Decoder, Encoder, Event, Failure, Message, MessageError, Wire, Worker};

/// How much longer than the timeout a worker may take to drop a batch or a stream's iterator.
const DROP_ALLOWANCE: Duration = Duration::from_secs(30);

/// What an event meant.
pub(super) enum SlotEvent {
    Nothing,
    /// With the dataset's length.
    Started(Result<Option<usize>, BatchError>),
    /// A reply of this epoch can be delivered.
    Replied(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkerStage {
    /// The process is starting. The process layer enforces that deadline.
    Launching,
    /// In the dataset function or a hook.
    Building,
    Serving,
    /// Dropping a batch or a stream's iterator, which the timeout does not count.
    Dropping,
    Gone,
}

/// A worker's reply, with all that came along.
pub(in crate::loader) struct ReadyBatch {
    /// `None` from a stream.
    pub(in crate::loader) number: Option<usize>,
    pub(in crate::loader) reply: BatchReply<Decoder>,
    pub(in crate::loader) skips: SkipList,
}

enum RequestState {
    Sent,
    /// The batch has come, but some of its segments could not be mapped, and are being copied.
    AwaitingCopies(ReadyBatch),
    Ready(ReadyBatch),
}

/// A request that has not been delivered yet.
pub(super) struct PendingRequest {
    pub(super) request: BatchRequest,
    /// How many workers have died on it.
    pub(super) deaths: u32,
    /// Whether it is the first of an epoch, and the worker has not said that it has begun.
    pub(super) awaits_begun: bool,
    state: RequestState,
}

impl PendingRequest {
    fn is_ready(&self) -> bool {
        matches!(self.state, RequestState::Ready(_))
    }

    /// Whether its reply is, or will be, the end of a stream, given the last epoch that was drained.
    fn is_past_the_end(&self, drained: Option<u64>) -> bool {
        match &self.state {
            RequestState::Ready(ready) => matches!(ready.reply, Ok(None)),
            _ => drained >= Some(self.request.epoch),
        }
    }
}

pub(super) struct WorkerSlot {
    id: u32,
    /// `None` once it has been [released](Self::release).
    worker: Option<Worker>,
    stage: WorkerStage,
    /// Whether the system had no room for its worker, so that other slots get its requests.
    pub(super) is_vacant: bool,
    /// Whether its worker was started while those of the epoch before still ran.
    pub(super) is_early: bool,
    /// When the stage began or the last reply came, by the dispatcher's clock.
    since: Duration,
    reports_drops: bool,
    /// Whether its dataset function or a hook failed, so that each of its replies is that error.
    has_bad_start: bool,
    has_replied: bool,
    /// The last epoch in which its stream was drained.
    pub(super) drained: Option<u64>,
    importer: SegmentImporter,
    /// The samples that were left out of the reply that comes next.
    skips: SkipList,
    /// In the order in which they were sent.
    pending: VecDeque<PendingRequest>,
    /// Whether it has taken over requests, so that `pending` may not be in the batches' order.
    has_adopted: bool,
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
            let sent = spec.argument.send(|argument, files| {
                let mut request = Worker::request(spec.function);
                request.put(&config)?;
                request.put(argument)?;
                worker.call(&request, files)
            });
            sent.map(|()| worker).map_err(Failure::Broken)
        };
        Ok(Self {
            id,
            worker: Some(start().map_err(|failure| LoadError::from_failure(failure, id, None))?),
            stage: WorkerStage::Launching,
            is_vacant: false,
            is_early: false,
            since: Duration::ZERO,
            reports_drops: config.reports_drops,
            has_bad_start: false,
            has_replied: false,
            drained: None,
            importer: SegmentImporter::new(budget.clone()),
            skips: SkipList::default(),
            pending: VecDeque::new(),
            has_adopted: false,
            deferred: VecDeque::new(),
        })
    }

    pub(super) fn worker(&mut self) -> Option<&mut Worker> {
        self.worker.as_mut()
    }

    pub(super) fn is_launching(&self) -> bool {
        self.stage == WorkerStage::Launching
    }

    pub(super) fn is_gone(&self) -> bool {
        self.stage == WorkerStage::Gone
    }

    /// Whether it lives, and has finished its start.
    pub(super) fn is_serving(&self) -> bool {
        matches!(self.stage, WorkerStage::Serving | WorkerStage::Dropping)
    }

    /// Whether it is gone, or has already given the error of its start.
    pub(super) fn needs_new_worker(&self) -> bool {
        self.is_gone() || self.has_bad_start && self.has_replied
    }

    /// Whether it may be asked for a batch of the next epoch, with `prefetch` allowed in flight.
    pub(super) fn has_room(&self, prefetch: usize) -> bool {
        let batches = self
            .pending
            .iter()
            .filter(|each| !each.is_past_the_end(self.drained));
        self.is_serving() && !self.has_bad_start && batches.count() < prefetch
    }

    /// Whether it owes a reply.
    pub(super) fn is_busy(&self) -> bool {
        self.pending.iter().rev().any(|each| !each.is_ready())
    }

    /// Whether it owes a reply of `epoch`.
    pub(super) fn owes(&self, epoch: u64) -> bool {
        (self.pending.iter()).any(|each| !each.is_ready() && each.request.epoch == epoch)
    }

    /// Its requests that have not been delivered, with a reply or without.
    pub(super) fn requests(&self) -> impl ExactSizeIterator<Item = &BatchRequest> {
        self.pending.iter().map(|each| &each.request)
    }

    /// The oldest request that has no reply.
    pub(super) fn current_request(&mut self) -> Option<&mut PendingRequest> {
        self.pending.iter_mut().find(|each| !each.is_ready())
    }

    /// Takes the reply to the earliest batch, or unless `in_order` the earliest that has a reply.
    pub(super) fn take_reply(&mut self, in_order: bool) -> Option<ReadyBatch> {
        let mut candidates =
            (self.pending.iter().enumerate()).filter(|(_, each)| in_order || each.is_ready());
        let (place, _) = match self.has_adopted {
            true => candidates.min_by_key(|(_, each)| (each.request.epoch, each.request.number())),
            false => candidates.next(),
        }
        .filter(|(_, earliest)| earliest.is_ready())?;
        match self.pending.remove(place)?.state {
            RequestState::Ready(ready) => Some(ready),
            _ => None,
        }
    }

    pub(super) fn request(&mut self, request: BatchRequest) {
        self.send_request(&request);
        self.pending.push_back(PendingRequest {
            awaits_begun: request.is_first,
            request,
            deaths: 0,
            state: RequestState::Sent,
        });
    }

    /// Gives up the requests that have no reply.
    pub(super) fn take_owed(&mut self) -> VecDeque<PendingRequest> {
        let owed;
        (self.pending, owed) = self.pending.drain(..).partition(PendingRequest::is_ready);
        owed
    }

    /// Takes over a request for a batch of an indexed dataset from another slot.
    pub(super) fn adopt(&mut self, mut pending: PendingRequest) {
        // It may be the first that this worker gets in its epoch.
        (pending.request.is_first, pending.awaits_begun) = (true, true);
        pending.state = RequestState::Sent;
        self.send_request(&pending.request);
        self.pending.push_back(pending);
        self.has_adopted = true;
    }

    fn send_request(&mut self, request: &BatchRequest) {
        let releases = self.importer.releases();
        self.send(protocol::LOAD, request, &releases);
    }

    fn send(&mut self, command: &u8, first: &impl Wire, second: &impl Wire) {
        let Some(worker) = &mut self.worker else {
            return;
        };
        let mut message = Encoder::default();
        (message.put(command).and(message.put(first)))
            .and(message.put(second))
            .and_then(|()| worker.send(&message, &[]))
            .expect("the loader's messages have no limit");
    }

    /// Forgets a stream's replies of `epoch`, so that a new worker starts that epoch over. False if
    /// that has been done before.
    pub(super) fn rewind_stream(&mut self, epoch: u64) -> bool {
        let mut is_first_time = true;
        for pending in (self.pending.iter_mut()).filter(|each| each.request.epoch == epoch) {
            is_first_time &= pending.deaths == 0;
            (pending.state, pending.deaths) = (RequestState::Sent, 1);
        }
        self.drained = self.drained.min(epoch.checked_sub(1));
        is_first_time
    }

    /// Puts a new worker in this slot, and asks it for all that the old one owed.
    pub(super) fn replace_worker(&mut self, new: Self) {
        let mut old = std::mem::replace(self, new);
        for pending in old.pending.iter_mut().filter(|each| !each.is_ready()) {
            (pending.state, pending.awaits_begun) = (RequestState::Sent, false);
            self.send_request(&pending.request);
        }
        (self.pending, self.drained) = (old.pending, old.drained);
        self.has_adopted = old.has_adopted;
    }

    /// Drops the replies that have come, and gives up on those that cannot.
    pub(super) fn abandon(&mut self) {
        let is_gone = self.is_gone();
        self.pending.retain(|each| !is_gone && !each.is_ready());
        self.drained = None;
    }

    /// Has an idle worker drop its dataset, which it answers like a request. Any other is killed.
    pub(super) fn shut_down(&mut self) {
        if self.is_busy() || !self.is_serving() {
            self.kill();
            return self.abandon();
        }
        self.send(protocol::STOP, &(), &());
        self.pending.push_back(PendingRequest {
            request: BatchRequest {
                epoch: 0,
                is_first: false,
                batch: None,
            },
            deaths: 0,
            awaits_begun: false,
            state: RequestState::Sent,
        });
    }

    pub(super) fn kill(&mut self) {
        self.worker.iter_mut().for_each(Worker::kill);
        self.deferred.clear();
        self.stage = WorkerStage::Gone;
    }

    /// Kills and reaps its worker, which frees its descriptors and its place among the processes.
    pub(super) fn release(&mut self) {
        self.kill();
        self.worker = None;
    }

    /// When, by the dispatcher's clock, to give up on a wait that began at `waiting`.
    pub(super) fn deadline(
        &self,
        waiting: Duration,
        settings: &LoaderSettings,
    ) -> Option<Duration> {
        self.since.max(waiting).checked_add(self.limit(settings)?)
    }

    fn limit(&self, settings: &LoaderSettings) -> Option<Duration> {
        match self.stage {
            WorkerStage::Launching | WorkerStage::Gone => None,
            WorkerStage::Building => settings.start_timeout.or(settings.timeout),
            WorkerStage::Serving => settings.timeout,
            WorkerStage::Dropping => settings.timeout?.checked_add(DROP_ALLOWANCE),
        }
    }

    /// Kills a worker whose deadline has passed.
    pub(super) fn expire(&mut self, settings: &LoaderSettings) -> LoadError {
        let (worker, limit) = (self.id, self.limit(settings).unwrap_or_default());
        let batch = (self.current_request()).and_then(|pending| pending.request.number());
        self.stage = WorkerStage::Gone;
        match self.worker().and_then(Worker::expire) {
            Some(death) => LoadError::from_failure(Failure::Died(death), worker, batch),
            None => LoadError::Timeout {
                worker,
                batch,
                limit,
            },
        }
    }

    /// Takes in an event, at `now` by the dispatcher's clock. After an error the worker is gone.
    pub(super) fn handle(&mut self, event: Event, now: Duration) -> Result<SlotEvent, Failure> {
        let stage = self.stage;
        let meaning = match event {
            Event::Ready => {
                self.stage = WorkerStage::Building;
                Ok(SlotEvent::Nothing)
            }
            Event::Message(message) => self.read(message).map_err(Failure::Broken),
            Event::Ended(failure) => Err(failure),
        };
        if self.stage != stage || matches!(meaning, Ok(SlotEvent::Replied(_))) {
            self.since = now;
        }
        meaning.inspect_err(|_| self.kill())
    }

    fn read(&mut self, message: Message) -> Result<SlotEvent, MessageError> {
        let mut body = message.body;
        match (&body.get()?, self.stage) {
            (protocol::STARTED, WorkerStage::Building) => {
                let (len, has_started): StartReport = body.finish()?;
                self.has_bad_start = !has_started;
                self.stage = WorkerStage::Serving;
                return Ok(SlotEvent::Started(len));
            }
            (protocol::BEGUN, WorkerStage::Serving) => self.oldest_sent()?.awaits_begun = false,
            (protocol::SKIPPED, WorkerStage::Serving) => self.skips = body.finish()?,
            (protocol::SEGMENTS, WorkerStage::Serving) => {
                self.importer.accept(body.finish()?, message.descriptors)?;
            }
            (protocol::BATCH, WorkerStage::Serving) => {
                body.attachments = self.importer.take_imports();
                if self.reports_drops {
                    self.stage = WorkerStage::Dropping;
                }
                return self.accept_reply(Ok(Some(body)));
            }
            (protocol::DROPPING, WorkerStage::Serving) => self.stage = WorkerStage::Dropping,
            (protocol::DROPPED, WorkerStage::Dropping) => self.stage = WorkerStage::Serving,
            (protocol::ERROR, WorkerStage::Serving) => {
                return self.accept_reply(Err(body.finish()?))
            }
            (protocol::END, WorkerStage::Serving) => return self.accept_reply(Ok(None)),
            (protocol::COPIES, WorkerStage::Serving) => return self.accept_copies(body.finish()?),
            _ => return Err(out_of_turn()),
        }
        Ok(SlotEvent::Nothing)
    }

    /// The request that the worker's next reply is for.
    fn oldest_sent(&mut self) -> Result<&mut PendingRequest, MessageError> {
        (self.pending.iter_mut())
            .find(|each| matches!(each.state, RequestState::Sent))
            .ok_or_else(out_of_turn)
    }

    fn accept_reply(&mut self, reply: BatchReply<Decoder>) -> Result<SlotEvent, MessageError> {
        let epoch = self.oldest_sent()?.request.epoch;
        let mut unmapped = Vec::new();
        match &reply {
            Ok(Some(body)) => unmapped = memory::unmapped_segments(&body.attachments),
            Ok(None) => self.drained = Some(epoch),
            Err(_) => {}
        }
        self.has_replied = true;
        let skips = std::mem::take(&mut self.skips);
        let pending = self.oldest_sent()?;
        let ready = ReadyBatch {
            number: pending.request.number(),
            reply,
            skips,
        };
        if unmapped.is_empty() {
            pending.state = RequestState::Ready(ready);
            return Ok(SlotEvent::Replied(epoch));
        }
        pending.state = RequestState::AwaitingCopies(ready);
        self.send(protocol::COPY, &unmapped, &());
        Ok(SlotEvent::Nothing)
    }

    fn accept_copies(&mut self, copies: Vec<Vec<u8>>) -> Result<SlotEvent, MessageError> {
        let pending = self.current_request().ok_or_else(out_of_turn)?;
        let state = std::mem::replace(&mut pending.state, RequestState::Sent);
        let RequestState::AwaitingCopies(mut ready) = state else {
            return Err(out_of_turn());
        };
        if let Ok(Some(body)) = &mut ready.reply {
            memory::attach_copies(&mut body.attachments, copies)?;
        }
        pending.state = RequestState::Ready(ready);
        Ok(SlotEvent::Replied(pending.request.epoch))
    }
}

fn out_of_turn() -> MessageError {
    MessageError::malformed("a report came out of turn")
}
