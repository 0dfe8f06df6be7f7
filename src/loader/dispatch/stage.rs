//! The state machine of a worker's slot, which `docs/internals/processes.md` draws.

use std::time::Duration;

use crate::loader::settings::LoaderSettings;

/// How much longer than the timeout a worker may take to drop a batch or a stream's iterator.
const DROP_ALLOWANCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SlotStage {
    /// It has no live worker, and gets a new one when it is next needed.
    Empty,
    /// The system had no room for its worker, so other slots get its requests.
    Vacant,
    /// The process is starting. The process layer enforces that deadline.
    Launching,
    /// The same, beside the workers of the epoch before. If it finds no room, it may once they end.
    LaunchingEarly,
    /// In the dataset function or a hook.
    Building,
    /// Making a batch, or waiting for a request.
    Serving,
    /// Dropping a batch or a stream's iterator, which the timeout does not count.
    Dropping,
    /// Its dataset function or a hook failed, and each of its replies will be that error.
    Failing,
    /// It has given that error, so the next epoch replaces it.
    Failed,
}

/// What moves a slot on.
#[derive(Clone, Copy, Debug)]
pub(super) enum SlotStep {
    Spawned,
    SpawnedEarly,
    Greeted,
    Built,
    FailedToBuild,
    /// The worker told something about a batch, short of replying.
    Reported,
    Replied,
    BeganDrop,
    EndedDrop,
    /// The worker died, or was killed.
    Lost,
    FoundNoRoom,
    /// A vacant slot is to be tried again.
    Reopened,
}

impl SlotStage {
    /// The stage that `step` leads to, or `None` if it cannot happen in this one.
    pub(super) fn after(self, step: SlotStep) -> Option<Self> {
        use SlotStage::*;
        Some(match (self, step) {
            (Empty | Vacant, SlotStep::Spawned) => Launching,
            (Launching, SlotStep::SpawnedEarly) => LaunchingEarly,
            (Launching | LaunchingEarly, SlotStep::Greeted) => Building,
            (Building, SlotStep::Built) => Serving,
            (Building, SlotStep::FailedToBuild) => Failing,
            (Serving | Failing | Failed, SlotStep::Reported) => self,
            (Serving, SlotStep::Replied) => Serving,
            (Failing | Failed, SlotStep::Replied) => Failed,
            (Serving, SlotStep::BeganDrop) => Dropping,
            (Dropping, SlotStep::EndedDrop) => Serving,
            (Vacant, SlotStep::Lost) | (Empty | Vacant, SlotStep::FoundNoRoom) => Vacant,
            (_, SlotStep::Lost) | (Vacant, SlotStep::Reopened) => Empty,
            _ => return None,
        })
    }

    pub(super) fn is_launching(self) -> bool {
        matches!(self, Self::Launching | Self::LaunchingEarly)
    }

    /// Whether a worker lives, and has finished its start, well or not.
    pub(super) fn takes_commands(self) -> bool {
        self.makes_batches() || matches!(self, Self::Failing | Self::Failed)
    }

    pub(super) fn makes_batches(self) -> bool {
        matches!(self, Self::Serving | Self::Dropping)
    }

    pub(super) fn is_gone(self) -> bool {
        matches!(self, Self::Empty | Self::Vacant)
    }

    pub(super) fn needs_new_worker(self) -> bool {
        self.is_gone() || self == Self::Failed
    }

    /// The longest that the consumer waits for a worker in this stage.
    pub(super) fn limit(self, settings: &LoaderSettings) -> Option<Duration> {
        match self {
            Self::Empty | Self::Vacant | Self::Launching | Self::LaunchingEarly => None,
            Self::Building => settings.start_timeout.or(settings.timeout),
            Self::Serving | Self::Failing | Self::Failed => settings.timeout,
            Self::Dropping => settings.timeout?.checked_add(DROP_ALLOWANCE),
        }
    }
}
