//! Counting the workers that were lost on one request, and finding the samples that are to blame.
//!
//! The sample at which a batch's worker is lost may be innocent: a slow batch times out anywhere, and
//! a crash may come of an earlier sample's damage. So a sample is left out only when it has been
//! made alone, in a [`Probe`], and has cost more workers than there are retries.

use std::collections::BTreeMap;

use crate::loader::protocol::{BatchRequest, Probe};

/// The most retries that one fatal sample gets, and one batch that times out. Users who mean "always
/// replace a worker" set `retries` very high.
pub(super) const MAX_RETRIES_OF_SAMPLE: u32 = 8;

/// What follows from the loss of a worker on a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Charge {
    Retry,
    RetryWithoutSample,
    NoRetryLeft,
}

#[derive(Default)]
pub(super) struct Attempts {
    /// The losses that were no sample's.
    pub(super) of_batch: u32,
    /// The losses at each sample, by its index.
    of_sample: BTreeMap<usize, u32>,
    /// The place of the sample that the present worker is making alone.
    pub(super) probing: Option<usize>,
}

impl Attempts {
    pub(super) fn charge_batch(&mut self, retries: u32) -> Charge {
        self.of_batch = self.of_batch.saturating_add(1);
        if self.of_batch <= retries {
            Charge::Retry
        } else {
            Charge::NoRetryLeft
        }
    }

    /// Charges a loss that a sample may have caused, and updates the probe of `request`. `suspect`
    /// is the index of the sample that was being made, and `reason` says what happened.
    pub(super) fn charge_sample(
        &mut self,
        request: &mut BatchRequest,
        suspect: Option<usize>,
        reason: String,
        retries: u32,
    ) -> Charge {
        let Some(probe) = &mut request.probe else {
            request.probe = Some(Probe::default());
            self.of_sample.extend(suspect.map(|index| (index, 1)));
            return Charge::Retry;
        };
        let (Some(place), Some(index)) = (self.probing, suspect) else {
            return self.charge_batch(retries);
        };
        let losses = self.of_sample.entry(index).or_default();
        *losses = losses.saturating_add(1);
        if *losses <= retries.min(MAX_RETRIES_OF_SAMPLE) {
            return Charge::Retry;
        }
        probe.fatal.push((place, reason));
        probe.next = place + 1;
        Charge::RetryWithoutSample
    }
}
