//! What a loop's last calls say about its next one. This affects only speed.
//!
//! Handing work over costs a few hundred nanoseconds, and nothing shows how long a loop will take
//! until it has run. But loops repeat. So each is timed now and then, and one that is very short is
//! tried as [`Outlook::Brief`], and stays so while that is quicker than sharing was. One whose
//! threads keep finishing their own shares together is [`Outlook::Even`]: see [`Balance`].

use super::balance::{Balance, Effort};
use super::partition::Split;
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
const BRIEF_WAIT: u16 = 16;
/// No shared call is hoped to be quicker than this, in units.
const QUICKEST_SHARED: u8 = 40;

/// How a job is expected to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// Threads measure its items, and claim short runs.
    Unknown,
    /// Its shares take equally long, so a thread claims half of what is left of its own, this many
    /// times, and then the rest.
    Even(u8),
    /// Its caller does it alone, and workers keep away unless it lasts.
    Brief,
    /// A run is one call of its task, which may cost the same whatever its length. So time says
    /// nothing, and runs are a fixed part of what is left. No forecast says this; the loop does.
    Merging,
}

impl Outlook {
    /// In 15 bits.
    #[inline]
    pub(crate) fn pack(self) -> u16 {
        match self {
            Self::Unknown => 0,
            Self::Brief => 1,
            Self::Merging => 2,
            Self::Even(halvings) => 3 + u16::from(halvings),
        }
    }

    #[inline]
    pub(crate) fn unpack(bits: u16) -> Self {
        match bits {
            0 => Self::Unknown,
            1 => Self::Brief,
            2 => Self::Merging,
            _ => Self::Even((bits - 3) as u8),
        }
    }
}

/// How a call went.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    /// Its time, if the forecast asked for that.
    pub nanos: Option<u64>,
    /// Whether a worker ran any item.
    pub helped: bool,
    /// `None` if it was brief.
    pub effort: Option<Effort>,
}

/// The records of one slot's loops. Relaxed throughout: only the slot's holder uses them.
#[derive(Default)]
pub(crate) struct Forecasts([[AtomicU64; 2]; RECORDS]);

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
    balance: Balance,
}

impl Forecasts {
    /// The forecast for the loop with this code address and number of items.
    #[inline]
    pub(crate) fn get(&self, code: usize, items: usize) -> Forecast {
        let mixed =
            (code as u64 ^ (items as u64).rotate_left(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let key = (mixed >> 32) as u32;
        let [timing, balance] = self.record(key);
        let known = Forecast::unpack(timing.load(Relaxed), balance.load(Relaxed));
        match known.key == key {
            true => known,
            false => Forecast::unpack(u64::from(key) << 32, 0).shared(FIRST_WAIT, 0),
        }
    }

    #[inline]
    pub(crate) fn put(&self, forecast: Forecast) {
        let [timing, balance] = self.record(forecast.key);
        timing.store(forecast.pack(), Relaxed);
        balance.store(forecast.balance.pack(), Relaxed);
    }

    #[inline]
    fn record(&self, key: u32) -> &[AtomicU64; 2] {
        &self.0[(key >> (u32::BITS - RECORDS.ilog2())) as usize]
    }
}

impl Forecast {
    #[inline]
    pub(crate) fn outlook(self) -> Outlook {
        match (self.brief, self.balance.halvings()) {
            (true, _) => Outlook::Brief,
            (false, Some(halvings)) => Outlook::Even(halvings),
            (false, None) => Outlook::Unknown,
        }
    }

    /// Cuts the loop's `items` into `shares`.
    #[inline]
    pub(crate) fn split(&mut self, items: usize, shares: usize) -> Split {
        match shares {
            1 => Split::whole(items),
            _ => self.balance.split(items, shares),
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
        if let Some(effort) = outcome.effort {
            self.balance = self.balance.after(effort);
        }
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
                // Sharing may have become quicker. So its time wears down, until it is tried again.
                self.shared_time -= u8::from(self.shared_time > QUICKEST_SHARED);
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
        let small = self.failures << 4 | flags;
        let low =
            u32::from(self.countdown) << 16 | u32::from(self.shared_time) << 8 | u32::from(small);
        u64::from(self.key) << 32 | u64::from(low)
    }

    #[inline]
    fn unpack(word: u64, balance: u64) -> Self {
        Self {
            key: (word >> 32) as u32,
            countdown: (word >> 16) as u16,
            shared_time: (word >> 8) as u8,
            failures: word as u8 >> 4,
            balance: Balance::unpack(balance),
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
                effort: None,
            }));
            brief
        };
        (0..calls).filter(call).count()
    }

    #[test]
    fn a_loop_that_is_quicker_alone_becomes_brief() {
        let all = Forecasts::default();
        assert_eq!(brief_calls(&all, 1000, [600, 300], false), 983);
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
    fn a_brief_loop_is_shared_again_once_that_is_quicker() {
        let all = Forecasts::default();
        brief_calls(&all, 100, [1300, 700], false);
        assert!(brief_calls(&all, 2000, [600, 700], false) < 1400);
        assert!(brief_calls(&all, 2000, [600, 700], false) < 10);
    }

    #[test]
    fn trying_that_takes_few_calls() {
        assert!(brief_calls(&Forecasts::default(), 9000, [1300, 700], false) > 8800);
    }

    #[test]
    fn an_outlook_survives_packing() {
        use Outlook::*;
        for outlook in [Unknown, Brief, Merging, Even(0), Even(u8::MAX)] {
            assert_eq!(Outlook::unpack(outlook.pack() << 1 >> 1), outlook);
        }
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
        for (helped, most) in [(true, 1), (false, 18)] {
            let all = Forecasts::default();
            brief_calls(&all, 100, [600, 400], false);
            assert!((1..=most).contains(&brief_calls(&all, 1000, [50_000, 100_000], helped)));
        }
    }
}
