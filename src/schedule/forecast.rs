//! What a loop's last calls say about its next one. This affects only speed.
//!
//! Handing work over costs a few hundred nanoseconds, and nothing shows how long a loop will take
//! until it has run. But loops repeat. So each is timed now and then, and one that is very short is
//! tried as [`Outlook::Brief`], and stays so while that is quicker than sharing was. One whose
//! threads keep finishing their own shares together is [`Outlook::Even`].

use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::AtomicU64;

/// How many loops are remembered. A collision forgets one.
const RECORDS: usize = 8;
/// Times are kept in this unit, in a byte. A loop that takes longer than fits is never brief.
const UNIT_NANOS: u64 = 8;
/// How many shared calls are timed before a trial.
const SAMPLES: u16 = 4;
/// The calls before a loop's first trial. Each failed trial multiplies that by four.
const FIRST_WAIT: u16 = 16;
const MOST_FAILURES: u8 = 4;
/// The calls between timings of a loop that is too long, and of one that is brief.
const LONG_WAIT: u16 = 256;
const BRIEF_WAIT: u16 = 8;
/// How many balanced calls in a row make a loop even.
const BALANCED_CALLS: u8 = 3;

/// How a job is expected to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// Threads measure its items, and claim short runs.
    Unknown,
    /// Its shares take equally long, so threads claim long runs in their own.
    Even,
    /// Its caller does it alone, and workers keep away unless it lasts.
    Brief,
    /// A run is one call of its task, which may cost the same whatever its length. So time says
    /// nothing, and runs are a fixed part of what is left. No forecast says this; the loop does.
    Merging,
}

/// How a call went.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    /// Its time, if the forecast asked for that.
    pub nanos: Option<u64>,
    /// Whether a worker ran any item.
    pub helped: bool,
    /// Whether the caller ran about its own share, and then hardly waited.
    pub balanced: bool,
}

/// The records of one slot's loops. Relaxed throughout: only the slot's holder uses them.
#[derive(Default)]
pub(crate) struct Forecasts([AtomicU64; RECORDS]);

/// What is known about one loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Forecast {
    key: u32,
    /// Calls until the next decision.
    countdown: u16,
    /// The mean time of a shared call.
    shared_time: u8,
    brief: bool,
    /// Whether the last timing of a brief call was too long. One may be an interrupt.
    warned: bool,
    failures: u8,
    balanced_calls: u8,
}

impl Forecasts {
    /// The forecast for the loop with this code address and number of items.
    #[inline]
    pub(crate) fn get(&self, code: usize, items: usize) -> Forecast {
        let mixed =
            (code as u64 ^ (items as u64).rotate_left(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let key = (mixed >> 32) as u32;
        let known = Forecast::unpack(self.record(key).load(Relaxed));
        match known.key == key {
            true => known,
            false => Forecast::unpack(u64::from(key) << 32).shared(FIRST_WAIT, 0),
        }
    }

    #[inline]
    pub(crate) fn put(&self, forecast: Forecast) {
        self.record(forecast.key).store(forecast.pack(), Relaxed);
    }

    #[inline]
    fn record(&self, key: u32) -> &AtomicU64 {
        &self.0[(key >> (u32::BITS - RECORDS.ilog2())) as usize]
    }
}

impl Forecast {
    #[inline]
    pub(crate) fn outlook(self) -> Outlook {
        match (self.brief, self.balanced_calls) {
            (true, _) => Outlook::Brief,
            (false, BALANCED_CALLS) => Outlook::Even,
            (false, _) => Outlook::Unknown,
        }
    }

    /// Whether this call is to be timed.
    #[inline]
    pub(crate) fn wants_timing(self) -> bool {
        self.countdown < if self.brief { 1 } else { SAMPLES }
    }

    /// The forecast for the next call.
    #[inline]
    pub(crate) fn after(mut self, outcome: Outcome) -> Self {
        self.balanced_calls = match outcome.balanced {
            true => BALANCED_CALLS.min(self.balanced_calls + 1),
            false => 0,
        };
        if self.brief && outcome.helped {
            return self.failed();
        }
        match outcome.nanos {
            Some(nanos) => self.after_timing(u8::try_from(nanos / UNIT_NANOS).ok()),
            None => {
                self.countdown = self.countdown.saturating_sub(1);
                self
            }
        }
    }

    fn after_timing(mut self, time: Option<u8>) -> Self {
        match (self.brief, time) {
            (false, None) => return self.shared(LONG_WAIT, self.failures),
            (false, Some(time)) => {
                self.shared_time = self
                    .shared_time
                    .saturating_add(time.div_ceil(SAMPLES as u8));
                self.brief = self.countdown == 0;
                self.countdown = self.countdown.saturating_sub(1);
            }
            (true, Some(time)) if time <= self.shared_time => {
                (self.countdown, self.warned, self.failures) = (BRIEF_WAIT, false, 0);
            }
            (true, _) if self.warned => return self.failed(),
            (true, _) => self.warned = true,
        }
        self
    }

    fn failed(self) -> Self {
        let wait = FIRST_WAIT << (2 * self.failures);
        self.shared(wait, MOST_FAILURES.min(self.failures + 1))
    }

    #[inline]
    fn shared(self, countdown: u16, failures: u8) -> Self {
        Self {
            countdown,
            shared_time: 0,
            brief: false,
            warned: false,
            failures,
            ..self
        }
    }

    #[inline]
    fn pack(self) -> u64 {
        let flags = u8::from(self.warned) << 1 | u8::from(self.brief);
        let small = self.failures << 4 | self.balanced_calls << 2 | flags;
        let low =
            u32::from(self.countdown) << 16 | u32::from(self.shared_time) << 8 | u32::from(small);
        u64::from(self.key) << 32 | u64::from(low)
    }

    #[inline]
    fn unpack(word: u64) -> Self {
        Self {
            key: (word >> 32) as u32,
            countdown: (word >> 16) as u16,
            shared_time: (word >> 8) as u8,
            failures: word as u8 >> 4,
            balanced_calls: word as u8 >> 2 & 3,
            warned: word & 2 != 0,
            brief: word & 1 != 0,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// How many of `calls` are brief, for a loop that takes these times shared and alone.
    fn brief_calls(
        all: &Forecasts,
        calls: usize,
        [shared, alone]: [u64; 2],
        helped: bool,
    ) -> usize {
        let call = |_: &usize| {
            let forecast = all.get(0x1000, 100);
            let brief = forecast.outlook() == Outlook::Brief;
            let nanos = forecast
                .wants_timing()
                .then_some(if brief { alone } else { shared });
            all.put(forecast.after(Outcome {
                nanos,
                helped,
                balanced: false,
            }));
            brief
        };
        (0..calls).filter(call).count()
    }

    #[test]
    fn a_loop_that_is_quicker_alone_becomes_brief() {
        let all = Forecasts::default();
        assert_eq!(brief_calls(&all, 1000, [600, 400], false), 983);
        assert_eq!(all.get(0x1000, 101).outlook(), Outlook::Unknown);
        assert_eq!(all.get(0x1010, 100).outlook(), Outlook::Unknown);
    }

    #[test]
    fn a_loop_that_is_quicker_shared_is_tried_less_and_less() {
        let all = Forecasts::default();
        assert_eq!(brief_calls(&all, 2000, [600, 900], false), 10);
        assert_eq!(brief_calls(&all, 8200, [600, 900], false), 4);
    }

    #[test]
    fn a_loop_is_even_after_three_balanced_calls_and_until_one_is_not() {
        let all = Forecasts::default();
        let even = [true, true, true, true, false, true].map(|balanced| {
            let outcome = Outcome {
                nanos: Some(50_000),
                helped: true,
                balanced,
            };
            all.put(all.get(0x1000, 100).after(outcome));
            all.get(0x1000, 100).outlook() == Outlook::Even
        });
        assert_eq!(even, [false, false, true, true, false, false]);
    }

    #[test]
    fn a_long_loop_is_never_tried() {
        assert_eq!(
            brief_calls(&Forecasts::default(), 5000, [2100, 0], false),
            0
        );
    }

    #[test]
    fn a_brief_loop_that_grows_is_soon_shared_again() {
        for (helped, most) in [(true, 1), (false, 10)] {
            let all = Forecasts::default();
            brief_calls(&all, 100, [600, 400], false);
            assert!((1..=most).contains(&brief_calls(&all, 1000, [50_000, 100_000], helped)));
        }
    }
}
