//! What follows when a slot loses its worker.

use super::attempts::{Charge, MAX_RETRIES_OF_SAMPLE};
use super::requests::PendingRequest;
use super::stage::SlotStage;
use crate::loader::error::LoadError;
use crate::loader::settings::LoaderSettings;
use crate::process::{Status, Tail};

/// The most samples in a row that a slot leaves out for crashing its workers. Past that the fault is
/// hardly the samples', and each would cost several processes.
const MAX_FATAL_RUN: u32 = 128;
/// A sample that hangs counts as this many, since it also costs several timeouts.
const HANG_WEIGHT: u32 = 8;

/// The end of a slot's worker.
pub(super) struct Loss {
    pub(super) error: LoadError,
    pub(super) recovery: Recovery,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Recovery {
    /// A new worker may take the slot.
    Replace,
    /// It died owing nothing, and there are no retries. It may be replaced only between epochs.
    DiedIdle,
    GiveUp,
}

/// Charges the loss of a worker in `stage` to the request that it had in hand, if that is at fault.
/// `fatal_run` is the weight of the fatal samples that its slot has had in a row.
pub(super) fn judge(
    error: &LoadError,
    stage: SlotStage,
    in_hand: Option<&mut PendingRequest>,
    fatal_run: &mut u32,
    settings: &LoaderSettings,
) -> Recovery {
    let was_crowded_out = stage == SlotStage::LaunchingEarly && error.shortage().is_some();
    let died_after_start = stage.takes_commands() && matches!(error, LoadError::Died { .. });
    let PendingRequest {
        request, attempts, ..
    } = match in_hand {
        _ if was_crowded_out => return Recovery::Replace,
        Some(pending) if died_after_start && pending.is_unbegun() => return Recovery::Replace,
        Some(pending) => pending,
        None if settings.retries > 0 => return Recovery::Replace,
        None if died_after_start => return Recovery::DiedIdle,
        None => return Recovery::GiveUp,
    };
    let has_timed_out = matches!(error, LoadError::Timeout { .. });
    let most = if has_timed_out {
        MAX_RETRIES_OF_SAMPLE
    } else {
        u32::MAX
    };
    let retries = settings.retries.min(most);
    let charge = match Harm::of(error).filter(|_| settings.skips_fatal_samples()) {
        Some(harm) => attempts.charge_sample(request, harm.suspect, harm.reason, retries),
        None if has_timed_out => Charge::NoRetryLeft,
        None => attempts.charge_batch(retries),
    };
    if charge == Charge::RetryWithoutSample {
        *fatal_run += if has_timed_out { HANG_WEIGHT } else { 1 };
    }
    if *fatal_run > MAX_FATAL_RUN {
        log::warn!(target: "forkpool", "too many samples in a row crash or hang, so no more are skipped");
        return Recovery::GiveUp;
    }
    match charge {
        Charge::NoRetryLeft => Recovery::GiveUp,
        Charge::Retry | Charge::RetryWithoutSample => Recovery::Replace,
    }
}

/// A crash or a hang while samples were being made.
struct Harm {
    /// The sample's index, if it is known.
    suspect: Option<usize>,
    /// What to report if the sample is left out.
    reason: String,
}

impl Harm {
    fn of(error: &LoadError) -> Option<Self> {
        let (samples, reason) = match error {
            LoadError::Died {
                samples,
                code,
                signal,
                stderr,
                ..
            } => {
                let status = Status::from_parts(*code, *signal);
                (samples, format!("its worker {status}{}", Tail(stderr)))
            }
            LoadError::Timeout { samples, limit, .. } => {
                (samples, format!("it timed out after {limit:?}"))
            }
            _ => return None,
        };
        let first = *samples.first()?;
        let suspect = (samples.len() == 1).then_some(first);
        Some(Self { suspect, reason })
    }
}
