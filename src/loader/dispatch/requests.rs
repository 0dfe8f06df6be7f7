//! One slot's requests, from when they are sent until their replies are delivered.

use std::collections::VecDeque;

use super::attempts::Attempts;
use crate::loader::memory;
use crate::loader::protocol::{BatchReply, BatchRequest};
use crate::loader::skip::SkipList;
use crate::process::{Decoder, MessageError};

/// A batch's epoch, and its number, which a stream's lacks.
pub(super) type BatchId = (u64, Option<usize>);

/// A worker's reply, with all that came along.
pub(in crate::loader) struct ReadyBatch {
    pub(in crate::loader) request: BatchRequest,
    pub(in crate::loader) reply: BatchReply<Decoder>,
    pub(in crate::loader) skips: SkipList,
}

enum RequestState {
    /// It is the first of an epoch, and the worker has not said that it has begun. So if the worker
    /// dies, it died between epochs.
    Unbegun,
    Sent,
    /// The batch has come, but some of its segments could not be mapped, and are being copied.
    AwaitingCopies(BatchReply<Decoder>),
    Ready(BatchReply<Decoder>),
}

pub(super) struct PendingRequest {
    pub(super) request: BatchRequest,
    pub(super) attempts: Attempts,
    /// The samples that were left out of its reply.
    pub(super) skips: SkipList,
    state: RequestState,
}

impl PendingRequest {
    pub(super) fn new(request: BatchRequest, attempts: Attempts) -> Self {
        let state = if request.is_first {
            RequestState::Unbegun
        } else {
            RequestState::Sent
        };
        Self {
            request,
            attempts,
            skips: SkipList::default(),
            state,
        }
    }

    pub(super) fn id(&self) -> BatchId {
        (self.request.epoch, self.request.number())
    }

    pub(super) fn is_unbegun(&self) -> bool {
        matches!(self.state, RequestState::Unbegun)
    }

    /// Notes that a worker is at it, and forgets what any earlier one had done.
    pub(super) fn begin(&mut self) {
        (self.state, self.skips) = (RequestState::Sent, SkipList::default());
        self.attempts.probing = None;
    }

    /// Keeps the reply, which is ready unless it needs copies of segments.
    pub(super) fn accept(&mut self, reply: BatchReply<Decoder>, needs_copies: bool) {
        self.state = if needs_copies {
            RequestState::AwaitingCopies(reply)
        } else {
            RequestState::Ready(reply)
        };
    }

    /// The indices of the samples that its worker may be making. `progress` is what that has noted.
    pub(super) fn suspects(&self, progress: Option<usize>) -> Vec<usize> {
        let indices = self.request.indices();
        let probed = self.attempts.probing.and_then(|place| indices.get(place));
        let noted = indices.iter().find(|&&index| Some(index) == progress);
        probed
            .or(noted)
            .map_or_else(|| indices.to_vec(), |&index| vec![index])
    }

    fn is_ready(&self) -> bool {
        matches!(self.state, RequestState::Ready(_))
    }
}

#[derive(Default)]
pub(super) struct Requests {
    /// In the order in which they were sent.
    pending: VecDeque<PendingRequest>,
    /// The last epoch in which the slot's stream was drained.
    pub(super) drained: Option<u64>,
}

impl Requests {
    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    /// How many are not known to lie past the end of a stream.
    pub(super) fn batches_in_flight(&self) -> usize {
        let is_batch = |pending: &&PendingRequest| match &pending.state {
            RequestState::Ready(reply) => !matches!(reply, Ok(None)),
            _ => self.drained < Some(pending.request.epoch),
        };
        self.pending.iter().filter(is_batch).count()
    }

    pub(super) fn owes_any(&self) -> bool {
        self.pending.iter().rev().any(|each| !each.is_ready())
    }

    /// Whether a reply of `epoch` is owed.
    pub(super) fn owes(&self, epoch: u64) -> bool {
        (self.pending.iter()).any(|each| !each.is_ready() && each.request.epoch == epoch)
    }

    pub(super) fn has(&self, batch: BatchId) -> bool {
        self.pending.iter().any(|each| each.id() == batch)
    }

    pub(super) fn push(&mut self, pending: PendingRequest) {
        self.pending.push_back(pending);
    }

    /// Those whose replies are not ready, oldest first.
    pub(super) fn owed(&mut self) -> impl Iterator<Item = &mut PendingRequest> {
        self.pending.iter_mut().filter(|each| !each.is_ready())
    }

    /// The request that the worker's next reply is for, or else the oldest that awaits copies.
    pub(super) fn in_hand(&mut self) -> Option<&mut PendingRequest> {
        if self.oldest_sent().is_ok() {
            return self.oldest_sent().ok();
        }
        self.owed().next()
    }

    /// The request that the worker's next reply is for.
    pub(super) fn oldest_sent(&mut self) -> Result<&mut PendingRequest, MessageError> {
        (self.pending.iter_mut())
            .find(|each| matches!(each.state, RequestState::Unbegun | RequestState::Sent))
            .ok_or_else(out_of_turn)
    }

    /// Completes the oldest reply with the bytes of the segments that could not be mapped.
    pub(super) fn accept_copies(&mut self, copies: Vec<Vec<u8>>) -> Result<BatchId, MessageError> {
        let pending = self.owed().next().ok_or_else(out_of_turn)?;
        let state = std::mem::replace(&mut pending.state, RequestState::Sent);
        let RequestState::AwaitingCopies(Ok(Some(mut body))) = state else {
            return Err(out_of_turn());
        };
        memory::attach_copies(&mut body.attachments, copies)?;
        pending.state = RequestState::Ready(Ok(Some(body)));
        Ok(pending.id())
    }

    /// Takes the reply to `batch`, if it is ready. For a stream that is the epoch's oldest request.
    pub(super) fn take_reply(&mut self, batch: BatchId) -> Option<ReadyBatch> {
        let place = self.pending.iter().position(|each| each.id() == batch);
        let pending = self
            .pending
            .remove(place.filter(|&it| self.pending[it].is_ready())?)?;
        let RequestState::Ready(reply) = pending.state else {
            return None;
        };
        Some(ReadyBatch {
            request: pending.request,
            reply,
            skips: pending.skips,
        })
    }

    /// Gives up those whose replies are not ready.
    pub(super) fn take_owed(&mut self) -> VecDeque<PendingRequest> {
        let owed;
        (self.pending, owed) = self.pending.drain(..).partition(PendingRequest::is_ready);
        owed
    }

    /// Forgets a stream's replies of `epoch`, so that a new worker starts that epoch over. False if
    /// that has been done before.
    pub(super) fn rewind_stream(&mut self, epoch: u64) -> bool {
        let mut is_first_time = true;
        for pending in (self.pending.iter_mut()).filter(|each| each.request.epoch == epoch) {
            is_first_time &= std::mem::replace(&mut pending.attempts.of_batch, 1) == 0;
            pending.begin();
        }
        self.drained = self.drained.min(epoch.checked_sub(1));
        is_first_time
    }

    /// Drops the replies that have come, and unless `may_come` gives up on the rest.
    pub(super) fn abandon(&mut self, may_come: bool) {
        self.pending.retain(|each| may_come && !each.is_ready());
        self.drained = None;
    }
}

pub(super) fn out_of_turn() -> MessageError {
    MessageError::malformed("a report came out of turn")
}
